"""Running a packet's checks on one submission."""

import errno
import functools
import json
import math
import threading
import traceback
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

from reviewkit.files import encodable
from reviewkit.graders.cases import Case
from reviewkit.graders.findings import (
    Evidence,
    Failure,
    Note,
    NotReached,
    OverLimit,
    Sentence,
    Undecided,
    Unobserved,
)
from reviewkit.graders.journal import Trail
from reviewkit.graders.retries import SECONDS_FOR_A_GLANCE, Patience
from reviewkit.graders.submission import Submission
from reviewkit.graders.transcript import (
    Transcript,
)
from reviewkit.grading.outcome import Outcome
from reviewkit.packet.manifest import Check
from reviewkit.packet.packet import Packet
from reviewkit.packet.rubric import Status
from reviewkit.sandbox.limits import Breach

_UNFIXED = "A case failed. Its reason is not a literal in checks.py, so it is not shown."
_NO_SPACE = "The grader's disk is full. Free some space, or set TMPDIR, and grade again."
_LONGEST_VALUE = 100_000


@dataclass(frozen=True, repr=False)
class CheckRun:
    """A submission after the public cases, or after the hidden ones."""

    submission: Submission
    outcomes: list[Outcome]
    transcripts: dict[str, Transcript] = field(default_factory=dict)
    """By case id: the commands and requests of its last try. They are as sealed as the case."""
    failures: dict[str, Trail] = field(default_factory=dict)
    """By case id: the last try of each that failed. They are as sealed as the case too."""

    @property
    def usage(self) -> dict[Breach, float]:
        """For `time`, `memory`, `processes` and `disk`, the largest share of the limit that was used."""
        return self.submission.journal.usage


def show_value(value: Any) -> str:
    """A value as a reviewer should read it: JSON where it can be."""
    if value is ...:
        return ""
    if isinstance(value, bytes):
        value = Note(value.decode("utf-8", "replace"))
    try:
        text = value if isinstance(value, Note) else json.dumps(value, ensure_ascii=False, default=_plain)
    except (TypeError, ValueError, RecursionError):
        text = f"a {type(value).__name__} that cannot be shown"
    return encodable(text)


def _plain(value: object) -> object:
    if isinstance(value, set | frozenset):
        return sorted(value, key=repr)
    return value.decode("utf-8", "replace") if isinstance(value, bytes) else repr(value)


def run_checks(
    packet: Packet, submission: Submission, *, seconds: float = math.inf, retry: bool = True
) -> CheckRun:
    """Try the submission's cases. Give it the public ones or the hidden, never both.

    For a run that gives no score, `seconds` of the programs' time and no `retry` bound what it costs.
    """
    if seconds < math.inf or not retry:
        submission.journal.patience = Patience(retry, seconds)
    return _run(packet, submission, packet.manifest.checks)


def run_side_by_side(
    packet: Packet, submission: Submission, groups: Sequence[Sequence[Case]], cores: int
) -> list[CheckRun]:
    """`run_checks` for each group, with a check on each core. Nothing, if their order may have mattered."""
    free, patience = threading.Semaphore(cores), Patience()
    wholes = [*map(submission.for_cases, groups)]
    for whole in wholes:
        whole.journal.patience, whole.shared_work.cores = patience, free

    def run(whole: Submission, check: Check) -> CheckRun:
        own = whole.for_cases(whole.cases)
        own.shared_work = whole.shared_work
        with free:
            return _run(packet, own, [check])

    checks = packet.manifest.checks
    with ThreadPoolExecutor(len(wholes) * len(checks)) as pool:
        started = [[pool.submit(run, whole, check) for check in checks] for whole in wholes]
        try:
            parts = [[each.result() for each in own] for own in started]
        except BaseException:
            patience.seconds_left = 0  # After Ctrl-C, no further case is waited for.
            raise
    if any(_may_depend_on_order(part) for own in parts for part in own):
        return []
    return [*map(_joined, wholes, parts)]


def _may_depend_on_order(run: CheckRun) -> bool:
    """A check may mind its thread, or use another's submission. Earlier ones decide how long a hang gets."""
    journal, has_raised = run.submission.journal, any(each.status == "error" for each in run.outcomes)
    return (
        has_raised or len(journal.threads) > 1 or bool(journal.partial and "time" in run.submission.breaches)
    )


def _joined(whole: Submission, parts: Sequence[CheckRun]) -> CheckRun:
    run = CheckRun(whole, [])
    for part in parts:
        whole.include(part.submission)
        run.outcomes.extend(part.outcomes)
        run.transcripts.update(part.transcripts)
        run.failures.update(part.failures)
    return run


