"""Grading one solution without a cohort, told in full to a packet's author. No hidden value is masked."""

import contextlib
import secrets
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

from reviewkit.files import StrPath, Tree
from reviewkit.graders.cases import Case
from reviewkit.graders.entry import Override
from reviewkit.graders.findings import Evidence
from reviewkit.grading.judgement import Judgement
from reviewkit.grading.outcome import CheckResult, OpenQuestion, Outcome
from reviewkit.grading.running import show_value
from reviewkit.intake.sources import IntakeLimits, Source, unpack
from reviewkit.packet.manifest import Manifest
from reviewkit.packet.packet import Packet
from reviewkit.packet.rubric import Interval, Line, Ruling, Status, rule, shown_points
from reviewkit.prepare.entries import locate
from reviewkit.prepare.sandboxes import packet_sandbox
from reviewkit.prepare.submission import passing_stores, prepare
from reviewkit.sandbox.limits import usable_cores
from reviewkit.sandbox.sandbox import Sandbox

_LONGEST_QUOTE = 1500


@dataclass(frozen=True, repr=False)
class TriedSolution:
    """How one solution fared. Printed, it gives every failure in full."""

    name: str
    manifest: Manifest
    checks: list[CheckResult]
    cause: str = ""
    """Why nothing was tried."""
    question: OpenQuestion | None = None
    holds: Sequence[str] = ()
    outcomes: Sequence[Outcome] = ()
    evidence: list[Evidence] = field(default_factory=list)
    """Such as a compiler's output or a service's log."""
    usage: dict[str, float] = field(default_factory=dict)
    """For each limit, the largest share of it that was used."""
    cases: Sequence[Case] = ()

    @classmethod
    def of(cls, name: str, manifest: Manifest, judgement: Judgement, cases: Sequence[Case]) -> Self:
        runs, question = judgement.runs, judgement.question
        evidence = [each for run in runs for each in run.submission.evidence]
        return cls(
            name,
            manifest,
            [*map(question.withhold, judgement.checks)] if question else judgement.checks,
            question=question,
            holds=judgement.holds,
            outcomes=judgement.outcomes,
            evidence=[each for number, each in enumerate(evidence) if each not in evidence[:number]],
            usage={
                limit: max(each.usage.get(limit, 0) for each in runs) for run in runs for limit in run.usage
            },
            cases=cases,
        )

    @property
    def statuses(self) -> dict[str, Status]:
        return {each.id: each.status for each in self.checks}

    @property
    def reasons(self) -> dict[str, str]:
        asked = dict.fromkeys(self.question.checks, self.question.cause) if self.question else {}
        return {each.id: each.reason for each in self.checks} | asked

    @property
    def values(self) -> dict[str, float]:
        """For each check with a metric, what it measured."""
        return {each.id: each.value for each in self.checks if each.value is not None}

    @property
    def intervals(self) -> dict[str, Interval]:
        return {each.id: each.interval for each in self.checks if each.interval}

    @property
    def points(self) -> dict[str, float]:
        rubric = {check.id: check for check in self.manifest.checks}
        return {each.id: each.points(rubric[each.id]) for each in self.checks}

    @property
    def ruling(self) -> Ruling:
        if self.cause:
            return Ruling("ungraded", self.cause)
        lines = [
            Line(check, self.statuses[check.id], self.points[check.id]) for check in self.manifest.checks
        ]
        return rule(lines, self.manifest.pass_mark, self.holds, self.question.cause if self.question else "")

    def having(self, status: Status) -> set[str]:
        return {check for check, found in self.statuses.items() if found == status}

    @property
    def failures(self) -> str:
        """The checks that it fails, with the value of any that is measured."""
        values = {check: f" ({value:.4g})" for check, value in self.values.items()}
        return ", ".join(check + values.get(check, "") for check in sorted(self.having("fail"))) or "nothing"

    def describe(self, checks: set[str]) -> str:
        """Why these checks did not pass: the first such case of each, and the evidence."""
        wrong = [each for each in self.outcomes if each.check in checks and each.status != "pass"]
        firsts = {each.check: each for each in reversed(wrong)}
        details = [*(self._tell(firsts[check]) for check in sorted(firsts)), *map(_show, self.evidence)]
        summary = "; ".join(f"{check} ({self._why(check)})" for check in sorted(checks))
        return "\n".join([summary, *(textwrap.indent(_shorten(each), "  ") for each in details)])

    def __repr__(self) -> str:
        checks = [
            f"{check}: {self._word(check)}, {shown_points(points)} earned. {self._why(check)}".rstrip()
            for check, points in self.points.items()
        ]
        failures = [self._tell(each) for each in self.outcomes if each.status != "pass"]
        score = "" if self.ruling.score is None else f", with a score of {shown_points(self.ruling.score)}"
        closing = "\n".join([*checks, f"Verdict: {self.ruling.verdict}{score}. {self.ruling.why}"])
        return "\n\n".join([*failures, *map(_show, self.evidence), closing])

    def _word(self, check: str) -> str:
        return "partly" if self.statuses[check] == "fail" and self.points.get(check) else self.statuses[check]

    def _why(self, check: str) -> str:
        if check not in self.values:
            return self.reasons[check]
        span = (
            ", 95% interval {:.4g} to {:.4g}".format(*self.intervals[check])
            if check in self.intervals
            else ""
        )
        return f"It measures {self.values[check]:.4g}{span}."

    def _tell(self, outcome: Outcome) -> str:
        case = next(case for case in self.cases if case.id == outcome.case)
        place = "spare" if case.spare else "public" if case.public else "hidden"
        about = "; ".join(filter(None, [place, case.kind, case.label]))
        values = {
            "args": "" if case.args is None else show_value(case.args),
            # A suite's case may list hundreds of tests, and `got` names the one that failed.
            "data": show_value(case.data) if case.data and not case.data.keys() >= {"test", "runs"} else "",
            "expected": outcome.expected,
            # A compiler's output is told once, as evidence, and not for every case.
            "got": "" if any(each.text == outcome.got for each in self.evidence) else outcome.got,
        }
        lines = [f"{name}: {value}" for name, value in values.items() if value]
        return _block(f"{case.check}, case {case.id} ({about}): {outcome.reason}", "\n".join(lines))


