"""The reviewer's workbench: a blind queue, one candidate at a time, and the form beside them."""

import functools
import sys
from typing import TYPE_CHECKING

from reviewkit.cohort.cohort import Cohort, CohortLike
from reviewkit.cohort.events import person_key
from reviewkit.cohort.reviews.recording import required
from reviewkit.cohort.reviews.standings import Standing, standing, standings
from reviewkit.errors import InputError
from reviewkit.investigate.reviewer import REVIEWER, keep_notebook, served_as
from reviewkit.pins import digest_json
from reviewkit.reports.rendering import render
from reviewkit.reports.views import CandidateViews
from reviewkit.widgets.reading import FileBrowser, comments, has_log
from reviewkit.widgets.saving import Saver, basis, candidate_in, still_unsaved, subject_of
from reviewkit.widgets.screen import Actions, Press, Screen, joined, tag_of

if TYPE_CHECKING:
    from reviewkit.widgets.trying import TryBox

_TABS = ("Score sheet", "Source", "Diff", "Evidence", "Try it", "Reviews")
_TABS_WITHOUT_CODE = ("Deliverable", "Score sheet", "Diff", "Reviews")
_LOG_TAB = "Coding agent"
_SAVES = ("mark", "adjudication", "comment", "finding", "note", "recommendation")


