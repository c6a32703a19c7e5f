"""Running a packet's checks on one submission."""

import json
import traceback
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Annotated, Any

from reviewkit.files import Tree, read_tree, write_tree
from reviewkit.graders.cases import Case
from reviewkit.graders.commands import Build
from reviewkit.graders.entry import Entry
from reviewkit.graders.findings import Failure, Note, Unobserved
from reviewkit.graders.rows import NOT_REACHED
from reviewkit.graders.submission import Submission
from reviewkit.packet.building import build
from reviewkit.packet.manifest import Check
from reviewkit.packet.packet import Packet
from reviewkit.packet.rubric import Status
from reviewkit.records import Model, Since
from reviewkit.sandbox.limits import BREACHES
from reviewkit.sandbox.sandbox import Sandbox
from reviewkit.sandbox.scratch import scratch_folder

_UNFIXED = "A case failed. Its reason is not a literal in checks.py, so it is not shown."
_NO_CASES = "No case was drawn for this check."


class Outcome(Model):
    """How one case went. For a hidden case, `expected` and `got` are sealed."""

    case: str
    check: str
    status: Status
    reason: str = ""
    expected: str = ""
    got: str = ""
    value: Annotated[float | None, Since(2)] = None
    """What the check gave to `submission.measure`."""
    interval: Annotated[tuple[float, float] | None, Since(2)] = None


@dataclass(frozen=True, repr=False)
class CheckRun:
    """A submission after the public cases, or after the hidden ones."""

    submission: Submission
    outcomes: list[Outcome]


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
    return text.encode("utf-8", "backslashreplace").decode()


def _plain(value: object) -> object:
    if isinstance(value, set | frozenset):
        return sorted(value, key=repr)
    return value.decode("utf-8", "replace") if isinstance(value, bytes) else repr(value)


def run_setup(packet: Packet, major: str) -> Tree:
    """What the packet's `setup` adds to a fresh hand-out. It never sees a candidate's files."""
    setup = packet.checks.function("setup")
    if setup is None:
        return {}
    handout = packet.handout(major)
    with scratch_folder() as folder:
        write_tree(folder, handout)
        try:
            setup(folder)
        except Exception as error:
            raise packet.checks.blame(error, "failed in setup") from None
        return {name: data for name, data in read_tree(folder).items() if handout.get(name) != data}


def new_submission(
    packet: Packet,
    sandbox: Sandbox,
    files: Tree,
    *,
    cases: Sequence[Case] = (),
    entry: Entry | None = None,
    prepared: Tree | None = None,
    built: Build | None = None,
    seed: bytes = b"",
) -> Submission:
    """Make files ready to run. The packet's `setup` and the build are run here, unless they are given."""
    entry, major = entry or packet.manifest.entry, sandbox.runtime.major
    if prepared is None:
        prepared = run_setup(packet, major)
    if built is None and entry.build:
        built = build(sandbox, files, entry)
    return Submission(files, entry, sandbox, cases, packet.handout(major), prepared, built=built)


def run_checks(packet: Packet, submission: Any, *old: Any) -> CheckRun:
    """Try the submission's cases. Give it the public ones or the hidden, never both."""
    if old:
        submission = new_submission(packet, submission, old[0], cases=old[1], entry=[*old, None][2])
    cases = submission.cases
    outcomes = []
    for check in packet.manifest.checks:
        function = packet.checks.function(check.function_name)
        stalled = False
        for case in (case for case in cases if case.check == check.id):
            if stalled and case.args is None:
                # The check is lost already, and waiting out each of its commands would hold up the cohort.
                outcomes.append(Outcome(case=case.id, check=check.id, status="fail", reason=NOT_REACHED))
                continue
            outcomes.append(_try_case(packet, function, submission, case))
            stalled = stalled or outcomes[-1].reason == BREACHES["time"]
    return CheckRun(submission, outcomes)


def run_plain_rows(sandbox: Sandbox, files: Tree, entry: Entry, rows: Sequence[Case]) -> list[Outcome]:
    """Compare function rows with their expected values, for a reader who does not have checks.py."""
    submission, outcomes = Submission(files, entry.replace(watch=False), sandbox, rows), []
    for case in rows:
        try:
            submission.expect(case)
            outcomes.append(Outcome(case=case.id, check=case.check, status="pass"))
        except Failure as failure:
            outcomes.append(_outcome_of(case, failure, failure.reason))
    return outcomes


def _try_case(
    packet: Packet,
    function: Callable[..., Any] | None,
    submission: Submission,
    case: Case,
) -> Outcome:
    try:
        submission.measured = None
        # `return False` and a stray `yield` look like verdicts, and must not pass for want of an exception.
        if function is None or function(submission, case) is not None:
            raise TypeError("a check is a plain function that calls require() and returns nothing")
    except (Failure, Unobserved) as finding:
        reason = str(finding.reason) if case.public or packet.checks.is_fixed(finding.reason) else _UNFIXED
        return _outcome_of(case, finding, reason)
    except (Exception, SystemExit) as fault:
        line = packet.checks.line_of(fault)
        reason = f"The check raised {type(fault).__name__}{f' at checks.py, line {line}' if line else ''}."
        detail = Note("".join(traceback.format_exception_only(fault)).strip())
        return Outcome(case=case.id, check=case.check, status="error", reason=reason, got=show_value(detail))
    value, interval = submission.measured or (None, None)
    return Outcome(case=case.id, check=case.check, status="pass", value=value, interval=interval)


def _outcome_of(case: Case, finding: Failure | Unobserved, reason: str) -> Outcome:
    if isinstance(finding, Unobserved):
        return Outcome(case=case.id, check=case.check, status="skipped", reason=reason)
    expected, got = show_value(finding.expected), show_value(finding.got)
    return Outcome(case=case.id, check=case.check, status="fail", reason=reason, expected=expected, got=got)


def conclude(check: Check, outcomes: Iterable[Outcome]) -> tuple[Status, str]:
    """A check's status and reason: all or nothing. A manual check that nothing failed is pending."""
    own = [outcome for outcome in outcomes if outcome.check == check.id]
    if not own and not check.manual:
        return "error", _NO_CASES
    status: Status
    for status in ("error", "fail", "skipped"):
        if reasons := [outcome.reason for outcome in own if outcome.status == status]:
            return status, " ".join(list(dict.fromkeys(reasons))[:3])
    return "pending" if check.manual else "pass", ""
