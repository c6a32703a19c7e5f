"""Whether an answer is the expected one. A self-check has a copy, so this uses only the standard library."""

from __future__ import annotations

import re
from decimal import Context, Decimal, localcontext
from fractions import Fraction
from typing import Any

_NUMBER = re.compile(r"([-+]?(?:[0-9]+(?:\.[0-9]+)?|\.[0-9]+)(?:[eE][-+]?[0-9]{1,4})?)")
_SLACK = 1e-9
"""A tolerance is a double, and may lie just under the number that its author wrote."""


class Double(float):
    """A number from JavaScript, where it stands for every whole number that rounds to it."""


def _same_number(got: float, expected: float, tolerance: float) -> bool:
    try:
        # A whole number in a case is exact, and so is what Python returns for it.
        if isinstance(got, Double) or isinstance(expected, float):
            got, expected = float(got), float(expected)
        if got == expected or tolerance == 0:
            return got == expected
        return abs(Fraction(got) - Fraction(expected)) <= tolerance * (1 + _SLACK)
    except (OverflowError, ValueError):
        return False


def same_json(got: Any, expected: Any, tolerance: float = 0) -> bool:
    """Whether two values are equal as JSON: 1 equals 1.0, a tuple equals a list, and true is not 1."""
    if isinstance(expected, bool) or isinstance(got, bool):
        return got is expected
    if isinstance(expected, (int, float)) and isinstance(got, (int, float)):
        return _same_number(got, expected, tolerance)
    if isinstance(expected, (list, tuple)) and isinstance(got, (list, tuple)):
        return len(got) == len(expected) and all(map(same_json, got, expected, [tolerance] * len(got)))
    if isinstance(expected, dict) and isinstance(got, dict):
        return got.keys() == expected.keys() and all(same_json(got[k], expected[k], tolerance) for k in got)
    return bool(got == expected)


def same_output(got: str, expected: str, tolerance: float = 0) -> bool:
    """Whether a program printed what was expected, but for spaces that end a line and empty last lines.

    With a `tolerance`, each number may be that far from the expected one, however it is written.
    """
    got, expected = ("\n".join(map(str.rstrip, text.rstrip().split("\n"))) for text in (got, expected))
    if got == expected or not tolerance:
        return got == expected
    # Text and numbers take turns in these.
    printed, wanted = _NUMBER.split(got), _NUMBER.split(expected)
    if printed[::2] != wanted[::2]:
        return False
    gaps = map(_gap, printed[1::2], wanted[1::2])
    return all(gap <= tolerance * (1 + _SLACK) for gap in gaps)


def _gap(first: str, second: str) -> float:
    with localcontext(Context(traps=[])):  # A number of a million digits is then infinitely far off.
        return float(abs(Decimal(first) - Decimal(second)))
