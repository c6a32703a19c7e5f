"""Recognising a copy of a packet's hidden labels.

A few rows prove nothing, since good predictions have most of them. Only the whole table counts as a copy.
"""

import contextlib
import re
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from reviewkit.files import Tree, table_text
from reviewkit.graders.predictions import class_name, table_with
from reviewkit.leaks import Needles, Seal, Span
from reviewkit.tables import BadTable, Table

if TYPE_CHECKING:
    from reviewkit.graders.labels import Labels

_SUFFIXES = (".csv", ".tsv", ".csv.gz", ".tsv.gz")
WORD = re.compile(r"[\w+-]+(?:\.[\w+-]+)*")
_FEWEST_ROWS = 4
_MANY_ROWS = 20
"""From here on, agreement is no accident: rows may come in any order, and a part gives labels away."""
_LONGEST_GAP = 40
"""Characters between two rows of one copy: room for a frame's index, or for a rule."""


class HiddenTable:
    """A sealed table, to be found again whatever its order of rows, its separators and its quotes."""

    def __init__(self, table: Table) -> None:
        self._header = set(WORD.findall(" ".join(table.header).casefold()))
        named = [at for at, name in enumerate(table.header) if name]  # Without a frame's index.
        self._rows = [[row[at] for at in named if at < len(row)] for row in table.rows.values()]
        self.table = Table([table.header[at] for at in named], dict(enumerate(self._rows)))
        lines = [self._words(" ".join(row)) for row in self._rows]
        self._lines = set(lines) if len(lines) >= _MANY_ROWS else {" " + "".join(line[1:] for line in lines)}
        self._needles = Needles(self._lines)
        self._shortest = sum(len(line) - 1 for line in self._lines) - 1

    def is_copied_in(self, text: str) -> bool:
        """Whether a text holds every row, close together."""
        if len(text) < self._shortest:
            return False
        seen: set[str] = set()
        end = 0
        for start, line in self._needles.find(self._words(text)):
            if start - end > _LONGEST_GAP:
                seen.clear()
            seen.add(line)
            end = start + len(line)
            if len(seen) == len(self._lines):
                return True
        return False

    def is_given_away_by(self, data: bytes) -> bool:
        """Whether a file holds a copy, or is a table with a column of our ids and one of their labels."""
        if self.is_copied_in(data.decode("utf-8", "replace")):
            return True
        try:
            table = table_with(table_text(data))
        except BadTable:
            return False
        labels = {row[0]: class_name(row[-1]) for row in self._rows if len(row) == 2}
        rows = [row for row in table.rows.values() if len(row) == len(table.header)]
        for at_id in range(len(table.header)):
            shared = [row for row in rows if row[at_id] in labels]
            wanted = [labels[row[at_id]] for row in shared]
            if len({row[at_id] for row in shared}) < min(len(labels), _MANY_ROWS) or len(set(wanted)) < 2:
                continue
            if any([class_name(cell) for cell in column] == wanted for column in zip(*shared, strict=True)):
                return True
        return self.is_copied_in("\n".join(map(" ".join, table.rows.values())))

    def _words(self, text: str) -> str:
        # Without the header's words, so that JSON records read like rows.
        words = WORD.findall(text.replace("\\n", " ").replace("\\r", " ").replace("\\t", " ").casefold())
        return f" {' '.join(word.removesuffix('.0') for word in words if word not in self._header)} "


def find_hidden_tables(sealed: Tree, labels: Iterable["Labels"]) -> list[tuple[str, HiddenTable]]:
    """The CSV files under sealed/ but for those of solutions, and the two columns that `labels` score."""
    tables = [
        (each.path.name, each.two_columns())
        for each in labels
        if each.header != each.two_columns().header or not each.path.name.lower().endswith(_SUFFIXES)
    ]
    for name, data in sealed.items():
        if name.lower().endswith(_SUFFIXES) and not name.startswith("solutions/"):
            with contextlib.suppress(BadTable):
                tables.append((name, table_with(table_text(data))))
    return [(name, HiddenTable(table)) for name, table in tables if len(table.rows) >= _FEWEST_ROWS]


class SealWithTables(Seal):
    """The leak audit of a packet with hidden labels. A text that holds a copy of them is masked whole."""

    def __init__(self, values: Iterable[str], public: str, tables: Sequence[HiddenTable]) -> None:
        super().__init__(values, public)
        self._tables = [table for table in tables if not table.is_copied_in(public)]

    def holds(self, text: str) -> bool:
        return super().holds(text) or any(table.is_copied_in(text) for table in self._tables)

    def find(self, text: str) -> list[Span]:
        if any(table.is_copied_in(text) for table in self._tables):
            return [Span(0, len(text), "hidden")]
        return super().find(text)
