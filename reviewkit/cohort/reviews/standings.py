"""Where a candidate stands: the result and the reviews together. Derived on loading, and never stored."""

import functools
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Literal

from reviewkit.cohort.candidates import Candidate, Choice, DamagedCandidate
from reviewkit.cohort.cohort import BadResultError, Cohort, CohortLike
from reviewkit.cohort.events import Event, latest_by_author, person_key
from reviewkit.cohort.results import Result
from reviewkit.cohort.reviews.marking import Marking
from reviewkit.graders.findings import Lead
from reviewkit.grading.outcome import CheckResult, OpenQuestion
from reviewkit.packet.manifest import Check
from reviewkit.packet.rubric import Line, Ruling, Status, Verdict, rule, shown_points
from reviewkit.pins import digest_json

VERDICTS: tuple[Verdict, ...] = ("advance", "needs-review", "below-bar", "gate-failed", "ungraded")
"""From best to worst."""

EventState = Literal["current", "replaced", "outdated"]

_CUMULATIVE = ("note", "comment", "finding", "retraction")


def _subject(event: Event) -> tuple[object, ...]:
    """Events with one subject can replace each other."""
    if event.kind in _CUMULATIVE:
        return (person_key(event.author),)
    if event.kind == "decision":
        return (event.kind,)
    author = None if event.kind in ("adjudication", "proposal") else person_key(event.author)
    return event.kind, event.check, event.submission, event.out_of, event.judge, author


@dataclass(frozen=True, slots=True)
class ScoredCheck(Line):
    result: CheckResult
    marking: Marking | None

    @property
    def value(self) -> float | None:
        """What was measured, for a check with a metric."""
        return self.result.value

    @property
    def reason(self) -> str:
        if not (self.marking and self.result.status == "pending"):
            return self.result.reason
        held = self.status == "pending" and self.marking.points is not None
        return "Its marks are held, since a review is damaged." if held else self.marking.summary


