"""The panel's table and heat map: filtered, sorted, and sent to the browser a page at a time."""

import functools
import math
from collections.abc import Callable

import ipywidgets as w

from reviewkit.cohort.reviews.standings import VERDICTS, Standing, ranks
from reviewkit.reports.rendering import render
from reviewkit.reports.views import CohortViews
from reviewkit.widgets.controls import Status, box, field, markup
from reviewkit.widgets.memory import Memory, key_of

PAGE = 15
MOST_PICKED = 4

_STAGES: dict[str, Callable[[Standing], object]] = {
    "Any": lambda each: True,
    "Waiting for marks": lambda each: any(line.status == "pending" for line in each.checks),
    "Disputed": lambda each: any(line.marking and line.marking.disputed for line in each.checks),
    "Undecided": lambda each: each.decision is None,
    "Decided": lambda each: each.decision,
    "Changed since decided": lambda each: each.decision_outdated,
    "Marked by the median rule": lambda each: any(marking.by_rule for marking in each.markings.values()),
}
# The sort is stable, so ties stay in rank order. The ungraded have no score, and come last either way.
_ORDERS: dict[str, Callable[[Standing], tuple[object, ...]]] = {
    "Gates, then score": lambda each: (),
    "Highest score": lambda each: (each.score is None, -(each.score or 0)),
    "Lowest score": lambda each: (each.score is None, each.score or 0),
    "Most points open": lambda each: ((each.score or 0) - (each.ruling.reachable or 0),),
    "Candidate": lambda each: (each.id,),
}


class CandidateTable:
    """One cohort's people. `picked` are those ticked to be seen side by side."""

    def __init__(self, views: CohortViews, memory: Memory, open_candidate: Callable[[str], None]) -> None:
        manifest, status = views.cohort.packet.manifest, Status()
        self._memory, self._key = memory, key_of(views.cohort.path, "shortlist")
        self._shown: list[Standing] = []
        self._page, self._status = 0, status
        self._search = w.Text(placeholder="Candidate id")
        verdicts = [(str(render("parts.word", verdict)), verdict) for verdict in VERDICTS]
        self._verdict = w.Dropdown(options=[("Any", ""), *verdicts])
        self._failing = w.Dropdown(options=[("Any", ""), *((each.id, each.id) for each in manifest.checks)])
        self._stage, self._order = w.Dropdown(options=list(_STAGES)), w.Dropdown(options=list(_ORDERS))
        self._mode = w.ToggleButtons(options=["Table", "Heat map"])
        self._pass_mark = w.BoundedFloatText(manifest.pass_mark, max=manifest.points, step=None)
        filters = {
            "Find": self._search,
            "Verdict": self._verdict,
            "Short on": self._failing,
            "Stage": self._stage,
            "Sort by": self._order,
            "What-if pass mark": self._pass_mark,
        }
        for control in filters.values():
            status.watch(control, lambda: self._turn_to(0))
        status.watch(self._mode, lambda: self._turn_to(self._page))

        self._ticks = [w.Checkbox(indent=False, tooltip="See side by side") for _ in range(PAGE)]
        self._handles = []
        for row, tick in enumerate(self._ticks):
            tick.observe(functools.partial(self._pick, row), "value")
            opener = functools.partial(self._open, row, open_candidate)
            self._handles.append(box("handle", tick, status.button("Open", opener)))
        self._handle_column = box("handles")
        self._tiles, self._table, self._count = markup(), markup(), markup()
        self._grid = box("grid", self._handle_column, self._table)
        self._back = status.button("← Previous", lambda: self._turn_to(self._page - 1))
        self._forward = status.button("Next →", lambda: self._turn_to(self._page + 1))
        self.widget = box(
            "stack",
            self._tiles,
            box("filters", *(field(label, control) for label, control in filters.items())),
            box("top", self._mode, box("row", self._count, self._back, self._forward)),
            status.widget,
            self._grid,
        )
        self.show(views)

    def show(self, views: CohortViews) -> None:
        self._manifest, self._ranks = views.cohort.packet.manifest, ranks(views.standings)
        self._people = [each for each in views.standings if each.candidate.baseline is None]
        self._turn_to(self._page)

    @property
    def picked(self) -> list[str]:
        kept = self._memory.get(self._key).split()
        return [each.id for each in self._people if each.id in kept]

    def _set_picked(self, candidates: list[str]) -> None:
        self._memory.put(self._key, " ".join(candidates))

    def _matches(self, each: Standing, verdict: str) -> bool:
        failed = (line.check.id for line in each.checks if line.status == "fail")
        return (
            self._search.value.strip().lower() in each.id
            and self._verdict.value in ("", verdict)
            and (not self._failing.value or self._failing.value in failed)
            and bool(_STAGES[self._stage.value](each))
        )

    def _turn_to(self, page: int) -> None:
        manifest, pass_mark = self._manifest, self._pass_mark.value
        verdicts = {
            each.id: each.verdict if pass_mark == manifest.pass_mark else each.at_pass_mark(pass_mark).verdict
            for each in self._people
        }
        found = [each for each in self._people if self._matches(each, verdicts[each.id])]
        found.sort(key=_ORDERS[self._order.value])
        last_page = max(math.ceil(len(found) / PAGE) - 1, 0)
        self._page = min(max(page, 0), last_page)
        first = self._page * PAGE
        self._shown = found[first : first + PAGE]

        macro = "widgets.table" if self._mode.value == "Table" else "widgets.heat_map"
        self._table.value = render(macro, manifest, self._shown, self._ranks, verdicts, pass_mark)
        self._count.value = render("widgets.count", first, len(self._shown), len(found))
        counts = {verdict: list(verdicts.values()).count(verdict) for verdict in VERDICTS}
        moved = sum(each.verdict != verdicts[each.id] for each in self._people)
        self._tiles.value = render("widgets.tiles", counts, manifest, pass_mark, moved)
        self._back.disabled, self._forward.disabled = self._page == 0, self._page == last_page
        self._handle_column.children = self._handles[: len(self._shown)]
        picked = self.picked
        for each, tick in zip(self._shown, self._ticks, strict=False):
            tick.value = each.id in picked

    def _open(self, row: int, open_candidate: Callable[[str], None]) -> None:
        if row < len(self._shown):
            open_candidate(self._shown[row].id)

    def _pick(self, row: int, _change: object) -> None:
        tick = self._ticks[row]
        if row >= len(self._shown) or tick.value == (self._shown[row].id in self.picked):
            return
        self._status.say("")
        if not tick.value:
            self._set_picked([each for each in self.picked if each != self._shown[row].id])
        elif len(self.picked) < MOST_PICKED:
            self._set_picked([*self.picked, self._shown[row].id])
        else:
            tick.value = False
            self._status.say(f"Only {MOST_PICKED} fit side by side. Untick one first.", "warn")

    def clear_picks(self) -> None:
        self._set_picked([])
        self._turn_to(self._page)
