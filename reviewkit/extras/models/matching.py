"""Knowing a request again when it holds the time or a random id."""

import json
import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from reviewkit.extras.models.conversations import Prompt
from reviewkit.extras.models.store import TapedCall

_WORD = re.compile(r"[^\W_]+(?:-[^\W_]+)*")
_VARYING = re.compile(
    r"(?i).*\d.*|[ap]m|(?:mon|tue|wed|thu|fri|sat|sun)(?:s?day|nesday|rsday|urday)?"
    r"|(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(?:r?uary|ch|il|e|y|ust|tember|ober|ember)?"
)
_SHORTEST_ID = 6
_MOST_CHANGED = 0.25


class Likeness(NamedTuple):
    """How many words two requests do not share. Less is nearer."""

    steady: int
    """Leaving out numbers, dates and ids."""
    every: int


def nearest(route: str, request: str, calls: Sequence[TapedCall]) -> tuple[TapedCall, Likeness] | None:
    """The call that this request most likely repeats. Of equally near ones, it is the earliest."""
    words, form = _words(request), _form(request)
    steady = Counter(word for word in words if not _VARYING.fullmatch(word))
    near = []
    for call in calls:
        if call.route == route and _form(call.request) == form:
            theirs = _words(call.request)
            changed = _apart(steady, Counter(word for word in theirs if not _VARYING.fullmatch(word)))
            if changed <= _MOST_CHANGED * (len(words) + len(theirs)):
                near.append((call, Likeness(changed, _apart(Counter(words), Counter(theirs)))))
    return min(near, key=lambda each: each[1], default=None)


def with_new_ids(reply: str, recorded: str, request: str) -> str:
    """A reply that repeats an id from its prompt, as if the prompt had held the id that it holds now."""
    old, new = _words(recorded), _words(request)
    gone = set(old) - set(new) if len(old) == len(new) else set()
    ids = {one: two for one, two in zip(old, new, strict=False) if one in gone and len(one) >= _SHORTEST_ID}
    # A bare number could be a part of the reply's own JSON.
    pattern = "|".join(re.escape(each) for each in sorted(ids, key=len, reverse=True) if not each.isdigit())
    return re.sub(pattern, lambda found: ids[found[0]], reply) if pattern else reply


def _words(request: str) -> list[str]:
    return _WORD.findall(re.sub(r"\\[nrt]", " ", request))


def _form(request: str) -> object:
    body = json.loads(request)
    return bool(body.get("stream")), [role for role, _ in Prompt(body).messages]


def _apart(one: Counter[str], other: Counter[str]) -> int:
    return (one - other).total() + (other - one).total()
