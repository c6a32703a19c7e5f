"""Commands for keeping a cohort right: checking, correcting and deleting."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import reviewkit as rk
from reviewkit.cli.printing import (
    By,
    CohortArgument,
    IdArgument,
    Reason,
    finish,
    say,
    say_notice,
    say_table,
    show_progress,
)

app = typer.Typer()

Yes = Annotated[bool, Option("--yes", help="Do it. Without this, only show what would happen.")]


@app.command()
def verify(cohort: CohortArgument) -> None:
    """Hash everything again, and repeat the leak audit."""
    found = rk.verify(cohort)
    if not found.complete:
        say_notice("This copy has no sealed/, so the cases, the signatures and the seal were not checked.")
    finish(found.problems)
    say(f"Verified {found.candidates} candidates: nothing is edited, missing or foreign.")


@app.command()
def refresh(cohort: CohortArgument) -> None:
    """Bring a cohort's unedited notebooks up to this release."""
    outcomes = rk.refresh(cohort)
    words = {"updated": "updated", "current": "already up to date", "edited": "edited by your team, and kept"}
    say_table(["notebook", "now"], [(name, words[outcome]) for name, outcome in outcomes.items()])
    if "edited" in outcomes.values():
        say("To update an edited one, rename it, run this again, and copy your cells across.")
    if "updated" in outcomes.values():
        say("Run `reviewkit grade` to make the candidates' notebooks and the reports from the new ones.")


@app.command()
def pin(
    source: Annotated[str, Argument(metavar="FILE_OR_URL")],
    expect: Annotated[str | None, Option(metavar="SHA256", help="Fail on any other hash.")] = None,
    cohort: Annotated[Path | None, Option(help="Record the URL as this cohort's hosted fixture.")] = None,
) -> None:
    """Hash the exact bytes of a file or a URL."""
    found = rk.pin_hosted(cohort, source, expect) if cohort else rk.pin(source, expect)
    say(f"{found.sha256}  {found.source}")


@app.command()
def choose(
    cohort: CohortArgument,
    candidates: Annotated[list[str], typer.Argument(metavar="ID...", help="As `status` shows them.")],
    by: By,
    reason: Reason,
    attempt: Annotated[int | None, Option(help="The attempt that counts, from 1.")] = None,
    entry: Annotated[str | None, Option(help="The file to use as the entry file.")] = None,
    start: Annotated[str | None, Option(metavar="LINE", help="The command that starts the work.")] = None,
    build: Annotated[str | None, Option(metavar="LINE", help="A command to run once, before that.")] = None,
    folder: Annotated[str | None, Option(metavar="DIR", help="The project's folder in the work.")] = None,
    count_failure: Annotated[
        bool, Option("--count-failure", help="Record that not starting is the candidate's failure.")
    ] = False,
) -> None:
    """Choose a candidate's attempt, entry file or start, or count a failure to start."""
    from reviewkit.cohort.choosing import question_of

    opened, ids = rk.Cohort(cohort), list(dict.fromkeys(candidates))
    if len(ids) > 1 and (attempt is not None or not count_failure):
        raise rk.InputError("Only --count-failure takes several ids.", "Choose for one at a time.")
    for each in ids if len(ids) > 1 else ():  # One wrong id must not leave the job half done.
        question_of(opened, opened.candidate(each))
    for each in ids:
        record = rk.choose(
            opened,
            each,
            by=by,
            reason=reason,
            attempt=attempt,
            entry=entry,
            start=start,
            build=build,
            folder=folder,
            count_failure=count_failure,
        )
        counts = f"The failure of {each}" if count_failure else f"Attempt {record.number} of {each}"
        say(f"Recorded. {counts} counts. Run `reviewkit grade`{' to update the reports' * count_failure}.")


@app.command()
def explain(cohort: CohortArgument, candidate: IdArgument) -> None:
    """Show a candidate's hidden failures. This is logged."""
    failures = rk.explain(cohort, candidate)
    say_notice("These values are sealed: keep them out of notes, tickets and chat.")
    for each in failures:
        say(f"\n{each.case}  {each.check}: {each.reason}")
        for label, value in (("input", each.input), ("expected", each.expected), ("got", each.got)):
            if value:
                say(f"  {label:9}" + value.replace("\n", "\n" + " " * 11))
    say(f"\nHidden cases that did not pass: {len(failures)}.")


@app.command()
def void(cohort: CohortArgument, case: str, by: By, reason: Reason, yes: Yes = False) -> None:
    """Leave a wrong case out, and regrade everyone."""
    _say_amended(rk.void(cohort, case, by=by, reason=reason, yes=yes, progress=show_progress))


@app.command()
def adopt(cohort: CohortArgument, packet: str, by: By, reason: Reason, yes: Yes = False) -> None:
    """Adopt a corrected packet, and regrade everyone."""
    _say_amended(rk.adopt(cohort, packet, by=by, reason=reason, yes=yes, progress=show_progress))


def _say_amended(amended: "rk.Amended") -> None:
    def shown(ruling: "rk.Ruling") -> str:
        from reviewkit.packet.rubric import shown_points

        return ruling.verdict if ruling.score is None else f"{ruling.verdict} ({shown_points(ruling.score)})"

    if amended.changes:
        rows = [
            (each.candidate, shown(each.before), shown(each.after), each.decision) for each in amended.changes
        ]
        say_table(["id", "before", "after", "already decided"], rows)
    verdicts = [each for each in amended.changes if each.before.verdict != each.after.verdict]
    decided = sum(each.decision is not None for each in verdicts)
    verb = "changed" if amended.run else "change"
    say(f"Verdicts that {verb}: {len(verdicts)}. Of those, already decided: {decided}.")
    if amended.run is None:
        say("This was a preview. Add --yes to do it.")
    else:
        say(f"Regraded {len(amended.run.graded)}. Earlier results are in history/.")
        say("Marks are kept, and count wherever a check has the same id and points.")
        finish(amended.run.problems)


@app.command()
def forget(cohort: CohortArgument, candidate: IdArgument, yes: Yes = False) -> None:
    """Delete everything about one person."""
    from reviewkit.upkeep.forget import BEYOND_REACH

    outcome = rk.forget(cohort, candidate, yes=yes)
    heading = "Removed:" if outcome.done else "This would remove:"
    say("\n  ".join([heading, *outcome.paths]) if outcome.paths else "No file of theirs is left.")
    if not outcome.done:
        say("It would also take them out of the reports and others' leads. Add --yes to do it.")
    elif outcome.mentions:
        say(
            "\n  ".join(
                ["Their name, or the same words, are in others' files, left as they are:", *outcome.mentions]
            )
        )
    elif not rk.Cohort(cohort).has_sealed:
        say("Without sealed/, only their id could be searched for. Replace this copy with the lead's.")
    elif not outcome.by_name:
        say("Their name is no longer known, so only their id could be searched for.")
    elif not outcome.problems:
        say("The reports are rebuilt, and a search of the cohort finds nothing of them.")
    say(BEYOND_REACH)
    finish(outcome.problems)
