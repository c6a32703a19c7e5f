"""Plainer inputs for an example, and the reference solution, which says what the answer to each is."""

import contextlib
import itertools
import json
import re
import string
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from reviewkit.graders.cases import Case, same_json
from reviewkit.graders.submission import Submission
from reviewkit.leaks import strings_in

# Of eight letters or more, since a packet may ask that much of an id.
_PLAIN_WORDS = ("mandarin", "cucumber", "broccoli", "hazelnut", "lavender", "rosemary", "cinnamon")
_MARKER = re.compile(r"zq[a-z0-9]{14}", re.IGNORECASE)
_WORD = re.compile(r"[A-Za-z][A-Za-z0-9]{2,}")
_MOST_OFFERS = 60


def with_plain_words(case: Case) -> Case:
    """The same case with a word in place of each marker, in its input and in its answer alike."""
    words: dict[str, str] = {}

    def plain(found: re.Match[str]) -> str:
        turn, place = divmod(len(words), len(_PLAIN_WORDS))
        return _cased_like(found[0], words.setdefault(found[0].lower(), f"{_PLAIN_WORDS[place]}{turn or ''}"))

    args, expect, data = json.loads(_MARKER.sub(plain, json.dumps([case.args, case.expect, case.data])))
    return case.replace(args=args, expect=expect, data=data)


def _cased_like(original: str, word: str) -> str:
    return word.upper() if original.isupper() else word.capitalize() if original[0].isupper() else word


def size_of(args: list[Any]) -> tuple[int, str]:
    text = json.dumps(args, ensure_ascii=False)
    return len(text), text


def plainer_arguments(args: list[Any]) -> list[list[Any]]:
    """Smaller arguments of the same form: no key is dropped, nothing is emptied, and no sign is changed."""
    offers = itertools.chain(_renamed(args), _renumbered(args), _in_place(args))
    found = {size_of(each): each for each in itertools.islice(offers, _MOST_OFFERS)}
    return [found[size] for size in sorted(found) if size < size_of(args)]


def _renamed(args: list[Any]) -> Iterator[list[Any]]:
    """With letters for all of its words, for its markers, and for each word. Equal words stay equal."""
    text: list[str] = []
    _map_leaves(args, lambda leaf: text.append(leaf) if isinstance(leaf, str) else None)
    words = list(dict.fromkeys(word.lower() for each in text for word in _WORD.findall(each)))
    used = set(re.findall(r"\b[a-z]\b", " ".join(strings_in(args)).lower()))
    free = [letter for letter in string.ascii_lowercase if letter not in used]

    def with_letters(chosen: Sequence[str]) -> list[Any]:
        letters = dict(zip(chosen, free, strict=False))

        def letter(found: re.Match[str]) -> str:
            return _cased_like(found[0], letters[word]) if (word := found[0].lower()) in letters else found[0]

        return list(
            _map_leaves(args, lambda leaf: _WORD.sub(letter, leaf) if isinstance(leaf, str) else leaf)
        )

    markers = [word for word in words if _MARKER.search(word)]
    yield from map(with_letters, [words, markers, *([word] for word in words[:10])])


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
