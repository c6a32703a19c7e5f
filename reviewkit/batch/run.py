"""Grading a cohort: one papermill run for each candidate who needs one."""

import contextlib
import functools
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass
from pathlib import Path

from reviewkit.batch.cluster import run_on_cluster
from reviewkit.batch.local import run_locally
from reviewkit.batch.notebooks import EngineName, Template, run_notebook
from reviewkit.batch.publish import publish, staging, warm_up
from reviewkit.batch.steps import STAGE, Grading
from reviewkit.cohort.candidates import DamagedCandidate
from reviewkit.cohort.cohort import BadResultError, Cohort, CohortLike, log
from reviewkit.cohort.results import HiddenEvidence, Result
from reviewkit.cohort.running import check_files, sandbox_for
from reviewkit.cohort.similar import fingerprint_of, update_resemblances
from reviewkit.cohort.standings import Standing, staleness
from reviewkit.errors import InputError, PinError, ReviewkitError, SealError
from reviewkit.files import write_atomic
from reviewkit.pins import digest_bytes
from reviewkit.records import build_schemas
from reviewkit.reports.rendering import highlight
from reviewkit.sandbox.sandbox import Sandbox, sandbox_fault
from reviewkit.sandbox.scratch import sweep
from reviewkit.version import __version__

Progress = Callable[[int, int], None]
"""Called with how many are done, and how many there are to do."""

Advisory = Callable[[Cohort], Callable[[str], None] | None]
"""Called before grading. What it returns is called afterwards with each id, and changes no score."""


@dataclass(frozen=True)
class GradeRun:
    """What `grade` did. Problems are the grader's or the team's, and never a candidate's."""

    graded: list[str]
    problems: list[str]
    standings: list[Standing]
    index: Path

    def __repr__(self) -> str:
        return "\n".join([f"Graded {len(self.graded)} of {len(self.standings)}.", *self.problems])


@dataclass(frozen=True)
class _Task:
    """What a worker is told. It reads everything else from the cohort's folder."""

    cohort: Path
    engine: EngineName
    seconds: int
    template: str