def _run(packet: Packet, submission: Submission, checks: Sequence[Check]) -> CheckRun:
    if (built := submission.built) and built.output:
        submission.show(
            Evidence(title="The build" if built.ok else "The build failed", text=built.output, kind="code")
        )
    run = CheckRun(submission, [])
    for check in checks:
        for case, trail in _try_cases(packet, submission, check):
            outcome, asked = _judge(packet, case, trail), any(talk.took_place for talk in trail.talks)
            run.outcomes.append(outcome.replace(on_model=True) if asked else outcome)
            if run.outcomes[-1].status == "fail":
                run.failures[case.id] = trail
            if trail.transcript:
                run.transcripts[case.id] = trail.transcript
            for evidence in trail.transcript.evidence(case.label or case.id) if case.public else ():
                submission.show(evidence)
    return run


def run_rows_alone(packet: Packet, submission: Submission) -> list[Outcome]:
    """Compare function rows with their expected values, for a reader who does not have checks.py."""
    submission.entry = submission.entry.replace(watch=False)
    return [
        _judge(packet, case, submission.try_with_retries(case.id, functools.partial(submission.expect, case)))
        for case in submission.cases
    ]


def _try_cases(packet: Packet, submission: Submission, check: Check) -> Iterator[tuple[Case, Trail]]:
    journal, timeouts = submission.journal, 0
    cases = [case for case in submission.cases if case.check == check.id]
    function = packet.checks.function(check.function_name) if cases else None

    def try_case() -> None:
        # `return False` and a stray `yield` look like verdicts, and must not pass for want of an exception.
        if function is None or function(submission, journal.case) is not None:
            raise TypeError("a check is a plain function that calls require() and returns nothing")
        if bool(check.metric) != bool(journal.trail.measured):
            raise TypeError("a check calls submission.measure() if, and only if, it has a `metric`")

    patience = journal.patience
    if patience.glances(len(patience.hung_checks) >= 2 and any(patience.hung_checks)):
        submission.sandbox = submission.sandbox.limited(run_seconds=SECONDS_FOR_A_GLANCE)
    try:
        for case in cases:
            # Once the check is lost, waiting out each of its commands would only hold up the cohort.
            is_lost = patience.gives_up(timeouts, check.id in journal.partial)
            journal.case, journal.is_out_of_time = case, is_lost or patience.is_over
            trail = submission.try_with_retries(f"{check.id} {case.id}", try_case)
            timeouts += isinstance(trail.error, OverLimit) and trail.error.breach == "time"
            yield case, trail
    finally:
        patience.hung_checks += [check.gate] if timeouts else []
        journal.stop_services()
        journal.case, journal.is_out_of_time = None, False


def _judge(packet: Packet, case: Case, trail: Trail) -> Outcome:
    """A case's outcome, with a reason that is safe to show."""
    error = trail.error
    if error is None:
        value, interval = trail.measured or (None, None)
        if value is None or not trail.doubts:
            return Outcome(case=case.id, check=case.check, status="pass", value=value, interval=interval)
        error = Undecided(trail.doubts[0])  # The value may be lower than the work deserves.
    elif isinstance(error, Failure) and trail.doubts:
        error = Undecided(trail.doubts[0], got=error.got)
    elif not isinstance(error, Failure | Unobserved | Undecided):
        place = packet.checks.place_of(error)
        reason = f"The check raised {type(error).__name__}{f' at {place}' if place else ''}."
        is_disk_full = isinstance(error, OSError) and error.errno == errno.ENOSPC
        detail = Note("".join(traceback.format_exception_only(error)).strip())
        error = Undecided(Sentence(_NO_SPACE if is_disk_full else reason), got=detail)
    outcome = _outcome_of(case, error)
    return (
        outcome if case.public or packet.checks.is_fixed(error.reason) else outcome.replace(reason=_UNFIXED)
    )


def _outcome_of(case: Case, finding: Failure | Unobserved | Undecided) -> Outcome:
    status: Status = "fail" if isinstance(finding, Failure) else "error"
    expected, got = (show_value(getattr(finding, name, ...))[:_LONGEST_VALUE] for name in ("expected", "got"))
    return Outcome(
        case=case.id,
        check=case.check,
        status="skipped" if isinstance(finding, Unobserved) else status,
        reason=str(finding.reason),
        expected=expected,
        got=got,
        reached=not isinstance(finding, NotReached),
    )
