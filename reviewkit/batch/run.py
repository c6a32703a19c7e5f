"""Grading a cohort: one papermill run for each candidate who needs one."""

import contextlib
import functools
import importlib
from collections.abc import Callable, Generator, Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path

from reviewkit.batch.evaluation import pins_of
from reviewkit.batch.executing import EngineName, preload
from reviewkit.batch.local import run_locally
from reviewkit.batch.publish import publish, warm_up
from reviewkit.batch.rescoring import would_run_alike
from reviewkit.batch.worker import Assignment, Done, grade_one, retire_notebook
from reviewkit.cohort.candidates import Candidate, DamagedCandidate
from reviewkit.cohort.cohort import Cohort, CohortLike
from reviewkit.cohort.results import Result
from reviewkit.cohort.reviews.standings import Standing, staleness
from reviewkit.cohort.running import check_files, fetch_needs, sandbox_for, store_prepared
from reviewkit.cohort.templates import Template
from reviewkit.errors import InputError, PinError, ReviewkitError, log
from reviewkit.extensions import extension
from reviewkit.files import read_tree
from reviewkit.packet.checks import unload_checks_files
from reviewkit.prepare.images import ImageStore
from reviewkit.records import build_schemas
from reviewkit.reports.highlighting import highlight
from reviewkit.sandbox.sandbox import Sandbox, sandbox_fault
from reviewkit.sandbox.scratch import sweep
from reviewkit.version import __version__

Progress = Callable[[int, int], None]
"""Called with how many are done, and how many there are to do."""

Advisory = Callable[[Cohort], Callable[[str], None] | None]
"""Called before grading. What it returns is called afterwards with each id, and changes no score."""

_SECONDS_FOR_A_BUILD = 900
_SECONDS_FOR_A_MODEL = 24 * 3600


@dataclass(frozen=True)
class GradeRun:
    """What `grade` did. Problems are the grader's or the team's, and never a candidate's."""

    graded: list[str]
    problems: list[str]
    standings: list[Standing]
    index: Path
    unstable: dict[str, list[str]] = field(default_factory=dict)
    """By id: the checks whose outcome changed in this run, though no pin had."""

    def __repr__(self) -> str:
        return "\n".join([f"Graded {len(self.graded)} of {len(self.standings)}.", *self.problems])


def grade_cohort(
    cohort: CohortLike,
    candidates: Iterable[str] | None = None,
    *,
    jobs: int | None = None,
    force: bool = False,
    engine: EngineName = "fork",
    scheduler: str | None = None,
    advisory: Advisory | None = None,
    timeout: int | None = None,
    progress: Progress | None = None,
) -> GradeRun:
    """The work of `reviewkit.grade`."""
    if engine not in ("fork", "kernel") or (jobs is not None and jobs < 1):
        raise InputError("The engine is fork or kernel, and jobs is 1 or more.", "Correct the option.")
    with Cohort.open(cohort).locked() as opened:
        unload_checks_files()
        check_files(opened, sealed=True)
        chosen = opened.ids() if candidates is None else dict.fromkeys(candidates)
        records = [opened.candidate(each) for each in chosen]
        # On a cluster this machine runs no candidate code, and each worker proves its own sandbox.
        sandbox = None if scheduler else _prove_sandbox(opened)
        advise = advisory(opened) if advisory else None
        template = Template.load(opened.layout.template("grade_candidate"))
        sound, problems = _check_submissions(opened, records)
        again = force or candidates is not None
        due = [each for each in sound if again or _is_due(opened, each, template, sandbox)]
        store_prepared(opened)
        if again:
            ImageStore(opened.layout.images).drop_failures()
        if opened.packet.manifest.model:
            extension("models").announce_spending(opened, len(due))
        # A process for each is a cost only beside a short function, and a team's own cells could leave state.
        is_short = bool(opened.packet.manifest.entry.function) and not opened.packet.manifest.model
        task = Assignment(
            opened.path,
            engine,
            timeout or _seconds_for_a_cell(opened),
            template,
            again,
            keeps_process=is_short and template.is_shipped and not scheduler,
        )

        ids, unstable = [each.id for each in due], dict[str, list[str]]()
        report = progress or (lambda done, total: None)
        if due:
            report(0, len(due))
        with contextlib.closing(_grade(opened, task, ids, jobs, scheduler)) as finished:
            for count, done in enumerate(finished, start=1):
                problems += done.problems
                unstable |= {done.candidate: done.changed} if done.changed else {}
                report(count, len(due))
        sweep()  # A worker ends at once, and leaves the files of its image behind.
        for candidate, checks in sorted(unstable.items()):
            message = (
                "%s is unstable: the outcome of %s changed, though no pin did. The earlier result is in %s/."
            )
            log.warning(
                message, candidate, ", ".join(checks), opened.layout.name_of(opened.layout.history(candidate))
            )
        if advise:
            list(run_locally(advise, [each.id for each in sound], jobs))
        extension("similarity").update_resemblances(opened)
        published = publish(opened, jobs=jobs, engine=engine, force=force)
        problems = sorted(problems) + published.problems
        return GradeRun(ids, problems, published.standings, published.index, unstable)


