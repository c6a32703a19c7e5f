"""Cases: the values that a check is tried on."""

import json
import math
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NoReturn

from pydantic import Field, StrictBool

from reviewkit.errors import InputError
from reviewkit.files import StrPath, read_text
from reviewkit.records import Model

MOST_DIGITS = 100_000
"""In a whole number, of a case or of an answer."""

# Python refuses to read or write more than 4,300 digits, and a case goes through JSON in many places.
if 0 < sys.get_int_max_str_digits() < MOST_DIGITS:
    sys.set_int_max_str_digits(MOST_DIGITS)


class Case(Model):
    """One try of one check. It is hidden unless `public`, and every value in it is JSON."""

    check: str = Field(default="cases", min_length=1, max_length=80)
    args: list[Any] | None = None
    """A function row's arguments. They are all of a case that reaches the candidate's process."""
    expect: Any = None
    tolerance: float = Field(default=0, ge=0)
    """How far a number in the answer may be from the expected one."""
    data: dict[str, Any] = Field(default_factory=dict)
    """Anything else that the check needs."""
    public: StrictBool = False
    label: str = ""
    """What the case is about. Shown for public cases only."""
    id: str = ""
    """Given when the cases are drawn. It says nothing of the case."""
    kind: str = Field(default="", max_length=200)
    """The author's fixed words for the case's family. Unlike the label, it is shown for hidden cases."""
    spare: StrictBool = False
    """A spare case is never scored, and may be shown as an example."""

    def __repr__(self) -> str:
        return f"<{'Public' if self.public else 'Hidden'} case {self.id} of {self.check}>"

    __str__ = __repr__


def read_cases(path: StrPath) -> list[Case]:
    """Cases from a JSON Lines file. A bad row is reported by its line."""
    cases = []
    for number, line in enumerate(read_text(Path(path)).split("\n"), start=1):
        if not line.strip():
            continue
        origin = f"{path}, line {number}"
        try:
            row = json.loads(line, parse_constant=_not_json, parse_float=_finite, parse_int=_whole)
        except (ValueError, RecursionError) as error:
            cause = (
                f"{error.msg} at column {error.colno}" if isinstance(error, json.JSONDecodeError) else error
            )
            raise InputError(f"{origin}, is not JSON: {cause}.", "Write one whole object a line.") from None
        if not isinstance(row, dict):
            raise InputError(f"{origin}, is not an object.", 'Write it as {"args": [...], "expect": ...}.')
        if "stdin" in row or "stdout" in row:
            row = _command_row(row, origin)
        case = Case.parse({**row, "id": str(row.get("id", ""))}, origin)
        if "data" not in row and (case.args is None or "expect" not in row):
            raise InputError(f"{origin}, has no {'args' if case.args is None else 'expect'!r}.", "Add it.")
        cases.append(case)
    return cases


def _command_row(row: dict[str, Any], origin: str) -> dict[str, Any]:
    """A row of `stdin` and `stdout`, in the fields of a case."""
    stdin, stdout = row.pop("stdin", ""), row.pop("stdout", None)
    if not (isinstance(stdin, str) and isinstance(stdout, str)) or row.keys() & {"args", "expect", "data"}:
        raise InputError(
            f"{origin}, is not a row for a command.",
            'Write it as {"stdin": "1 2\\n", "stdout": "3\\n"}, with text for both.',
        )
    return row | {"data": {"stdin": stdin}, "expect": stdout}


def dump_cases(cases: Iterable[Case]) -> str:
    rows = (
        {key: value for key, value in case if value or key in ("args", "expect", "data")} for case in cases
    )
    return "".join(json.dumps(row, allow_nan=False) + "\n" for row in rows)


def _finite(number: str) -> float:
    if math.isinf(value := float(number)):
        raise ValueError(f"{number} is too large")
    return value


def _whole(digits: str) -> int:
    if len(digits.lstrip("-")) > MOST_DIGITS:
        raise ValueError(f"a number has more than {MOST_DIGITS:,} digits")
    return int(digits)


def _not_json(word: str) -> NoReturn:
    raise ValueError(f"{word} is not a JSON value")
