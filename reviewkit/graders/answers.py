"""What a function gave back for one row."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from reviewkit.graders.cases import Case, Double, same_json
from reviewkit.graders.findings import Failure, Note, Sentence

NOT_JSON = Sentence("The function returned something that is not JSON.")


@dataclass(repr=False)
class Answer:
    """What the function did with one row."""

    result: bytes | Failure
    """The value stays as JSON text until it is asked for, since Python's objects take far more room."""
    row: str = ""
    """The random id under which it was asked for."""
    has_doubles: bool = False
    ended: bool = False
    """Whether the process ended in place of answering."""
    seconds: float = 0
    doubt: Sentence | None = None
    """Why it must not count against the candidate."""
    lines: bytes = b"{}"
    stdout: str = ""
    stderr: str = ""

    def value(self) -> Any:
        if isinstance(self.result, Failure):
            raise self.result
        try:
            return json.loads(self.result, parse_float=Double if self.has_doubles else float)
        except (ValueError, RecursionError):
            detail = Note("the value is too deep, or has a number of too many digits")
            raise Failure(NOT_JSON, got=detail) from None

    returned = value

    def is_expected(self, case: Case) -> bool:
        try:
            return same_json(self.value(), case.expect, case.tolerance)
        except Failure:
            return False


@dataclass(frozen=True, repr=False)
class TracedCall:
    """One call of the function, with what it printed and the lines that it ran."""

    value: Any
    error: Failure | None
    stdout: str
    stderr: str
    lines: dict[str, list[int]]
    """By file. The submission's own process reports them, so they are a lead and no proof."""

    @classmethod
    def of(cls, answer: Answer, files: Iterable[str]) -> "TracedCall":
        try:
            reported = json.loads(answer.lines)
            lines = {name: sorted(map(int, reported[name])) for name in files if reported.get(name)}
        except (ValueError, TypeError, AttributeError, OverflowError, RecursionError):
            lines = {}
        try:
            return cls(answer.value(), None, answer.stdout, answer.stderr, lines)
        except Failure as failure:
            return cls(None, failure, answer.stdout, answer.stderr, lines)
