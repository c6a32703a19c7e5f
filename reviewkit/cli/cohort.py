"""Commands for the hiring lead, from a packet to reports."""

import sys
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
from reviewkit.errors import InputError
from reviewkit.files import write_atomic

app = typer.Typer()

_LONGEST_TABLE = 60


class Engine(StrEnum):
    fork = "fork"
    kernel = "kernel"


class Format(StrEnum):
    json = "json"
    csv = "csv"
    xlsx = "xlsx"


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
) -> None:
    """Start a cohort, and draw its hidden cases."""
    made = rk.init(
        cohort, packet, marks_needed=marks_needed, isolation="bubblewrap" if require_bubblewrap else None
    )
    hidden = sum(len(check.hidden) for check in made.settings.checks.values())
    say(f"Started {cohort}: {made.settings.packet} on {made.settings.runtime}, with {hidden} hidden cases.")


@app.command()
def handout(cohort: CohortArgument, out: Annotated[Path, Argument(help="A folder, or a .zip.")]) -> None:
    """Write what candidates are sent."""
    say(f"Wrote {rk.handout(cohort, out)}")


@app.command()
def add(
    cohort: CohortArgument,
    sources: Annotated[
        list[str] | None, Argument(metavar="[SOURCE]...", help="Folders, archives, bundles or git URLs.")
    ] = None,
    roster: Annotated[Path | None, Option(help="A CSV, TSV or xlsx of names and sources.")] = None,
    column: Annotated[
        list[str] | None,
        Option(
            metavar="FIELD=HEADER",
            help="Which roster column holds name, first, last, email, source or commit.",
        ),
    ] = None,
    names: Names = False,
    max_megabytes: Annotated[int, Option(min=1, help="For one submission, unpacked.")] = 50,
    max_files: Annotated[int, Option(min=1)] = 5000,
    max_depth: Annotated[int, Option(min=1)] = 32,
) -> None:
    """Add submissions."""
    if not sources and not roster:
        raise InputError("There is nothing to add.", "Give sources, or --roster FILE.")
    if not all("=" in each for each in column or ()):
        raise InputError("--column takes FIELD=HEADER.", "Write it like --column 'source=Link to your work'.")
    listed = rk.read_roster(roster, dict(each.split("=", 1) for each in column or ())) if roster else None
    limits = rk.IntakeLimits(megabytes=max_megabytes, files=max_files, depth=max_depth)
    intake = rk.add(cohort, [*(sources or ()), *(listed.sources if listed else ())], limits)
    for each in intake.added:
        say(f"{each.id}  {each.change}{f'  {each.name}' if names else ''}")
        for warning in each.warnings:
            say_notice(f"Warning: {each.id}: {warning}")
    finish([*(listed.problems if listed else ()), *intake.refused], exit_code=2)


@app.command()
def grade(
    cohort: CohortArgument,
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
    say(f"Graded {len(run.graded)}; {len(run.standings) - len(run.graded)} unchanged. Open {run.index}")
    finish(run.problems)


@app.command()
def status(cohort: CohortArgument, names: Names = False) -> None:
    """Show where everyone stands."""
    opened = rk.Cohort(cohort)
    if standings := rk.standings(opened):
        say_standings(standings, opened.names() if names else None)
    else:
        say("Nobody has been added yet. Use `reviewkit add`.")


@app.command()
def report(
    cohort: CohortArgument,
    compare: Annotated[
        list[Path] | None, Option(help="Show this cohort beside it, from now on. May be repeated.")
    ] = None,
    alone: Annotated[bool, Option("--alone", help="Stop showing other cohorts.")] = False,
) -> None:
    """Render the reports with the latest marks and decisions."""
    published = rk.report(cohort, compare=[] if alone else compare or None, force=True)
    say(f"Open {published.index}")
    finish(published.problems)


@app.command()
def export(
    cohort: CohortArgument,
    format: Annotated[Format | None, Option(help="By default, the output's extension, or json.")] = None,
    names: Names = False,
    output: Annotated[Path | None, Option("--output", "-o", help="A file. By default, stdout.")] = None,
) -> None:
    """Write every candidate's outcome as JSON, CSV or xlsx."""
    named = Format.__members__.get(output.suffix[1:].lower() if output else "")
    chosen = format or named or Format.json
    if named not in (None, chosen):
        raise InputError(f"{output} is not a name for {chosen.value}.", "Change the extension, or --format.")
    if chosen is Format.xlsx and output is None and sys.stdout.isatty():
        raise InputError("An xlsx file cannot be shown in a terminal.", "Add -o FILE.xlsx.")
    write_output(rk.export(cohort, chosen.value, names=names), output)


def write_output(data: bytes, output: Path | None) -> None:
    if output is None:
        sys.stdout.buffer.write(data)
    elif output.exists() and not output.is_file():
        output.write_bytes(data)  # A pipe or a device must not be replaced.
    elif output.exists() and rk.Cohort.owns(output):
        raise InputError(f"{output} is one of a cohort's own files.", "Choose another name.")
    else:
        write_atomic(output, data)
        say_notice(f"Wrote {output}")
