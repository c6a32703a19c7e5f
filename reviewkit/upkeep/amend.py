"""When the grader was wrong: voiding a case or adopting a corrected packet, after a preview."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from reviewkit.batch.evaluation import Evaluation
from reviewkit.batch.local import run_locally
from reviewkit.batch.rescoring import rescored, run_alike
from reviewkit.batch.run import GradeRun, Progress, grade_cohort
from reviewkit.batch.stage import staging
from reviewkit.cohort.cohort import Cohort, CohortLike, finish_adoption
from reviewkit.cohort.creation import freeze
from reviewkit.cohort.layout import Layout
from reviewkit.cohort.results import Result
from reviewkit.cohort.reviews.recording import required
from reviewkit.cohort.reviews.standings import Standing, assess, staleness, standings
from reviewkit.cohort.running import check_files, fetch_needs, runtime_for, sandbox_for
from reviewkit.cohort.settings import Amendment, Settings
from reviewkit.errors import InputError, PacketError, PinError
from reviewkit.files import StrPath
from reviewkit.graders.cases import Case, read_cases
from reviewkit.packet.packet import Packet
from reviewkit.packet.rubric import Ruling
from reviewkit.pins import digest_json
from reviewkit.records import suggest
from reviewkit.sandbox.tools import find_tools

_PINS_OF_A_RUN = ("case_file_pin", "examples_pin", "packages_pin", "tools")


@dataclass(frozen=True)
class Change:
    candidate: str
    before: Ruling
    after: Ruling
    decision: str | None
    """The panel's, if it has already made one."""


@dataclass(frozen=True)
class Amended:
    """What `void` or `adopt` changed, or would change."""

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

    def prepare(opened: Cohort, stage: Layout) -> tuple[Settings, Amendment]:
        cases, voided = opened.sealed.materials.cases, opened.settings.voided
        if case in voided:
            raise InputError(f"{case} is void already.", "Run `reviewkit grade` if any result is stale.")
        if case not in (ids := sorted(each.id for each in cases)):
            raise InputError(f"{opened.name} has no case {case!r}.", suggest(case, ids))
        if check := _emptied_check(opened.packet, cases, voided | {case}):
            raise InputError(f"{case} is the last case of {check}.", "Adopt a corrected packet instead.")
        return opened.settings, Amendment(kind="void", subject=case, author=by, reason=reason)

    return _amend(cohort, prepare, by, reason, yes, progress)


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

    def prepare(opened: Cohort, stage: Layout) -> tuple[Settings, Amendment]:
        manifest, settings = corrected.manifest, opened.settings
        if (manifest.runtime.language if manifest.runs_code else None) != settings.language:
            raise PacketError("The corrected packet is for another language.", "Start a new cohort for it.")
        if corrected.digest == settings.packet_pin and _is_intact(opened):
            raise InputError("That is the packet that this cohort already has.", "Correct it first.")
        if settings.language:
            runtime_for(opened)  # Another major would be a new pin for everyone, and no correction.
        pins = freeze(corrected, opened.sealed.secret, stage, settings.isolation, settings.model)
        cases = read_cases(stage.cases)
        voided = _still_void(opened, cases, pins["case_file_pin"])
        if check := _emptied_check(corrected, cases, voided):
            raise PacketError(f"Every case of {check} in that packet is void here.", "Give it another case.")
        same_pins = all(getattr(settings, name) == pins[name] for name in _PINS_OF_A_RUN)
        rescores = (
            same_pins
            and corrected.digest != settings.packet_pin
            and _is_intact(opened)
            and run_alike(opened.packet, corrected)
        )
        return settings.replace(**pins), Amendment(
            kind="adopt",
            subject=corrected.digest,
            author=by,
            reason=reason,
            still_void=sorted(voided),
            rescores=settings.packet_pin if rescores else None,
        )

    return _amend(cohort, prepare, by, reason, yes, progress)


def _emptied_check(packet: Packet, cases: list[Case], voided: set[str]) -> str | None:
    """An automatic check whose cases are all void, which would leave everyone ungraded."""
    emptied = {case.check for case in cases} - {case.check for case in cases if case.id not in voided}
    return next((each.id for each in packet.manifest.checks if each.id in emptied and not each.manual), None)


