"""Finding the table in a text, as spreadsheets, forms and pandas write one.

It needs only the standard library, so that a hand-out's self-check reads a table just as the grader does.
"""

from __future__ import annotations

import csv
import gzip
import io
import itertools
import re
import unicodedata
import zlib
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

MOST_BYTES = 64 * 2**20
MOST_ROWS = 1_000_000
UNREADABLE = "The file cannot be read."

_DELIMITERS = ",;\t|"
_ROWS_ABOVE_HEADER = 100

Row = tuple[int, list[str]]
"""A row's number, from 1, and its cells."""
IsHeader = Callable[[list[str]], bool]


class BadTable(Exception):
    """Why a table cannot be used. `reason` is fixed words, and `detail` names the rows."""

    def __init__(self, reason: str, detail: str) -> None:
        super().__init__(f"{reason} {detail}")
        self.reason, self.detail = reason, detail


class Table(NamedTuple):
    header: list[str]
    rows: dict[int, list[str]]
    """By number, without the empty ones."""
    delimiter: str = ""
    unclosed: int | None = None
    """The row with a quote that is never closed, which swallowed those below it."""


def unpacked(data: bytes) -> bytes:
    """A table's file, out of its gzip if it has one."""
    if data.startswith(b"\x1f\x8b"):
        try:
            data = gzip.GzipFile(fileobj=io.BytesIO(data)).read(MOST_BYTES + 1)
        except (OSError, EOFError, zlib.error):
            raise BadTable(UNREADABLE, "Its gzip is cut off or damaged.") from None
    if len(data) > MOST_BYTES or max(data.count(b"\n"), data.count(b"\r")) > 2 * MOST_ROWS:
        limits = f"The limits are {MOST_BYTES >> 20} MB and {MOST_ROWS:,} rows."
        raise BadTable("The file is too large.", limits)
    return data


def has_two_names(cells: list[str]) -> bool:
    return sum(map(bool, cells)) > 1


def read_table(text: str, is_header: IsHeader = has_two_names) -> Table | None:
    """The table under the first row that `is_header`, if one is. That row alone decides the delimiter."""
    if "\0" in text:
        raise BadTable(UNREADABLE, "It is not text. Save a workbook as CSV.")
    text = cleaned(text)
    headers = []
    for delimiter, rows in first_rows(text).items():
        headers += [(number, cells, delimiter) for number, cells in rows if is_header(cells)][:1]
    if not headers:
        return None
    above, header, delimiter = min(headers, key=lambda each: (each[0], -len(each[1])))
    try:
        *rows, (last, rest) = itertools.islice(_rows(text, delimiter), above - 1, None)
    except csv.Error as error:
        raise BadTable(UNREADABLE, f"It is not CSV text, or a quote is never closed: {error}.") from None
    below = {number: cells for number, cells in [*rows, (last, rest)] if number > above and any(cells)}
    return Table(header, below, delimiter, unclosed=last if rest else None)


def first_rows(text: str) -> dict[str, list[Row]]:
    """The rows that could be a header, as each delimiter splits them."""
    found: dict[str, list[Row]] = {delimiter: [] for delimiter in _DELIMITERS}
    for delimiter, rows in found.items():
        try:
            rows += itertools.islice(
                (row for row in _rows(text, delimiter) if any(row[1])), _ROWS_ABOVE_HEADER
            )
        except csv.Error:
            continue  # The rows above the fault may still hold the header.
    return found


def cleaned(text: str) -> str:
    """Without the marks that editors leave and nobody sees, and with accents composed."""
    return unicodedata.normalize("NFC", re.sub("[\ufeff\u200b\x1a]", "", text))


def _rows(text: str, delimiter: str) -> Iterator[Row]:
    # The added blank line is an empty row of its own, unless an open quote swallows it.
    lines: Iterable[str] = itertools.chain(io.StringIO(text, newline=None), ["\n"])
    for number, cells in enumerate(csv.reader(lines, delimiter=delimiter, skipinitialspace=True), start=1):
        yield number, [cell.strip() for cell in cells]
