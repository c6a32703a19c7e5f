"""Commands for reviewers and panels."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import reviewkit as rk
from reviewkit.cli.printing import By, CohortArgument, IdArgument, Reason, say

app = typer.Typer()

Choice = Annotated[str, Argument(metavar="advance|hold|decline")]
Note = Annotated[str, Option(help="For the team. Candidates never see it.")]
_NEGATIVE_NUMBERS = {"ignore_unknown_options": True}


@app.command(context_settings=_NEGATIVE_NUMBERS)
def mark(
    cohort: CohortArgument, candidate: IdArgument, check: str, points: float, by: By, note: Note = ""
) -> None:
    """Mark a manual check."""
    rk.mark(cohort, candidate, check, points, by=by, note=note)
    _say_check(cohort, candidate, check)


@app.command(context_settings=_NEGATIVE_NUMBERS)
def adjudicate(
    cohort: CohortArgument, candidate: IdArgument, check: str, points: float, by: By, reason: Reason
) -> None:
    """Settle a manual check on which reviewers differ."""
    rk.adjudicate(cohort, candidate, check, points, by=by, reason=reason)
    _say_check(cohort, candidate, check)


def _say_check(cohort: Path, candidate: str, check: str) -> None:
    standing = rk.standing(cohort, candidate)
    reasons = [f"{check}: {line.reason}" for line in standing.checks if line.check.id == check]
    say(" ".join(["Recorded.", *reasons, f"{candidate} is {standing.verdict}."]))


@app.command()
def note(cohort: CohortArgument, candidate: IdArgument, text: str, by: By) -> None:
    """Leave a note on a candidate."""
    rk.note(cohort, candidate, text, by=by)
    say("Recorded.")


@app.command()
def recommend(cohort: CohortArgument, candidate: IdArgument, choice: Choice, by: By, note: Note = "") -> None:
    """Give a reviewer's recommendation."""
    rk.recommend(cohort, candidate, choice, by=by, note=note)
    say("Recorded.")


@app.command()
def decide(cohort: CohortArgument, candidate: IdArgument, choice: Choice, by: By, reason: Reason) -> None:
    """Record the panel's decision."""
    rk.decide(cohort, candidate, choice, by=by, reason=reason)
    say(f"Recorded. The rubric's verdict is {rk.standing(cohort, candidate).verdict}.")
