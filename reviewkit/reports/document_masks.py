"""What to hide in the text of a PDF, a Word file or a web page, which is known only once it is read."""

import contextlib

from reviewkit.cohort.candidates import Candidate
from reviewkit.cohort.cohort import Cohort
from reviewkit.cohort.typesetting import typeset_spans
from reviewkit.errors import PinError
from reviewkit.files import to_bytes
from reviewkit.leaks import Span
from reviewkit.pins import digest_bytes
from reviewkit.records import Record


class DocumentMasks(Record):
    """By the hash of each text. With it, a copy that has neither the names nor the cases can hide them."""

    spans: dict[str, list[Span]]


class DocumentRedactor:
    """Finds what the panel may not see in one candidate's documents."""

    def __init__(self, cohort: Cohort, candidate: Candidate) -> None:
        self._path = cohort.layout.document_masks(candidate.id)
        self._redactor = cohort.redactor("panel", candidate)
        stored = DocumentMasks.load_if_whole(self._path)
        self._stored, self._found = stored.spans if stored else {}, dict[str, list[Span]]()
        self._knows_all = False
        with contextlib.suppress(PinError):
            if cohort.has_sealed and cohort.sealed.materials:
                self._knows_all = cohort.sealed.person(candidate.id) is not None

    def spans(self, text: str) -> tuple[list[Span], bool]:
        """What to hide, and whether that is sure to be all. Stored spans still hide a forgotten name."""
        digest = digest_bytes(to_bytes(text))
        found = sorted({*typeset_spans(self._redactor.spans, text), *self._stored.get(digest, ())})
        if self._knows_all:
            self._found[digest] = found
        return found, self._knows_all or digest in self._stored

    def save(self) -> None:
        if (spans := self._stored | self._found) != self._stored:
            DocumentMasks(spans=spans).save(self._path)
