"""The rows that a packet keeps, in its sealed files and its lists, for `draw` to pick from."""

import ast
import contextlib
import dataclasses
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from reviewkit.errors import InputError
from reviewkit.files import Tree, as_text, table_text, to_bytes
from reviewkit.graders.cases import Case, read_cases
from reviewkit.leaks import SHORTEST_INPUT, Needles, strings_in
from reviewkit.packet.drawing import input_key, is_hidden
from reviewkit.tables import BadTable, read_table

Pool = Sequence[Any]
"""Rows, each a case, a record or one value."""
Words = frozenset[str]

_WORD = re.compile(r"\d+(?:\.\d+)?|[^\W\d_]+")
_MOST_WORDS = 200
"""A row with more is a vocabulary, of which a generated case may well use only words."""
_DEEPEST = 4
_NO_DATA = ("solutions/", "drafts/")
_FEWEST_ROWS = 4
_RECORD = re.compile(r'(?:[^"\n]|"[^"]*")+')
_LINE = re.compile(r".+")


def find_pools(folder: Path, files: Tree, variables: Iterable[object]) -> list[Pool]:
    """The pools in the sealed `files` of a folder, and among the `variables` of checks.py."""
    pools = [pool for value in variables for pool in _lists_in(value)]
    documents = []
    for name, data in _data_files(files).items():
        with contextlib.suppress(BadTable, ValueError, RecursionError):
            pools += (found := [*_read(folder / name, data)])
            if any(isinstance(row, Case) for pool in found for row in pool):
                continue  # A file of cases is no input itself.
        if not _is_vocabulary((text := as_text(data) or "").splitlines()):
            documents.append(text)  # A folder of inputs is a pool too.
    return [pool for pool in (*pools, documents) if pool]


def written_pools(files: Tree) -> Iterator[Pool]:
    """The lists that are written out in the sealed code, inside its functions too."""
    code = (data for name, data in files.items() if name.endswith(".py") and not name.startswith(_NO_DATA))
    for data in code:
        with contextlib.suppress(SyntaxError, ValueError):
            for node in ast.walk(ast.parse(data)):
                if isinstance(node, ast.List | ast.Tuple | ast.Set) and len(node.elts) >= _FEWEST_ROWS:
                    with contextlib.suppress(ValueError, TypeError):
                        yield list(ast.literal_eval(node))


def with_rows_moved(files: Tree) -> Tree:
    """Each file of rows, with every row one place further on. A list of words is a vocabulary, and stays."""
    moved = {}
    for name, data in _data_files(files).items():
        text, suffix = as_text(data) or "", Path(name).suffix.lower()
        if suffix == ".json":
            with contextlib.suppress(ValueError, RecursionError):
                moved[name] = to_bytes(json.dumps(_moved(json.loads(text))))
        elif suffix in (".csv", ".tsv", ".jsonl", ".txt"):
            is_table = suffix in (".csv", ".tsv")
            # In Latin-1 every byte is a character, so the file keeps whichever encoding it has.
            rows = (_RECORD if is_table else _LINE).findall(data.decode("latin-1").replace("\r\n", "\n"))
            moved[name] = "\n".join([*rows[:is_table], *_moved(rows[is_table:]), ""]).encode("latin-1")
    return moved


def _moved(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _moved(value[key]) for key in _moved([*value])}
    if not isinstance(value, list) or _is_vocabulary(value):
        return value
    return value[1:] + value[:1]


def _is_vocabulary(rows: Pool) -> bool:
    return len(rows) >= _FEWEST_ROWS and all(isinstance(row, str) and row.isalpha() for row in rows)


def _data_files(files: Tree) -> Tree:
    return {
        name: data for name, data in files.items() if not (name.endswith(".py") or name.startswith(_NO_DATA))
    }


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


def undrawn_inputs(pools: Sequence[Pool], drawn: Iterable[Case], literals: frozenset[str]) -> set[str]:
    """The long texts of every column from which a hidden case took its input, or a part of it.

    Among the `literals` of checks.py, a part is a template and a case's data is a rule, so neither is a row.
    """
    hidden = [*filter(is_hidden, drawn)]
    inputs = {text for case in hidden for text in strings_in(case.args)}
    inputs |= {text for case in hidden for text in strings_in([*case.data.values()])} - literals
    taken, joined = {*map(_words, inputs)} - {Words()}, "\0".join(inputs)
    texts: set[str] = set()
    for pool in pools:
        columns: dict[object, set[str]] = {}
        for row in (row for row in pool if not isinstance(row, Case)):
            for column, cell in _cells(row).items():
                columns.setdefault(column, set()).update(strings_in(cell))
        for column in columns.values():
            long = {text.strip() for text in column if len(text.strip()) >= SHORTEST_INPUT}
            if long and (any(Needles(long - literals).find(joined)) or taken & {*map(_words, column)}):
                texts |= long
    return texts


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

    def repeats(self, case: Case) -> bool:
        """Whether a reserved case has this very input."""
        return input_key(case) in self._inputs

    def __contains__(self, case: object) -> bool:
        """Whether its input is a reserved one, or is what is left of a row after a conversion."""
        assert isinstance(case, Case)
        if self.repeats(case):
            return True
        if case.spare or not (words := _words(_input(case))):
            return False
        rows = min((self._rows_with.get(word, []) for word in words), key=len)
        if any(words == row or (words < row and len(row) <= _MOST_WORDS) for row in rows):
            return True
        # A row may also have been put into a larger input, and have kept its answer.
        return any(cell <= words for cell in self._beside.get(_words(case.expect), ()))
