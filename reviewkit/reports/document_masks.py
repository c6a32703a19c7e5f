"""What to hide in the text of a PDF, a Word file or a web page, which is known only once it is read."""

import contextlib
import re
import unicodedata
from collections.abc import Iterator

from reviewkit.cohort.candidates import Candidate
from reviewkit.cohort.cohort import Cohort
from reviewkit.errors import PinError
from reviewkit.files import to_bytes
from reviewkit.leaks import Redactor, Span
from reviewkit.pins import digest_bytes
from reviewkit.records import Record

_AS_TYPED = str.maketrans("\u2018\u2019\u201c\u201d\u2010\u2011\u0131", "''\"\"--i")
# PDFium gives a hyphen that ends a line as \x02 or \ufffe.
_UNUSUAL = re.compile(r"\s{2,}|[^!-_a-~ ]")
_WRAPPED = re.compile(r"(?<!\S)(?=(\S+(?:[ \r]*\n\S+){1,6}))")
_HYPHENS = "\x02\ufffe\xad"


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
        found = sorted({*_typeset_spans(self._redactor, text), *self._stored.get(digest, ())})
        if self._knows_all:
            self._found[digest] = found
        return found, self._knows_all or digest in self._stored

    def save(self) -> None:
        if (spans := self._stored | self._found) != self._stored:
            DocumentMasks(spans=spans).save(self._path)


def _typeset_spans(redactor: Redactor, text: str) -> Iterator[Span]:
    """Typesetting wraps lines, joins letters and curls quotes, so the text is searched as typed too."""
    plain = redactor.spans(text)
    yield from plain
    emails = {place for span in plain if span.kind == "email" for place in (span.start, span.end)}
    joints = ((" ", ""), (" ", "-"), ("", ""), ("\n", ""))
    for typed, places in [*(_as_typed(text, *each) for each in joints), _wrapped_words(text)]:
        for start, end, kind in redactor.spans(typed):
            span = Span(places[start], places[end - 1] + 1, kind)
            # With a line's end removed, an address that was whole runs on into the word beside it.
            if kind != "email" or emails.isdisjoint(span[:2]):
                yield span


def _wrapped_words(text: str) -> tuple[str, list[int]]:
    """Each word that ends a line, joined to what may be its rest, on a line of its own."""
    letters, places = [], []
    for found in _WRAPPED.finditer(text):
        own = [place for place in range(*found.span(1)) if not text[place].isspace()]
        letters += [*(text[place] for place in own), "\n"]
        places += [*own, own[-1]]
    return "".join(letters), places


def _as_typed(text: str, line_end: str, hyphen: str) -> tuple[str, list[int]]:
    """The text, with where each of its characters came from."""
    pieces, places, position = [], list[int](), 0
    for found in _UNUSUAL.finditer(text):
        if found[0].isspace():
            typed = line_end if "\n" in found[0] else " "
        elif found[0] in _HYPHENS:
            typed = hyphen
        elif unicodedata.category(found[0]) in ("Sk", "Cf") or found[0] in "\u02c6\u02c7":
            typed = ""  # TeX draws an accent as a character of its own.
        else:
            typed = unicodedata.normalize("NFKC", found[0]).translate(_AS_TYPED)
        pieces += [text[position : found.start()], typed]
        places += [*range(position, found.start()), *[found.start()] * len(typed)]
        position = found.end()
    return "".join([*pieces, text[position:]]), [*places, *range(position, len(text))]
