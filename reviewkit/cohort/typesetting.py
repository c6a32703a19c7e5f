"""Searching the text of a PDF or an office file, which is no longer quite what was typed."""

import re
import unicodedata
from collections.abc import Iterator

from reviewkit.leaks import Finder, Span

_AS_TYPED = str.maketrans("\u2018\u2019\u201c\u201d\u2010\u2011\u0131", "''\"\"--i")
# PDFium gives a hyphen that ends a line as \x02 or \ufffe.
_UNUSUAL = re.compile(r"\s{2,}|[^!-_a-~ ]")
_WRAPPED = re.compile(r"(?<!\S)(?=(\S+(?:[ \r]*\n\S+){1,6}))")
_HYPHENS = "\x02\ufffe\xad"


def typeset_spans(find: Finder, text: str) -> Iterator[Span]:
    """Typesetting wraps lines, joins letters and curls quotes, so the text is searched as typed too."""
    plain = [*find(text)]
    yield from plain
    emails = {place for span in plain if span.kind == "email" for place in (span.start, span.end)}
    joints = ((" ", ""), (" ", "-"), ("", ""), ("\n", ""))
    for typed, places in [*(_as_typed(text, *each) for each in joints), _wrapped_words(text)]:
        for start, end, kind in find(typed):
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
