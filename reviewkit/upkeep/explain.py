"""`explain`: hidden failures in full, for whoever holds `sealed/`."""

import getpass
from dataclasses import dataclass

from reviewkit.cohort.cohort import Cohort, CohortLike
from reviewkit.cohort.reviews.standings import standing
from reviewkit.errors import InputError
from reviewkit.grading.excerpts import input_text
from reviewkit.grading.outcome import Outcome
from reviewkit.leaks import Redactor
from reviewkit.records import now


@dataclass(frozen=True, repr=False)
class HiddenFailure:
    """Sealed values. Its display leaves them out, so that a notebook cannot save them by accident."""

    case: str
    check: str
    reason: str
    input: str
    expected: str
    got: str

    def __repr__(self) -> str:
        return f"<Hidden failure {self.case} of {self.check}: {self.reason}>"


def explain(cohort: CohortLike, candidate: str) -> list[HiddenFailure]:
    """Each hidden case that a candidate did not pass. Every call is logged in `sealed/access.log`."""
    opened = Cohort.open(cohort)
    sealed, current = opened.sealed, standing(opened, candidate)
    if not current.checks or not opened.layout.evidence(candidate).exists():
        raise InputError(
            f"{candidate} has no current hidden run. {current.ruling.why}", "Grade, and try again."
        )
    cases = {case.id: case for case in sealed.materials.cases}
    try:
        user = getpass.getuser()
    except (KeyError, OSError):
        user = "unknown"
    sealed.log(time=now().isoformat(), user=user, command="explain", candidate=candidate)

    def failure(outcome: Outcome) -> HiddenFailure:
        got = Redactor().redact(outcome.got)
        shown = input_text(cases[outcome.case])
        return HiddenFailure(outcome.case, outcome.check, outcome.reason, shown, outcome.expected, got)

    return [failure(each) for each in sealed.evidence(candidate).outcomes if each.case in cases]
