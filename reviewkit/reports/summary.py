"""A cohort in aggregate, and several side by side."""

import bisect
import statistics
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Annotated, ClassVar, NamedTuple

from reviewkit.cohort.cohort import Cohort
from reviewkit.cohort.reviews.standings import VERDICTS, ScoredCheck, Standing
from reviewkit.cohort.trials import NO_CALL, unstored_usage
from reviewkit.files import printable
from reviewkit.packet.manifest import tidy_points
from reviewkit.records import Model, Record, Since, Usage
from reviewkit.reports.statistics import Rate

SMALL_COHORT = 20
"""Below this, the interval around a pass rate of a half is more than forty points wide."""


class CheckSummary(Model):
    definition: str
    judge: str | None
    passed: int
    decided: int
    voided: tuple[str, ...] = ()
    values: Annotated[tuple[float, ...], Since(2)] = ()
    """For a check with a metric: what was measured, in rising order."""

    @property
    def median(self) -> float | None:
        return statistics.median(self.values) if self.values else None

    @property
    def rate(self) -> Rate:
        return Rate(self.passed, self.decided)


class Bin(NamedTuple):
    label: str
    candidates: int
    reaches_bar: bool
    gate_failed: int
    """How many of the candidates failed a gate, so that their score is of no use to them."""


class Summary(Record):
    """Counts alone, so that it can be kept in another cohort without naming anyone."""

    NEWEST_FORMAT: ClassVar[int] = 2

    name: str
    packet: str
    runtime: str
    points: float
    pass_mark: float
    scores: list[float]
    checks: dict[str, CheckSummary]
    verdicts: Annotated[dict[str, int] | None, Since(2)] = None
    gate_failed: Annotated[tuple[float, ...], Since(2)] = ()
    """Those of the scores whose candidates failed a gate."""
    mark_rule: Annotated[str, Since(2)] = "agree"
    made: Annotated[datetime | None, Since(2)] = None

    @property
    def median(self) -> float | None:
        return tidy_points(statistics.median(self.scores)) if self.scores else None

    def is_namesake(self, other: "Summary") -> bool:
        """Whether both bear one name, though one may give more of its path."""
        return f"/{self.name}".endswith(f"/{other.name}") or f"/{other.name}".endswith(f"/{self.name}")

    @property
    def bins(self) -> list[Bin]:
        """The scores in about ten bins, none of which straddles the pass mark."""
        whole = all(float(each).is_integer() for each in [self.points, self.pass_mark, *self.scores])
        width = max(1, round(self.points / 10)) if whole else self.points / 10 or 1
        steps = (tidy_points(step * width) for step in range(int(self.points / width) + 1))
        starts = sorted({*steps, tidy_points(self.pass_mark), tidy_points(self.points)})
        counts, gate_failed = (
            Counter(max(start for start in starts if start <= score) for score in scores)
            for scores in (self.scores, self.gate_failed)
        )
        bins = []
        for start, following in zip(starts, [*starts[1:], None], strict=True):
            last = start if following is None else following - 1 if whole else f"<{following}"
            label = str(start) if last == start else f"{start}\N{EN DASH}{last}"
            bins.append(Bin(label, counts[start], start >= self.pass_mark, gate_failed[start]))
        return bins


def people(standings: Iterable[Standing]) -> list[Standing]:
    """The graded humans, who are what every statistic is about."""
    return [each for each in standings if each.score is not None and each.candidate.baseline is None]


def summarise(cohort: Cohort, graded: Sequence[Standing], name: str | None = None) -> Summary:
    """A summary of exactly these standings, all of which have a score."""
    manifest, settings = cohort.packet.manifest, cohort.settings
    counts = Counter((line.check.id, line.status) for each in graded for line in each.checks)
    verdicts = Counter(each.verdict for each in graded)
    voided, values = cohort.voided_by_check(), _values(graded)
    return Summary(
        name=name or cohort.name,
        packet=settings.packet,
        runtime=settings.runtime,
        points=manifest.points,
        pass_mark=manifest.pass_mark,
        scores=sorted(each.score or 0 for each in graded),
        verdicts={verdict: verdicts[verdict] for verdict in VERDICTS if verdicts[verdict]},
        gate_failed=tuple(sorted(each.score or 0 for each in graded if each.verdict == "gate-failed")),
        mark_rule=settings.mark_rule,
        checks={
            check.id: CheckSummary(
                definition=settings.checks[check.id].definition,
                judge=settings.judge.digest if settings.judge and check.manual else None,
                passed=counts[check.id, "pass"],
                decided=counts[check.id, "pass"] + counts[check.id, "fail"],
                voided=tuple(voided[check.id]),
                values=tuple(sorted(values.get(check.id, ()))),
            )
            for check in manifest.checks
        },
    )


