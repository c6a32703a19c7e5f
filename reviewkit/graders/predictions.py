"""Reading a table of predictions as spreadsheets and pandas save it, and joining it by id.

It needs only the standard library, so that a hand-out's self-check reads a file just as the grader does.
"""

from __future__ import annotations

import codecs
import csv
import gzip
import io
import itertools
import math
import re
import unicodedata
import zlib
from collections.abc import Iterable, Sequence, Set
from dataclasses import dataclass
from typing import Any, NamedTuple

MOST_BYTES = 64 * 2**20
MOST_ROWS = 1_000_000

_LINES_ABOVE_HEADER = 20
_NAMED = 5
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", re.ASCII)
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")
_NO_VALUE = {"", "nan", "n/a", "#n/a", "<na>", "#value!", "#div/0!", "#ref!", "#name?", "#num!"}


class BadTable(Exception):
    """Why a table cannot be scored. `reason` is fixed words, and `detail` names the rows."""

    def __init__(self, reason: str, detail: str) -> None:
        super().__init__(f"{reason} {detail}")
        self.reason, self.detail = reason, detail


class Table(NamedTuple):
    header: list[str]
    rows: dict[int, list[str]]
    """By line number, without the empty ones."""
    delimiter: str


def read_table(data: bytes, wanted: Sequence[str] = ()) -> Table:
    """A table under the first line that has the `wanted` columns, or else under the first that has two."""
    if data.startswith(b"\x1f\x8b"):
        try:
            data = gzip.GzipFile(fileobj=io.BytesIO(data)).read(MOST_BYTES + 1)
        except (OSError, EOFError, zlib.error):
            raise BadTable("The file cannot be read.", "Its gzip is cut off or damaged.") from None
    if len(data) > MOST_BYTES or max(data.count(b"\n"), data.count(b"\r")) > 2 * MOST_ROWS:
        raise BadTable(
            "The file is too large.", f"The limits are {MOST_BYTES >> 20} MB and {MOST_ROWS:,} rows."
        )
    is_wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    text = unicodedata.normalize("NFC", data.decode("utf-16" if is_wide else "utf-8-sig", "replace"))
    if "\0" in text:
        raise BadTable("The file cannot be read.", "It is not text. Save a workbook as CSV.")
    lines = io.StringIO(text, newline=None)
    try:
        for above, line in enumerate(itertools.islice(lines, _LINES_ABOVE_HEADER), start=1):
            splits = {mark: next(_cells([line], mark)) for mark in ",;\t|"}
            delimiter = max(splits, key=lambda mark: len(splits[mark]))
            names = [name.casefold() for name in splits[delimiter] if name]
            if len(names) > 1 and all(name.casefold() in names for name in wanted):
                rows = enumerate(_cells(lines, delimiter), start=above + 1)
                return Table(splits[delimiter], {line: row for line, row in rows if any(row)}, delimiter)
    except csv.Error as error:
        raise BadTable("The file cannot be read.", f"It is not CSV text: {error}.") from None
    columns = " and ".join(map(repr, wanted)) or "at least two columns"
    start = text.lstrip()[:60].partition("\n")[0].strip()
    raise BadTable("The file lacks its header.", f"It must be CSV with {columns}, and it starts {start!r}.")


def _cells(lines: Iterable[str], delimiter: str) -> Any:
    return (
        [cell.strip() for cell in row]
        for row in csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    )


