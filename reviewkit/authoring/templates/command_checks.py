"""The checks. Each is called once for each of its cases, and passes unless a case fails."""

from pathlib import Path
from random import Random

from reviewkit import Case, Note, Submission, read_cases, require, same_output


def draw(rng: Random) -> list[Case]:
    """Every cohort gets these cases. Use `rng` to add some that differ from one cohort to the next."""
    return read_cases(Path(__file__).with_name("cases.jsonl"))


def prints_expected(submission: Submission, case: Case) -> None:
    """The program prints the expected output for every input, and exits with 0."""
    run = submission.run(*submission.entry.command, stdin=case.data.get("stdin", ""))
    ending = Note(f"exit code {run.exit_code}\n{run.stderr}".strip())
    require(run.succeeded, "The program ended with an error.", expected=case.expect, got=ending)
    same = same_output(run.stdout, case.expect, case.tolerance)
    require(same, "The program printed something else.", expected=case.expect, got=run.stdout)
