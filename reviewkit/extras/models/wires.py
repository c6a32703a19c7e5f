"""The three wire formats: how a question is put, and what a reply says, whole or streamed."""

import contextlib
import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

from reviewkit.records import Usage

Wire = Literal["chat", "responses", "anthropic"]

ROUTES = {"chat": "/chat/completions", "responses": "/responses", "anthropic": "/messages"}

Route = Literal[Wire, "embeddings", "models", "count"]

PATHS = ROUTES | {"embeddings": "/embeddings"}

_ENDINGS: dict[Any, str] = PATHS | {
    "count": "/(?:messages/count_tokens|responses/input_tokens)",
    "models": "/models(?:/[^:]+)?",
}
_INPUT_FIELDS = ("prompt_tokens", "input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens")
_END_OF_EVENT = re.compile(rb"\r\n\r\n|\n\n|\r\r")


def route_of(target: str) -> Route | None:
    """What a request is for. Clients differ in what they put before the path's end."""
    path = target.partition("?")[0].rstrip("/")
    return next((route for route, ending in _ENDINGS.items() if re.search(f"{ending}$", path)), None)


def question(wire: Wire, system: str, user: str, max_tokens: int) -> dict[str, Any]:
    asked = {"role": "user", "content": user}
    if wire == "responses":
        return {"instructions": system, "input": user, "max_output_tokens": max_tokens, "store": False}
    if wire == "anthropic":
        return {"system": system, "messages": [asked], "max_tokens": max_tokens}
    return {"messages": [{"role": "system", "content": system}, asked], "max_tokens": max_tokens}


def answer(wire: Wire, reply: Any) -> str:
    """A whole reply's text."""
    parts: Any
    if wire == "responses":
        parts = [part for item in reply["output"] for part in item.get("content") or ()]
    elif wire == "anthropic":
        parts = reply["content"]
    elif isinstance(parts := reply["choices"][0]["message"].get("content") or "", str):
        return parts
    return "".join(part["text"] for part in parts if part["type"] in ("text", "output_text"))


def events(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """A stream's bytes, cut after each server-sent event."""
    pending = bytearray()
    for chunk in chunks:
        searched = max(len(pending) - 3, 0)
        pending += chunk
        while end := _END_OF_EVENT.search(pending, searched):
            yield bytes(pending[: end.end()])
            del pending[: end.end()]
            searched = 0
    if pending:
        yield bytes(pending)


def objects(data: bytes) -> list[dict[str, Any]]:
    """The JSON objects in some bytes: themselves, or the data of each server-sent event."""
    found = []
    for text in re.findall(rb"(?m)^data:(.*)", data) or [data]:
        with contextlib.suppress(ValueError, RecursionError):
            found.append(json.loads(text))
    return [each for each in found if isinstance(each, dict)]


def is_a_count(event: bytes) -> bool:
    """Whether an event of a chat stream has only the tokens that were used."""
    return any(each.get("usage") and not each.get("choices") for each in objects(event))


@dataclass
class Reading:
    """What one reply has said so far, in any of the formats."""

    begun: bool = False
    ended: bool = False
    """Whether it said that it was finished. A stream that stops before that has broken off."""
    cut_off: bool = False
    """Whether it ended at the limit on its tokens."""
    error: dict[str, Any] | None = None
    """A failure that it reports, whatever its status was."""
    _counts: dict[str, int] = field(default_factory=dict)

    def read(self, data: bytes) -> "Reading":
        """Take in a whole reply, or one more event."""
        self.ended |= bool(re.search(rb"(?m)^data: ?\[DONE\]", data))
        for event in objects(data):
            self.begun |= event.get("type") != "ping"
            choices = event["choices"] if isinstance(event.get("choices"), list) else []
            for part in (event, *map(event.get, ("message", "response", "delta")), *choices):
                if isinstance(part, dict):
                    self._note(part)
        if re.search(rb"(?m)^event: ?error\s*$", data):
            self.error = self.error or {}
        return self

    def _note(self, part: dict[str, Any]) -> None:
        usage = part.get("usage")
        for name, count in usage.items() if isinstance(usage, dict) else ():
            if type(count) is int:
                self._counts[name] = max(count, self._counts.get(name, 0))  # A stream repeats its totals.
        reason, status = part.get("finish_reason") or part.get("stop_reason"), part.get("status")
        self.ended |= bool(reason) or status in ("completed", "incomplete")
        self.ended |= part.get("type") in ("message_stop", "response.completed")
        self.cut_off |= reason in ("length", "max_tokens") or status == "incomplete"
        if error := part.get("error"):
            self.error = error if isinstance(error, dict) else {"message": error}
        elif self.error is None and ("error" in (reason, part.get("type")) or status == "failed"):
            self.error = {name: part[name] for name in ("code", "message") if part.get(name)}

    @property
    def usage(self) -> Usage:
        counts = self._counts
        # A gateway may report one count under the names of two formats.
        taken = counts.get("prompt_tokens") or sum(counts.get(name, 0) for name in _INPUT_FIELDS)
        given = counts.get("completion_tokens") or counts.get("output_tokens", 0)
        return Usage(calls=1, input_tokens=taken, output_tokens=given, uncounted=0 if taken or given else 1)
