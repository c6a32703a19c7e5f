"""Grading one solution without a cohort, for a packet's author."""

import contextlib
import secrets
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from reviewkit.authoring.tried import TriedSolution
from reviewkit.files import StrPath, Tree
from reviewkit.graders.cases import Case
from reviewkit.graders.entry import Override
from reviewkit.grading.judgement import Judgement
from reviewkit.grading.outcome import CheckResult
from reviewkit.intake.sources import IntakeLimits, Source, unpack
from reviewkit.packet.packet import Packet
from reviewkit.prepare.entries import locate
from reviewkit.prepare.sandboxes import packet_sandbox
from reviewkit.prepare.submission import passing_stores, prepare
from reviewkit.sandbox.limits import usable_cores
from reviewkit.sandbox.sandbox import Sandbox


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
    entry = packet.manifest.entry
    return unpack(Source.at(source), IntakeLimits(), entry.any_of or [entry.file]).files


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
