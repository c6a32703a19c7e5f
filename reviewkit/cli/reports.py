"""Commands that write pages and tables for other people."""

import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

import reviewkit as rk
from reviewkit.cli.printing import CohortArgument, IdArgument, Names, finish, say, say_notice
from reviewkit.errors import InputError
from reviewkit.files import write_atomic

app = typer.Typer()

PageOutput = Annotated[Path | None, Option("--output", "-o", help="An HTML file. By default, stdout.")]


class Format(StrEnum):
    json = "json"
    csv = "csv"
    xlsx = "xlsx"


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


@app.command()
def feedback(
    cohort: CohortArgument,
    candidate: IdArgument,
    output: PageOutput = None,
    examples: Annotated[
        bool, Option("--examples", help="Include failing inputs, which the candidate could pass on.")
    ] = False,
) -> None:
    """Write a page to send to a candidate."""
    write_output(rk.feedback(cohort, candidate, examples=examples).encode(), output)


@app.command()
def interview(cohort: CohortArgument, candidate: IdArgument, output: PageOutput = None) -> None:
    """Write a page for the follow-up conversation with a candidate."""
    write_output(rk.interview(cohort, candidate).encode(), output)
