"""A candidate's files, fit to show: graded or not, and with or without `sealed/`."""

import contextlib

from reviewkit.cohort.candidates import Attempt, Candidate
from reviewkit.cohort.cohort import Cohort
from reviewkit.cohort.masking import SourceFile, masked_files, withheld_notice
from reviewkit.errors import PinError


def shown_files(cohort: Cohort, candidate: Candidate, attempt: Attempt | None = None) -> list[SourceFile]:
    """An attempt, by default the one that counts. Empty if it was edited, or its masks are not known."""
    digest = (attempt or candidate.attempt).digest
    with contextlib.suppress(PinError):
        files, masks = cohort.files(candidate.id, digest), cohort.masks(candidate.id, digest)
        if masks and len(masks) == len(files):
            return masked_files(files, masks, cohort.handout)
    return []


def withheld_files(cohort: Cohort, candidate: Candidate) -> dict[str, str]:
    """The files of predictions, by their real names, each with what reviewers are told in its place."""
    masks = cohort.masks(candidate.id, candidate.digest) or []
    names = cohort.files(candidate.id, candidate.digest) if any(each.withheld for each in masks) else {}
    return {name: withheld_notice(its) for name, its in zip(names, masks, strict=False) if its.withheld}
