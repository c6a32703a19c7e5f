"""Recognising predictions of hidden labels, since good ones are the labels.

Nothing here asks whether a prediction is right, or what is masked would show which ones are.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import PurePosixPath
from typing import NamedTuple

from reviewkit.files import as_text, table_text
from reviewkit.graders.predictions import as_number
from reviewkit.leaks import Span
from reviewkit.packet.hidden_tables import WORD
from reviewkit.tables import BadTable, Table, read_table
from reviewkit.workbooks import read_sheets

_TABLES = (".csv", ".tsv", ".psv", ".gz", ".xlsx")
_ARRAYS = (".parquet", ".feather", ".arrow", ".npy", ".npz", ".xls", ".ods")
_DATA = (*_TABLES, *_ARRAYS, ".txt", ".json", ".jsonl", ".ndjson", ".dat", ".out", "")
_SEARCHED = 200_000
_MOST_CLASSES = 20
_FEWEST_NAMED_IDS = 3
_LONGEST_ROW = 60
"""Words between two ids of one table."""

TOKEN = re.compile(
    r"(?P<cell>^# %% \[\w+\]$)|(?P<end>(?:(?:</tr>|\\?\n|\\n)[ \t]*)+)|</?[a-z][^<>]*>\s*|\\[rt]|\\u...."
    rf"|(?P<open>\[)|(?P<word>{WORD.pattern})",
    re.MULTILINE,
)
"""A word, or what parts words: in plain text, in HTML, in a string with escapes, or in a notebook's cells."""

# A text is searched as one letter for each token. `I` is an id with a name, `i` an id that is a number and
# `j` one from 10 up, `v` a value that could be predicted, `b` both id and value, `n` another whole number,
# `w` any other word, and `|` the start of a notebook's cell or output.
_ROWS_AND_ARRAYS = re.compile(
    r"(?:^(?=.*[ijb])(?=.*[vb])\[?[ijvbnw]{2,4}$\n?){5,}"
    r"|(?:^\[?[ijbnv]?j.*[vb].*$\n?){5,}"
    r"|(?:^[ijbnv][vb]$\n?){5,}"
    r"|(?:^\[?[ijbn]?[vb]$\n?){20,}"
    r"|^[vb]{20,}$"
    r"|\[(?:[vb][\n\[]*){20,}",
    re.MULTILINE,
)
_PAIRS = re.compile(r"(?:(?:[ijb][\n\[]*(?:w\n?)?|n[\n\[]*)[vb][\n\[]*(?:w\n?){0,2}){10,}")


class _Symbol(NamedTuple):
    letter: str
    start: int
    end: int


