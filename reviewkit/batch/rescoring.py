"""Using a stored result again, when what has changed since could not change how any case went."""

from collections.abc import Sequence

from reviewkit.cohort.candidates import Candidate
from reviewkit.cohort.cohort import Cohort
from reviewkit.cohort.results import HiddenEvidence, Result
from reviewkit.graders.cases import Case
from reviewkit.grading.outcome import CheckResult, Outcome, count_check
from reviewkit.packet.manifest import Check
from reviewkit.packet.packet import Packet
from reviewkit.sandbox.sandbox import Sandbox
from reviewkit.version import __version__

_OF_THE_SCORE = {"format", "title", "pass_mark", "total", "not_proved", "questions", "known_bad"}
_OF_A_CHECKS_SCORE = {"points", "scale", "claim"}  # A gate decides how long a hang is waited for.


def run_alike(one: Packet, other: Packet) -> bool:
    """Whether two packets differ only in what outcomes are worth, and in what reports say of them."""

    def what_runs(packet: Packet) -> tuple[object, ...]:
        left_out = dict.fromkeys(_OF_THE_SCORE, True) | {"checks": {"__all__": _OF_A_CHECKS_SCORE}}
        public = packet.public_files | {"packet.toml": b""}
        return packet.manifest.model_dump(exclude=left_out), public, packet.sealed_files

    return what_runs(one) == what_runs(other)


def would_run_alike(cohort: Cohort, candidate: Candidate, result: Result, sandbox: Sandbox | None) -> bool:
    """Whether running the work again would show nothing new, the voided cases aside."""
    pins, settings = result.pins, cohort.settings
    was = (pins.submission, pins.entry, pins.start, pins.tools)
    if was != (candidate.digest, candidate.override.entry, candidate.start_pin, settings.tools):
        return False
    statuses = {check.status for check in result.checks}
    may_pass = result.blocked and not candidate.failure_counted(result.question)
    if may_pass or "error" in statuses or (result.notebook_failed and result.cause):
        return False
    can_see_now = not pins.watched and (sandbox is None or sandbox.can_watch)
    if sandbox and sandbox.isolation != pins.isolation:  # What one skips, another may run.
        can_see_now |= "skipped" in statuses
    return pins.packet in settings.packets_that_run_alike and not can_see_now


def rescored(
    cohort: Cohort, candidate: Candidate, sandbox: Sandbox | None
) -> tuple[Result, HiddenEvidence] | None:
    """The stored result under today's packet and cases. None if the work has to run again to know that."""
    result = cohort.result_if_whole(candidate.id)
    evidence = HiddenEvidence.load_if_whole(cohort.layout.evidence(candidate.id))
    if not (result and evidence and would_run_alike(cohort, candidate, result, sandbox)):
        return None
    if result.pins.grader != __version__:  # An earlier release may have judged otherwise.
        return None
    failed = {each.case for each in evidence.outcomes if each.status == "fail"}
    if failed != {case for check in result.checks for case in check.hidden_failed}:
        return None  # A killed run left the evidence of another grading.
    settings = cohort.settings
    if result.pins.cases != settings.cases_pin and not (result := _without_voided(cohort, result, evidence)):
        return None
    pins = result.pins.replace(packet=settings.packet_pin, cases=settings.cases_pin)
    outcomes = [each for each in evidence.outcomes if each.case not in settings.voided]
    return result.replace(pins=pins, notebook_failed=False), HiddenEvidence(pins=pins, outcomes=outcomes)


def _without_voided(cohort: Cohort, result: Result, evidence: HiddenEvidence) -> Result | None:
    manifest, voided = cohort.packet.manifest, cohort.settings.voided
    cases = cohort.sealed.materials.cases
    missed: dict[str, Outcome] = {each.case: each for each in (*result.public_failures, *evidence.outcomes)}
    is_whole = len(missed) == sum(check.total - check.passed for check in result.checks)
    # These come from all the cases together, and nothing says which one brought them about.
    misbehaved = manifest.entry.watch and any(case.args is None and case.id in missed for case in cases)
    if not is_whole or misbehaved or result.question or result.holds or manifest.model:
        return None
    checks = []
    for check, stored in zip(manifest.checks, result.checks, strict=False):
        own = [case for case in cases if case.check == check.id]
        kept, gone = ([case for case in own if (case.id in voided) is side] for side in (False, True))
        if len(kept) != stored.total:
            if not _stand_apart(
                check, result, stored, gone, [case for case in kept if case.id in missed], missed
            ):
                return None
            passes = (Outcome(case=case.id, check=check.id, status="pass") for case in kept)
            stored = count_check(check, kept, [missed.get(each.case, each) for each in passes])
        checks.append(stored)
    if not (manifest.entry.function or any(check.passed for check in checks)):
        return None  # A voided case may be the only one in which the work started.
    failing = {check.id for check in checks if check.hidden_failed}
    return result.replace(
        checks=checks,
        public_failures=[each for each in result.public_failures if each.case not in voided],
        examples=[each for each in result.examples if each.check in failing],
    )


def _stand_apart(
    check: Check,
    result: Result,
    stored: CheckResult,
    gone: Sequence[Case],
    still_missed: Sequence[Case],
    missed: dict[str, Outcome],
) -> bool:
    """Whether a check's voided cases can have left no mark on its others, on the evidence or the examples."""
    if check.metric or (result.limits_hit and stored.passed < stored.total):
        return False
    if any(case.public for case in gone) and result.evidence:
        return False
    # A command may share a service with the next, and examples are chosen by the kinds that failed.
    kinds = {case.kind for case in still_missed if not case.public}
    return not still_missed or all(
        case.args is not None and not case.public and case.kind in kinds for case in gone if case.id in missed
    )
