"""`packet check`: proving that a packet does what it says."""

import os
import secrets
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from reviewkit.errors import PacketError
from reviewkit.files import StrPath, Tree, decode
from reviewkit.graders.cases import Case, dump_cases
from reviewkit.leaks import HiddenValues
from reviewkit.packet.packages import temporary_packages
from reviewkit.packet.packet import REFERENCE, Packet, public_text
from reviewkit.packet.rubric import Status
from reviewkit.packet.running import Outcome, conclude, run_checks
from reviewkit.sandbox.sandbox import Sandbox

HANDOUT = "the untouched hand-out"
_SHORTEST_COPY = 40


@dataclass(frozen=True)
class TriedSolution:
    """How one solution fared."""

    name: str
    statuses: dict[str, Status]
    reasons: dict[str, str]
    outcomes: list[Outcome]

    def having(self, status: Status) -> set[str]:
        return {check for check, found in self.statuses.items() if found == status}

    def describe(self, checks: set[str]) -> str:
        return "; ".join(f"{check} ({self._why(check)})" for check in sorted(checks))

    def _why(self, check: str) -> str:
        # The author holds sealed/ anyway, and cannot mend an exception without its message.
        faults = [each.got for each in self.outcomes if each.check == check and each.status == "error"]
        return " ".join([self.reasons[check], *faults[:1]])


@dataclass(frozen=True)
class Proof:
    """What `check_packet` found. The packet is proved when there are no problems."""

    packet: str
    solutions: list[TriedSolution]
    problems: list[str]

    @property
    def ok(self) -> bool:
        return not self.problems

    def __repr__(self) -> str:
        rows = [
            f"{each.name}: fails {', '.join(sorted(each.having('fail'))) or 'nothing'}"
            for each in self.solutions
        ]
        closing = f"{self.packet} is proved." if self.ok else f"{self.packet} is not proved:"
        return "\n".join([*rows, closing, *(f"- {problem}" for problem in self.problems)])


def grade_files(
    packet: Packet, sandbox: Sandbox, name: str, files: Tree, cases: Sequence[Case]
) -> TriedSolution:
    """Grade some files as a cohort would, and keep every detail."""
    checks = packet.manifest.checks
    if packet.manifest.entry.file not in files:
        missing = f"There is no {packet.manifest.entry.file}."
        automatic = [check.id for check in checks if not check.manual]
        return TriedSolution(name, dict.fromkeys(automatic, "fail"), dict.fromkeys(automatic, missing), [])
    outcomes = [
        outcome
        for public in (True, False)
        for outcome in run_checks(packet, sandbox, files, [c for c in cases if c.public is public]).outcomes
    ]
    concluded = {check.id: conclude(check, outcomes) for check in checks}
    statuses = {check: status for check, (status, _) in concluded.items()}
    return TriedSolution(
        name, statuses, {check: reason for check, (_, reason) in concluded.items()}, outcomes
    )


def try_solution(packet: StrPath | Packet, files: Tree, secret: bytes | None = None) -> TriedSolution:
    """Grade some files under a new draw and the quick limits, without a cohort. It shows hidden values."""
    packet = Packet.find(packet)
    with temporary_packages(packet) as packages:
        sandbox = quick_sandbox(packet, packages, quick=True)
        return grade_files(packet, sandbox, "solution", files, packet.draw(secret or secrets.token_bytes(32)))


def quick_sandbox(packet: Packet, packages: Path | None, quick: bool) -> Sandbox:
    hidden = (packet.path, packet.sealed_path)
    return Sandbox.find(packet.runtime()).configured(packet.limits(quick), hidden, packages)


def check_packet(packet: StrPath | Packet, secret: bytes | None = None) -> Proof:
    """Run every solution of a packet under a new draw, and look for what would spoil a cohort."""
    packet, secret = Packet.find(packet), secret or secrets.token_bytes(32)
    if links := packet.stray_links():
        return Proof(packet.manifest.name, [], [str(each) for each in links])
    cases, names = packet.draw(secret), packet.solution_names()
    major = packet.runtime().major
    entrants = [(name, packet.solution(name, major)) for name in names] + [(HANDOUT, packet.handout(major))]
    with temporary_packages(packet) as packages, ThreadPoolExecutor(os.cpu_count()) as pool:
        sandbox = quick_sandbox(packet, packages, quick=True)
        # The first runs twice, to catch a check that depends on chance or on an earlier run.
        again, *tried = pool.map(
            lambda each: grade_files(packet, sandbox, each[0], each[1], cases), [entrants[0], *entrants]
        )
    problems = [
        *_draw_problems(packet, secret, cases),
        *exposures(packet, cases),
        *_solution_problems(packet, tried),
    ]
    if unsteady := {
        one.check
        for one, two in zip(again.outcomes, tried[0].outcomes, strict=True)
        if one.status != two.status
    }:
        problems.append(
            f"Two runs of {again.name} differ on {', '.join(sorted(unsteady))}. Remove the chance."
        )
    return Proof(packet.manifest.name, tried, problems)


