"""Commands that start a server."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import reviewkit as rk
from reviewkit.cli.printing import CohortArgument

app = typer.Typer()

Port = Annotated[int | None, Option(min=0, max=65535, help="By default, a free one.")]
NoBrowser = Annotated[bool, Option("--no-browser", help="Only print the address.")]


@app.command()
def lab(
    cohort: CohortArgument,
    by: Annotated[str | None, Option(help="Your name. The workbench asks if it is not given.")] = None,
    port: Port = None,
    no_browser: NoBrowser = False,
) -> None:
    """Open the reviewer's workbench in JupyterLab."""
    rk.serve_lab(cohort, reviewer=by, port=port, browser=not no_browser)


@app.command()
def panel(
    cohorts: Annotated[list[Path], Argument(metavar="COHORT...")],
    port: Port = None,
    no_browser: NoBrowser = False,
) -> None:
    """Serve the panel's dashboard, on loopback and behind a token."""
    rk.serve_panel(cohorts, port=port, browser=not no_browser)
