"""A cohort in aggregate, and several side by side."""

import statistics
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from reviewkit.cohort.cohort import Cohort
from reviewkit.cohort.standings import Standing
from reviewkit.packet.manifest import tidy_points
from reviewkit.records import Model, Record
from reviewkit.reports.statistics import Rate

SMALL_COHORT = 20
"""Below this, the interval around a pass rate of a half is more than forty points wide."""


class CheckSummary(Model):
    definition: str
    judge: str | None
    passed: int
    decided: int
    voided: tuple[str, ...] = ()

    @property
    def rate(self) -> Rate:
        return Rate(self.passed, self.decided)


class Bin(NamedTuple):
    label: str
    candidates: int
    reaches_bar: bool


class Summary(Record):
    """Counts alone, so that it can be kept in another cohort without naming anyone."""

    name: str
    packet: str
    runtime: str
    points: float
    pass_mark: float
    scores: list[float]
    checks: dict[str, CheckSummary]

    @property
    def median(self) -> float | None:
        return tidy_points(statistics.median(self.scores)) if self.scores else None

    @property
    def bins(self) -> list[Bin]:
        """The scores in about ten bins, none of which straddles the pass mark."""
        whole = all(float(each).is_integer() for each in [self.points, self.pass_mark, *self.scores])
        width = max(1, round(self.points / 10)) if whole else self.points / 10 or 1
        steps = (tidy_points(step * width) for step in range(int(self.points / width) + 1))
        starts = sorted({*steps, tidy_points(self.pass_mark), tidy_points(self.points)})
        counts = Counter(max(start for start in starts if start <= score) for score in self.scores)
        bins = []
        for start, following in zip(starts, [*starts[1:], None], strict=True):
            last = start if following is None else following - 1 if whole else f"<{following}"
            label = str(start) if last == start else f"{start}\N{EN DASH}{last}"
            bins.append(Bin(label, counts[start], start >= self.pass_mark))
        return bins


def people(standings: Iterable[Standing]) -> list[Standing]:
    """The graded humans, who are what every statistic is about."""
    return [each for each in standings if each.score is not None and each.candidate.baseline is None]


def summarise(cohort: Cohort, graded: Sequence[Standing], name: str | None = None) -> Summary:
    """A summary of exactly these standings, all of which have a score."""
    manifest, settings = cohort.packet.manifest, cohort.settings
    counts = Counter((line.check.id, line.status) for each in graded for line in each.checks)
    voided = cohort.voided_by_check()
    return Summary(
        name=name or cohort.name,
        packet=settings.packet,
        runtime=settings.runtime,
        points=manifest.points,
        pass_mark=manifest.pass_mark,
        scores=sorted(each.score or 0 for each in graded),
        checks={
            check.id: CheckSummary(
                definition=settings.checks[check.id].definition,
                judge=settings.judge.digest if settings.judge and check.manual else None,
                passed=counts[check.id, "pass"],
                decided=counts[check.id, "pass"] + counts[check.id, "fail"],
                voided=tuple(voided[check.id]),
            )
            for check in manifest.checks
        },
    )


@dataclass(frozen=True)
class Comparison:
    """Cohorts side by side. Nothing is pooled."""

    cohorts: list[Summary]
    rates: dict[str, list[Rate]]
    """For each check that means the same in all of them, a rate for each cohort."""
    left_out: dict[str, str]
    warnings: list[str]

    def differs(self, check: str) -> bool:
        """Whether some two of the intervals do not overlap."""
        intervals = [rate.interval for rate in self.rates[check]]
        return max(low for low, _ in intervals) > min(high for _, high in intervals)


def compare_summaries(summaries: Sequence[Summary]) -> Comparison:
    rates, left_out = {}, {}
    for check in dict.fromkeys(check for summary in summaries for check in summary.checks):
        if reason := _why_not_comparable(check, summaries):
            left_out[check] = reason
        else:
            rates[check] = [summary.checks[check].rate for summary in summaries]
    warnings = [
        f"{summary.name} has {len(summary.scores)} graded: too few to tell any but a large difference."
        for summary in summaries
        if len(summary.scores) < SMALL_COHORT
    ]
    if left_out:
        warnings.append(
            "The scores do not come from the same checks, so the distributions are not comparable."
        )
    return Comparison(list(summaries), rates, left_out, warnings)


def _why_not_comparable(check: str, summaries: Sequence[Summary]) -> str | None:
    if lacking := [summary.name for summary in summaries if check not in summary.checks]:
        return f"It is not in {', '.join(lacking)}."
    if len(runtimes := dict.fromkeys(summary.runtime for summary in summaries)) > 1:
        return f"The runtimes differ: {', '.join(runtimes)}."
    if len({summary.checks[check].definition for summary in summaries}) > 1:
        return "Its definition differs: its code, points, limits or the way its cases are drawn."
    if len({summary.checks[check].voided for summary in summaries}) > 1:
        where = ", ".join(summary.name for summary in summaries if summary.checks[check].voided)
        return f"A case of it was voided in {where}."
    if len({summary.checks[check].judge for summary in summaries}) > 1:
        return "Its judges differ."
    return None


@dataclass(frozen=True)
class Subject:
    """An agent's trials."""

    summary: Summary
    trials: list[Standing]

    @property
    def cleared(self) -> int:
        """Trials that reached the pass mark and failed no gate."""
        through = (each for each in self.trials if each.score is not None and each.verdict != "gate-failed")
        return sum((each.score or 0) >= self.summary.pass_mark for each in through)

    @property
    def within_reach(self) -> int:
        """Trials short of the pass mark that marks could still carry over it."""
        waiting = (each for each in self.trials if each.verdict == "needs-review")
        return sum((each.score or 0) < self.summary.pass_mark for each in waiting)

    @property
    def tokens(self) -> tuple[int, int]:
        usages = [each.candidate.baseline.usage for each in self.trials if each.candidate.baseline]
        return sum(usage.input_tokens for usage in usages), sum(usage.output_tokens for usage in usages)


def subjects(cohort: Cohort, standings: Iterable[Standing]) -> list[Subject]:
    trials: dict[str, list[Standing]] = {}
    for each in standings:
        if each.candidate.baseline:
            trials.setdefault(each.candidate.baseline.subject, []).append(each)
    return [
        Subject(summarise(cohort, [each for each in own if each.score is not None], name), own)
        for name, own in sorted(trials.items())
    ]