def _draw_problems(packet: Packet, secret: bytes, cases: list[Case]) -> Iterator[str]:
    if dump_cases(packet.draw(secret)) != dump_cases(cases):
        yield "One secret drew different cases twice. Take all chance from the rng that draw is given."
    public, other = ([case for case in each if case.public] for each in (cases, packet.draw(secret + b"+")))
    if dump_cases(public) != dump_cases(other):
        yield "The public cases change from one draw to the next. Write them out, as the hand-out has them."
    for check in packet.manifest.checks:
        if not packet.claim(check):
            yield f"{check.id} makes no claim. Give its function a docstring, or its row a claim."


def exposures(packet: Packet, cases: list[Case]) -> Iterator[str]:
    """What the hand-out gives away."""
    handed_out = {name: decode(data) for name, data in packet.public_files.items() if name != "packet.toml"}
    for sealed, data in packet.sealed_files.items():
        text = decode(data).strip()
        # A solution may well repeat a file of the hand-out, so long as it is not the one to be written.
        own_place = f"workspace/{sealed.split('/', 2)[-1]}" if sealed.startswith("solutions/") else None
        is_answer = sealed == f"solutions/{REFERENCE}/{packet.manifest.entry.file}"
        if len(text) < _SHORTEST_COPY or (own_place and not sealed.startswith(f"solutions/{REFERENCE}/")):
            continue
        for name, public in handed_out.items():
            if text in public and (is_answer or name != own_place):
                yield f"{name} holds the sealed file {sealed}. Remove it from there."
    seal = HiddenValues(packet.hidden_values(cases), public_text(cases))
    for name, public in handed_out.items():
        if spans := seal.find(public):
            line = public.count("\n", 0, min(spans).start) + 1
            yield f"{name}, line {line}, holds a hidden case's input. Make that case public, or change it."


def _solution_problems(packet: Packet, tried: list[TriedSolution]) -> Iterator[str]:
    manifest = packet.manifest
    counted = {check.id for check in manifest.checks if check.counts and not check.manual}
    names = {each.name for each in tried}
    if REFERENCE not in names:
        yield f"There is no reference solution. Write sealed/solutions/{REFERENCE}/{manifest.entry.file}."
    for name in sorted(manifest.known_bad.keys() - names):
        yield f"known_bad lists {name}, but sealed/solutions/{name}/ has no files."
    for each in tried:
        failed = each.having("fail")
        if faulty := each.having("error"):
            yield f"On {each.name}, the grader failed: {each.describe(faulty)}"
        if unseen := each.having("skipped") if each.name == REFERENCE else None:
            yield f"These cannot be observed here: {each.describe(unseen)}. Run `reviewkit doctor`."
        if each.name == REFERENCE:
            if failed:
                yield f"The reference, laid over the hand-out alone, fails {each.describe(failed)}"
        elif each.name == HANDOUT:
            if counted and not failed & counted:
                yield "The untouched hand-out passes every scored check."
        elif not manifest.known_bad.get(each.name):
            yield f"Nothing says what {each.name} must fail. List that under [known_bad] in packet.toml."
        else:
            if passed := set(manifest.known_bad[each.name]) - failed - each.having("skipped"):
                yield f"{each.name} should fail {', '.join(sorted(passed))}, and does not."
            if extra := failed - set(manifest.known_bad[each.name]):
                yield f"{each.name} should not fail {each.describe(extra)}"
    # A packet made from a file of cases has no known-bad solutions yet, and its stub stands in for them.
    wrong = [
        each for each in tried if each.name != REFERENCE and (each.name != HANDOUT or not manifest.known_bad)
    ]
    if unproved := counted.difference(*(each.having("fail") | each.having("skipped") for each in wrong)):
        yield f"No known-bad solution fails {', '.join(sorted(unproved))}. Add one that does."


def prove_reference(packet: Packet, sandbox: Sandbox, cases: Sequence[Case]) -> None:
    """Refuse to start a cohort on a draw that the reference fails."""
    if REFERENCE in packet.solution_names():
        tried = grade_files(
            packet, sandbox, REFERENCE, packet.solution(REFERENCE, sandbox.runtime.major), cases
        )
        if wrong := tried.having("fail") | tried.having("error"):
            raise PacketError(
                f"The reference solution does not pass this draw: {tried.describe(wrong)}.",
                "Run `reviewkit packet check`, and correct the packet.",
            )
