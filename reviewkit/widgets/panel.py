"""The panel's dashboard: one cohort in depth, several side by side, and decisions."""

from pathlib import Path

import ipywidgets as w

from reviewkit.cohort.cohort import Cohort, CohortLike
from reviewkit.cohort.events import person_key
from reviewkit.cohort.reviews.standings import Standing
from reviewkit.errors import InputError
from reviewkit.reports.rendering import render
from reviewkit.reports.summary import cohort_labels, compare_summaries
from reviewkit.reports.views import CandidateViews, CohortViews
from reviewkit.widgets.controls import Chooser, Screen, Status, box, field, html, joined, markup, text_box
from reviewkit.widgets.entries import drafted
from reviewkit.widgets.forms import DecisionForm
from reviewkit.widgets.memory import Memory, key_of
from reviewkit.widgets.people import MEMBER, REVIEWER, served_as
from reviewkit.widgets.source import FileBrowser
from reviewkit.widgets.table import CandidateTable

_TABS = ("Candidates", "Side by side", "Decide", "Cohorts", "Packet health", "Similarity")


class Panel(Screen):
    """Display it in a notebook, or serve it with `serve_panel`. It shows every reviewer's marks."""

    def __init__(self, *cohorts: CohortLike) -> None:
        if not cohorts:
            raise InputError("No cohort was given.", "Name at least one.")
        self._labels = cohort_labels(list(dict.fromkeys(Cohort.open(each).path for each in cohorts)))
        self._loaded: dict[Path, CohortViews] = {}
        self._tables: dict[Path, CandidateTable] = {}
        self._forms: dict[tuple[Path, str], DecisionForm] = {}
        # A member who also reviews sees others' marks only where they have given their own.
        member, self._reviewer = served_as(MEMBER), served_as(REVIEWER) or None
        self._status, self._heading, self._memory = Status(), markup(), Memory(self._resume)
        self._memory.open("panel", person_key(member))
        name = html("text", member) if member else self._memory.keep("name", text_box("Your name"))
        self._who, self._author = field("Your name, for the record", name), lambda: member or name.value
        self._cohort = w.Dropdown(options=[(label, path) for path, label in self._labels.items()])
        self._chooser, self._files = Chooser(self._status, self._fill_tab), FileBrowser()
        self._tabs = w.Tab([box("stack") for _ in _TABS], titles=_TABS)
        self._status.watch(self._cohort, self._fill_tab)
        self._status.watch(self._tabs, self._fill_tab, "selected_index")
        switch = [self._cohort] if len(self._labels) > 1 else []
        top = box("top", self._heading, box("row", *switch, self._status.button("Refresh", self._refresh)))
        super().__init__(self._memory.widget, top, self._status.widget, self._tabs)
        with self._status.reporting():
            self._fill_tab()

    def _resume(self) -> None:
        """After a reload, tick the shortlist again, and go back to a decision that was being written."""
        with self._status.reporting():
            for path, table in self._tables.items():
                table.show(self._views(path))
            for path in self._labels:
                last = self._memory.get(key_of(path, "place"))
                if last and last in drafted(Cohort.open(path), self._memory):
                    self._cohort.value = path
                    self._open(last)
                    break

    def _views(self, path: Path) -> CohortViews:
        """A cohort is read when it is first looked at, and again on Refresh or after a decision."""
        if path not in self._loaded:
            self._loaded[path] = CohortViews(path, link=None, reviewer=self._reviewer)
            if path in self._tables:
                self._tables[path].show(self._loaded[path])
            else:
                self._tables[path] = CandidateTable(self._loaded[path], self._memory, self._open)
        return self._loaded[path]

    def _refresh(self) -> None:
        self._loaded.clear()
        self._fill_tab()

    def _open(self, candidate: str) -> None:
        self._chooser.offer({candidate: candidate}, candidate)
        self._tabs.selected_index = _TABS.index("Decide")

    def _fill_tab(self) -> None:
        """Only the tab in view is worked out, which keeps a large cohort quick to open."""
        path, index = self._cohort.value, self._tabs.selected_index
        if path not in self._tables:
            self._tabs.children[index].children = []  # If it cannot be read, no other's rows stand in for it.
            self._heading.value = render("widgets.cohort_heading", self._labels[path], None, None)
        views = self._views(path)
        self._heading.value = render(
            "widgets.cohort_heading", self._labels[path], views.cohort, self._reviewer
        )
        match _TABS[index]:
            case "Candidates":
                parts = [self._tables[path].widget]
            case "Side by side":
                parts = self._side_by_side(views, self._tables[path])
            case "Decide":
                parts = self._decide(views)
            case "Cohorts":
                parts = [markup(self._comparison(views) + joined(views.baselines()))]
            case "Packet health":
                parts = [markup(joined(views.health(), views.agreement(), views.pins()))]
            case _:
                parts = [markup(joined(views.similarity()))]
        self._tabs.children[index].children = parts

    def _side_by_side(self, views: CohortViews, table: CandidateTable) -> list[w.Widget]:
        def clear() -> None:
            table.clear_picks()
            self._tabs.selected_index = _TABS.index("Candidates")

        picked = [each for each in views.standings if each.id in table.picked]
        button = box("row", self._status.button("Clear the ticks", clear))
        return [html("side_by_side", views.cohort, picked), *([button] if picked else [])]

    def _decide(self, views: CohortViews) -> list[w.Widget]:
        people = {each.id: each for each in views.standings if each.candidate.baseline is None}
        if not people:
            return [html("hint", "Nobody has been added to this cohort yet.")]
        shown = people.get(self._chooser.widget.value) or next(iter(people.values()))
        cohort, unsaved = views.cohort, drafted(views.cohort, self._memory) - {shown.id}
        self._chooser.offer({key: _label(each, key in unsaved) for key, each in people.items()}, shown.id)
        if self._reviewer and not shown.has_finished(self._reviewer):
            hint = f"Finish your own review of {shown.id} first. Until then, others' are hidden from you."
            return [self._chooser.widget, html("status", hint, "warn")]
        self._memory.put(key_of(cohort.path, "place"), shown.id)
        key = cohort.path, shown.id
        if key not in self._forms:
            self._forms[key] = DecisionForm(
                cohort, shown, self._memory, self._author, self._refresh, self._who
            )
        form, own = self._forms[key], CandidateViews(cohort, shown)
        form.show(shown)
        self._files.show(own, form)
        alike = [match for match in views.matches if match.flagged and shown.id in (match.one, match.other)]
        sheet = markup(joined(own.sheet(), own.reviews(), own.evidence(), own.commits()))
        title = html("section", "Source" if cohort.packet.manifest.runs_code else "The deliverable")
        reading = box("stack", html("leads", shown, alike), sheet, title, self._files.widget)
        return [self._chooser.widget, box("split", reading, box("aside", form.widget))]

    def _comparison(self, views: CohortViews) -> str:
        if len(self._labels) == 1:
            return joined(views.distribution(), views.pass_rates(), otherwise="Nobody is graded yet.")
        summaries = [self._views(path).summary.replace(name=label) for path, label in self._labels.items()]
        return str(render("cohort.comparison", compare_summaries(summaries)))


def _label(standing: Standing, unsaved: bool) -> str:
    states = {
        "decided, but outdated" if standing.decision_outdated else "decided": standing.decision,
        "disputed": any(marking.disputed for marking in standing.markings.values()),
        "unsaved": unsaved,
    }
    return " ".join([standing.id, *(f"({state})" for state, holds in states.items() if holds)])
