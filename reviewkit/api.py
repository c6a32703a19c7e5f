"""Public functions that join the core to an optional part, which the core itself may not import."""

from collections.abc import Callable, Iterable

from reviewkit.batch.executing import EngineName
from reviewkit.batch.run import GradeRun, Progress, grade_cohort
from reviewkit.cohort.cohort import Cohort, CohortLike


def grade(
    cohort: CohortLike,
    candidates: Iterable[str] | str | None = None,
    *,
    jobs: int | None = None,
    force: bool = False,
    engine: EngineName = "fork",
    scheduler: str | None = None,
    live: bool = False,
    timeout: int | None = None,
    progress: Progress | None = None,
) -> GradeRun:
    """Check every pin, grade whoever has changed, and bring `reports/` up to date.

    With `candidates`, grade just those ids, changed or not.
    `timeout` is the most seconds for one cell. By default it allows every check to run out of time.
    """
    return grade_cohort(
        cohort,
        [candidates] if isinstance(candidates, str) else candidates,
        jobs=jobs,
        force=force,
        engine=engine,
        scheduler=scheduler,
        advisory=_live_run if live else None,
        timeout=timeout,
        progress=progress,
    )


def _live_run(cohort: Cohort) -> Callable[[str], None] | None:
    from reviewkit.extras.agents.live import Live

    prepared = Live.prepare(cohort)
    return prepared.run if prepared else None
