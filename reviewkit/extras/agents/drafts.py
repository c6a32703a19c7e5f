"""Drafts of hidden cases: how they are kept, answered by the reference, and frozen by a person."""

import json
import secrets
from collections.abc import Iterator, Sequence
from datetime import datetime
from pathlib import Path

from pydantic import Field

from reviewkit.cohort.reviews.recording import required
from reviewkit.errors import InputError, log
from reviewkit.files import StrPath, bundled, write_atomic
from reviewkit.graders.cases import Case, dump_cases, read_cases
from reviewkit.graders.findings import Failure, Undecided, Unobserved
from reviewkit.graders.submission import Submission
from reviewkit.grading.judgement import Judgement
from reviewkit.leaks import find_credentials
from reviewkit.packet.drawing import input_key
from reviewkit.packet.packet import FROZEN_DRAFTS, Packet
from reviewkit.pins import digest_bytes
from reviewkit.prepare.sandboxes import packet_sandbox
from reviewkit.prepare.submission import prepare_reference
from reviewkit.records import Model, Record, now

LONGEST_ROW = 10_000
"""Characters, since a person has to read it."""


class DraftDecision(Model):
    accepted: bool
    by: str
    time: datetime = Field(default_factory=now)


class Draft(Record):
    """An input that a model proposed, with the reference solution's answer. It scores nothing yet."""

    row: str
    """The line that it would be in a file of cases."""
    why: str
    """In the model's words."""
    model: str
    time: datetime = Field(default_factory=now)
    decision: DraftDecision | None = None

    @property
    def case(self) -> Case:
        return Case.parse(json.loads(self.row), "A draft")


def waiting_drafts(packet: StrPath | Packet) -> list[Draft]:
    """The drafts that nobody has decided on, each with the answer that the reference gives now."""
    packet = open_for_drafts(packet)
    if not (undecided := [each for each in stored_drafts(packet) if each.decision is None]):
        return []
    with packet_sandbox(packet) as sandbox:
        pool = packet.pool(secrets.token_bytes(32), sandbox)
        known = set(map(key_of, pool))
        undecided = [each for each in undecided if key_of(each.case) not in known]
        reference = prepare_reference(packet, sandbox)
        answers = list(answered(packet, reference, pool, [each.case for each in undecided]))
    waiting = []
    for draft, answer in zip(undecided, answers, strict=True):
        if isinstance(answer, str):
            log.warning("%s is passed over: %s.", path_of(packet, draft.case), answer)
        else:
            waiting.append(draft.replace(row=dump_cases([answer]).strip()))
    return waiting


def freeze_draft(packet: StrPath | Packet, draft: Draft, *, by: str) -> None:
    """Make one of `waiting_drafts` a hidden case. The lines that are frozen already stay as they are."""
    packet, decision = open_for_drafts(packet), DraftDecision(accepted=True, by=required(by, "name"))
    path, label = packet.sealed_path / FROZEN_DRAFTS, f"Drafted by {draft.model}. Accepted by {decision.by}"
    if not _is_frozen(packet, draft):
        line = dump_cases([draft.case.replace(label=f"{label} at {decision.time:%Y-%m-%dT%H:%M:%SZ}.")])
        before = path.read_bytes() if path.exists() else b""
        write_atomic(path, before + (b"\n" if before[-1:].strip(b"\n") else b"") + line.encode())
        draft.replace(decision=decision).save(path_of(packet, draft.case))


def reject_draft(packet: StrPath | Packet, draft: Draft, *, by: str) -> None:
    """Turn a draft down. It is kept, so that its input is not offered again."""
    packet, decision = open_for_drafts(packet), DraftDecision(accepted=False, by=required(by, "name"))
    if _is_frozen(packet, draft):
        raise InputError("That draft is frozen already.", f"Remove its line from sealed/{FROZEN_DRAFTS}.")
    draft.replace(decision=decision).save(path_of(packet, draft.case))


def _is_frozen(packet: Packet, draft: Draft) -> bool:
    path = packet.sealed_path / FROZEN_DRAFTS
    return path.exists() and key_of(draft.case) in map(key_of, read_cases(path))


def open_for_drafts(packet: StrPath | Packet) -> Packet:
    """The packet as it is on disk now, if it is one that can take drafts."""
    found = Packet.find(packet)
    name = found.manifest.name
    if found.path.resolve().is_relative_to(bundled("fixtures")):
        raise InputError(
            f"{name} is built in, so it cannot be changed.",
            f"Make a copy with `reviewkit packet new DIR --from {name}`.",
        )
    if found.manifest.is_manual:
        raise InputError(f"Only people judge {name}.", "It has no cases to draft.")
    return Packet(found.path, found.sealed_path)


def stored_drafts(packet: Packet) -> list[Draft]:
    """Every draft, decided or not, the oldest first."""
    drafts = map(Draft.load, (packet.sealed_path / "drafts").glob("draft-*.json"))
    return sorted(drafts, key=lambda draft: (draft.time, draft.row))


def path_of(packet: Packet, case: Case) -> Path:
    return packet.sealed_path / "drafts" / f"draft-{digest_bytes(key_of(case).encode())[:12]}.json"


def key_of(case: Case) -> str:
    """Equal for repeats. A last newline makes no new input."""
    stdin = case.data.get("stdin")
    return input_key(case.replace(data={"stdin": stdin.rstrip("\n")}) if isinstance(stdin, str) else case)


def answered(
    packet: Packet, reference: Submission, pool: Sequence[Case], inputs: Sequence[Case]
) -> Iterator[Case | str]:
    """Each input as a hidden case with the reference's answer, or else why it cannot be one."""
    for given in inputs:
        # Each has a process of its own, so that no answer depends on another draft.
        case = Case(id="draft", check=given.check, args=given.args, data=given.data)
        try:
            case = _like_its_siblings(packet, pool, case.replace(expect=_answer(reference, case)))
            row = dump_cases([case])
        except (Failure, Unobserved, Undecided, ValueError):
            yield "the reference solution gives no answer to it"
            continue
        if len(row) > LONGEST_ROW:
            yield "it is too long for a person to read"
        elif find_credentials(row):
            yield "it holds something shaped like a credential"
        elif [each.status for each in Judgement(packet, reference, [case]).outcomes] != ["pass"]:
            yield "the reference solution fails the check on it in a second run"
        else:
            yield case.replace(id="")


def _answer(reference: Submission, case: Case) -> object:
    submission = reference.for_cases([case])
    if case.args is not None:
        return submission.call(case)
    run = submission.run(*submission.entry.command, stdin=case.data.get("stdin", ""))
    if not run.succeeded:
        raise Failure("The program ended with an error.")
    return run.stdout


def _like_its_siblings(packet: Packet, pool: Sequence[Case], case: Case) -> Case:
    """With its check's tolerance and, where extra fields are ignored, only the fields that its rows want."""
    siblings = [each for each in pool if each.check == case.check]
    wanted = {name for each in siblings if isinstance(each.expect, dict) for name in each.expect}
    if packet.manifest.entry.extra_fields == "ignore" and wanted and isinstance(case.expect, dict):
        case = case.replace(expect={name: case.expect[name] for name in case.expect if name in wanted})
    return case.replace(tolerance=max((each.tolerance for each in siblings), default=0))
