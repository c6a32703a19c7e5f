"""Commands that start a server."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option
from typer.core import TyperCommand

import reviewkit as rk
from reviewkit.cli.printing import CohortArgument, say_notice

app = typer.Typer()

Cohorts = Annotated[list[Path], Argument(metavar="COHORT...")]
Port = Annotated[int | None, Option(min=0, max=65535, help="By default, the same free one each time.")]
NoBrowser = Annotated[bool, Option("--no-browser", help="Only print the address.")]
PublicUrl = Annotated[
    str | None, Option(metavar="URL", help="The address of a proxy or tunnel that leads to this server.")
]


@app.command()
def lab(
    cohort: CohortArgument,
    by: Annotated[str | None, Option(help="Your name. The workbench asks if it is not given.")] = None,
    port: Port = None,
    no_browser: NoBrowser = False,
    public_url: PublicUrl = None,
) -> None:
    """Open the reviewer's workbench in JupyterLab."""
    rk.serve_lab(cohort, reviewer=by, port=port, browser=not no_browser, public_url=public_url)


@app.command()
def panel(
    cohorts: Cohorts, port: Port = None, no_browser: NoBrowser = False, public_url: PublicUrl = None
) -> None:
    """Serve the panel's dashboard, on loopback and behind a token."""
    rk.serve_panel(cohorts, port=port, browser=not no_browser, public_url=public_url)


class _SeveralNames(TyperCommand):
    """After the cohorts, `--reviewer A B` means `--reviewer A --reviewer B`."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        spelt_out: list[str] = []
        for word in args:
            flag = spelt_out[-2] if len(spelt_out) > 1 and not args[0].startswith("-") else ""
            is_further_name = flag in ("--reviewer", "--panel", "--withdraw") and not word.startswith("-")
            spelt_out += [flag, word] if is_further_name else [word]
        return super().parse_args(ctx, spelt_out)


@app.command(cls=_SeveralNames)
def serve(
    cohorts: Cohorts,
    reviewer: Annotated[list[str] | None, Option(metavar="NAME...", help="Who gets the workbench.")] = None,
    panel: Annotated[list[str] | None, Option(metavar="NAME...", help="Who gets the dashboard.")] = None,
    withdraw: Annotated[
        list[str] | None, Option(metavar="NAME...", help="End their link, on a running server too.")
    ] = None,
    port: Port = None,
    public_url: PublicUrl = None,
) -> None:
    """Give each reviewer and panel member a personal link, so that they need only a browser."""
    for name in withdraw or ():
        rk.withdraw_link(cohorts[0], name)
        say_notice(f"The link of {name} is withdrawn. Serving them again gives them a new one.")
    if reviewer or panel or not withdraw:
        rk.serve_team(cohorts, reviewers=reviewer or (), panel=panel or (), port=port, public_url=public_url)