@dataclass(frozen=True, repr=False)
class Standing:
    """A candidate's verdict and score, with the checks and the reviews that they come from."""

    candidate: Candidate
    ruling: Ruling
    checks: list[ScoredCheck]
    """Empty without a current result."""
    result: Result | None
    """It may be stale, in which case the ruling says so."""
    events: list[Event]
    """In time order."""
    leads: list[Lead]
    holds: list[str] = field(default_factory=list)
    """Why a person must look before this candidate can advance."""
    markings: dict[str, Marking] = field(default_factory=dict)
    """By id, for each manual check, whether or not there is a current result."""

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
    def question(self) -> OpenQuestion | None:
        """Why failures wait for a person, while they do."""
        return self.result.question if self.result and self.checks and not self.failure_counted else None

    @property
    def failure_counted(self) -> Choice | None:
        """The lead's word, if the score rests on it."""
        return self.candidate.failure_counted(self.result.question) if self.checks and self.result else None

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

    @property
    def notes(self) -> list[Event]:
        """Those that were not taken back, on any attempt."""
        return [each for each in self.events if each.kind == "note" and self.state_of(each) != "replaced"]

    @property
    def comments(self) -> list[Event]:
        """Comments on the attempt that counts."""
        return self._current("comment")

    @property
    def findings(self) -> list[Event]:
        """Runs that reviewers saved, of the attempt that counts."""
        return self._current("finding")

    def _current(self, kind: str) -> list[Event]:
        return [each for each in self.events if each.kind == kind and self.state_of(each) == "current"]

    def state_of(self, event: Event) -> EventState:
        """`replaced` by a later word or taken back; `outdated` if what it was about has changed."""
        if event.time in self._replaced.get(_subject(event), ()):
            return "replaced"
        marking = self.markings.get(event.check or "")
        if event.kind == "decision":
            holds = event.result == self.digest
        elif event.check:
            counted = (*marking.marks, marking.adjudication, marking.proposal) if marking else ()
            holds = any(each and each.identity == event.identity for each in counted)
        else:
            holds = event.submission == self.candidate.digest
        return "current" if holds else "outdated"

    @functools.cached_property
    def _replaced(self) -> dict[tuple[object, ...], set[datetime]]:
        """For each subject, the times of the events on it that no longer stand."""
        replaced: dict[tuple[object, ...], set[datetime]] = {}
        last: dict[tuple[object, ...], datetime] = {}
        for event in self.events:
            subject = _subject(event)
            if event.retracts:
                replaced.setdefault(subject, set()).add(event.retracts)
            if event.kind not in _CUMULATIVE:
                if last.get(subject, event.time) != event.time:
                    replaced.setdefault(subject, set()).add(last[subject])
                last[subject] = event.time
        return replaced

    def last_word(self, reviewer: str, kind: str, check: str | None = None) -> Event | None:
        """A reviewer's latest event of a kind, unless it is outdated."""
        own = (each for each in reversed(self.events) if (each.kind, each.check) == (kind, check))
        return next((each for each in own if each.is_by(reviewer) and self.state_of(each) == "current"), None)

    @property
    def is_markable(self) -> bool:
        """Without an entry file there is nothing to mark. Someone who waits for a grade will need marks."""
        result = self.result
        return not (
            result and result.cause and not result.faulty and result.pins.submission == self.candidate.digest
        )

    def has_finished(self, reviewer: str) -> bool:
        """Whether a reviewer has given a recommendation, and every mark that can be given."""
        marked = not self.is_markable or all(self.has_marked(reviewer, check) for check in self.markings)
        return bool(marked and self.last_word(reviewer, "recommendation"))

    def has_marked(self, reviewer: str, check: str) -> bool:
        """Whether a reviewer has given points on a manual check, by a mark or an adjudication."""
        return any(self.last_word(reviewer, kind, check) for kind in ("mark", "adjudication"))

    def at_pass_mark(self, pass_mark: float) -> Ruling:
        """The ruling under another pass mark. Nothing is saved."""
        return self.ruling if self.score is None else rule(self.checks, pass_mark, self.holds)

    def __repr__(self) -> str:
        score = "" if self.score is None else f", {shown_points(self.score)}"
        return f"<{self.id}: {self.verdict}{score}. {self.ruling.why}>"


def staleness(cohort: Cohort, candidate: Candidate, result: Result) -> str | None:
    """What has changed since a result was made, if anything that matters has."""
    pins, settings = result.pins, cohort.settings
    changed = {
        "the submission": (pins.submission, pins.entry) != (candidate.digest, candidate.override.entry),
        "its start": pins.submission == candidate.digest and pins.start != candidate.start_pin,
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
        {each.identity: each for each in reviews if isinstance(each, Event)}.values(),
        key=lambda each: (each.time, each.author, each.text),
    )
    leads = [*(result.leads if result else ())]
    damage = [damaged_review(each) for each in sorted(each for each in reviews if isinstance(each, Path))]
    leads += [Lead(message=message) for message in damage]
    if any("[hidden]" in event.text for event in events):
        leads.append(Lead(message="A review quotes a hidden value, which is masked."))
    if result is None:
        cause: str | None = fault or "Not graded yet."
    elif changed := staleness(cohort, candidate, result):
        cause = f"The result is stale: {changed} changed since it was graded."
    else:
        cause = result.cause
    rubric, markings = cohort.packet.manifest.checks, _markings(cohort, candidate, events)
    results = {check.id: check for check in result.checks} if result else {}
    if not cause and results.keys() != {check.id for check in rubric}:
        result, cause = None, f"The result of {candidate.id} is damaged. Grade again."
    if result is None or cause:
        return Standing(
            candidate, Ruling("ungraded", cause or ""), [], result, events, leads, damage, markings
        )
    if question := None if candidate.failure_counted(result.question) else result.question:
        results = {name: question.withhold(check) for name, check in results.items()}
    # A damaged review may have corrected a mark up or down, so no mark counts until it is restored.
    lines = [_score(check, results[check.id], markings.get(check.id), bool(damage)) for check in rubric]
    holds = [*result.holds, *damage]
    ruling = rule(lines, cohort.packet.manifest.pass_mark, holds, question.cause if question else "")
    return Standing(candidate, ruling, lines, result, events, leads, holds, markings)


