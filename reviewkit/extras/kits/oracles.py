"""Oracle leaks: whether a prompt shows a model the values that its answer will be held to."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote_plus

from reviewkit.errors import InputError
from reviewkit.files import read_text
from reviewkit.graders.endpoints import Request


@dataclass(frozen=True)
class Leak:
    """An assert value, where the oracle has it, and the text around it in one case."""

    case: str
    value: str
    place: str
    excerpt: str


@dataclass(frozen=True)
class Leaks:
    """What `find_leaks` found. It is true when there is a leak."""

    searched: list[str]
    found: list[Leak]

    def __bool__(self) -> bool:
        return bool(self.found)

    @property
    def cases(self) -> dict[str, list[str]]:
        """For each leaked value, the cases that hold it."""
        holding: dict[str, list[str]] = {}
        for leak in self.found:
            holding.setdefault(leak.value, []).append(leak.case)
        return holding

    @property
    def shared(self) -> dict[str, list[str]]:
        """The values that several cases hold. Such cases pass together, and so count as one."""
        return {value: cases for value, cases in self.cases.items() if len(cases) > 1}

    def __repr__(self) -> str:
        if not self.found:
            return f"No case holds any of: {', '.join(self.searched)}. A paraphrase would not be found."
        lines = [f"{len(self.cases)} of {len(self.searched)} assert values leak."]
        lines += [f"- {each.case} holds {each.value} ({each.place}): {each.excerpt!r}" for each in self.found]
        lines += [f"{value} is shared by {', '.join(cases)}." for value, cases in self.shared.items()]
        return "\n".join(lines)


def find_leaks(oracle: object, prompts: Mapping[str, object], *, ignore: Iterable[object] = ()) -> Leaks:
    """Search each case for the assert values of `oracle`, which is a JSON value or a JSON file's path.

    A case is text, a `Path`, a `Request`, or any list or dict of those. Assert values are the oracle's
    numbers and strings of two characters or more, and the keys that are no plain name, such as `x-retry`.
    Letter case is ignored. A number or a single word counts only where it stands as a word.
    """
    ignored = {str(value).lower() for value in ignore}
    places: dict[str, str] = {}
    for place, value in _leaves(_load(Path(oracle)) if isinstance(oracle, str | Path) else oracle, "oracle"):
        if len(value.strip()) > 1 and value.lower() not in ignored:
            places.setdefault(value, place)
    if not places or not prompts:
        raise InputError("There is nothing to search for, or in.", "Give an oracle with values, and a case.")
    patterns = {value: _pattern(value) for value in places}
    found = []
    for case, source in prompts.items():
        text = "\n".join(_texts(source))
        for value, pattern in patterns.items():
            if match := pattern.search(text):
                excerpt = " ".join(text[max(match.start() - 30, 0) : match.end() + 30].split())
                found.append(Leak(str(case), value, places[value], excerpt))
    return Leaks(list(places), found)


def _load(path: Path) -> object:
    try:
        return json.loads(read_text(path))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not JSON: {error}.", "Correct it, or pass the values.") from None


def _leaves(value: object, place: str) -> Iterator[tuple[str, str]]:
    if isinstance(value, Mapping):
        for key, item in value.items():
            if not str(key).isidentifier():
                yield place, str(key)
            yield from _leaves(item, f"{place}.{key}")
    elif isinstance(value, list | tuple):
        for index, item in enumerate(value):
            yield from _leaves(item, f"{place}[{index}]")
    elif value is not None and not isinstance(value, bool):
        yield place, str(value)


def _pattern(value: str) -> re.Pattern[str]:
    is_word = re.fullmatch(r"\w+|-?[\d.]+", value)
    return re.compile(rf"(?<!\w){re.escape(value)}(?!\w)" if is_word else re.escape(value), re.IGNORECASE)


def _texts(source: object) -> Iterator[str]:
    pending = [source]
    while pending:
        item = pending.pop()
        if isinstance(item, Request):
            # These two are set by the connection, and hold numbers by chance.
            headers = [pair for pair in item.headers if pair[0].lower() not in ("host", "content-length")]
            pending += [item.body, headers, unquote_plus(item.path)]
        elif isinstance(item, Path):
            pending.append(read_text(item).encode())
        elif isinstance(item, bytes):
            try:
                # As pairs, so that a repeated key hides nothing.
                pending.append(json.loads(item, object_pairs_hook=list, parse_int=str, parse_float=str))
            except (ValueError, RecursionError):
                yield item.decode(errors="replace")
        elif isinstance(item, Mapping | list | tuple):
            pending += reversed(list(item.items() if isinstance(item, Mapping) else item))
        else:
            yield str(item)
