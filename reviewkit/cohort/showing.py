"""A candidate's files and output, fit to show: graded or not, and with or without `sealed/`."""

import contextlib

from reviewkit.cohort.candidates import Attempt, Candidate
from reviewkit.cohort.cohort import Cohort
from reviewkit.cohort.masking import SourceFile, masked_files, masked_start, shown_text
from reviewkit.errors import PinError
from reviewkit.leaks import Needles, Span, SpanKind, find_credentials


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
    kinds: dict[str, SpanKind] = {}
    files = cohort.files(candidate.id, candidate.digest).items()
    for (name, data), its in zip(files, cohort.masks(candidate.id, candidate.digest) or (), strict=False):
        source = (shown_text(name, data, its.as_cells) or "") if its.spans else ""
        kinds |= {source[span.start : span.end]: span.kind for span in its.spans}

    def spans(start: str) -> list[Span]:
        found = [Span(at, at + len(word), kinds[word]) for at, word in Needles(kinds).find(start)]
        return [*found, *find_credentials(start)]

    return masked_start(text, spans, longest)
