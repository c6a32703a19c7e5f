"""A candidate's files and output, fit to show: graded or not, and with or without `sealed/`."""

import contextlib

from reviewkit.cohort.candidates import Attempt, Candidate
from reviewkit.cohort.cohort import Cohort
from reviewkit.cohort.masking import SourceFile, masked_files, masked_in
from reviewkit.errors import PinError
from reviewkit.leaks import Redactor


def shown_files(cohort: Cohort, candidate: Candidate, attempt: Attempt | None = None) -> list[SourceFile]:
    """An attempt, by default the one that counts. Empty if it was edited, or its masks are not known."""
    digest = (attempt or candidate.attempt).digest
    with contextlib.suppress(PinError):
        files, masks = cohort.files(candidate.id, digest), cohort.masks(candidate.id, digest)
        if masks and len(masks) == len(files):
            return masked_files(files, masks, cohort.handout)
    return []


def masked_output(cohort: Cohort, candidate: Candidate, text: str, longest: int = 20_000) -> str:
    """The start of what a candidate's code said. It can print its own source, so the same is masked."""
    if cohort.has_sealed:
        return cohort.sealed.masker.masked(text, candidate.id, longest)
    files, masks = cohort.files(candidate.id, candidate.digest), cohort.masks(candidate.id, candidate.digest)
    return Redactor(None, masked_in(files, masks or ())).redact(text, longest)
