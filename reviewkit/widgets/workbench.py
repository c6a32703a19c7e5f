"""The reviewer's workbench: a blind queue, one candidate at a time, and the form beside them."""

from pathlib import Path

import ipywidgets as w

from reviewkit.cohort.cohort import Cohort, CohortLike
from reviewkit.cohort.events import person_key
from reviewkit.cohort.reviews import required
from reviewkit.cohort.standings import Standing, standing, standings
from reviewkit.pins import digest_json
from reviewkit.reports.rendering import render
from reviewkit.reports.views import CandidateViews
from reviewkit.widgets.controls import Chooser, Screen, Status, box, html, joined, text_box
from reviewkit.widgets.forms import ReviewForm, last_word
from reviewkit.widgets.source import FileBrowser, TryBox

_TABS = ("Score sheet", "Source", "Diff", "Evidence", "Try it", "Reviews")

# Kept for as long as the kernel, so that running the cell again or reloading the page loses no draft.
_FORMS: dict[tuple[Path, str], dict[str, ReviewForm]] = {}


class Workbench(Screen):
    """Display it in a notebook to review a cohort. It asks for the reviewer's name if it is not given."""

    def __init__(self, cohort: CohortLike, reviewer: str | None = None) -> None:
        self._cohort, self._status = Cohort.open(cohort), Status()
        self._name, self._body, self._heading = text_box("Your name"), box("stack"), w.HTML()
        self._queue: dict[str, Standing] = {}
        self._forms: dict[str, ReviewForm] = {}
        self._current = ""
        self._chooser = Chooser(self._status, lambda: self._show(self._chooser.widget.value))
        self._files, self._try, self._form = FileBrowser(), TryBox(self._cohort), box("aside")
        self._tabs = w.Tab([box("stack") for _ in _TABS], titles=_TABS)
        self._status.watch(self._tabs, self._fill_tab, "selected_index")
        self._status.watch(self._name, self._start)
        start = self._status.button("Start reviewing", self._start, "primary")
        self._body.children = [box("welcome", html("welcome", self._cohort), self._name, start)]
        super().__init__(self._status.widget, self._body)
        self._name.value = reviewer or ""

    def _start(self) -> None:
        reviewer = person_key(required(self._name.value, "name"))
        self._forms = _FORMS.setdefault((self._cohort.path, reviewer), {})
        self._load_queue()

    def _load_queue(self) -> None:
        """Each reviewer gets their own order, which a late submission does not disturb. Agents come last."""
        self._cohort, reviewer = Cohort.open(self._cohort), self._name.value

        def place(each: Standing) -> tuple[bool, str]:
            return each.candidate.baseline is not None, digest_json([person_key(reviewer), each.id])

        self._queue = {each.id: each for each in sorted(standings(self._cohort, reviewer), key=place)}
        refresh = self._status.button("Refresh", self._load_queue)
        if not self._queue:
            empty = html("hint", "Nobody has been added to this cohort yet.")
            self._body.children = [box("row", empty, refresh)]
            return
        waiting = [candidate for candidate in self._queue if not self._is_done(candidate)]
        self._show(self._current if self._current in self._queue else [*waiting, *self._queue][0])
        previous = self._status.button("← Previous", lambda: self._step(self._current, -1))
        following = self._status.button("Next →", lambda: self._step(self._current, 1))
        self._body.children = [
            box("top", self._heading, box("row", previous, self._chooser.widget, following, refresh)),
            box("split", self._tabs, self._form),
        ]

    def _is_done(self, candidate: str) -> bool:
        shown, reviewer = self._queue[candidate], self._name.value
        manual = [check for check in self._cohort.packet.manifest.checks if check.manual]
        # With no entry file there is nothing to mark, but someone who is only waiting to be graded has.
        markable = [] if shown.result and shown.result.cause else manual
        marks = [last_word(shown, reviewer, "mark", check) for check in markable]
        return all([*marks, last_word(shown, reviewer, "recommendation")])

    def _step(self, start: str, by: int) -> None:
        order = [each for each in self._queue if each == start or not self._cohort.is_forgotten(each)]
        self._show(order[(order.index(start) + by) % len(order)])

    def _show(self, candidate: str) -> None:
        try:
            cohort = Cohort.open(self._cohort)
            shown = standing(cohort, candidate, self._name.value)
            self._current, self._queue[candidate] = candidate, shown
            self._views = CandidateViews(cohort, shown)
            if candidate not in self._forms:
                self._forms[candidate] = ReviewForm(cohort, shown, self._name, lambda: None)
            form = self._forms[candidate]
            form.saved, form.onward = lambda: self._show(self._current), lambda: self._step(candidate, 1)
            form.show(cohort, shown)
            self._form.children = [form.widget]
            self._fill_tab()
        finally:
            self._show_progress()

    def _show_progress(self) -> None:
        done = {candidate for candidate in self._queue if self._is_done(candidate)}
        drafts = [each for each, form in self._forms.items() if form.unsaved and each != self._current]
        labels = {
            each: f"{place}. {each}{' ✓' if each in done else ''}{' (unsaved)' if each in drafts else ''}"
            for place, each in enumerate(self._queue, start=1)
        }
        self._chooser.offer(labels, self._current)
        self._heading.value = render(
            "widgets.progress", self._cohort, self._name.value, len(done), len(self._queue), drafts
        )

    def _fill_tab(self) -> None:
        """Only the tab in view is rendered, which keeps Next quick."""
        views, index = self._views, self._tabs.selected_index
        match _TABS[index]:
            case "Score sheet":
                has_notebook = self._cohort.notebook_path(self._current).is_file()
                parts = [html("pointers", views.standing, has_notebook), w.HTML(joined(views.sheet()))]
            case "Source":
                self._files.show(views)
                parts = [self._files.widget]
            case "Diff":
                parts = [w.HTML(joined(views.changes(), views.diff()))]
            case "Evidence":
                parts = [w.HTML(joined(views.evidence(), views.pins()))]
            case "Try it":
                self._try.show(self._current)
                parts = [self._try.widget]
            case _:
                parts = [w.HTML(joined(views.reviews())), html("blindness")]
        for place, page in enumerate(self._tabs.children):
            page.children = parts if place == index else []
