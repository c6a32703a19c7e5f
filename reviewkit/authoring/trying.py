"""Grading one solution without a cohort, for a packet's author."""

import atexit
import contextlib
import functools
import secrets
from collections.abc import Iterator, Sequence
from pathlib import Path

from reviewkit.authoring.tried import TriedSolution
from reviewkit.errors import InputError, PacketError
from reviewkit.files import StrPath, Tree
from reviewkit.graders import suites
from reviewkit.graders.cases import Case
from reviewkit.graders.submission import Submission
from reviewkit.grading.running import conclude, measured, new_submission, run_checks
from reviewkit.intake.sources import IntakeLimits, Source, unpack
from reviewkit.packet.packet import REFERENCE, Packet
from reviewkit.packet.rubric import Line, Ruling, Status, earned, rule
from reviewkit.prepare.dependencies.store import resolve_dependencies
from reviewkit.prepare.packages import temporary_packages
from reviewkit.sandbox.sandbox import Sandbox
from reviewkit.sandbox.scratch import scratch_folder
from reviewkit.sandbox.tools import find_tools


class FailingReference(PacketError):
    """The reference solution could not be run, or failed, while a suite listed its tests."""


class _NotInstalled(PacketError):
    """A solution's own dependencies could not be installed."""


def try_solution(
    packet: StrPath | Packet, files: Tree | StrPath, secret: bytes | None = None, *, quick: bool = True
) -> TriedSolution:
    """Grade one submission under a new draw, without a cohort. What it returns shows hidden values.

    `files` is a tree, anything that `add` takes, or one of the packet's own solutions, by name or folder.
    With `quick`, the packet's quick limits apply.
    """
    packet, secret = Packet.find(packet), secret or secrets.token_bytes(32)
    tree = files if isinstance(files, dict) else _read_source(packet, files)
    with packet_sandbox(packet, quick) if packet.manifest.runs_code else contextlib.nullcontext() as sandbox:
        return grade_files(packet, sandbox, "solution", tree, packet.draw(secret, sandbox), secret)


def _read_source(packet: Packet, source: StrPath) -> Tree:
    path = Path(source)
    for name in packet.solution_names() if packet.manifest.runs_code else ():
        own_folder = (packet.sealed_path / "solutions" / name).resolve()
        if path.resolve() == own_folder or (str(source) == name and not path.exists()):
            return packet.solution(name, packet.runtime().major)
    entry = packet.manifest.entry
    return unpack(Source.at(source), IntakeLimits(), entry.any_of or [entry.file]).files


def grade_files(
    packet: Packet,
    sandbox: Sandbox | None,
    name: str,
    files: Tree,
    cases: Sequence[Case],
    secret: bytes = b"",
) -> TriedSolution:
    """Grade some files as a cohort would, and keep every detail. Without a sandbox, nothing is run."""
    manifest = packet.manifest
    # The prompt that was handed out is a document too, so a pattern must match a file of their own.
    given = {} if manifest.entry.file else packet.handout(sandbox.runtime.major if sandbox else "")
    if manifest.entry.find([name for name, data in files.items() if data != given.get(name)]) is None:
        return _not_run(packet, name, "fail", f"There is no {manifest.entry.wanted}.")
    runs = []
    if sandbox:
        try:
            submission = submission_of(packet, sandbox, files, secret)
        except _NotInstalled as refusal:
            return _not_run(packet, name, "error", str(refusal))
        for public in (True, False):
            runs.append(run_checks(packet, submission.for_cases([c for c in cases if c.public is public])))
    outcomes = [outcome for run in runs for outcome in run.outcomes]
    lines, reasons, values, intervals = [], {}, {}, {}
    for check in manifest.checks:
        status, reasons[check.id] = conclude(check, outcomes)
        value, interval = measured(check, outcomes)
        own = [outcome.status for outcome in outcomes if outcome.check == check.id]
        lines.append(Line(check, status, earned(check, status, own.count("pass"), len(own), value)))
        if value is not None:
            values[check.id] = value
        if interval:
            intervals[check.id] = interval
    evidence = [each for run in runs for each in run.submission.evidence]
    return TriedSolution(
        name,
        {line.check.id: line.status for line in lines},
        reasons,
        outcomes,
        rule(lines, manifest.pass_mark, sorted({hold for run in runs for hold in run.submission.holds})),
        points={line.check.id: line.points for line in lines},
        values=values,
        intervals=intervals,
        evidence=[each for number, each in enumerate(evidence) if each not in evidence[:number]],
        usage={limit: max(each.usage.get(limit, 0) for each in runs) for run in runs for limit in run.usage},
        cases=cases,
    )


def _not_run(packet: Packet, name: str, status: Status, cause: str) -> TriedSolution:
    automatic = [check.id for check in packet.manifest.checks if not check.manual]
    statuses, reasons = dict.fromkeys(automatic, status), dict.fromkeys(automatic, cause)
    return TriedSolution(name, statuses, reasons, [], Ruling("ungraded", cause))


@contextlib.contextmanager
def packet_sandbox(packet: Packet, quick: bool = False) -> Iterator[Sandbox]:
    """A sandbox with the packet's runtime, limits, tools and packages."""
    if not packet.manifest.runs_code:
        raise InputError(f"Only people judge {packet.manifest.name}.", "There is nothing to run.")
    sandbox = Sandbox.find(packet.runtime()).with_tools(find_tools(packet.manifest.runtime.tools))
    with temporary_packages(packet) as packages:
        yield sandbox.configured(packet.limits(quick), (packet.path, packet.sealed_path), packages)


def solution_submission(packet: Packet, sandbox: Sandbox, name: str) -> Submission:
    """One of the packet's own solutions, ready to run."""
    return submission_of(packet, sandbox, packet.solution(name, sandbox.runtime.major))


def submission_of(packet: Packet, sandbox: Sandbox, files: Tree, secret: bytes = b"") -> Submission:
    """Some files, built and ready to run, with their own dependencies if the packet allows them."""
    if packet.manifest.runtime.dependencies == "submission":
        found = resolve_dependencies(
            files, sandbox.runtime, _store(), entry=packet.manifest.entry.find(files)
        )
        if found.cause:
            raise _NotInstalled(found.cause, found.next_step)
        sandbox = sandbox.with_dependencies(found.path)
    return new_submission(packet, sandbox, files, seed=secret)


@functools.cache
def _store() -> Path:
    """Where dependencies stay until this process ends, since an author runs the same ones many times."""
    cleanup = contextlib.ExitStack()
    atexit.register(cleanup.close)
    return cleanup.enter_context(scratch_folder())


@contextlib.contextmanager
def reference_for_suites(packet: Packet, sandbox: Sandbox | None) -> Iterator[None]:
    """While cases are drawn, offer a suite the reference solution, or else the hand-out, to list tests on."""
    with contextlib.ExitStack() as cleanup:

        @functools.cache
        def reference() -> Submission:
            box = sandbox or cleanup.enter_context(packet_sandbox(packet))
            box = box.limited(**dict(packet.limits()))  # Never the quick ones.
            if REFERENCE in packet.solution_names():
                return solution_submission(packet, box, REFERENCE)
            return submission_of(packet, box, packet.handout(box.runtime.major))

        cleanup.callback(suites.REFERENCE.reset, suites.REFERENCE.set(reference))
        try:
            yield
        except PacketError as error:
            if reference.cache_info().misses:
                raise FailingReference(error.cause, error.next_step) from None
            raise
