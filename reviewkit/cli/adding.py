"""The command that takes submissions in."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import reviewkit as rk
from reviewkit.cli.printing import CohortArgument, Names, finish, say, say_notice
from reviewkit.errors import InputError

app = typer.Typer()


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
    encoding: Annotated[
        str | None, Option(help="The roster's, such as windows-1251, if it is not Unicode or Windows-1252.")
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
    if encoding and not roster:
        raise InputError("--encoding is the roster's, and there is none.", "Give --roster FILE too.")
    columns = dict(each.split("=", 1) for each in column or ())
    listed = rk.read_roster(roster, columns, encoding) if roster else None
    for notice in listed.notices if listed else ():
        say_notice(notice)
    limits = rk.IntakeLimits(megabytes=max_megabytes, files=max_files, depth=max_depth)
    intake = rk.add(cohort, [*(sources or ()), *(listed.sources if listed else ())], limits)
    for each in intake.added:
        say(f"{each.id}  {each.change}{f'  {each.name}' if names else ''}")
        if each.start:
            say(f"{'':10}starts with {each.start}")
        for warning in each.warnings:
            say_notice(f"Warning: {each.id}: {warning}")
    finish([*(listed.problems if listed else ()), *intake.refused], exit_code=2)
