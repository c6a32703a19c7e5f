"""What a cohort knows of agents' trials, beside their submissions."""

from pydantic import Field

from reviewkit.cohort.candidates import Baseline
from reviewkit.cohort.cohort import Cohort
from reviewkit.records import Record, Usage

NO_CALL = "The subject made no call to the model, so its score says nothing about a model."
"""The note on such a trial."""


class Spending(Record):
    """What subjects spent on trials that were excluded or killed, and so are no candidates."""

    unstored: dict[str, Usage] = Field(default_factory=dict)
    """By subject."""
    running: Baseline | None = None
    """The trial under way. It is saved at each call, so that a kill loses no count."""


def unstored_usage(cohort: Cohort) -> dict[str, Usage]:
    """For each subject, the usage that no stored trial accounts for."""
    spending = Spending.load_if_whole(cohort.layout.spending) or Spending()
    usage, last = dict(spending.unstored), spending.running
    if last and all(cohort.candidate(each).baseline != last for each in cohort.ids()):
        usage[last.subject] = usage.get(last.subject, Usage()) + last.usage
    return usage
