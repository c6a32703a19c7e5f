"""What commands share: common arguments, and printing in which users' text stays text."""

import logging
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from reviewkit.files import printable

if TYPE_CHECKING:
    from reviewkit.cohort.reviews.standings import ScoredCheck, Standing

CohortArgument = Annotated[Path, typer.Argument(metavar="COHORT", help="The cohort's folder.")]
IdArgument = Annotated[str, typer.Argument(metavar="ID", help="A candidate's id, as `status` shows it.")]
By = Annotated[str, typer.Option(help="Your name, for the record.")]
Reason = Annotated[str, typer.Option(help="Why, for the record.")]
Names = Annotated[bool, typer.Option("--names", help="Show names, which are read from sealed/.")]

_LOG_LINES = 8
_COLOURS = {"advance": "green", "needs-review": "yellow", "gate-failed": "red", "ungraded": "dim"}


def say(text: str) -> None:
    print(printable(text))


def say_notice(text: str) -> None:
    print(printable(text), file=sys.stderr)


def say_error(text: str) -> None:
    say_notice(f"Error: {text}")


def finish(problems: Iterable[object], exit_code: int = 1) -> None:
    """Print each problem, and exit with `exit_code` if there was one."""
    listed = list(problems)
    for problem in listed:
        say_error(str(problem))
    if listed:
        raise typer.Exit(exit_code)


class Notices(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say_notice(f"{'Warning: ' if record.levelno >= logging.WARNING else ''}{record.getMessage()}")


def say_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=None, pad_edge=False)
    for title in header:
        table.add_column(title, no_wrap=title != header[-1], overflow="fold")
    for row in rows:
        cells = ["" if cell is None else " ".join(printable(str(cell)).split("\n")) for cell in row]
        table.add_row(*(Text(cell, _COLOURS.get(cell, "")) for cell in cells))
    console = Console(width=None if sys.stdout.isatty() else 1000)
    with console.capture() as captured:
        console.print(table)
    print("\n".join(line.rstrip() for line in captured.get().splitlines()))


def say_standings(standings: Sequence["Standing"], names: Mapping[str, str] | None = None) -> None:
    from reviewkit.cohort.reviews.standings import ranks
    from reviewkit.packet.rubric import shown_points

    places = ranks(standings)

    def row(each: "Standing") -> list[object]:
        rank = "agent" if each.candidate.baseline else places.get(each.id)
        name = [names.get(each.id)] if names is not None else []
        said = "; ".join(note.removesuffix(".") for note in _notes_on(each) if note)
        return [rank, each.id, *name, each.verdict, each.score and shown_points(each.score), said]

    header = ["rank", "id", *(["name"] if names is not None else []), "verdict", "score", "notes"]
    say_table(header, map(row, standings))
    for each in standings:
        if each.question and each.question.log:
            say(f"\nThe end of the log of {each.id}:")
            for line in each.question.log.splitlines()[-_LOG_LINES:]:
                say(f"  | {line[:200]}")


def _notes_on(standing: "Standing") -> Iterator[str]:
    """What is short of a pass, and whatever else a lead should know before trusting the verdict."""
    if standing.score is None:
        yield standing.ruling.why
        asked = standing.question.checks if standing.question else ()
        errors = (line for line in standing.checks if line.status == "error" and line.check.id not in asked)
        yield from dict.fromkeys(line.reason for line in errors)
    else:
        yield ", ".join(map(_check_note, filter(_is_notable, standing.checks)))
    if counted := standing.failure_counted:
        yield f"{counted.author} counted a failure that is not proved"
    yield from (f"held: {hold}" for hold in standing.holds)
    if standing.result and standing.checks:
        yield from (f"hit a limit: {limit}" for limit in standing.result.limits_hit)
        if standing.result.unstable:
            yield f"unstable: {', '.join(standing.result.unstable)} changed in a regrade"
    if decision := standing.decision:
        yield f"decided: {decision.choice}{', on an earlier result' if standing.decision_outdated else ''}"


def _is_notable(line: "ScoredCheck") -> bool:
    return (line.status != "pass" and line.check.counts) or line.result.value is not None


def _check_note(line: "ScoredCheck") -> str:
    if line.result.value is not None:
        return f"{line.check.id} = {line.result.value:.4g}"
    if line.status == "fail":
        return f"{line.check.id} (partly)" if line.points else line.check.id
    return f"{line.check.id} ({line.status})"


def show_progress(done: int, total: int) -> None:
    """A bar on a terminal, and a line for each tenth elsewhere. No thread, since workers are forked."""
    if sys.stderr.isatty():
        filled = 30 * done // total
        bar = "\N{FULL BLOCK}" * filled + "\N{LIGHT SHADE}" * (30 - filled)
        print(f"\r{bar} {done}/{total}", end="\n" if done == total else "", file=sys.stderr, flush=True)
    elif done and 10 * done // total > 10 * (done - 1) // total:
        say_notice(f"{done}/{total} done")