def grade_cohort(
    cohort: CohortLike,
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
        check_files(opened, sealed=True)
        ids, problems = _check_submissions(opened)
        # On a cluster this machine runs no candidate code, and each worker proves its own sandbox.
        sandbox = None if scheduler else _announce(sandbox_for(opened))
        advise = advisory(opened) if advisory else None
        template = Template.load(opened.path / "templates" / "grade_candidate.ipynb")
        due = [each for each in ids if force or _is_due(opened, each, template, sandbox)]
        manifest = opened.packet.manifest
        seconds = timeout or 300 + int(3 * manifest.limits.run_seconds * len(manifest.checks))
        task = _Task(opened.path, engine, seconds, template.digest)

        report = progress or (lambda done, total: None)
        if due:
            report(0, len(due))
        with contextlib.closing(_run(opened, template, task, due, jobs, scheduler)) as finished:
            for done, found in enumerate(finished, start=1):
                problems += found
                report(done, len(due))
        if advise:
            list(run_locally(advise, ids, jobs))
        update_resemblances(opened)
        published = publish(opened, jobs=jobs, engine=engine, force=force)
        return GradeRun(due, sorted(problems) + published.problems, published.standings, published.index)


def _check_submissions(cohort: Cohort) -> tuple[list[str], list[str]]:
    """Who can be graded, and why the others cannot."""
    ids, problems, changed = [], [], []
    for candidate in map(cohort.candidate, cohort.ids()):
        if isinstance(candidate, DamagedCandidate):
            problems.append(str(candidate.error))
            continue
        if cohort.sealed.person(candidate.id) is None:  # Their name could not be masked.
            problems.append(f"The name of {candidate.id} is missing or damaged. Add their source again.")
            continue
        ids.append(candidate.id)
        try:
            for attempt in filter(None, (candidate.attempt, candidate.previous)):
                cohort.files(candidate.id, attempt.digest)
        except PinError:
            changed.append(candidate.id)
    if changed:
        cause = f"The submission of {', '.join(changed)} was changed after it was added."
        raise PinError(cause, "Add its source again to restore it.")
    return ids, problems


def _announce(sandbox: Sandbox) -> Sandbox:
    sweep()
    if sandbox.isolation == "landlock":
        fault = sandbox_fault("bubblewrap", sandbox.runtime)
        caveat = "Using Landlock, the weaker sandbox, in which code cannot listen on a port or name /tmp."
        log.warning("%s %s", caveat, fault or "bubblewrap would work here too.")
    return sandbox


def _is_due(cohort: Cohort, candidate: str, template: Template, sandbox: Sandbox | None) -> bool:
    try:
        result = cohort.result(candidate)
    except BadResultError:
        return True
    if result is None or result.faulty or staleness(cohort, cohort.candidate(candidate), result):
        return True
    can_see_now = not result.pins.watched and (sandbox is None or sandbox.can_watch)
    return (
        can_see_now or result.pins.notebook != template.digest or not cohort.notebook_path(candidate).exists()
    )


def _run(
    cohort: Cohort, template: Template, task: _Task, due: list[str], jobs: int | None, scheduler: str | None
) -> Generator[list[str], None, None]:
    work = functools.partial(_grade_one, task)
    if scheduler:
        yield from run_on_cluster(work, due, scheduler, functools.partial(_prove_worker, task, __version__))
    elif due:
        _warm_up(cohort, template)
        yield from run_locally(work, due, jobs)


def _warm_up(cohort: Cohort, template: Template) -> None:
    """Do once whatever each fork would otherwise do again."""
    template.preload()
    warm_up()
    _ = cohort.sealed.masker
    highlight("", cohort.packet.manifest.entry.file)
    build_schemas()
    sandbox = sandbox_for(cohort)
    sandbox.mounts()
    if cohort.packet.manifest.entry.watch:
        _ = sandbox.can_watch


def _prove_worker(task: _Task, version: str) -> str | None:
    """Why this worker must not grade, if it must not."""
    if version != __version__:
        return f"it has reviewkit {__version__}, and not {version}."
    try:
        cohort = Cohort(task.cohort)
        check_files(cohort, sealed=True)
        _announce(sandbox_for(cohort))
        _warm_up(cohort, Template.load(cohort.path / "templates" / "grade_candidate.ipynb"))
    except ReviewkitError as error:
        return str(error)
    return None


def _grade_one(task: _Task, candidate: str) -> list[str]:
    """Run the notebook, then audit and publish what it made. The result goes last: it marks the end."""
    from reviewkit.batch.engines.fork import prime

    if task.engine == "fork":
        prime()
    cohort = Cohort(task.cohort)
    template = Template.load(cohort.path / "templates" / "grade_candidate.ipynb")
    with staging(cohort) as stage:
        executed = run_notebook(
            template,
            {"cohort": "..", "candidate": candidate},
            stage=stage,
            folder=cohort.path / "notebooks",
            engine=task.engine,
            seconds=task.seconds,
            env={STAGE: str(stage)},
        )
        result = Result.load(stage / "result.json") if (stage / "evidence.json").exists() else None
        failure = executed.failure
        if not failure and (result is None or result.candidate != candidate):
            failure = "The notebook ended without scoring this candidate."
        if failure or result is None:
            result = _failed(cohort, candidate, f"{failure} See notebooks/{candidate}.ipynb.")
        else:
            HiddenEvidence.load(stage / "evidence.json").save(cohort.layout.evidence(candidate))
    problems = [*_publish_notebook(cohort, candidate, executed.text)]
    fingerprint_of(cohort, cohort.candidate(candidate))
    result = result.replace(pins=result.pins.replace(notebook=task.template))
    try:
        cohort.save_result(result)
    except SealError as leak:
        result = _failed(cohort, candidate, leak.cause)
        cohort.save_result(result)
    problems += [f"{candidate}: {result.cause}"] if result.notebook_failed else []
    return problems + [
        f"{candidate}: {each.id}: {each.reason}" for each in result.checks if each.status == "error"
    ]


def _failed(cohort: Cohort, candidate: str, cause: str) -> Result:
    return Grading(cohort, candidate).unscored(cohort.masked(cause)).replace(notebook_failed=True)


def _publish_notebook(cohort: Cohort, candidate: str, text: str) -> Iterator[str]:
    path = cohort.notebook_path(candidate)
    try:
        cohort.sealed.materials.seal.audit(f"notebooks/{path.name}", text)
    except SealError as leak:
        if path.exists():  # It shows an earlier grading, and must not pass for this one.
            earlier = path.read_bytes()
            write_atomic(cohort.history_path(candidate) / f"{digest_bytes(earlier)[:16]}.ipynb", earlier)
            path.unlink()
        yield str(leak)
    else:
        write_atomic(path, text)
