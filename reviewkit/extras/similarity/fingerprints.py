"""A submission as a set of hashes, one for each short run of its tokens."""

import functools
import zlib
from collections.abc import Iterator, Sequence

from pygments.lexer import Lexer

from reviewkit.extras.similarity.tokens import blocks, lexer_for
from reviewkit.records import Model

MOST_HASHES = 1024
_RUN = 6
_MOST_PER_FILE = 40_000
_MOST_CHARACTERS = 120_000


class Fingerprint(Model):
    """Hashes in rising order, each with the file and the lines where it first occurs."""

    hashes: list[int]
    files: list[int]
    firsts: list[int]
    lasts: list[int]


def fingerprint(files: Sequence[tuple[str, str]], handout: Sequence[tuple[str, str]] = ()) -> Fingerprint:
    """The code among `files`, less the hand-out. A position names a file by its index."""
    given, untouched = _handout_hashes(tuple(handout)), {text for _, text in handout}
    places: dict[int, tuple[int, int, int]] = {}
    room = _MOST_CHARACTERS
    # Small files first, so that a bundle cannot crowd out the candidate's own work.
    for index, (name, text) in sorted(enumerate(files), key=lambda each: len(each[1][1])):
        if (lexer := lexer_for(name)) and text not in untouched:
            start = text[: min(room, _MOST_PER_FILE)]
            room -= len(start)
            for value, first, last in _hashes(lexer, start):
                places.setdefault(value, (index, first, last))
    # The lowest hashes are a fair sample, and the same sample in a copy.
    kept = sorted(places.keys() - given)[:MOST_HASHES]
    indexes, firsts, lasts = ([places[value][part] for value in kept] for part in range(3))
    return Fingerprint(hashes=kept, files=indexes, firsts=firsts, lasts=lasts)


@functools.lru_cache(maxsize=4)
def _handout_hashes(handout: tuple[tuple[str, str], ...]) -> frozenset[int]:
    code = ((lexer, text[:_MOST_PER_FILE]) for name, text in handout if (lexer := lexer_for(name)))
    return frozenset(value for lexer, text in code for value, _, _ in _hashes(lexer, text))


def _hashes(lexer: Lexer, text: str) -> Iterator[tuple[int, int, int]]:
    """The hash of each run of tokens, with its first and last line."""
    for block in blocks(lexer, text):
        words = [token.text for token in block]
        for start in range(len(words) - _RUN + 1):
            run = " ".join(words[start : start + _RUN])
            yield zlib.crc32(run.encode(errors="replace")), block[start].line, block[start + _RUN - 1].line
