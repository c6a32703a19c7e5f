"""A candidate's files, fit to show: graded or not, and with or without `sealed/`."""

import contextlib

from reviewkit.cohort.candidates import Attempt, Candidate
from reviewkit.cohort.cohort import Cohort
from reviewkit.cohort.masking import SourceFile, masked_files
from reviewkit.errors import PinError


def shown_files(cohort: Cohort, candidate: Candidate, attempt: Attempt | None = None) -> list[SourceFile]:
    """An attempt, by default the one that counts. Empty if it was edited, or its masks are not known."""
    digest = (attempt or candidate.attempt).digest
    with contextlib.suppress(PinError):
        files, masks = cohort.files(candidate.id, digest), cohort.masks(candidate.id, digest)
        if masks and len(masks) == len(files):
            return masked_files(files, masks, cohort.handout)
    return []
