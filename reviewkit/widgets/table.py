"""The panel's table and heat map: filtered, sorted, and sent to the browser a page at a time."""

import contextlib
import math
from collections.abc import Callable

from reviewkit.cohort.reviews.standings import VERDICTS, Standing, ranks
from reviewkit.packet.manifest import Manifest
from reviewkit.reports.rendering import render
from reviewkit.reports.views import CohortViews
from reviewkit.widgets.screen import Press, ScreenAnswer

PAGE = 15
MOST_PICKED = 4

_STAGES: dict[str, Callable[[Standing], object]] = {
    "Any": lambda each: True,
    "Waiting for marks": lambda each: any(line.status == "pending" for line in each.checks),
    "Disputed": lambda each: any(line.marking and line.marking.disputed for line in each.checks),
    "Undecided": lambda each: each.decision is None,
    "Decided": lambda each: each.decision,
    "Advanced by the panel": lambda each: each.decision and each.decision.choice == "advance",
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

    def __init__(self, tag: str) -> None:
        self.picked: list[str] = []
        self._page, self._filters_key, self._picked_key = 0, f"{tag}/filters", f"{tag}/shortlist"

    def turn_to(self, page: int) -> None:
        self._page = page

    def recall(self, press: Press) -> None:
        self.picked = press.kept.get(self._picked_key, "").split()

    def set_picked(self, candidates: list[str], answer: ScreenAnswer) -> None:
        self.picked, answer.keep[self._picked_key] = candidates, " ".join(candidates)

    def pick(self, candidate: str, views: CohortViews, answer: ScreenAnswer) -> None:
        picked = [each.id for each in views.standings if (each.id in self.picked) != (each.id == candidate)]
        if len(picked) > MOST_PICKED:
            answer.say(f"Only {MOST_PICKED} fit side by side. Untick one first.", "warn")
        else:
            self.set_picked(picked, answer)

    def draw(self, views: CohortViews, press: Press) -> list[str]:
        manifest, filters = views.cohort.packet.manifest, press.values(self._filters_key)
        people = [each for each in views.standings if each.candidate.baseline is None]
        pass_mark = _pass_mark(filters.get("mark", ""), manifest)
        verdicts = {
            each.id: each.verdict if pass_mark == manifest.pass_mark else each.at_pass_mark(pass_mark).verdict
            for each in people
        }
        found = [each for each in people if _matches(each, verdicts[each.id], filters)]
        if order := _ORDERS.get(filters.get("order", "")):
            found.sort(key=order)
        last_page = max(math.ceil(len(found) / PAGE) - 1, 0)
        self._page = page = min(self._page, last_page)
        shown = found[page * PAGE : (page + 1) * PAGE]
        counts = {verdict: list(verdicts.values()).count(verdict) for verdict in VERDICTS}
        moved = sum(each.verdict != verdicts[each.id] for each in people)
        macro = "widgets.heat_map" if filters.get("mode") == "heat" else "widgets.table"
        return [
            render("widgets.tiles", people, counts, manifest, pass_mark, moved),
            render("widgets.filters", self._filters_key, manifest, VERDICTS, list(_STAGES), list(_ORDERS)),
            render(macro, manifest, shown, ranks(views.standings), verdicts, pass_mark, self.picked),
            render("widgets.pager", page, last_page, page * PAGE, len(shown), len(found)),
        ]


def _pass_mark(typed: str, manifest: Manifest) -> float:
    with contextlib.suppress(ValueError):
        if math.isfinite(mark := float(typed)):
            return min(max(mark, 0), manifest.points)
    return manifest.pass_mark


def _matches(each: Standing, verdict: str, filters: dict[str, str]) -> bool:
    failed = (line.check.id for line in each.checks if line.status == "fail")
    return (
        filters.get("find", "").strip().lower() in each.id
        and filters.get("verdict", "") in ("", verdict)
        and filters.get("short", "") in ("", *failed)
        and bool(_STAGES.get(filters.get("stage", ""), _STAGES["Any"])(each))
    )
