"""Grading one candidate in a worker: the papermill run, the audit, and storing what it made."""

import sys
from dataclasses import dataclass, field
from pathlib import Path

from reviewkit.batch.evaluation import Evaluation
from reviewkit.batch.executing import EngineName, Executed, execute
from reviewkit.batch.rescoring import rescored
from reviewkit.batch.stage import Stage, staging
from reviewkit.cohort.cohort import Cohort
from reviewkit.cohort.results import HiddenEvidence, Result
from reviewkit.cohort.running import sandbox_for
from reviewkit.cohort.templates import Template
from reviewkit.errors import SealError
from reviewkit.extensions import extension
from reviewkit.files import write_atomic
from reviewkit.grading.outcome import CheckResult
from reviewkit.packet.manifest import Check


@dataclass(frozen=True)
class Assignment:
    """What a worker is told. It reads everything else from the cohort's folder."""

    cohort: Path
    engine: EngineName
    seconds: int
    template: Template
    afresh: bool
    """Whether to run work whose stored result could be used again."""
    keeps_process: bool = False
    """Whether one process runs the notebooks of many candidates, with checks.py loaded afresh for each."""
    obstacles: dict[str, str] = field(default_factory=dict)
    """For those whose dependencies or image `grade` has tried to get: why it could not, or else nothing."""


@dataclass(frozen=True)
class Done:
    candidate: str
    problems: list[str] = field(default_factory=list)
    changed: list[str] = field(default_factory=list)
    """The checks whose outcome differs from the last grading's, though no pin does."""
    waits: bool = False
    """Nothing was stored, since a check ran code whose dependencies or image have to be fetched first."""


def grade_one(task: Assignment, candidate: str) -> Done:
    """Run the notebook, then audit and publish what it made. The result goes last: it marks the end."""
    if task.engine == "fork" and sys.platform == "linux":
        from reviewkit.batch.engines.fork import prime

        prime()
    cohort = Cohort(task.cohort)
    record = cohort.candidate(candidate)
    sandbox = sandbox_for(cohort) if cohort.settings.language else None
    stored = None if task.afresh else rescored(cohort, record, sandbox)
    executed, handed_in = _run_notebook(cohort, task, candidate, stored)
    place = cohort.layout.name_of(cohort.layout.notebook(candidate))
    if handed_in is None:
        failure = executed.failure or "The notebook ended without scoring this candidate."
        result, problems = _failed(cohort, candidate, f"{failure} See {place}."), []
    elif handed_in[0].blocked and not stored and candidate not in task.obstacles:
        return Done(candidate, waits=True)
    else:
        handed_in[1].save(cohort.layout.evidence(candidate))
        result = handed_in[0].replace(notebook_failed=bool(executed.failure))
        problems = [
            f"{candidate}: {executed.failure} The result stands. See {place}."
        ] * result.notebook_failed
    problems += _publish_notebook(cohort, candidate, executed.text)
    extension("similarity").fingerprint_of(cohort, record)

    earlier = _same_pins_result(cohort, result)
    changed = _changed_checks(cohort, earlier, result) if earlier else []
    unstable = sorted({*changed, *(earlier.unstable if earlier else ())})
    result = result.replace(pins=result.pins.replace(notebook=task.template.digest), unstable=unstable)
    try:
        cohort.save_result(result)
    except SealError as leak:
        cohort.save_result(result := _failed(cohort, candidate, leak.cause))
    problems += [f"{candidate}: {result.cause}"] if result.cause and result.faulty else []
    if result.blocked and result.question and not record.failure_counted(result.question):
        problems.append(f"{candidate}: {result.question.cause}")
    errors: dict[str, list[str]] = {}
    for check in (check for check in result.checks if check.status == "error"):
        errors.setdefault(check.reason, []).append(check.id)
    problems += [f"{candidate}: {', '.join(checks)}: {reason}" for reason, checks in errors.items()]
    return Done(candidate, problems, changed)


def _run_notebook(
    cohort: Cohort, task: Assignment, candidate: str, stored: tuple[Result, HiddenEvidence] | None
) -> tuple[Executed, tuple[Result, HiddenEvidence] | None]:
    """What was handed in stands, whatever a later cell does."""
    with staging(cohort) as folder:
        stage = Stage(folder, task.obstacles.get(candidate, ""))
        if stored:
            stage.hand_in(*stored)
        executed = execute(
            task.template,
            {"cohort": "..", "candidate": candidate},
            folder=cohort.layout.notebooks,
            engine=task.engine,
            seconds=task.seconds,
            env=stage.environment(),
            brief=task.template.is_shipped,
            keeps_process=task.keeps_process,
        )
        return executed, stored or stage.collect(candidate)


def _failed(cohort: Cohort, candidate: str, cause: str) -> Result:
    unscored = Evaluation(cohort, cohort.candidate(candidate)).unscored(cohort.redactor("team").redact(cause))
    return unscored.replace(notebook_failed=True)


def _publish_notebook(cohort: Cohort, candidate: str, text: str) -> list[str]:
    path = cohort.layout.notebook(candidate)
    try:
        cohort.sealed.materials.seal.audit(cohort.layout.name_of(path), text)
    except SealError as leak:
        retire_notebook(cohort, candidate)
        return [str(leak)]
    write_atomic(path, text)
    return []


def retire_notebook(cohort: Cohort, candidate: str) -> None:
    """Move an earlier grading's notebook to the history, so that it cannot pass for this one's."""
    if (path := cohort.layout.notebook(candidate)).exists():
        cohort.keep_in_history(candidate, path)
        path.unlink()


def _same_pins_result(cohort: Cohort, result: Result) -> Result | None:
    """The stored result, if it rests on the same pins. The notebook is left out, since it decides nothing."""
    earlier = cohort.result_if_whole(result.candidate)
    free = {"notebook", "watched"}
    same = earlier and earlier.pins.model_dump(exclude=free) == result.pins.model_dump(exclude=free)
    return earlier if same else None


def _changed_checks(cohort: Cohort, earlier: Result, later: Result) -> list[str]:
    def outcome(check: Check, found: CheckResult) -> tuple[str, float]:
        return found.status, found.points(check)

    return [
        check.id
        for check, one, other in zip(
            cohort.packet.manifest.checks, earlier.checks, later.checks, strict=False
        )
        if {one.status, other.status}.isdisjoint({"error", "skipped"})
        and outcome(check, one) != outcome(check, other)
    ]
