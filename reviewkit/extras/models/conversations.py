"""What a model was sent and what it answered, as one kind of message whichever format carried it."""

import itertools
import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from reviewkit.extras.models.wires import ROUTES, Reading, objects, route_of
from reviewkit.leaks import strings_in

_TEXT_TYPES = ("text", "input_text", "output_text")
_LONGEST_EMBEDDED = 300
_MOST_MESSAGES = 200


class Message(NamedTuple):
    role: str
    """`system`, `user`, `assistant`, `tool call` or `tool`."""
    text: str


@dataclass(frozen=True, repr=False)
class Prompt:
    """One request to a model. `"passage" in prompt` looks through all of it, and ignores spacing."""

    body: dict[str, Any]
    """The request's JSON, as it was sent."""

    @classmethod
    def of(cls, body: bytes) -> "Prompt":
        return cls(next(iter(objects(body)), {}))

    @property
    def messages(self) -> list[Message]:
        body = self.body
        opening = [{"role": "system", "content": body.get(name)} for name in ("system", "instructions")]
        items = [*opening, *_listed(body.get("messages") or body.get("input"))]
        return [message for item in items for message in _messages_in(item, "user")]

    @property
    def tools(self) -> list[str]:
        """The names of the tools that the model was offered."""
        offered = (_table(tool) for tool in _listed(self.body.get("tools")))
        return [str(_table(tool.get("function", tool)).get("name", "")) for tool in offered]

    def said_by(self, *roles: str) -> str:
        """The text of the messages with these roles."""
        return "\n".join(message.text for message in self.messages if message.role in roles)

    def __contains__(self, text: str) -> bool:
        sent = " ".join(" ".join(strings_in(self.body)).split())
        wanted = " ".join(text.split())
        # A program may put a passage into its prompt as JSON.
        forms = (wanted, json.dumps(text)[1:-1], json.dumps(text, ensure_ascii=False)[1:-1])
        return any(form in sent for form in forms)

    def __repr__(self) -> str:
        return "\n".join(f"{role}: {text}" for role, text in self.messages)


def conversation(calls: Iterable[tuple[str, bytes, int, bytes]]) -> list[tuple[str, str]]:
    """Calls as one talk to read. Each call is its path, its body, and the status and body of its reply."""
    shown: list[Message] = []
    earlier: list[Message] = []
    for path, body, status, reply in calls:
        messages = Prompt.of(body).messages
        if route_of(path) == "embeddings":
            shown.append(Message("embedding", "\n".join(text for _, text in messages)[:_LONGEST_EMBEDDED]))
        elif route_of(path) in ROUTES:
            new = messages[len(earlier) :]
            if earlier and messages[: len(earlier)] == earlier:
                # A request repeats all that came before it, with the last reply.
                new = list(itertools.dropwhile(lambda each: each.role in ("assistant", "tool call"), new))
                shown += new or [Message("again", "The same prompt was sent again.")]
            else:
                shown += messages
            shown += answer_in(status, reply)
            earlier = messages
    return [(role, text.encode(errors="replace").decode()) for role, text in shown[:_MOST_MESSAGES]]


def answer_in(status: int, reply: bytes) -> list[Message]:
    """What a reply says, whole or streamed, with a last line if it failed or was cut off."""
    reading = Reading().read(reply)
    if status >= 300 or reading.error is not None:
        return [Message("error", f"{status} {(reading.error or {}).get('message', '')}".strip())]
    said: defaultdict[tuple[str, Any], str] = defaultdict(str)
    for event in objects(reply):
        for role, place, text in _pieces_in(event):
            said[role, place] += text
    messages = [Message(role, text) for (role, _), text in said.items() if text]
    return messages + [Message("error", "The reply was cut off.")] * reading.cut_off


def _pieces_in(event: dict[str, Any]) -> Iterator[tuple[str, Any, str]]:
    """Pieces of text, each with the role and the place of the message that it belongs to."""
    for choice in map(_table, _listed(event.get("choices"))[:1]):
        part = _table(choice.get("message") or choice.get("delta"))
        yield "assistant", 0, "".join(text for _, text in _messages_in(part.get("content"), "assistant"))
        for number, call in enumerate(map(_table, _listed(part.get("tool_calls")))):
            yield "tool call", call.get("index", number), _call(_table(call.get("function")))
    block, delta = _table(event.get("content_block")), _table(event.get("delta"))
    if block.get("type") == "tool_use":
        yield "tool call", event.get("index"), f"{block.get('name')} "
    yield "assistant", event.get("index"), str(delta.get("text", ""))
    yield "tool call", event.get("index"), str(delta.get("partial_json", ""))
    # The last event of a streamed response repeats all of it.
    whole = _table(event.get("response", event))
    parts = _messages_in(whole.get("output") or whole.get("content"), "assistant")
    for number, (role, text) in enumerate(parts):
        yield role, number, text


def _messages_in(item: Any, role: str) -> Iterator[Message]:
    if isinstance(item, str) and item:
        yield Message(role, item)
    elif isinstance(item, list):
        for part in item:
            yield from _messages_in(part, role)
    elif isinstance(item, dict):
        kind = item.get("type")
        if "role" in item:
            role = {"developer": "system", "function": "tool"}.get(str(item["role"]), str(item["role"]))
            yield from _messages_in([item.get("content"), item.get("tool_calls")], role)
        elif kind in _TEXT_TYPES:
            yield from _messages_in(item.get("text"), role)
        elif kind in ("function", "function_call", "tool_use"):
            yield Message("tool call", _call(_table(item.get("function", item))))
        elif kind in ("function_call_output", "tool_result"):
            yield from _messages_in(item.get("output") or item.get("content"), "tool")
        elif kind not in ("reasoning", "thinking", "redacted_thinking"):
            yield Message(role, f"[{kind}]")


def _call(call: dict[str, Any]) -> str:
    arguments = call.get("arguments", call.get("input")) or ""
    text = arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False)
    return f"{call['name']} {text}" if call.get("name") else text


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value] if value else []


def _table(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}