def _still_void(cohort: Cohort, drawn: list[Case], drawn_pin: str) -> set[str]:
    """A void follows a case's values, since its id changes with its place and with its check's name."""
    settings = cohort.settings
    if not settings.voided or drawn_pin == settings.case_file_pin:
        return settings.voided
    if (case_file := cohort.sealed.pinned_case_file()) is None:
        raise PinError(
            "sealed/cases.jsonl does not match its pin, so the voided cases are not known.",
            "Restore it, or adopt the original packet first.",
        )

    def values(case: Case) -> str:
        return digest_json([case.args, case.expect, case.tolerance, case.data])

    before = read_cases(case_file)
    known = {(case.check, values(case)) for case in before}
    by_values: dict[str, list[Case]] = {}
    for case in drawn:
        by_values.setdefault(values(case), []).append(case)
    found: set[str] = set()
    for old in (case for case in before if case.id in settings.voided):
        same = [case for case in by_values.get(values(old), []) if case.id not in found]
        in_place = [case for case in same if case.check == old.check]
        moved = [case for case in same if (case.check, values(case)) not in known]
        found.update(case.id for case in (in_place or moved)[:1])
    return found


def _is_intact(cohort: Cohort) -> bool:
    try:
        check_files(cohort)
    except PinError:
        return False
    return {
        name: tool.version for name, tool in find_tools(cohort.settings.tools).items()
    } == cohort.settings.tools


def _amend(
    cohort: CohortLike,
    prepare: Callable[[Cohort, Layout], tuple[Settings, Amendment]],
    by: str,
    reason: str,
    yes: bool,
    progress: Progress | None,
) -> Amended:
    author, reason = required(by, "name"), required(reason, "reason")
    with Cohort.open(cohort).locked() as opened:
        # Whoever waits to be graded has no verdict to change.
        graded = [
            each
            for each in standings(opened)
            if each.result and not staleness(opened, each.candidate, each.result)
        ]
        with staging(opened) as folder:
            settings, amendment = prepare(opened, stage := Layout(folder))
            recorded = amendment.replace(
                author=opened.redactor("team").redact(author), reason=opened.redactor("panel").redact(reason)
            )
            settings.replace(amendments=[*settings.amendments, recorded]).save(stage.settings)
            if not yes:
                return Amended(_changes(graded, _preview(opened, stage, graded)), None)
            folder.rename(opened.layout.adoption)  # From here on, whoever opens the cohort finishes the move.
        finish_adoption(opened.layout)
        run = grade_cohort(opened.path, progress=progress)
        return Amended(_changes(graded, {each.id: each.ruling for each in run.standings}), run)


def _changes(before: Iterable[Standing], after: dict[str, Ruling]) -> list[Change]:
    return [
        Change(each.id, each.ruling, after[each.id], each.decision.choice if each.decision else None)
        for each in sorted(before, key=lambda each: each.id)
        if each.id in after and (each.verdict, each.score) != (after[each.id].verdict, after[each.id].score)
    ]


def _preview(cohort: Cohort, stage: Layout, graded: list[Standing]) -> dict[str, Ruling]:
    """Judge everyone in the cohort as it would be: the staged files, and links to the rest."""
    stage.sealed.mkdir(exist_ok=True)
    for place in cohort.layout.read_in_grading():
        if place.exists() and not (link := stage.root / cohort.layout.name_of(place)).exists():
            link.symlink_to(place.resolve())
    future = Cohort(stage.root)
    sound = {each.id: each.candidate for each in graded if each.result and each.result.files}
    sandbox = sandbox_for(future) if future.settings.language else None
    results = {each: found[0] for each in sound if (found := rescored(future, sound[each], sandbox))}

    def judge(candidate: str) -> tuple[str, Result]:
        return candidate, Evaluation(future, sound[candidate]).result

    results |= run_locally(judge, [each for each in sound if each not in results])
    if waiting := [each for each in sound if results[each].blocked]:
        fetch_needs(future, [sound[each] for each in waiting])
        results |= run_locally(judge, waiting)
    return {each: assess(future, sound[each], results[each], future.events(each)).ruling for each in sound}
