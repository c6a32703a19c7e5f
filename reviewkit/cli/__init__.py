"""The command line: argument parsing and printing. Each command is a thin call into the Python API."""

import atexit
import errno
import gc
import logging
import sys
from collections.abc import Sequence
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from reviewkit.cli import adding, agents, care, cohort, drafts, packet, reports, review, serving
from reviewkit.cli.printing import Notices, say_error
from reviewkit.errors import ReviewkitError, log
from reviewkit.version import __version__

_PLAIN = {"rich_markup_mode": None, "add_completion": False, "pretty_exceptions_enable": False}

_USERS = {
    "To begin": "demo doctor",
    "For a packet's author": "packet pin bench",
    "For the lead": "init handout add grade status report export serve share merge judge",
    "For reviewers": "lab mark comment note recommend adjudicate",
    "For the panel": "panel decide interview feedback",
    "For putting a cohort right": "explain choose void adopt refresh verify forget",
}


class _ByUser(TyperGroup):
    """Lists the commands under who uses them."""

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        for user, names in _USERS.items():
            with formatter.section(user):
                formatter.write_dl(
                    [(name.ljust(10), self.commands[name].get_short_help_str(200)) for name in names.split()]
                )


app = typer.Typer(cls=_ByUser, no_args_is_help=True, **_PLAIN)  # type: ignore[arg-type]
for _group in (cohort.app, adding.app, reports.app, serving.app, review.app, care.app, agents.app):
    app.add_typer(_group)
packet.app.add_typer(drafts.app)
app.add_typer(packet.app, name="packet")


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"reviewkit {__version__}")
        raise typer.Exit


@app.callback()
def _reviewkit(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version.")
    ] = False,
) -> None:
    """Grade take-home submissions against sealed cases. Start with `reviewkit demo`."""


def _tune_process() -> None:
    """Savings that a library may not make in its caller's process."""
    # jsonschema takes a second to load these optional grammars, and no notebook's schema uses them.
    for name in ("rfc3987_syntax", "rfc3986_validator", "isoduration"):
        sys.modules.setdefault(name, None)  # type: ignore[arg-type]
    # Nearly every object comes from an import, and lives to the end.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)


def main() -> None:
    """The `reviewkit` program."""
    _tune_process()
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    sys.exit(run(sys.argv[1:]))


def run(arguments: Sequence[str]) -> int:
    """Run a command, and return its exit code. An error with a known cause is one message."""
    notices = Notices()
    log.addHandler(notices)
    log.setLevel(logging.INFO)
    log.propagate = False
    try:
        app(list(arguments), prog_name="reviewkit")
    except SystemExit as ending:
        return int(ending.code or 0)
    except ReviewkitError as error:
        say_error(str(error))
        return error.exit_code
    except OSError as error:
        full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        next_step = "Free some space" if full else "Check the path and its permissions"
        where = f": {error.filename}" if error.filename else ""
        say_error(f"{error.strerror or error}{where}. {next_step}, and run this again; nothing is lost.")
        return 1 if full else 2
    finally:
        log.removeHandler(notices)
        log.propagate = True
    return 0