def _seconds_for_a_cell(cohort: Cohort) -> int:
    """Enough for every check to run out of time, and to be tried again."""
    manifest = cohort.packet.manifest
    building = (
        _SECONDS_FOR_A_BUILD if manifest.entry.build or manifest.entry.command or manifest.entry.start else 0
    )
    # Rows share their check's time, while any other case has time of its own.
    runs = 6 * len(manifest.checks) + 2 * sum(case.args is None for case in cohort.sealed.materials.cases)
    waiting = _SECONDS_FOR_A_MODEL if manifest.model else 0
    return 300 + building + waiting + int(runs * manifest.limits.run_seconds)


def _check_submissions(cohort: Cohort, records: list[Candidate]) -> tuple[list[Candidate], list[str]]:
    """Who can be graded, and why the others cannot. An edited submission stops everything."""
    sound, problems, incomplete, edited = [], [], list[Candidate](), list[Candidate]()
    for candidate in records:
        if isinstance(candidate, DamagedCandidate):
            problems.append(str(candidate.error))
        elif cohort.sealed.person(candidate.id) is None:  # Their name could not be masked.
            problems.append(f"The name of {candidate.id} is missing or damaged. Add their source again.")
        else:
            try:
                cohort.files(candidate.id, candidate.digest)
                sound.append(candidate)
            except PinError:
                (edited if _has_every_file(cohort, candidate) else incomplete).append(candidate)
    if edited:
        cause = f"The submission of {', '.join(each.id for each in edited)} was changed after it was added."
        raise PinError(cause, "Add its source again to restore it.")
    for candidate in incomplete:
        cause = "A file of the submission is missing from the cohort. Add its source again to restore it."
        pins = pins_of(cohort, candidate, None)
        retire_notebook(cohort, candidate.id)
        cohort.save_result(Result(candidate=candidate.id, pins=pins, cause=cause, blocked=True))
        problems.append(f"{candidate.id}: {cause}")
    return sound, problems


def _has_every_file(cohort: Cohort, candidate: Candidate) -> bool:
    masks = cohort.masks(candidate.id, candidate.digest)  # There is one for each file that was added.
    present = read_tree(cohort.layout.attempt(candidate.id, candidate.digest))
    return masks is not None and len(present) >= len(masks)


def _prove_sandbox(cohort: Cohort) -> Sandbox | None:
    """The sandbox that this machine will use, with a notice if it is the weaker. None if nothing is run."""
    if cohort.settings.language is None:
        return None
    sandbox = sandbox_for(cohort)
    sweep()
    if sandbox.isolation == "landlock":
        fault = sandbox_fault("bubblewrap", sandbox.runtime)
        caveat = "Using Landlock, the weaker sandbox, in which code cannot listen on a port or name /tmp."
        log.warning("%s %s", caveat, fault or "bubblewrap would work here too.")
    return sandbox


def _is_due(cohort: Cohort, candidate: Candidate, template: Template, sandbox: Sandbox | None) -> bool:
    result = cohort.result_if_whole(candidate.id)
    if result is None or staleness(cohort, candidate, result):
        return True
    has_notebook = result.pins.notebook == template.digest and cohort.layout.notebook(candidate.id).exists()
    return result.notebook_failed or not (
        has_notebook and would_run_alike(cohort, candidate, result, sandbox)
    )


def _grade(
    cohort: Cohort, task: Assignment, due: list[str], jobs: int | None, scheduler: str | None
) -> Generator[Done, None, None]:
    """Nothing is installed for a candidate until one of their checks has tried to run code."""
    waiting = []
    with contextlib.closing(_run(cohort, task, due, jobs, scheduler)) as finished:
        for done in finished:
            if done.waits:
                waiting.append(done.candidate)
            else:
                yield done
    if waiting:
        obstacles = fetch_needs(cohort, [*map(cohort.candidate, sorted(waiting))])
        yield from _run(cohort, replace(task, obstacles=obstacles), sorted(waiting), jobs, scheduler)


def _run(
    cohort: Cohort, task: Assignment, due: list[str], jobs: int | None, scheduler: str | None
) -> Generator[Done, None, None]:
    work = functools.partial(grade_one, task)
    if scheduler:
        yield from extension("cluster")(
            work, due, scheduler, functools.partial(_prove_worker, task, __version__)
        )
    elif due:
        _warm_up(cohort, task.template)
        yield from run_locally(work, due, jobs)


def _warm_up(cohort: Cohort, template: Template) -> None:
    """Do once whatever each fork would otherwise do again."""
    preload(template, brief=template.is_shipped)
    warm_up()
    extension("similarity")
    _ = cohort.sealed.masker, cohort.packet.checks
    entry = cohort.packet.manifest.entry
    highlight("", entry.file)
    build_schemas()
    if cohort.sealed.materials.packet.hidden_tables:
        importlib.import_module("numpy")
    if cohort.settings.language:
        sandbox = sandbox_for(cohort)
        sandbox.mounts()
        if entry.watch and not sandbox.can_watch:
            log.warning(
                "Calls cannot be watched here, so some checks will be skipped. Run `reviewkit doctor`."
            )


def _prove_worker(task: Assignment, version: str) -> str | None:
    """Why this worker must not grade, if it must not."""
    if version != __version__:
        return f"it has reviewkit {__version__}, and not {version}."
    try:
        cohort = Cohort(task.cohort)
        check_files(cohort, sealed=True)
        _prove_sandbox(cohort)
        _warm_up(cohort, task.template)
    except ReviewkitError as error:
        return str(error)
    return None
