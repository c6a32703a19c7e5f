"""The checks. Each is called once for each of its cases, and passes unless a case fails."""

from pathlib import Path
from random import Random

from reviewkit import Case, Submission, read_cases


def draw(rng: Random) -> list[Case]:
    """Every cohort gets these cases. Use `rng` to add some that differ from one cohort to the next."""
    return read_cases(Path(__file__).with_name("cases.jsonl"))


def returns_expected(submission: Submission, case: Case) -> None:
    """The function returns the expected value for every case."""
    submission.expect(case)
