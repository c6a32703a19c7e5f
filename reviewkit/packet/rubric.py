"""From checks to points, a score and a verdict."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from random import Random
from typing import Literal

from reviewkit.packet.manifest import Check, tidy_points

Status = Literal["pass", "fail", "pending", "skipped", "error"]
Verdict = Literal["advance", "needs-review", "below-bar", "gate-failed", "ungraded"]
Interval = tuple[float, float]

_RESAMPLES = 1000


def earned(check: Check, status: Status, passed: int, total: int, value: float | None = None) -> float:
    """The points of an automatic check. It is `pass` only at full points, so a `fail` may earn a part."""
    if status == "pass":
        return check.points
    if status != "fail" or check.gate:
        return 0
    if check.metric and value is not None:
        return tidy_points(check.points * check.metric.share(value))
    if check.credit == "share" and total:
        return tidy_points(check.points * passed / total)
    return 0


def shown_points(points: float) -> float:
    """To two decimals, but never rounded up to a whole or half point, which may be the pass mark."""
    rounded = round(points, 2)
    return tidy_points(rounded - 0.01 if rounded > tidy_points(points) and rounded % 0.5 == 0 else rounded)


def mean_with_interval(
    values: Sequence[float], intervals: Sequence[Interval | None]
) -> tuple[float, Interval | None]:
    """A check's value and its 95% interval, from the value and the interval of each of its cases.

    Cases that bring their own intervals, such as whole test sets, have those averaged. Otherwise the cases
    are the sample, and they are resampled.
    """
    mean = statistics.fmean(values)
    if all(intervals):
        lows, highs = zip(*filter(None, intervals), strict=True)
        return mean, (statistics.fmean(lows), statistics.fmean(highs))
    if len(values) < 2:
        return mean, None
    rng, ordered = Random(0), sorted(values)
    means = [statistics.fmean(rng.choices(ordered, k=len(ordered))) for _ in range(_RESAMPLES)]
    low, *_, high = statistics.quantiles(means, n=40)
    return mean, (low, high)


@dataclass(frozen=True, slots=True)
class Line:
    """A check as it stands for one candidate."""

    check: Check
    status: Status
    points: float


@dataclass(frozen=True, slots=True)
class Ruling:
    """A verdict, why it holds, and the score."""

    verdict: Verdict
    why: str
    score: float | None = None
    """None when ungraded, and never zero in its place."""
    reachable: float | None = None
    """The score with every pending and unobserved point."""


def rule(lines: Sequence[Line], pass_mark: float, holds: Sequence[str] = (), question: str = "") -> Ruling:
    """The first verdict that applies.

    `holds` are reasons for which a person must look in any case. `question` is why failures are withheld.
    """

    def named(status: Status, gates_only: bool = False) -> str:
        chosen = (line.check for line in lines if line.status == status)
        return ", ".join(check.id for check in chosen if (check.gate if gates_only else check.counts))

    if faulty := named("error"):
        return Ruling(
            "ungraded", question or f"The grader failed on {faulty}. That is not the candidate's fault."
        )
    score = tidy_points(sum(line.points for line in lines))
    undecided = sum(line.check.points for line in lines if line.status in ("pending", "skipped"))
    reachable = tidy_points(score + undecided)
    verdict: Verdict
    if failed := named("fail", gates_only=True):
        verdict, why = "gate-failed", f"A gate failed: {failed}."
    elif reachable < pass_mark:
        verdict, why = "below-bar", f"The pass mark of {pass_mark} is out of reach."
    elif unseen := named("skipped", gates_only=True):
        verdict, why = "needs-review", f"A gate could not be observed: {unseen}."
    elif holds:
        verdict, why = "needs-review", " ".join(holds)
    elif score < pass_mark:
        waiting = ", ".join(filter(None, [named("pending"), named("skipped")]))
        verdict, why = "needs-review", f"Reaching the pass mark of {pass_mark} depends on {waiting}."
    else:
        verdict, why = "advance", f"The pass mark of {pass_mark} is reached."
    return Ruling(verdict, why, score, reachable)