def damaged_review(path: Path) -> str:
    return (
        f"The review {path.name} is damaged, so no mark counts. Merge it again from its reviewer's copy, "
        "or move it out of the cohort and ask them to repeat it."
    )


def _markings(cohort: Cohort, candidate: Candidate, events: Sequence[Event]) -> dict[str, Marking]:
    settings = cohort.settings
    judge, median = settings.judge.digest if settings.judge else None, settings.mark_rule == "median"
    return {
        check.id: Marking.of(check, events, candidate.digest, settings.marks_needed, judge, median)
        for check in cohort.packet.manifest.checks
        if check.manual
    }


def _score(check: Check, result: CheckResult, marking: Marking | None, held: bool) -> ScoredCheck:
    if marking and result.status in ("pending", "skipped") and marking.points is not None and not held:
        status: Status = "pass" if marking.points == check.points else "fail"
        return ScoredCheck(check, status, marking.points, result, marking)
    return ScoredCheck(check, result.status, result.points(check), result, marking)


def _load(
    cohort: Cohort, candidate: Candidate, reviews: list[Event | Path], reviewer: str | None
) -> Standing:
    result, fault = None, ""
    try:
        if isinstance(candidate, DamagedCandidate):
            fault = str(candidate.error)
        else:
            result = cohort.result(candidate.id)
    except BadResultError as error:
        fault = str(error)
    whole = assess(cohort, candidate, result, reviews, fault)
    if reviewer is None or whole.has_finished(reviewer):
        return whole
    marked = {check for check in whole.markings if whole.has_marked(reviewer, check)}
    seen = [
        each
        for each in reviews
        if isinstance(each, Path)
        or each.kind == "proposal"
        or each.check in marked
        or (each.is_by(reviewer) and each.kind != "decision")
    ]
    return assess(cohort, candidate, result, seen, fault)


def standing(cohort: CohortLike, candidate: str, reviewer: str | None = None) -> Standing:
    """One candidate's standing. For a `reviewer`, others' views are left out until they have given theirs."""
    opened = Cohort.open(cohort)
    return _load(opened, opened.candidate(candidate), list(opened.events(candidate)), reviewer)


def standings(cohort: CohortLike, reviewer: str | None = None) -> list[Standing]:
    """Every candidate's standing, baselines too, in rank order."""
    opened = Cohort.open(cohort)
    by_candidate: dict[str, list[Event | Path]] = {}
    for review in opened.events():
        owner = review.candidate if isinstance(review, Event) else review.name[:8]
        by_candidate.setdefault(owner, []).append(review)
    loaded = [
        _load(opened, opened.candidate(each), by_candidate.get(each, []), reviewer) for each in opened.ids()
    ]
    return sorted(loaded, key=lambda each: (_merit(each), each.id))


def _merit(standing: Standing) -> tuple[float, ...]:
    """People before baselines; the graded, and then those through the gates, first; then by score.

    Metrics break a tie, since two values that are both beyond `full` earn the same points.
    """
    shortfalls = [
        math.inf if line.value is None else math.copysign(1, metric.zero - metric.full) * line.value
        for line in standing.checks
        if (metric := line.check.metric) and line.check.counts
    ]
    return (
        standing.candidate.baseline is not None,
        standing.verdict == "ungraded",
        standing.verdict == "gate-failed",
        -(standing.score or 0),
        *shortfalls,
    )


def ranks(ordered: Sequence[Standing]) -> dict[str, int]:
    """The rank of each graded person in `standings()`. Ties share one."""
    first_at: dict[tuple[float, ...], int] = {}
    people = (each for each in ordered if each.score is not None and each.candidate.baseline is None)
    return {each.id: first_at.setdefault(_merit(each), place) for place, each in enumerate(people, start=1)}
