"""The check. It reads the labels here, in the grader, and they never enter a sandbox."""

from pathlib import Path
from random import Random

from reviewkit import Case, Labels, Submission

LABELS = Labels(
    Path(__file__).with_name("labels.csv"), "@METRIC@", id="@ID@", column="@COLUMN@", positive="@POSITIVE@"
)


def draw(rng: Random) -> list[Case]:
    """The case holds no label. It is public so that a report may name the ids that a file lacks."""
    return [Case(check=LABELS.metric, public=True, label="the predictions, against the hidden labels")]


def measures(submission: Submission, case: Case) -> None:
    """The predictions agree with the hidden labels."""
    LABELS.measure(submission)
