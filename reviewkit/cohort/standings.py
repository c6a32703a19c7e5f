"""Where a candidate stands: the result and the reviews together. Derived on loading, and never stored."""

import functools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from reviewkit.cohort.candidates import Candidate, DamagedCandidate
from reviewkit.cohort.cohort import BadResultError, Cohort, CohortLike
from reviewkit.cohort.events import Event, Marking, latest_by_author
from reviewkit.cohort.results import CheckResult, Result
from reviewkit.graders.findings import Lead
from reviewkit.packet.manifest import Check
from reviewkit.packet.rubric import Line, Ruling, Status, Verdict, rule
from reviewkit.pins import digest_json

VERDICTS: tuple[Verdict, ...] = ("advance", "needs-review", "below-bar", "gate-failed", "ungraded")
"""From best to worst."""


@dataclass(frozen=True, slots=True)
class ScoredCheck(Line):
    result: CheckResult
    marking: Marking | None

    @property
    def reason(self) -> str:
        return (
            self.marking.summary if self.marking and self.result.status == "pending" else self.result.reason
        )


@dataclass(frozen=True, repr=False)
class Standing:
    candidate: Candidate
    ruling: Ruling
    checks: list[ScoredCheck]
    """Empty without a current result."""
    result: Result | None
    """It may be stale, in which case the ruling says so."""
    events: list[Event]
    """In time order."""
    leads: list[Lead]

    @property
    def id(self) -> str:
        return self.candidate.id

    @property
    def verdict(self) -> Verdict:
        return self.ruling.verdict

    @property
    def score(self) -> float | None:
        return self.ruling.score

    @property
    def gates(self) -> list[ScoredCheck]:
        return [line for line in self.checks if line.check.gate]

    @functools.cached_property
    def digest(self) -> str:
        """A hash of what a decision rests on. Regrading to the same outcome leaves it as it was."""
        lines = [(line.check.id, line.status, line.points) for line in self.checks]
        return digest_json([self.candidate.digest, lines, self.verdict])

    @property
    def decision(self) -> Event | None:
        return next((event for event in reversed(self.events) if event.kind == "decision"), None)

    @property
    def decision_outdated(self) -> bool:
        """Whether the result has changed since the panel decided."""
        return self.decision is not None and self.decision.result != self.digest

    @property
    def recommendations(self) -> list[Event]:
        return latest_by_author([event for event in self.events if event.kind == "recommendation"])

    def at_pass_mark(self, pass_mark: float) -> Ruling:
        """The ruling under another pass mark. Nothing is saved."""
        return rule(self.checks, pass_mark, self.result.holds) if self.result and self.checks else self.ruling

    def __repr__(self) -> str:
        return (
            f"<{self.id}: {self.verdict}{'' if self.score is None else f', {self.score}'}. {self.ruling.why}>"
        )


def staleness(cohort: Cohort, candidate: Candidate, result: Result) -> str | None:
    """What has changed since a result was made, if anything that matters has."""
    pins, settings = result.pins, cohort.settings
    changed = {
        "the submission": (pins.submission, pins.entry) != (candidate.digest, candidate.entry),
        "the packet": pins.packet != settings.packet_pin,
        "the cases": pins.cases != settings.cases_pin,
    }
    return " and ".join(what for what, differs in changed.items() if differs) or None


def assess(
    cohort: Cohort,
    candidate: Candidate,
    result: Result | None,
    reviews: Iterable[Event | Path] = (),
    fault: str = "",
) -> Standing:
    """Put a result and reviews together."""
    reviews = list(reviews)
    events = sorted(
        {each for each in reviews if isinstance(each, Event)},
        key=lambda each: (each.time, each.author, each.text),
    )
    leads = [*(result.leads if result else ())]
    leads += [
        Lead(message=f"reviews/{each.name} is damaged, and does not count.")
        for each in reviews
        if isinstance(each, Path)
    ]
    if any("[hidden]" in event.text for event in events):
        leads.append(Lead(message="A review quotes a hidden value, which is masked."))
    if result is None:
        cause: str | None = fault or "Not graded yet."
    elif changed := staleness(cohort, candidate, result):
        cause = f"The result is stale: {changed} changed since it was graded."
    else:
        cause = result.cause
    if result is None or cause:
        return Standing(candidate, Ruling("ungraded", cause or ""), [], result, events, leads)
    manifest, results = cohort.packet.manifest, {check.id: check for check in result.checks}
    if results.keys() != {check.id for check in manifest.checks}:
        return assess(
            cohort, candidate, None, reviews, f"The result of {candidate.id} is damaged. Grade again."
        )
    lines = [_score(cohort, check, results[check.id], candidate, events) for check in manifest.checks]
    return Standing(candidate, rule(lines, manifest.pass_mark, result.holds), lines, result, events, leads)