@dataclass(frozen=True)
class Columns:
    """The two columns of a table of predictions, and what its values are."""

    id: str
    value: str
    kind: str
    """`class`, `whole` for classes that are whole numbers, `number`, or `ranking`."""
    classes: Sequence[str] = ()
    """The only classes that may be predicted, if there is such a list."""
    any_case: bool = True
    """False where the labels have classes such as A and a."""

    def read(self, data: bytes, ids: Set[str] | None = None) -> dict[str, Any]:
        """Each id's value. With `ids`, the file must have exactly those. Every fault is named at once."""
        table = read_table(data, [self.id, self.value])
        names = [name.casefold() for name in table.header]
        if twice := [name for name in (self.id, self.value) if names.count(name.casefold()) > 1]:
            raise BadTable("A column is repeated.", f"There are two named {twice[0]!r}.")
        at_id, at_value = names.index(self.id.casefold()), names.index(self.value.casefold())
        rows = {line: row + [""] * (len(names) - len(row)) for line, row in table.rows.items()}
        decimal = _decimal_mark([row[at_value] for row in rows.values()], table.delimiter)
        values: dict[str, Any] = {}
        repeated, unreadable = [], []
        for line, row in rows.items():
            key, cell = row[at_id], row[at_value]
            if ids is not None and key not in ids and (whole := _whole_id(key)) in ids:
                key = whole
            if not key:
                unreadable.append(f"{_quote(cell)} on line {line} has no id")
                continue
            if key in values:
                repeated.append(f"{_quote(key)} on line {line}")
            try:
                if any(row[len(names) :]):
                    raise ValueError("is followed by more cells than the header has")
                if "\ufffd" in key + cell:
                    raise ValueError("is in a row that is not UTF-8")
                values[key] = self._parse(cell, decimal)
            except ValueError as why:
                values[key] = None
                unreadable.append(f"{_quote(cell)} for id {_quote(key)} on line {line} {why}")
        known = values if ids is None else ids
        faults = {
            "Some ids are missing.": [_quote(key) for key in sorted(known) if key not in values],
            "Some ids are unknown.": [_quote(key) for key in values if key not in known],
            "Some ids are repeated.": repeated,
            "Some values cannot be read.": unreadable,
        }
        if found := {reason: named for reason, named in faults.items() if named}:
            labels = dict(zip(faults, ["Missing", "Unknown", "Repeated", "Unreadable"]))  # noqa: B905
            raise BadTable(
                " ".join(found), " ".join(f"{labels[each]}: {name_some(found[each])}." for each in found)
            )
        return values

    def _parse(self, cell: str, decimal: str) -> Any:
        if self.kind == "ranking":
            # pandas writes a list as ['a', 'b'].
            return tuple(filter(None, (item.strip("[]'\"") for item in re.findall(r"[^\s,;|]+", cell))))
        if cell.casefold() in _NO_VALUE and cell.casefold() not in self.classes:
            raise ValueError("is no value")
        number = as_number(cell, decimal)
        if self.kind == "number":
            if number is None:
                raise ValueError(f"is not a plain number with {decimal!r} as its decimal mark")
            return number
        name = class_name(cell, decimal, self.any_case)
        if self.classes and name not in self.classes:
            raise ValueError(f"is not {' or '.join(self.classes)}")
        if self.kind == "whole" and (number is None or not number.is_integer()):
            raise ValueError("is not a whole number")
        return name


def as_number(cell: str, decimal: str = ".") -> float | None:
    plain = cell.replace("\N{MINUS SIGN}", "-")
    if decimal == ",":
        plain = plain.translate(str.maketrans(",.", ".,"))
    return float(plain) if _NUMBER.fullmatch(plain) and math.isfinite(float(plain)) else None


def class_name(cell: str, decimal: str = ".", any_case: bool = True) -> str:
    """One spelling for a class, since pandas writes 1 as 1.0 and a spreadsheet writes true as TRUE."""
    number = as_number(cell, decimal)
    if number is not None and number.is_integer() and abs(number) < 2**53:
        return str(int(number))
    return cell.casefold() if any_case else cell


def _whole_id(key: str) -> str:
    """Beside a column of floats, pandas and numpy write the id 7 as 7.0 or 7.000e+00."""
    return class_name(key, any_case=False) if "." in key else key


def _decimal_mark(cells: Sequence[str], delimiter: str) -> str:
    """A comma only where it cannot be a thousands separator: 1,234 alone might be either."""
    with_comma = [cell for cell in cells if "," in cell and as_number(cell, ",") is not None]
    if not with_comma or any("." in cell and as_number(cell) is not None for cell in cells):
        return "."
    return "," if delimiter == ";" or not all(map(_THOUSANDS.fullmatch, with_comma)) else "."


def name_some(names: Sequence[str]) -> str:
    more = f", and {len(names) - _NAMED} more" if len(names) > _NAMED else ""
    return ", ".join(names[:_NAMED]) + more


def _quote(cell: str) -> str:
    return repr(cell if len(cell) <= 60 else f"{cell[:60]}...")
