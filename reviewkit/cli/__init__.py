"""The command line: argument parsing and printing. Each command is a thin call into the Python API."""

import atexit
import errno
import gc
import logging
import sys
from typing import Annotated

import typer

from reviewkit.cli import agents, care, cohort, packet, review
from reviewkit.cli.printing import Notices, say_error
from reviewkit.errors import ReviewkitError
from reviewkit.version import __version__

_PLAIN = {"rich_markup_mode": None, "add_completion": False, "pretty_exceptions_enable": False}

app = typer.Typer(no_args_is_help=True, **_PLAIN)  # type: ignore[arg-type]
for _group in (cohort.app, review.app, care.app, agents.app):
    app.add_typer(_group)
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
    # jsonschema takes a second to load this optional grammar, and no notebook's schema uses it.
    sys.modules.setdefault("rfc3987_syntax", None)  # type: ignore[arg-type]
    # Nearly every object comes from an import, and lives to the end.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)


def main() -> None:
    """Run a command. Whatever has a known cause is one message, and no traceback."""
    _tune_process()
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    log = logging.getLogger("reviewkit")
    log.addHandler(Notices())
    log.setLevel(logging.INFO)
    log.propagate = False
    try:
        app(prog_name="reviewkit")
    except ReviewkitError as error:
        say_error(str(error))
        sys.exit(error.exit_code)
    except OSError as error:
        full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        next_step = "Free some space" if full else "Check the path and its permissions"
        where = f": {error.filename}" if error.filename else ""
        say_error(f"{error.strerror or error}{where}. {next_step}, and run this again; nothing is lost.")
        sys.exit(1 if full else 2)