def marking_of(cohort: Cohort, check: Check, candidate: Candidate, events: Sequence[Event]) -> Marking:
    judge = cohort.settings.judge.digest if cohort.settings.judge else None
    return Marking.of(check, events, candidate.digest, cohort.settings.marks_needed, judge)


def _score(
    cohort: Cohort, check: Check, result: CheckResult, candidate: Candidate, events: Sequence[Event]
) -> ScoredCheck:
    marking = marking_of(cohort, check, candidate, events) if check.manual else None
    if marking and result.status in ("pending", "skipped") and marking.points is not None:
        status: Status = "pass" if marking.points == check.points else "fail"
        return ScoredCheck(check, status, marking.points, result, marking)
    return ScoredCheck(check, result.status, check.points if result.status == "pass" else 0, result, marking)


def _load(cohort: Cohort, candidate: Candidate, reviews: Iterable[Event | Path]) -> Standing:
    if isinstance(candidate, DamagedCandidate):
        return assess(cohort, candidate, None, reviews, str(candidate.error))
    try:
        return assess(cohort, candidate, cohort.result(candidate.id), reviews)
    except BadResultError as error:
        return assess(cohort, candidate, None, reviews, str(error))


def standing(cohort: CohortLike, candidate: str, reviewer: str | None = None) -> Standing:
    """One candidate's standing. For a `reviewer`, others' views are left out until they have given theirs."""
    opened = cohort if isinstance(cohort, Cohort) else Cohort(cohort)
    record = opened.candidate(candidate)
    reviews = list(opened.events(candidate))
    return _load(opened, record, reviews if reviewer is None else _seen_by(opened, reviewer, record, reviews))


def standings(cohort: CohortLike, reviewer: str | None = None) -> list[Standing]:
    """Every candidate's standing, baselines too, in rank order."""
    opened = cohort if isinstance(cohort, Cohort) else Cohort(cohort)
    by_candidate: dict[str, list[Event | Path]] = {}
    for review in opened.events():
        owner = review.candidate if isinstance(review, Event) else review.name[:8]
        by_candidate.setdefault(owner, []).append(review)
    loaded = []
    for record in map(opened.candidate, opened.ids()):
        reviews = by_candidate.get(record.id, [])
        loaded.append(
            _load(
                opened, record, reviews if reviewer is None else _seen_by(opened, reviewer, record, reviews)
            )
        )
    return sorted(loaded, key=lambda each: (*_merit(each), each.id))


def _seen_by(
    cohort: Cohort, reviewer: str, candidate: Candidate, reviews: list[Event | Path]
) -> list[Event | Path]:
    events = [each for each in reviews if isinstance(each, Event)]
    own = [event for event in events if event.is_by(reviewer) and event.submission == candidate.digest]
    manual = [check for check in cohort.packet.manifest.checks if check.manual]
    marks = [event for event in own if event.kind == "mark"]
    marked = {check.id for check in manual if any(mark.applies_to(check, candidate.digest) for mark in marks)}
    finished = len(marked) == len(manual) and any(event.kind == "recommendation" for event in own)
    return [
        each
        for each in reviews
        if isinstance(each, Path)
        or each.is_by(reviewer)
        or each.kind == "proposal"
        or (each.check in marked if each.check else finished)
    ]


def _merit(standing: Standing) -> tuple[bool, bool, bool, float]:
    """People before baselines; the graded, and then those through the gates, first; then by score."""
    is_baseline = standing.candidate.baseline is not None
    return (
        is_baseline,
        standing.verdict == "ungraded",
        standing.verdict == "gate-failed",
        -(standing.score or 0),
    )


def ranks(ordered: Sequence[Standing]) -> dict[str, int]:
    """The rank of each graded person in `standings()`. Ties share one."""
    first_at: dict[tuple[bool, bool, bool, float], int] = {}
    people = (each for each in ordered if each.score is not None and each.candidate.baseline is None)
    return {each.id: first_at.setdefault(_merit(each), place) for place, each in enumerate(people, start=1)}