class Workbench(Screen):
    """Display it in a notebook to review a cohort. It asks for the reviewer's name if it is not given."""

    def __init__(self, cohort: CohortLike, reviewer: str | None = None) -> None:
        super().__init__()
        self._cohort, self._files = Cohort.open(cohort), FileBrowser()
        self._reviewer, self._current = "", ""
        self._queue: dict[str, Standing] = {}
        """With everyone's reviews, to find disputes. Only a reviewer's own view is ever displayed."""
        self._tabs = _TABS if self._cohort.packet.manifest.runs_code else _TABS_WITHOUT_CODE
        self._tab, self._place_key = self._tabs[0], f"{tag_of(self._cohort.path)}/place"
        name = (served_as(REVIEWER) or reviewer or "").strip()
        self.press(do="start" if name else "", on=name)

    def _actions(self) -> Actions:
        if not self._reviewer:
            return {"start": self._start}
        return {
            "start": lambda _: None,  # The second half of a double click.
            "resume": self._resume,
            "refresh": lambda _: self._load_queue(),
            "go": lambda press: self._go_to(press.on),
            "previous": lambda _: self._step(self._current, -1),
            "next": lambda _: self._step(self._current, 1),
            "dispute": self._go_to_dispute,
            "tab": lambda press: self._choose_tab(press.on),
            "open": self._open,
            "save": self._save,
            "save-and-next": self._save_and_go,
            "take-back": lambda press: self._saver.take_back(press, self._answer),
            "copy": self._keep_copy,
            "try": lambda press: self._try.act(candidate_in(self._cohort, press), press, self._answer),
        }

    # Moving about

    def _start(self, press: Press) -> None:
        self._reviewer = required(press.on or press.values("name").get("text", ""), "name")
        self._owner = "workbench", person_key(self._reviewer)
        self._load_queue()

    def _load_queue(self) -> None:
        """Each reviewer gets their own order, which a late submission does not disturb. Agents come last."""

        def place(each: Standing) -> tuple[bool, str]:
            return each.candidate.baseline is not None, digest_json([person_key(self._reviewer), each.id])

        self._queue = {each.id: each for each in sorted(standings(self._cohort), key=place)}
        if self._current not in self._queue:
            waiting = (candidate for candidate in self._queue if not self._is_done(candidate))
            self._current = next(waiting, next(iter(self._queue), ""))

    def _resume(self, press: Press) -> None:
        """After a reload, go back to where the reviewer was, unless they have finished there."""
        last = press.kept.get(self._place_key, "")
        has_draft = any(key.startswith(subject_of(self._cohort, last)) for key in press.drafts)
        if last in self._queue and (has_draft or not self._is_done(last)):
            self._current = last

    def _is_done(self, candidate: str) -> bool:
        return self._queue[candidate].has_finished(self._reviewer)

    def _disputed(self) -> list[str]:
        queue = self._queue.items()
        return [each for each, whole in queue if any(marking.disputed for marking in whole.markings.values())]

    def _go_to_dispute(self, _press: Press) -> None:
        order, disputed = list(self._queue), self._disputed()
        after = order.index(self._current) + 1
        self._go_to(next((each for each in order[after:] + order if each in disputed), self._current))

    def _step(self, start: str, by: int) -> None:
        order = list(self._queue)[::by]
        after = order.index(start) + 1
        self._go_to(
            next((each for each in order[after:] + order if not self._cohort.is_forgotten(each)), start)
        )

    def _go_to(self, candidate: str) -> None:
        if candidate in self._queue:
            self._current = candidate

    def _choose_tab(self, title: str) -> None:
        if title in (*self._tabs, _LOG_TAB):
            self._tab = title

    def _open(self, press: Press) -> None:
        self._files.open(press, self._answer)
        source = "Source" if "Source" in self._tabs else "Deliverable"
        self._tab = _LOG_TAB if "step" in press.on.split() else source

    # Saving

    @property
    def _saver(self) -> Saver:
        return Saver(self._cohort, self._reviewer, _SAVES, lambda *finding: self._try.save(*finding))

    def _save(self, press: Press) -> None:
        if not self._saver.save(press, self._answer):
            self._answer.say("There is nothing new to save.")

    def _save_and_go(self, press: Press) -> None:
        candidate = candidate_in(self._cohort, press)
        if not self._saver.save(press, self._answer):
            self._answer.say(f"There was nothing new to save for {candidate}.")
        self._queue[candidate] = standing(self._cohort, candidate)
        self._step(candidate, 1)

    def _keep_copy(self, press: Press) -> None:
        if served_as(REVIEWER):
            raise InputError("A link has no JupyterLab to open a notebook in.", "Use Try it.")
        keep_notebook(self._cohort, candidate_in(self._cohort, press), self._reviewer)

    # Drawing

    def _draw(self, press: Press) -> None:
        cohort, reviewer, candidate = self._cohort, self._reviewer, self._current
        if not reviewer or not self._queue:
            self._subject = ""
            self._show([render("widgets.nobody") if reviewer else render("widgets.welcome", cohort)])
            return
        unsaved = {each.candidate for each in still_unsaved(cohort, press, self._answer)} - {candidate}
        self._queue[candidate] = whole = standing(cohort, candidate)
        shown, subject = standing(cohort, candidate, reviewer), subject_of(cohort, candidate)
        done = set(filter(self._is_done, self._queue))
        unstarted = [each for each, its in self._queue.items() if its.question]
        queue = list(self._queue), candidate, done, self._disputed(), sorted(unsaved), unstarted
        basis_of = functools.partial(basis, whole, reviewer)
        disputed = [check for check, marking in whole.markings.items() if marking.disputed]
        views = CandidateViews(cohort, shown)
        tabs = (*self._tabs[:2], _LOG_TAB, *self._tabs[2:]) if has_log(views) else self._tabs
        tab = self._tab if self._tab in tabs else tabs[0]
        self._show(
            self._fill_tab(tab, views, press),
            top=render("widgets.queue", cohort, reviewer, *queue),
            tabs=render("widgets.tabs", tabs, tab),
            aside=render("widgets.review_form", cohort, subject, shown, reviewer, disputed, basis_of),
            actions=render("widgets.review_actions", candidate),
        )
        self._subject, self._answer.keep[self._place_key] = subject, candidate

    def _fill_tab(self, tab: str, views: CandidateViews, press: Press) -> list[str]:
        """Only the tab in view is rendered, which keeps Next quick."""
        match tab:
            case "Score sheet":
                return [self._pointers(views.standing), joined(views.sheet())]
            case "Source" | "Deliverable":
                return [self._files.draw(views), comments(views, self._reviewer)]
            case "Coding agent":
                return [joined(views.extras("workbench_section")), comments(views, self._reviewer)]
            case "Diff":
                return [joined(views.commits(), views.changes(), views.diff())]
            case "Evidence":
                return [joined(views.evidence(), views.pins())]
            case "Try it" if sys.platform != "linux":
                return [render("widgets.cannot_try", "The sandbox needs Linux.")]
            case "Try it":
                return self._try.draw(views, press, self._answer)
        return [joined(views.reviews()), render("widgets.blindness")]

    @functools.cached_property
    def _try(self) -> "TryBox":
        from reviewkit.widgets.trying import TryBox

        return TryBox(self._cohort, self._reviewer)

    def _pointers(self, shown: Standing) -> str:
        """Leads, and the candidate's notebook. Someone with only a link has no JupyterLab to open it in."""
        layout = self._cohort.layout
        executed, scratch = layout.notebook(shown.id), layout.scratch_notebook(shown.id, self._reviewer)
        notebooks = {"Open the executed notebook": executed, "Open your scratch copy": scratch}
        offered = {} if served_as(REVIEWER) else notebooks
        links = {words: layout.name_of(path) for words, path in offered.items() if path.is_file()}
        return render("widgets.pointers", shown, links, bool(links) and not scratch.exists())
