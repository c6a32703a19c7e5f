"""The reviewer's workbench: a blind queue, one candidate at a time, and the form beside them."""

import functools
import sys
from typing import TYPE_CHECKING

import ipywidgets as w

from reviewkit.cohort.cohort import Cohort, CohortLike
from reviewkit.cohort.events import person_key
from reviewkit.cohort.reviews.recording import required
from reviewkit.cohort.reviews.standings import Standing, standing, standings
from reviewkit.investigate.scratch import keep_notebook
from reviewkit.pins import digest_json
from reviewkit.reports.rendering import render
from reviewkit.reports.views import CandidateViews
from reviewkit.widgets.controls import Chooser, Screen, Status, box, html, joined, markup, text_box
from reviewkit.widgets.entries import drafted
from reviewkit.widgets.forms import ReviewForm
from reviewkit.widgets.memory import Memory, key_of
from reviewkit.widgets.people import REVIEWER, served_as
from reviewkit.widgets.source import FileBrowser

if TYPE_CHECKING:
    from reviewkit.widgets.trying import TryBox

_TABS = ("Score sheet", "Source", "Diff", "Evidence", "Try it", "Reviews")
_TABS_WITHOUT_CODE = ("Deliverable", "Score sheet", "Diff", "Reviews")


class Workbench(Screen):
    """Display it in a notebook to review a cohort. It asks for the reviewer's name if it is not given."""

    def __init__(self, cohort: CohortLike, reviewer: str | None = None) -> None:
        self._cohort, self._status, self._memory = Cohort.open(cohort), Status(), Memory(self._resume)
        self._reviewer, self._current, self._has_moved = "", "", False
        self._queue: dict[str, Standing] = {}
        """With everyone's reviews, to find disputes. Only a reviewer's own view is ever displayed."""
        self._forms: dict[str, ReviewForm] = {}
        self._body, self._heading, self._form = box("stack"), markup(), box("aside")
        self._chooser = Chooser(self._status, lambda: self._go_to(self._chooser.widget.value))
        self._to_dispute = self._status.button("Next dispute", self._go_to_dispute)
        self._files = FileBrowser()
        titles = _TABS if self._cohort.packet.manifest.runs_code else _TABS_WITHOUT_CODE
        self._titles, self._tabs = titles, w.Tab([box("stack") for _ in titles], titles=titles)
        self._status.watch(self._tabs, self._fill_tab, "selected_index")
        super().__init__(self._memory.widget, self._status.widget, self._body)
        if (name := served_as(REVIEWER) or reviewer or "").strip():
            with self._status.reporting():
                self._start(name)
        else:
            self._ask_for_name()

    def _ask_for_name(self) -> None:
        name = text_box("Your name")
        self._status.watch(name, lambda: self._start(name.value))
        start = self._status.button("Start reviewing", lambda: self._start(name.value), "primary")
        self._body.children = [box("welcome", html("welcome", self._cohort), name, start)]

    def _start(self, name: str) -> None:
        self._reviewer = self._reviewer or required(name, "name")
        self._memory.open("workbench", person_key(self._reviewer))
        self._load_queue()

    def _resume(self) -> None:
        """After a reload, go back to where the reviewer was, unless they have finished there."""
        cohort, memory = self._cohort, self._memory
        drafts = drafted(cohort, memory)
        for gone in filter(cohort.is_forgotten, drafts):
            for key in memory.keys(key_of(cohort.path, "draft", gone)):
                memory.put(key, "")
        last = memory.get(key_of(cohort.path, "place"))
        goes_back = (
            last in self._queue and not self._has_moved and (last in drafts or not self._is_done(last))
        )
        if self._queue:
            with self._status.reporting():
                self._show(last if goes_back else self._current)

    def _load_queue(self) -> None:
        """Each reviewer gets their own order, which a late submission does not disturb. Agents come last."""

        def place(each: Standing) -> tuple[bool, str]:
            return each.candidate.baseline is not None, digest_json([person_key(self._reviewer), each.id])

        self._queue = {each.id: each for each in sorted(standings(self._cohort), key=place)}
        refresh = self._status.button("Refresh", self._load_queue)
        if not self._queue:
            empty = html("hint", "Nobody has been added to this cohort yet.")
            self._body.children = [box("row", empty, refresh)]
            return
        waiting = [candidate for candidate in self._queue if not self._is_done(candidate)]
        self._show(self._current if self._current in self._queue else [*waiting, *self._queue][0])
        previous = self._status.button("← Previous", lambda: self._step(self._current, -1), key="p")
        following = self._status.button("Next →", lambda: self._step(self._current, 1), key="n")
        moves = box("row", previous, self._chooser.widget, following, self._to_dispute, refresh)
        self._body.children = [
            box("top", self._heading, moves),
            box("split", self._tabs, self._form),
            html("keys"),
        ]

    def _is_done(self, candidate: str) -> bool:
        return self._queue[candidate].has_finished(self._reviewer)

    def _disputed(self) -> list[str]:
        queue = self._queue.items()
        return [each for each, whole in queue if any(marking.disputed for marking in whole.markings.values())]

    def _go_to_dispute(self) -> None:
        order = list(self._queue)
        after = order.index(self._current) + 1
        disputed = self._disputed()
        self._go_to(next((each for each in order[after:] + order if each in disputed), self._current))

    def _step(self, start: str, by: int) -> None:
        order = [each for each in self._queue if each == start or not self._cohort.is_forgotten(each)]
        self._go_to(order[(order.index(start) + by) % len(order)])

    def _go_to(self, candidate: str) -> None:
        self._has_moved = True
        self._show(candidate)

    def _show(self, candidate: str) -> None:
        cohort = self._cohort
        try:
            whole, shown = standing(cohort, candidate), standing(cohort, candidate, self._reviewer)
            self._current, self._queue[candidate] = candidate, whole
            self._memory.put(key_of(cohort.path, "place"), candidate)
            self._views = CandidateViews(cohort, shown)
            if candidate not in self._forms:
                saved, onward = lambda: self._show(self._current), lambda: self._step(candidate, 1)
                self._forms[candidate] = ReviewForm(
                    cohort, whole, self._memory, self._reviewer, saved, onward
                )
            self._forms[candidate].show(shown, whole)
            self._form.children = [self._forms[candidate].widget]
            self._fill_tab()
        finally:
            self._show_progress()

    def _show_progress(self) -> None:
        done, disputed = set(filter(self._is_done, self._queue)), self._disputed()
        unsaved = drafted(self._cohort, self._memory) - {self._current}
        drafts = [each for each in self._queue if each in unsaved]

        def label(place: int, candidate: str) -> str:
            state = " ! disputed" if candidate in disputed else " ✓" if candidate in done else ""
            return f"{place}. {candidate}{state}{' (unsaved)' if candidate in unsaved else ''}"

        self._chooser.offer(
            {each: label(place, each) for place, each in enumerate(self._queue, 1)}, self._current
        )
        (self._to_dispute.remove_class if disputed else self._to_dispute.add_class)("rk-hidden")
        self._heading.value = render(
            "widgets.progress",
            self._cohort,
            self._reviewer,
            len(done),
            len(self._queue),
            drafts,
            len(disputed),
        )

    def _fill_tab(self) -> None:
        """Only the tab in view is rendered, which keeps Next quick."""
        views, form, index = self._views, self._forms[self._current], self._tabs.selected_index
        match self._titles[index]:
            case "Score sheet":
                parts = [self._pointers(), markup(joined(views.sheet()))]
            case "Source" | "Deliverable":
                self._files.show(views, form)
                parts = [self._files.widget]
            case "Diff":
                parts = [markup(joined(views.commits(), views.changes(), views.diff()))]
            case "Evidence":
                parts = [markup(joined(views.evidence(), views.pins()))]
            case "Try it" if sys.platform != "linux":
                parts = [
                    html("status", "Code cannot be tried on this machine. The sandbox needs Linux.", "warn")
                ]
            case "Try it":
                self._try.show(views, form)
                parts = [self._try.widget]
            case _:
                parts = [markup(joined(views.reviews())), html("blindness")]
        for place, page in enumerate(self._tabs.children):
            page.children = parts if place == index else []

    @functools.cached_property
    def _try(self) -> "TryBox":
        from reviewkit.widgets.trying import TryBox

        return TryBox(self._cohort, self._memory)

    def _pointers(self) -> w.Box:
        """Leads, and the candidate's notebook. Someone with only a link has no JupyterLab to open it in."""
        layout, candidate = self._cohort.layout, self._current
        executed, scratch = layout.notebook(candidate), layout.scratch_notebook(candidate, self._reviewer)

        def keep_copy() -> None:
            keep_notebook(self._cohort, candidate, self._reviewer)
            self._fill_tab()

        notebooks = {"Open the executed notebook": executed, "Open your scratch copy": scratch}
        offered = {} if served_as(REVIEWER) else notebooks
        links = {words: layout.name_of(path) for words, path in offered.items() if path.is_file()}
        copy = (
            [self._status.button("Keep a scratch copy", keep_copy)] if links and not scratch.exists() else []
        )
        return box("row pointers", html("pointers", self._views.standing, links), *copy)