def try_solution(
    packet: StrPath | Packet, files: Tree | StrPath, secret: bytes | None = None, *, quick: bool = True
) -> TriedSolution:
    """Grade one submission under a new draw, without a cohort. What it returns shows hidden values.

    `files` is a tree, anything that `add` takes, or one of the packet's own solutions, by name or folder.
    With `quick`, the packet's quick limits apply.
    """
    cores = 1 if secret else usable_cores()  # One secret must always give the same hash seeds.
    packet, secret = Packet.find(packet), secret or secrets.token_bytes(32)
    tree = files if isinstance(files, dict) else _read_source(packet, files)
    with packet_sandbox(packet, quick) if packet.manifest.runs_code else contextlib.nullcontext() as sandbox:
        cases = packet.draw(secret, sandbox)
        return grade_files(packet, sandbox, "solution", tree, cases, secret, is_proof=False, cores=cores)


def _read_source(packet: Packet, source: StrPath) -> Tree:
    path = Path(source)
    for name in packet.solution_names() if packet.manifest.runs_code else ():
        own_folder = (packet.sealed_path / "solutions" / name).resolve()
        if path.resolve() == own_folder or (str(source) == name and not path.exists()):
            return packet.solution(name, packet.runtime().major)
    return unpack(Source.at(source), IntakeLimits(), packet.manifest.entry.patterns).files


def grade_files(
    packet: Packet,
    sandbox: Sandbox | None,
    name: str,
    files: Tree,
    cases: Sequence[Case],
    secret: bytes = b"",
    is_proof: bool = True,
    cores: int = 1,
) -> TriedSolution:
    """Grade some files as a cohort would, and keep every detail. Without a sandbox, nothing is run."""
    manifest, handout = packet.manifest, packet.handout(sandbox.runtime.major if sandbox else "")
    if missing := locate(manifest, handout, files, Override()).missing:
        failed = [
            CheckResult(id=c.id, status="fail", reason=missing) for c in manifest.checks if not c.manual
        ]
        return TriedSolution(name, manifest, failed, cause=missing)
    if sandbox is None:
        return TriedSolution(
            name, manifest, [CheckResult(id=c.id, status="pending") for c in manifest.checks]
        )
    for fetch in (False, True):  # Nothing is installed unless a check runs code.
        submission = prepare(
            packet, sandbox, files, seed=secret, stores=replace(passing_stores(), fetch=fetch)
        )
        if not (judgement := Judgement(packet, submission, cases, is_proof, cores)).is_blocked:
            break
    return TriedSolution.of(name, manifest, judgement, cases)


def _block(title: str, body: str) -> str:
    return f"{title}\n{textwrap.indent(body, '  ')}".rstrip()


def _show(evidence: Evidence) -> str:
    return _block(evidence.title, "\n".join(filter(None, [evidence.text, *map(" | ".join, evidence.table)])))


def _shorten(text: str) -> str:
    """Both ends, since a traceback has its cause at the end and a compiler at the start."""
    half = _LONGEST_QUOTE // 2
    return text if len(text) <= _LONGEST_QUOTE else f"{text[:half]} [...] {text[-half:]}"
