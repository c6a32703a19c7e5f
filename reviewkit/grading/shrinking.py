"""Plainer inputs for an example, and the reference solution, which says what the answer to each is."""

import contextlib
import itertools
import json
import re
import string
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from reviewkit.graders.cases import Case
from reviewkit.graders.comparing import same_json
from reviewkit.graders.submission import Submission
from reviewkit.grading.excerpts import map_strings
from reviewkit.leaks import find_markers, strings_in

# Of eight letters, since a packet may ask that much of an id.
_PLAIN_WORDS = ("mandarin", "cucumber", "broccoli", "hazelnut", "lavender", "rosemary", "cinnamon")
_WORD = re.compile(r"(?<![\\A-Za-z0-9])(?=\d*[A-Za-z])[A-Za-z0-9]{3,}")
_MOST_OFFERS = 60


class Plainness:
    """Makes inputs plainer. A word is random, and may be replaced, unless the packet's author wrote it."""

    def __init__(self, written: str) -> None:
        self._written = " ".join([written, "true false null", *_PLAIN_WORDS]).lower()

    def _random_words(self, value: Any) -> list[str]:
        words = dict.fromkeys(word.lower() for text in strings_in(value) for word in _WORD.findall(text))
        return [word for word in words if word.rstrip(string.digits) not in self._written]

    def in_plain_words(self, case: Case) -> list[Case]:
        """The case with a row's random words replaced, and with its markers alone, in its answer too."""
        value = [case.args, case.expect, case.data]
        markers = list(dict.fromkeys(find_markers(json.dumps(value).lower())))
        choices = dict.fromkeys(map(tuple, filter(None, [self._random_words(case.args), markers])))
        renamed = (_renamed(value, words, _plain_words()) for words in choices)
        return [case.replace(args=args, expect=expect, data=data) for args, expect, data in renamed]

    def arguments(self, args: list[Any]) -> list[list[Any]]:
        """Plainer ones of the same form, plainest first. Nothing is emptied, and no key or sign is lost."""
        words = self._random_words(args)
        renamed = (
            _renamed(args, chosen, names)
            for chosen in (words, *([word] for word in words[:8]))
            for names in (_plain_words(), iter(string.ascii_lowercase))
        )
        offers = itertools.islice(itertools.chain(renamed, _renumbered(args), _in_place(args)), _MOST_OFFERS)
        found, limit = {self._complexity(each): each for each in offers}, self._complexity(args)
        return [found[complexity] for complexity in sorted(found) if complexity < limit]

    def _complexity(self, args: list[Any]) -> tuple[int, int, str]:
        text = json.dumps(args, ensure_ascii=False)
        return len(self._random_words(args)), len(text), text


def _plain_words() -> Iterator[str]:
    return (f"{word}{turn or ''}" for turn in itertools.count() for word in _PLAIN_WORDS)


def _renamed(value: Any, words: Sequence[str], names: Iterator[str]) -> Any:
    """Equal words stay equal, different ones stay different, and each keeps its capitals."""
    used = set(re.findall(r"[a-z0-9]+", json.dumps(value).lower()))
    new = dict(zip(words, (name for name in names if name not in used), strict=False))
    pattern = re.compile("|".join(sorted(new, key=len, reverse=True)), re.IGNORECASE | re.ASCII)

    def name_for(found: re.Match[str]) -> str:
        old, name = found[0], new[found[0].lower()]
        return name.upper() if old.isupper() else name.capitalize() if old[0].isupper() else name

    return map_strings(value, lambda text: pattern.sub(name_for, text)) if new else value


def _renumbered(args: list[Any]) -> Iterator[list[Any]]:
    """With the smallest whole numbers that keep their order, as neighbours and with gaps."""
    sizes: set[int] = {0}
    _map_leaves(args, lambda leaf: sizes.add(abs(leaf)) if type(leaf) is int else None)
    ranks = {sign * size: sign * rank for rank, size in enumerate(sorted(sizes)) for sign in (1, -1)}

    def apart_by(gap: int) -> list[Any]:
        return list(_map_leaves(args, lambda leaf: gap * ranks[leaf] if type(leaf) is int else leaf))

    yield from map(apart_by, (1, 2))


def _in_place(items: list[Any]) -> Iterator[list[Any]]:
    """Each item takes its turn, so that a long one does not use up the offers."""
    for turn in itertools.zip_longest(*map(_smaller, items)):
        yield from ([*items[:at], new, *items[at + 1 :]] for at, new in enumerate(turn) if new is not None)


def _smaller(value: Any) -> Iterator[Any]:
    if isinstance(value, list):
        yield from itertools.chain(_shorter(value), _in_place(value))
    elif isinstance(value, dict):
        yield from (dict(zip(value, each, strict=True)) for each in _in_place(list(value.values())))
    elif isinstance(value, str) and (inner := _as_json(value)):
        yield from map(inner[1], _smaller(inner[0]))
    elif isinstance(value, str):
        yield from map("".join, _shorter(re.findall(r"\s*\S+\s*", value)))
    elif type(value) is int and abs(value) > 1:
        yield from (value // abs(value), value // 2)
    elif isinstance(value, float) and (rounded := round(value, 1)):
        yield rounded


def _shorter(items: list[Any]) -> Iterator[list[Any]]:
    """Without a half, then without a quarter, and so on."""
    length = len(items)
    while length := length // 2:
        yield from (items[:at] + items[at + length :] for at in range(0, len(items), length))


def _as_json(text: str) -> tuple[Any, Callable[[Any], str]] | None:
    """For a text that holds a JSON object or list: that value, and what writes it in just the same way."""
    with contextlib.suppress(ValueError, RecursionError):
        value = json.loads(text)
        for separators, is_ascii in itertools.product([(",", ":"), (", ", ": ")], (True, False)):
            write = json.JSONEncoder(separators=separators, ensure_ascii=is_ascii).encode
            if isinstance(value, dict | list) and write(value) == text:
                return value, write
    return None


def _map_leaves(value: Any, change: Callable[[Any], Any]) -> Any:
    if isinstance(value, dict):
        return {key: _map_leaves(item, change) for key, item in value.items()}
    if isinstance(value, list):
        return [_map_leaves(item, change) for item in value]
    if isinstance(value, str) and (inner := _as_json(value)):
        return inner[1](_map_leaves(inner[0], change))
    return change(value)


def answer_offers(reference: Submission, families: Sequence[Sequence[Case]]) -> list[list[Case]]:
    """The offers of each family, which its row leads, with the reference's answers.

    One that takes the reference to a line that the row did not is another kind of input, and is left out.
    """
    answers = iter(reference.trace_calls([case.args or [] for family in families for case in family]))

    def value_for(row: Case, value: Any) -> Any:
        is_partial = reference.entry.extra_fields == "ignore" and isinstance(row.expect, dict)
        return (
            {key: value.get(key) for key in row.expect} if is_partial and isinstance(value, dict) else value
        )

    answered = []
    for row, *offers in families:
        first, *others = itertools.islice(answers, 1 + len(offers))
        # Some checks take `expect` to be something else than the value that is returned.
        is_the_value = not first.error and same_json(value_for(row, first.value), row.expect, row.tolerance)
        answered.append(
            [
                offer.replace(expect=value_for(row, answer.value))
                for offer, answer in zip(offers, others, strict=True)
                if is_the_value and not answer.error
                if all(set(lines) <= set(first.lines.get(name, ())) for name, lines in answer.lines.items())
            ]
        )
    return answered
