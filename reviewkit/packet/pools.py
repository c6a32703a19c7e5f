"""The rows that a packet keeps, in its sealed files and its lists, for `draw` to pick from."""

import contextlib
import dataclasses
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from reviewkit.errors import InputError
from reviewkit.files import Tree, as_text, table_text
from reviewkit.graders.cases import Case, read_cases
from reviewkit.leaks import SHORTEST_INPUT, strings_in
from reviewkit.packet.drawing import input_key, is_hidden
from reviewkit.tables import BadTable, read_table

Pool = Sequence[Any]
"""Rows, each a case, a record or one value."""
Words = frozenset[str]

_WORD = re.compile(r"\d+(?:\.\d+)?|[^\W\d_]+")
_MOST_WORDS = 200
"""A row with more is a vocabulary, of which a generated case may well use only words."""
_DEEPEST = 4


def find_pools(folder: Path, files: Tree, variables: Iterable[object]) -> list[Pool]:
    """The pools in the sealed `files` of a folder, and among the `variables` of checks.py."""
    pools = [pool for value in variables for pool in _lists_in(value)]
    documents = []
    for name, data in files.items():
        if name.endswith(".py") or name.startswith(("solutions/", "drafts/")):
            continue
        with contextlib.suppress(BadTable, ValueError, RecursionError):
            pools += _read(folder / name, data)
        documents.append(as_text(data) or "")  # A folder of inputs is a pool too.
    return [pool for pool in (*pools, documents) if pool]


def _read(path: Path, data: bytes) -> Iterable[Pool]:
    name = path.name.lower().removesuffix(".gz")
    if name.endswith((".csv", ".tsv")) and (table := read_table(table_text(data))):
        rows = [dict(zip(table.header, cells, strict=False)) for cells in table.rows.values()]
        return [rows, [table.header]]  # A file may have no header.
    text = as_text(data) or ""
    lines = [line for line in text.split("\n") if line.strip()]
    if name.endswith(".jsonl"):
        with contextlib.suppress(InputError):  # It holds something other than cases.
            return [read_cases(path)]
        return [[*map(json.loads, lines)]]
    return _lists_in(json.loads(text)) if name.endswith(".json") else [lines]


def _lists_in(value: object, depth: int = _DEEPEST) -> Iterator[Pool]:
    if isinstance(value, list | tuple | set | frozenset):
        yield list(value)
    elif isinstance(value, dict) and depth and "__name__" not in value:
        # It is either answers by their inputs, or pools by their names.
        yield [(key, each) for key, each in value.items() if not isinstance(each, list | tuple | dict)]
        yield from (pool for each in value.values() for pool in _lists_in(each, depth - 1))


def _cells(row: object) -> dict[object, object]:
    """By column. A row that is marked to be shown has none, since it is no secret."""
    if dataclasses.is_dataclass(row) and not isinstance(row, type):
        row = dataclasses.asdict(row)
    if isinstance(row, dict):
        marks = (str(row.get(key)).lower() for key in ("spare", "public"))
        return {} if any(mark in ("true", "1", "yes") for mark in marks) else row
    return dict(enumerate(row)) if isinstance(row, list | tuple) else {0: row}


def _input(case: Case) -> object:
    return case.data if case.args is None else case.args


def _words(value: object) -> Words:
    """What stays of a value when it is parsed, trimmed, split or changed in case."""
    if isinstance(value, dict | list | tuple):
        return Words().union(*map(_words, value.values() if isinstance(value, dict) else value))
    words = _WORD.findall(str(value).casefold()) if isinstance(value, str | int | float) else ()
    return Words((word.rstrip("0").rstrip(".") if "." in word else word).lstrip("0") or "0" for word in words)


def undrawn_inputs(pools: Sequence[Pool], drawn: Iterable[Case]) -> set[str]:
    """The long texts of every column from which a hidden case took its input."""
    taken = {_words(text) for case in filter(is_hidden, drawn) for text in strings_in(_input(case))} - {
        Words()
    }
    texts: set[str] = set()
    for pool in pools:
        columns: dict[object, set[str]] = {}
        for row in (row for row in pool if not isinstance(row, Case)):
            for column, cell in _cells(row).items():
                columns.setdefault(column, set()).update(strings_in(cell))
        texts.update(*(column for column in columns.values() if not taken.isdisjoint(map(_words, column))))
    return {text.strip() for text in texts if len(text.strip()) >= SHORTEST_INPUT}


class Reserved:
    """The inputs that a cohort has drawn or that a later one may draw, which no example may have."""

    def __init__(self, drawn: Iterable[Case], pools: Sequence[Pool]) -> None:
        rows = [*drawn, *(row for pool in pools for row in pool)]
        self._inputs = {input_key(row) for row in rows if isinstance(row, Case) and not row.spare}
        hidden = (row for pool in pools for row in pool if isinstance(row, Case) and is_hidden(row))
        self._case_words = {_words(_input(case)) for case in hidden}
        self._rows_with: dict[str, list[Words]] = {}
        self._beside: dict[Words, list[Words]] = {}
        for row in (row for row in rows if not isinstance(row, Case)):
            cells = [*_cells(row).values()]
            each_cell = [words for words in map(_words, cells) if words]
            whole = Words().union(*each_cell)
            for word in whole:
                self._rows_with.setdefault(word, []).append(whole)
            if isinstance(row, dict) or len(cells) == 2:
                for words in each_cell:
                    self._beside.setdefault(words, []).extend(other for other in each_cell if other != words)

    def may_have_given(self, case: Case) -> bool:
        """Whether a case of `draw` may be a row. Unlike a variation, it may be a converted case too."""
        return case in self or (not case.spare and _words(_input(case)) in self._case_words)

    def __contains__(self, case: Case) -> bool:
        """Whether its input is a reserved one, or is what is left of a row after a conversion."""
        if input_key(case) in self._inputs:
            return True
        if case.spare or not (words := _words(_input(case))):
            return False
        rows = min((self._rows_with.get(word, []) for word in words), key=len)
        if any(words == row or (words < row and len(row) <= _MOST_WORDS) for row in rows):
            return True
        # A row may also have been put into a larger input, and have kept its answer.
        return any(cell <= words for cell in self._beside.get(_words(case.expect), ()))