def _values(graded: Sequence[Standing], with_intervals: bool = False) -> dict[str, list[float]]:
    values: dict[str, list[float]] = {}
    for result in (line.result for each in graded for line in each.checks):
        if result.value is not None:
            ends = result.interval if with_intervals and result.interval else ()
            values.setdefault(result.id, []).extend([result.value, *ends])
    return values


def metric_scales(graded: Sequence[Standing]) -> dict[str, tuple[float, float]]:
    """For each metric, the range that holds everyone's value and interval."""
    return {check: (min(own), max(own)) for check, own in _values(graded, with_intervals=True).items()}


def cohort_labels(paths: Sequence[Path]) -> dict[Path, str]:
    """Each cohort's name, with as much of its path as tells it from the others."""
    labels: dict[Path, str] = {}
    for depth in range(max((len(path.parts) for path in paths), default=0), 0, -1):
        endings = {path: Path(*path.parts[-depth:]).as_posix() for path in paths}
        uses = Counter(endings.values())
        labels |= {path: printable(ending) for path, ending in endings.items() if uses[ending] == 1}
    return labels


@dataclass(frozen=True)
class ComparedCheck:
    """How two or more cohorts did on a check that means the same in each."""

    check: str
    by_cohort: list[tuple[str, CheckSummary]]

    @property
    def differs(self) -> bool | None:
        """Whether some two of the intervals do not overlap. None if there are not two."""
        intervals = [each.rate.interval for _, each in self.by_cohort if each.decided and not each.values]
        if len(intervals) < 2:
            return None
        return max(low for low, _ in intervals) > min(high for _, high in intervals)


@dataclass(frozen=True)
class Comparison:
    """Cohorts side by side. Nothing is pooled."""

    cohorts: list[Summary]
    checks: list[ComparedCheck]
    left_out: dict[str, str]
    """For each check that is not compared across all of them, why."""
    warnings: list[str]


def compare_summaries(summaries: Sequence[Summary]) -> Comparison:
    checks, left_out = [], {}
    for check in dict.fromkeys(check for summary in summaries for check in summary.checks):
        alike: dict[object, list[tuple[str, CheckSummary]]] = {}
        for summary in summaries:
            if own := summary.checks.get(check):
                meaning = (summary.runtime, own.definition, own.voided, own.judge)
                alike.setdefault(meaning, []).append((summary.name, own))
        groups = [group for group in alike.values() if len(group) > 1 or len(summaries) == 1]
        checks += [ComparedCheck(check, group) for group in groups]
        if reason := _why_not_comparable(check, summaries):
            between = ", and between ".join(" and ".join(name for name, _ in group) for group in groups)
            left_out[check] = f"{reason} It is compared only between {between}." if groups else reason
    warnings = [
        f"{summary.name} has {len(summary.scores)} graded: too few to tell any but a large difference."
        for summary in summaries
        if len(summary.scores) < SMALL_COHORT
    ]
    if left_out:
        warnings.append(
            "The scores do not come from the same checks, so the distributions are not comparable."
        )
    return Comparison(list(summaries), checks, left_out, warnings)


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
    unstored: Usage = field(default_factory=Usage)
    """What its excluded and killed trials spent."""

    @property
    def without_calls(self) -> list[Standing]:
        """Trials that were offered a model and never called it."""
        return [each for each in self.trials if NO_CALL in each.candidate.attempt.notes]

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
    def usage(self) -> Usage:
        return sum(
            (each.candidate.baseline.usage for each in self.trials if each.candidate.baseline), self.unstored
        )

    @property
    def tokens(self) -> tuple[int, int]:
        return self.usage.input_tokens, self.usage.output_tokens

    @property
    def proposals(self) -> dict[str, list[float]]:
        """For each manual check, the points that the model judge proposes, in rising order."""
        found: dict[str, list[float]] = {}
        for line in (line for each in self.trials for line in each.checks):
            if (points := _proposed(line)) is not None:
                bisect.insort(found.setdefault(line.check.id, []), points)
        return found

    @property
    def proposed_scores(self) -> list[float]:
        """Each trial's score if every open proposal were accepted, in rising order."""
        return sorted(
            tidy_points(
                each.score + sum(_proposed(line) or 0 for line in each.checks if line.status == "pending")
            )
            for each in self.trials
            if each.score is not None and any(_proposed(line) is not None for line in each.checks)
        )


def _proposed(line: ScoredCheck) -> float | None:
    return line.marking.proposal.points if line.marking and line.marking.proposal else None


def subjects(cohort: Cohort, standings: Iterable[Standing]) -> list[Subject]:
    unstored = unstored_usage(cohort)
    trials: dict[str, list[Standing]] = {name: [] for name in unstored}
    for each in standings:
        if each.candidate.baseline:
            trials.setdefault(each.candidate.baseline.subject, []).append(each)
    return [
        Subject(
            summarise(cohort, [each for each in own if each.score is not None], name),
            own,
            unstored.get(name, Usage()),
        )
        for name, own in sorted(trials.items())
    ]
