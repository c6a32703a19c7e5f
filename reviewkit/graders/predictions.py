"""Joining a table of predictions by id.

It needs only the standard library, so that a hand-out's self-check reads a file just as the grader does.
"""

from __future__ import annotations

import math
import re
from collections.abc import Sequence, Set
from dataclasses import dataclass
from typing import Any

from reviewkit.tables import BadTable, Table, has_two_names, read_table

_NAMED = 5
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", re.ASCII)
_PLAIN_ID = re.compile(r"[\w.-]{1,40}")
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")
_NO_VALUE = {"", "nan", "n/a", "#n/a", "<na>", "#value!", "#div/0!", "#ref!", "#name?", "#num!"}


class OtherNames(BadTable):
    """The file's ids, columns or classes are not the ones asked for, so its predictions may still be good."""


def table_with(text: str, wanted: Sequence[str] = ()) -> Table:
    """A table under the first row that has the `wanted` columns, or else under the first that has two."""

    def is_header(cells: list[str]) -> bool:
        return has_two_names(cells) and {*map(str.casefold, wanted)} <= {*map(str.casefold, cells)}

    if table := read_table(text, is_header):
        return table
    columns = " and ".join(map(repr, wanted)) or "two columns or more"
    fault = OtherNames if text.strip() else BadTable
    raise fault("The file lacks its header.", f"It must be CSV, with a row that names {columns}.")


@dataclass(frozen=True)
class Columns:
    """The two columns of a table of predictions, and what its values are."""

    id: str
    value: str
    kind: str
    """`class`, `whole` for classes that are whole numbers, `number`, `probability`, or `ranking`."""
    classes: Sequence[str] = ()
    """The only classes that may be predicted, if there is such a list."""
    any_case: bool = True
    """False where the labels have classes such as A and a."""

    def read(self, text: str, ids: Set[str] | None = None) -> dict[str, Any]:
        """Each id's value. With `ids`, the file must have exactly those.

        Every fault is named at once. None quotes a value, since a good prediction is a hidden label.
        """
        table = table_with(text, [self.id, self.value])
        names = [name.casefold() for name in table.header]
        if twice := [name for name in (self.id, self.value) if names.count(name.casefold()) > 1]:
            raise BadTable("A column is repeated.", f"There are two named {twice[0]!r}.")
        at_id, at_value = names.index(self.id.casefold()), names.index(self.value.casefold())
        rows = {line: row + [""] * (len(names) - len(row)) for line, row in table.rows.items()}
        decimal = _decimal_mark([row[at_value] for row in rows.values()], table.delimiter)
        values: dict[str, Any] = {}
        repeated: list[int] = []
        unreadable: dict[str, list[int]] = {}
        for line, row in rows.items():
            key = row[at_id]
            if ids is not None and key not in ids and (whole := _whole_id(key)) in ids:
                key = whole
            if key in values:
                repeated.append(line)
            try:
                if not key:
                    raise ValueError("There is no id")
                values[key] = None
                if line == table.unclosed:
                    raise ValueError("A quote is never closed")
                if any(row[len(names) :]):
                    raise ValueError("There are more cells than the header has")
                values[key] = self._parse(row[at_value], decimal)
            except ValueError as why:
                unreadable.setdefault(str(why), []).append(line)
        missing, unknown = (set(), set()) if ids is None else (ids - values.keys(), values.keys() - ids)
        faults = {
            "Some ids are missing.": missing and f"Missing: {_name_ids(missing)}.",
            "Some ids are unknown.": unknown
            and f"Unknown: {_name_ids(unknown)}.{_numbering_hint(values.keys(), ids)}",
            "Some ids are repeated.": repeated and f"An id comes again on {_name_lines(repeated)}.",
            "Some values cannot be read.": " ".join(
                f"{why} on {_name_lines(lines)}." for why, lines in unreadable.items()
            ),
        }
        if found := {reason: str(detail) for reason, detail in faults.items() if detail}:
            # Such as yes and no, where 1 and 0 were asked for.
            has_other_classes = self.kind in ("class", "whole") and not any(values.values())
            is_renamed = unknown or (has_other_classes and any(row[at_value] for row in rows.values()))
            raise (OtherNames if is_renamed else BadTable)(" ".join(found), " ".join(found.values()))
        return values

    def _parse(self, cell: str, decimal: str) -> Any:
        if self.kind == "ranking":
            # pandas writes a list as ['a', 'b'].
            return tuple(filter(None, (item.strip("[]'\"") for item in re.findall(r"[^\s,;|]+", cell))))
        if cell.casefold() in _NO_VALUE and cell.casefold() not in self.classes:
            raise ValueError("There is no value")
        number = as_number(cell, decimal)
        if self.kind in ("number", "probability"):
            if number is None:
                raise ValueError(f"The value is not a plain number with {decimal!r} as its decimal mark")
            if self.kind == "probability" and not 0 <= number <= 1:
                raise ValueError("The value is not from 0 to 1")
            return number
        name = class_name(cell, decimal, self.any_case)
        if self.classes and name not in self.classes:
            raise ValueError(f"The value is not {' or '.join(self.classes)}")
        if self.kind == "whole" and (number is None or not number.is_integer()):
            raise ValueError("The value is not a whole number")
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


def _name_lines(lines: Sequence[int]) -> str:
    return f"line{'s' * (len(lines) > 1)} {name_some([*map(str, lines)])}"


def _name_ids(ids: Set[str]) -> str:
    """In order of their text. An id that is more than a word may be a whole row, with its prediction."""
    words = sorted(filter(_PLAIN_ID.fullmatch, ids), key=lambda key: (len(key), key))
    others = [f"{len(ids) - len(words)} with spaces or signs"] if len(words) < len(ids) else []
    return ", and ".join(filter(None, [name_some([*map(repr, words)]), *others]))


def _numbering_hint(sent: Set[str], wanted: Set[str] | None) -> str:
    """Says so, if the rows are only numbered from another start."""
    if not wanted or not all(re.fullmatch(r"-?[0-9]{1,18}", key) for key in (*sent, *wanted)):
        return ""
    theirs, ours = (sorted(map(int, each)) for each in (sent, wanted))
    step = theirs[0] - ours[0]
    is_shifted = step and theirs == [number + step for number in ours]
    return f" The rows are numbered from {theirs[0]}, and not from {ours[0]}." if is_shifted else ""
