"""The panel's dashboard: one cohort in depth, several side by side, and decisions."""

from collections import Counter
from pathlib import Path

import ipywidgets as w

from reviewkit.cohort.cohort import Cohort, CohortLike
from reviewkit.errors import InputError
from reviewkit.files import printable
from reviewkit.reports.rendering import render
from reviewkit.reports.summary import compare_summaries
from reviewkit.reports.views import CandidateViews, CohortViews
from reviewkit.widgets.controls import Chooser, Screen, Status, box, html, joined, text_box
from reviewkit.widgets.forms import DecisionForm
from reviewkit.widgets.source import FileBrowser
from reviewkit.widgets.table import CandidateTable

_TABS = ("Candidates", "Side by side", "Decide", "Cohorts", "Packet health", "Similarity")


def _labels(paths: list[Path]) -> dict[Path, str]:
    """Each cohort's name, with as much of its path as tells it from the others."""
    labels: dict[Path, str] = {}
    for depth in range(max(len(path.parts) for path in paths), 0, -1):
        endings = {path: Path(*path.parts[-depth:]).as_posix() for path in paths}
        uses = Counter(endings.values())
        labels |= {path: printable(ending) for path, ending in endings.items() if uses[ending] == 1}
    return labels


class Panel(Screen):
    """Display it in a notebook, or serve it with `serve_panel`. It shows every reviewer's marks."""

    def __init__(self, *cohorts: CohortLike) -> None:
        if not cohorts:
            raise InputError("No cohort was given.", "Name at least one.")
        self._labels = _labels(list(dict.fromkeys(Cohort.open(each).path for each in cohorts)))
        self._loaded: dict[Path, CohortViews] = {}
        self._tables: dict[Path, CandidateTable] = {}
        self._forms: dict[tuple[Path, str], DecisionForm] = {}
        self._status, self._heading, self._author = Status(), w.HTML(), text_box("Your name")
        self._cohort = w.Dropdown(options=[(label, path) for path, label in self._labels.items()])
        self._chooser, self._files = Chooser(self._status, self._fill_tab), FileBrowser()
        self._tabs = w.Tab([box("stack") for _ in _TABS], titles=_TABS)
        self._status.watch(self._cohort, self._fill_tab)
        self._status.watch(self._tabs, self._fill_tab, "selected_index")
        switch = [self._cohort] if len(self._labels) > 1 else []
        top = box("top", self._heading, box("row", *switch, self._status.button("Refresh", self._refresh)))
        super().__init__(top, self._status.widget, self._tabs)
        with self._status.reporting():
            self._fill_tab()

    def _views(self, path: Path) -> CohortViews:
        """A cohort is read when it is first looked at, and again on Refresh or after a decision."""
        if path not in self._loaded:
            self._loaded[path] = CohortViews(path, link=None)
            if path in self._tables:
                self._tables[path].show(self._loaded[path])
            else:
                self._tables[path] = CandidateTable(self._loaded[path], self._open)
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
            self._heading.value = render("widgets.cohort_heading", self._labels[path], None)
        views = self._views(path)
        self._heading.value = render(
            "widgets.cohort_heading", self._labels[path], views.cohort.packet.manifest
        )
        match _TABS[index]:
            case "Candidates":
                parts = [self._tables[path].widget]
            case "Side by side":
                parts = self._side_by_side(views, self._tables[path])
            case "Decide":
                parts = self._decide(views)
            case "Cohorts":
                parts = [w.HTML(self._comparison(views) + joined(views.baselines()))]
            case "Packet health":
                parts = [w.HTML(joined(views.health(), views.agreement(), views.pins()))]
            case _:
                parts = [w.HTML(joined(views.similarity()))]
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
        labels = {each.id: f"{each.id}{' (decided)' if each.decision else ''}" for each in people.values()}
        self._chooser.offer(labels, shown.id)
        key = views.cohort.path, shown.id
        if key not in self._forms:
            self._forms[key] = DecisionForm(views.cohort, shown, self._author, self._refresh)
        self._forms[key].show(shown)
        own = CandidateViews(views.cohort, shown)
        self._files.show(own)
        sheet = w.HTML(joined(own.sheet(), own.reviews(), own.evidence()))
        reading = box("stack", sheet, html("section", "Source"), self._files.widget)
        return [self._chooser.widget, box("split", reading, box("aside", self._forms[key].widget))]

    def _comparison(self, views: CohortViews) -> str:
        if len(self._labels) == 1:
            return joined(views.distribution(), views.pass_rates(), otherwise="Nobody is graded yet.")
        summaries = [self._views(path).summary.replace(name=label) for path, label in self._labels.items()]
        return str(render("cohort.comparison", compare_summaries(summaries)))
