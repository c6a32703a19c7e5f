"""Commands for reviewers and panels."""

import re
from collections import Counter
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import reviewkit as rk
from reviewkit.cli.printing import By, CohortArgument, IdArgument, Reason, finish, say, say_notice, say_table
from reviewkit.errors import InputError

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


def _recorded(cohort: Path, *more: str) -> None:
    from reviewkit.batch.publish import publish_soon

    say(" ".join(["Recorded.", *more]))
    publish_soon(cohort)


def _say_check(cohort: Path, candidate: str, check: str) -> None:
    standing = rk.standing(cohort, candidate)
    reasons = [f"{check}: {line.reason}" for line in standing.checks if line.check.id == check]
    _recorded(cohort, *reasons, f"{candidate} is {standing.verdict}.")


@app.command()
def note(cohort: CohortArgument, candidate: IdArgument, text: str, by: By) -> None:
    """Leave a note on a candidate."""
    rk.note(cohort, candidate, text, by=by)
    _recorded(cohort)


@app.command()
def recommend(cohort: CohortArgument, candidate: IdArgument, choice: Choice, by: By, note: Note = "") -> None:
    """Give a reviewer's recommendation."""
    rk.recommend(cohort, candidate, choice, by=by, note=note)
    _recorded(cohort)


@app.command()
def decide(cohort: CohortArgument, candidate: IdArgument, choice: Choice, by: By, reason: Reason) -> None:
    """Record the panel's decision."""
    rk.decide(cohort, candidate, choice, by=by, reason=reason)
    _recorded(cohort, f"The rubric's verdict is {rk.standing(cohort, candidate).verdict}.")


@app.command()
def comment(
    cohort: CohortArgument,
    candidate: IdArgument,
    place: Annotated[
        str, Argument(metavar="FILE:LINES", help="Such as solution.py:12 or solution.py:12-18.")
    ],
    text: str,
    by: By,
    for_candidate: Annotated[bool, Option("--for-candidate", help="Put it in their feedback too.")] = False,
) -> None:
    """Comment on lines of a submission."""
    found = re.fullmatch(r"(.+):(\d{1,9})(?:-(\d{1,9}))?", place)
    if not found:
        raise InputError(f"{place!r} does not name lines of a file.", "Write it like solution.py:12-18.")
    first, last = int(found[2]), int(found[3] or found[2])
    rk.comment(cohort, candidate, found[1], first, last, text, by=by, for_candidate=for_candidate)
    _recorded(cohort)


@app.command()
def share(
    cohort: CohortArgument,
    out: Annotated[Path, Argument(metavar="OUT.zip")],
    reviewer: Annotated[str, Option("--for", metavar="NAME", help="The reviewer whose copy it is.")],
) -> None:
    """Write one reviewer's copy, without sealed/ or others' reviews."""
    shared = rk.share(cohort, out, reviewer=reviewer)
    for sentence in dict.fromkeys(shared.left_out):
        say_notice(f"Left out: {sentence}")
    say(f"Wrote {shared.path} for {reviewer}. When it comes back, run `reviewkit merge`.")


@app.command()
def merge(
    cohort: CohortArgument,
    copies: Annotated[list[Path], Argument(metavar="PATH...", help="Reviewers' copies, as folders or zips.")],
    reviewer: Annotated[
        str | None,
        Option("--from", metavar="NAME", help="Whose reviews to take, whoever a copy was made for."),
    ] = None,
) -> None:
    """Take the reviews from reviewers' copies."""
    merged = rk.merge(cohort, copies, reviewer=reviewer)
    if counts := Counter((event.author, event.kind) for event in merged.added):
        say_table(["from", "kind", "added"], [(*key, count) for key, count in sorted(counts.items())])
    say(f"Added {len(merged.added)}; {len(merged.known)} were here already.")
    for each in merged.disputes:
        marks = ", ".join(f"{points} from {author}" for author, points in each.marks.items())
        next_step = "The cohort's rule takes the median." if each.by_rule else "Someone must adjudicate."
        say(f"Marks differ on {each.check} of {each.candidate}: {marks}. {next_step}")
    if merged.added:
        from reviewkit.batch.publish import publish_soon

        publish_soon(cohort)
    finish(merged.refused, exit_code=2)