class HiddenPredictions:
    """Finds predictions for the rows of some tables, each of which has an id and a label.

    `scored` are patterns for the names of the files that checks may score.
    """

    def __init__(self, tables: Sequence[Table], scored: Iterable[str]) -> None:
        rows = [row for table in tables for row in table.rows.values() if len(row) > 1]
        ids = [_words(row[0]) for row in rows]
        counts = Counter(word for words in ids for word in words)
        self._ids = {min(words, key=counts.__getitem__) for words in ids if words}
        self._values = {word for row in rows for word in _words(row[-1])}
        self._any_number = len(self._values) > _MOST_CLASSES and all(map(_is_number, self._values))
        self._named_ids = {_plain(row[0]) for row in rows}
        self._headers = [{table.header[0].casefold(), table.header[-1].casefold()} for table in tables]
        self._scored = {_leaf(pattern) for pattern in scored if PurePosixPath(pattern).suffix}
        self._stems = {PurePosixPath(leaf).stem for leaf in self._scored if leaf.endswith(_TABLES)}

    def is_scored(self, name: str) -> bool:
        """Whether a file of this name, in any folder, is data that a check may score."""
        is_data = PurePosixPath(name).suffix.lower() in _DATA
        return is_data and any(fnmatchcase(_leaf(name), pattern) for pattern in self._scored)

    def withheld(self, name: str, data: bytes) -> str:
        """The shape of a file that is kept from reviewers whole. It is empty for any other file."""
        suffix = PurePosixPath(name).suffix.lower()
        if suffix not in _DATA:
            text = as_text(data)
            is_other_format = text is None and PurePosixPath(name).stem.lower() in self._stems
            return _shape(text or "", data) if is_other_format or self._has_header(text or "") else ""
        try:
            text = _text_of(data)
        except BadTable:
            text = ""
        is_opaque = suffix in _ARRAYS or (suffix in _TABLES and data and not text)
        if is_opaque or self.is_scored(name) or self._has_header(text):
            return _shape(text, data)
        if suffix in _TABLES or len(text) > _SEARCHED:
            start = text[:_SEARCHED]
            has_ids = len(self._ids.intersection(_words(start))) >= min(len(self._ids) / 2, 500)
            if (has_ids and suffix in _TABLES) or self.find(start):
                return _shape(text, data)
        return ""

    def _has_header(self, text: str) -> bool:
        """Whether it is a table that could be scored, if the lead chose it as the entry file."""

        def is_header(cells: list[str]) -> bool:
            return any(header <= {*map(str.casefold, cells)} for header in self._headers)

        try:
            table = read_table(text[:_SEARCHED].rpartition("\n")[0], is_header)
        except BadTable:
            return False
        cells = (cell for row in table.rows.values() for cell in row) if table else ()
        return len(self._named_ids.intersection(map(_plain, cells))) >= _FEWEST_NAMED_IDS

    def find(self, text: str) -> list[Span]:
        """Where `text` has rows of ids with values, or a long array of values."""
        tokens = list(self._tokens(text))
        letters = "".join(token.letter for token in tokens)
        runs = [match.span() for pattern in (_ROWS_AND_ARRAYS, _PAIRS) for match in pattern.finditer(letters)]
        spans = []
        for first, after in (*runs, *_named_rows(letters)):
            words = [token for token in tokens[first:after] if token.letter.isalpha()]
            spans.append(Span(words[0].start, words[-1].end, "predictions"))
        return spans

    def _tokens(self, text: str) -> Iterator[_Symbol]:
        letters = {"end": "\n", "open": "[", "cell": "|"}
        for match in TOKEN.finditer(text):
            if part := match.lastgroup:
                yield _Symbol(letters.get(part) or self._letter(_plain(match[0])), *match.span())

    def _letter(self, word: str) -> str:
        is_whole = word.lstrip("-").isdigit()
        is_value = word in self._values or (_is_number(word) and (self._any_number or not is_whole))
        if word not in self._ids:
            return "v" if is_value else "n" if is_whole else "w"
        if is_value:
            return "b"
        # A number or one letter turns up in any text, so more rows must agree before it is taken for an id.
        return "i" if len(word) == 1 else "j" if is_whole else "I"


def _named_rows(letters: str) -> Iterator[tuple[int, int]]:
    """Several ids close together, with values between them. A row's value may stand on either side."""
    for chain in re.finditer(rf"(?:I[^I|]{{0,{_LONGEST_ROW}}}(?=I))+I", letters):
        between = chain[0].split("I")
        if sum("v" in part or "b" in part for part in between) >= _FEWEST_NAMED_IDS - 1:
            width = max(map(len, between))
            before = letters[max(chain.start() - width, 0) : chain.start()].rpartition("\n")[2]
            after = letters[chain.end() : chain.end() + width]
            # The last row ends where the others do, even if each takes several lines.
            lines = after.partition("|")[0].split("\n")[: max(between[-2].count("\n"), 1)]
            yield chain.start() - len(before), chain.end() + len("\n".join(lines))


def _plain(word: str) -> str:
    return word.casefold().removesuffix(".0")


def _words(text: str) -> list[str]:
    return [*map(_plain, WORD.findall(text))]


def _is_number(word: str) -> bool:
    return as_number(word) is not None


def _leaf(name: str) -> str:
    return PurePosixPath(name.lower()).name.removesuffix(".gz")


def _text_of(data: bytes) -> str:
    if sheets := read_sheets(data):
        return "\n".join("\t".join(cells) for sheet in sheets for cells in sheet.rows.values())
    return table_text(data)


def _shape(text: str, data: bytes) -> str:
    """In counts alone, since even a header can hold a prediction."""
    try:
        table = read_table(text[:_SEARCHED])
    except BadTable:
        return f"{len(data):,} bytes"
    lines = sum(bool(line.strip()) for line in text.splitlines())
    if table:
        return f"{lines - 1:,} rows of {len(table.header)} columns"
    return f"{lines:,} lines" if text else f"{len(data):,} bytes"
