"""Inputs and answers as a reviewer reads them."""

import re
from collections.abc import Callable
from typing import Any

from reviewkit.files import encodable
from reviewkit.graders.cases import Case
from reviewkit.grading.running import show_value

_LONGEST = 400
_REPEATS = re.compile(r"(.{1,4}?)\1{30,}", re.DOTALL)


def input_text(case: Case) -> str:
    """A lone string as it is, and anything else as JSON."""
    if case.args is None:
        return show_value(case.data) if case.data else ""
    if len(case.args) == 1 and isinstance(text := case.args[0], str) and text and text == text.strip():
        return encodable(text)
    return ", ".join(map(show_value, case.args))


def excerpt(text: str, beside: str = "") -> str:
    """A short text whole. Of a long one: its ends, the place where it parts from `beside`, and its length."""
    if len(text) <= _LONGEST:
        return text
    short, other = (
        _REPEATS.sub(lambda run: f"{run[1] * 3}…[{len(run[0]) // len(run[1]):,} times]", each[:100_000])
        for each in (text, beside)
    )
    if len(short) > _LONGEST:
        parting = next(
            (at for at, (ours, theirs) in enumerate(zip(short, other, strict=False)) if ours != theirs), 0
        )
        middle = f"{short[parting - 40 : parting + 100]} … " if 140 < parting < len(short) - 80 else ""
        short = f"{short[: 100 if middle else 240]} … {middle}{text[-80:]}"
    return f"{short} ({len(text):,} characters)"


def map_strings(value: Any, change: Callable[[str], str]) -> Any:
    """A JSON value with `change` applied to each of its strings, keys included."""
    if isinstance(value, dict):
        return {change(key): map_strings(item, change) for key, item in value.items()}
    if isinstance(value, list):
        return [map_strings(item, change) for item in value]
    return change(value) if isinstance(value, str) and value else value
