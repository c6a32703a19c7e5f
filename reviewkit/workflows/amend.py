"""When the grader was wrong: voiding a case or adopting a corrected packet, after a preview."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from reviewkit.batch.local import run_locally
from reviewkit.cohort.cohort import NEXT, Cohort, CohortLike, finish_adoption
from reviewkit.cohort.creation import freeze
from reviewkit.cohort.reviews import required
from reviewkit.cohort.running import check_files, sandbox_for
from reviewkit.cohort.settings import Amendment, Settings
from reviewkit.cohort.standings import assess, standing
from reviewkit.errors import InputError, PacketError, PinError
from reviewkit.files import StrPath, remove
from reviewkit.packet.packet import Packet
from reviewkit.packet.rubric import Ruling
from reviewkit.records import suggest
from reviewkit.workflows.grade import GradeRun, Progress, grade
from reviewkit.workflows.grading import Grading
from reviewkit.workflows.publish import staging


@dataclass(frozen=True)
class Change:
    candidate: str
    before: Ruling
    after: Ruling
    decision: str | None
    """The panel's, if it has already made one."""


@dataclass(frozen=True)
class Amended:
    changes: list[Change]
    """Everyone whose verdict or score changes."""
    run: GradeRun | None
    """The regrade; None for a preview."""


def void(
    cohort: CohortLike,
    case: str,
    *,
    by: str,
    reason: str,
    yes: bool = False,
    progress: Progress | None = None,
) -> Amended:
    """Preview leaving one case out; with `yes`, do so and regrade everyone."""

    def prepare(opened: Cohort, stage: Path) -> tuple[Settings, str]:
        counted = {
            each.id: each.check
            for each in opened.vault.materials.cases
            if each.id not in opened.settings.voided
        }
        if case in opened.settings.voided:
            raise InputError(f"{case} is void already.", "Run `reviewkit grade` if any result is stale.")
        if case not in counted:
            raise InputError(f"{opened.name} has no case {case!r}.", suggest(case, sorted(counted)))
        manual = {check.id for check in opened.packet.manifest.checks if check.manual}
        if list(counted.values()).count(counted[case]) == 1 and counted[case] not in manual:
            raise InputError(
                f"{case} is the last case of {counted[case]}.", "Adopt a corrected packet instead."
            )
        return opened.settings, case

    return _amend(
        cohort, Amendment(kind="void", subject="", author=by, reason=reason), prepare, yes, progress
    )


def adopt(
    cohort: CohortLike,
    packet: StrPath | Packet,
    *,
    by: str,
    reason: str,
    yes: bool = False,
    progress: Progress | None = None,
) -> Amended:
    """Preview a corrected packet, drawn from the same secret; with `yes`, adopt it and regrade everyone."""
    corrected = Packet.find(packet)

    def prepare(opened: Cohort, stage: Path) -> tuple[Settings, str]:
        if corrected.manifest.runtime.language != opened.settings.language:
            raise PacketError("The corrected packet is for another language.", "Start a new cohort for it.")
        if corrected.digest == opened.settings.packet_pin and _is_intact(opened):
            raise InputError("That is the packet that this cohort already has.", "Correct it first.")
        pins = freeze(corrected, opened.vault.secret, stage, opened.settings.isolation)
        if pins["runtime_major"] != opened.settings.runtime_major:
            sandbox_for(opened)  # It raises the error that names both runtimes.
        return opened.settings.replace(**pins), corrected.digest

    return _amend(
        cohort, Amendment(kind="adopt", subject="", author=by, reason=reason), prepare, yes, progress
    )


def _is_intact(cohort: Cohort) -> bool:
    try:
        check_files(cohort)
    except PinError:
        return False
    return True


def _amend(
    cohort: CohortLike,
    amendment: Amendment,
    prepare: Callable[[Cohort, Path], tuple[Settings, str]],
    yes: bool,
    progress: Progress | None,
) -> Amended:
    author, reason = required(amendment.author, "name"), required(amendment.reason, "reason")
    with Cohort.open(cohort).locked() as opened:
        with staging(opened) as stage:
            settings, subject = prepare(opened, stage)
            recorded = amendment.replace(
                subject=subject, author=opened.masked(author), reason=opened.blind(reason)
            )
            settings.replace(amendments=[*settings.amendments, recorded]).save(stage / "cohort.toml")
            changes = _preview(opened, stage)
            if not yes:
                return Amended(changes, None)
            stage.rename(opened.path / NEXT)  # From here on, whoever opens the cohort finishes the move.
        finish_adoption(opened.path)
        return Amended(changes, grade(opened.path, progress=progress))


def _preview(cohort: Cohort, stage: Path) -> list[Change]:
    """Grade everyone in the cohort as it would be: the staged files, and links to the rest."""
    (stage / "sealed").mkdir(exist_ok=True)
    shared = ("submissions", "reviews", "packet", "packages", "public-cases.jsonl")
    names = [*shared, *(f"sealed/{name}" for name in ("secret", "names", "packet", "cases.jsonl"))]
    links = [name for name in names if (cohort.path / name).exists() and not (stage / name).exists()]
    for name in links:
        (stage / name).symlink_to((cohort.path / name).resolve())
    future = Cohort(stage)

    def change(candidate: str) -> Change:
        record, now = cohort.candidate(candidate), standing(cohort, candidate)
        then = assess(future, record, Grading(future, candidate).result, future.events(candidate))
        return Change(candidate, now.ruling, then.ruling, now.decision.choice if now.decision else None)

    changes = sorted(run_locally(change, cohort.ids()), key=lambda each: each.candidate)
    for name in links:
        remove(stage / name)
    return [
        each
        for each in changes
        if (each.before.verdict, each.before.score) != (each.after.verdict, each.after.score)
    ]
