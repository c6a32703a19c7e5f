"""Commands for the hiring lead, from a packet to reports."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import reviewkit as rk
from reviewkit.cli.printing import (
    CohortArgument,
    Names,
    finish,
    say,
    say_notice,
    say_standings,
    say_table,
    show_progress,
)

app = typer.Typer()

_LONGEST_TABLE = 60


class Engine(StrEnum):
    fork = "fork"
    kernel = "kernel"


class MarkRule(StrEnum):
    agree = "agree"
    median = "median"


@app.command()
def demo(
    folder: Annotated[Path, Argument(metavar="[DIR]")] = Path("reviewkit-demo"),
    packet: Annotated[list[str] | None, Option(help="Only this packet. May be repeated.")] = None,
) -> None:
    """Build and grade sample cohorts."""
    built = rk.demo(folder, packet or (), show_progress)
    for path, run in built.runs.items():
        say(f"\n{path}")
        say_standings(run.standings, rk.Cohort(path).names())
    for line in built.skipped:
        say_notice(line)
    if built.runs:
        first, *_, second = built.runs
        say(f"\nOpen {built.runs[first].index}")
        say(f"Then try: reviewkit lab {first}\n      or: reviewkit panel {first} {second}")
    finish(problem for run in built.runs.values() for problem in run.problems)
    finish([] if built.runs else ["No packet can run here. Run `reviewkit doctor`."])


@app.command()
def doctor() -> None:
    """Say what works here, and how to fix what does not."""
    findings = rk.doctor()
    rows = [("ok" if each.works else "MISSING", each.part, each.needed_for, each.detail) for each in findings]
    say_table(["", "part", "for", "detail"], rows)
    raise typer.Exit(0 if findings[-1].works else 1)


@app.command()
def init(
    cohort: CohortArgument,
    packet: Annotated[str, Option(help="A built-in packet's name, or a folder.")],
    marks_needed: Annotated[int, Option(min=1, help="How many reviewers must agree on a manual check.")] = 1,
    require_bubblewrap: Annotated[
        bool, Option("--require-bubblewrap", help="Never fall back to Landlock.")
    ] = False,
    mark_rule: Annotated[
        MarkRule, Option(help="With median, marks at most one step apart need no adjudication.")
    ] = MarkRule.agree,
    model: Annotated[
        str | None, Option(help="For a packet with a model: its name at MODEL_BASE_URL.")
    ] = None,
    embedding_model: Annotated[str | None, Option(help="The model there that gives embeddings.")] = None,
) -> None:
    """Start a cohort, and draw its hidden cases."""
    made = rk.init(
        cohort,
        packet,
        marks_needed=marks_needed,
        isolation="bubblewrap" if require_bubblewrap else None,
        mark_rule=mark_rule.value,
        model=model,
        embedding_model=embedding_model,
    )
    settings = made.settings
    hidden = sum(len(check.hidden) for check in settings.checks.values())
    if settings.language:
        sealed = f", with {hidden} hidden cases" if hidden else ""
        say(f"Started {cohort}: {settings.packet} on {settings.runtime}{sealed}.")
    else:
        say(f"Started {cohort}: {settings.packet}. Only people judge it, so nothing will be run.")
    for name, version in settings.tools.items():
        say(f"Pinned {name} {version}")
    if settings.model:
        say(f"Pinned {settings.model}")


@app.command()
def handout(cohort: CohortArgument, out: Annotated[Path, Argument(help="A folder, or a .zip.")]) -> None:
    """Write what candidates are sent."""
    say(f"Wrote {rk.handout(cohort, out)}")


@app.command()
def grade(
    cohort: CohortArgument,
    candidates: Annotated[
        list[str] | None, Argument(metavar="[ID]...", help="Grade just these, changed or not.")
    ] = None,
    jobs: Annotated[int | None, Option(min=1, help="Notebooks at once. By default, one a core.")] = None,
    force: Annotated[bool, Option("--force", help="Grade everyone, changed or not.")] = False,
    engine: Annotated[Engine, Option(help="A forked shell, or papermill's own kernel.")] = Engine.fork,
    scheduler: Annotated[str | None, Option(metavar="ADDRESS", help="Grade on a Dask cluster.")] = None,
    live: Annotated[bool, Option("--live", help="Add an advisory run against MODEL_BASE_URL.")] = False,
    timeout: Annotated[int | None, Option(min=1, help="The most seconds for one notebook cell.")] = None,
) -> None:
    """Grade whoever has changed, and update the reports."""
    run = rk.grade(
        cohort,
        candidates or None,
        jobs=jobs,
        force=force,
        engine=engine.value,
        scheduler=scheduler,
        live=live,
        timeout=timeout,
        progress=show_progress,
    )
    if run.graded and len(run.standings) <= _LONGEST_TABLE:
        say_standings(run.standings)
    others = f"{len(run.standings) - len(run.graded)} {'left as they were' if candidates else 'unchanged'}"
    say(f"Graded {len(run.graded)}; {others}. Open {run.index}")
    finish(run.problems)


@app.command()
def status(cohort: CohortArgument, names: Names = False) -> None:
    """Show where everyone stands."""
    opened = rk.Cohort(cohort)
    if standings := rk.standings(opened):
        say_standings(standings, opened.names() if names else None)
    else:
        say("Nobody has been added yet. Use `reviewkit add`.")
