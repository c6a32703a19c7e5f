"""Small changes to a JSON value: drop, repeat, swap, nudge and empty."""

import itertools
import json
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from random import Random
from typing import Any

_PLACES = 6
"""In a long list or text, only this many places at each end are changed."""


def vary_arguments(rows: Sequence[list[Any]], most: int) -> list[list[Any]]:
    """Argument lists that are one or two changes away from `rows`. The same rows always give the same."""
    rng, is_unlike = Random(0), unlike(rows)
    found = {json.dumps(row): row for row in rows}
    given, parents = len(found), list(rows)
    # Single changes may take two thirds of the room, so that a bug which needs two is found too.
    for room in (2 * most // 3, most):
        varied = [
            each for row in parents for each in itertools.islice(_in_place(row, _numbers(row)), 5 * most)
        ]
        rng.shuffle(varied)
        for row in varied:
            if len(found) - given >= room:
                break
            found.setdefault(json.dumps(row), row)
        made = list(found.values())[given:]
        parents = sorted(made, key=lambda row: (is_unlike(row), len(json.dumps(row))))[:30]
    return list(found.values())[given:]


def unlike(rows: Sequence[list[Any]]) -> Callable[[list[Any]], bool]:
    """A test of whether a row breaks a habit that all of `rows` keep, such as pairs that rise."""
    seen = Counter(trait for each in rows for trait in _traits(dict(enumerate(each))))
    habits = Counter(what for what, _ in seen)
    constant = {what for (what, _), count in seen.items() if habits[what] == 1 and count > 1}
    return lambda row: any(each[0] in constant and each not in seen for each in _traits(dict(enumerate(row))))


def _traits(value: Any, place: str = "") -> Iterator[tuple[str, object]]:
    if isinstance(value, dict):
        yield f"{place} keys", frozenset(value)
        for key, item in value.items():
            yield from _traits(item, f"{place}.{key}")
    elif isinstance(value, list):
        yield f"{place} length", len(value)
        if value and all(type(item) in (int, float) for item in value):
            yield f"{place} rises", value == sorted(value)
        for item in value:
            yield from _traits(item, f"{place}[]")
    elif type(value) in (int, float):
        yield f"{place} is negative", value < 0


def _vary(value: Any, numbers: Sequence[float]) -> Iterator[Any]:
    """Values of the same type. `numbers` are those elsewhere in the input, since bugs lie where two meet."""
    if isinstance(value, bool):
        yield not value
    elif isinstance(value, int | float):
        near = (value - 1, value + 1, 0, -value, *(each for each in numbers if type(each) is type(value)))
        yield from (type(value)(each) for each in near)
    elif isinstance(value, str):
        yield from (value.swapcase(), value.upper(), value.lower(), f" {value}", f"{value} ")
        yield from ("".join(letters) for letters in _rearranged(list(value)))
        yield from (" ".join(words) for words in _rearranged(value.split(" ")))
    elif isinstance(value, list):
        yield from _rearranged(value)
        yield from _in_place(value, numbers)
    elif isinstance(value, dict):
        yield {}
        for key in list(value)[: 2 * _PLACES]:
            yield {other: item for other, item in value.items() if other != key}
            yield from (value | {key: changed} for changed in _vary(value[key], numbers))


def _in_place(items: list[Any], numbers: Sequence[float]) -> Iterator[list[Any]]:
    for index in _places(items):
        yield from (
            [*items[:index], changed, *items[index + 1 :]] for changed in _vary(items[index], numbers)
        )


def _rearranged(items: list[Any]) -> Iterator[list[Any]]:
    yield from ([], items[:1], items[::-1], items + items)
    for index in _places(items):
        before, item, after = items[:index], items[index], items[index + 1 :]
        yield from ([*before, *after], [*before, item, item, *after], [*before, *after[:1], item, *after[1:]])


def _places(items: Sequence[object]) -> list[int]:
    return sorted({*range(len(items))[:_PLACES], *range(len(items))[-_PLACES:]})


def _numbers(value: Any) -> list[float]:
    if isinstance(value, list | dict):
        items = value.values() if isinstance(value, dict) else value
        return list(dict.fromkeys(number for item in items for number in _numbers(item)))[:_PLACES]
    return [value] if type(value) in (int, float) else []
