"""A model's turn, and how each wire format says it, whole or as a stream."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from reviewkit.extras.models.wires import Wire
from reviewkit.graders.endpoints import Reply

_Json = dict[str, Any]

_ERRORS = {
    400: "invalid_request_error",
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    429: "rate_limit_error",
    529: "overloaded_error",
}


@dataclass(frozen=True)
class ToolCall:
    """A model's call of a tool. Text is sent as it stands, so it can be broken JSON."""

    name: str
    arguments: Mapping[str, Any] | str = "{}"

    @property
    def text(self) -> str:
        return self.arguments if isinstance(self.arguments, str) else json.dumps(dict(self.arguments))


@dataclass(frozen=True)
class Turn:
    """What a model says. With `cut_off`, it ends at the limit on its tokens."""

    text: str = ""
    tool_calls: Sequence[ToolCall] = ()
    cut_off: bool = False
    tokens: tuple[int, int] | None = None
    """To report as taken and given. By default there is one for every four characters."""


def error_reply(status: int, message: str, headers: Mapping[str, str] | None = None) -> Reply:
    """An error that both vendors' clients can read."""
    kind = _ERRORS.get(status, "api_error")
    error = {"type": kind, "message": message, "code": None, "param": None}
    return Reply({"type": "error", "error": error}, status, headers or {})


class Speech:
    """One turn, in answer to one request. `number` keeps the ids of a conversation apart."""

    def __init__(self, turn: Turn, request: _Json, number: int = 0) -> None:
        self._turn, self._request, self._number = turn, request, number
        self._model = request.get("model", "model")
        self._calls = {f"call_{number}_{place}": call for place, call in enumerate(turn.tool_calls)}
        said = turn.text + "".join(call.text for call in turn.tool_calls)
        self._taken, self._given = turn.tokens or (len(json.dumps(request)) // 4, len(said) // 4 + 1)

    def reply(self, wire: Wire) -> Reply:
        if not self._request.get("stream"):
            whole = {"chat": self._completion, "responses": self._response, "anthropic": self._message}
            return Reply(whole[wire]())
        return Reply("".join(self.events(wire)), headers={"content-type": "text/event-stream; charset=utf-8"})

    def events(self, wire: Wire) -> list[str]:
        if wire == "chat":
            return [*(f"data: {json.dumps(chunk)}\n\n" for chunk in self._chunks()), "data: [DONE]\n\n"]
        if wire == "responses":
            events = [each | {"sequence_number": n} for n, each in enumerate(self._response_events())]
        else:
            events = list(self._message_events())
        return [f"event: {each['type']}\ndata: {json.dumps(each)}\n\n" for each in events]

    # OpenAI's chat completions

    def _completion(self) -> _Json:
        calls = [
            {"id": id, "type": "function", "function": {"name": call.name, "arguments": call.text}}
            for id, call in self._calls.items()
        ]
        message: _Json = {"role": "assistant", "content": self._turn.text or (None if calls else "")}
        message |= {"tool_calls": calls} if calls else {}
        reason = "length" if self._turn.cut_off else "tool_calls" if calls else "stop"
        usage = {"prompt_tokens": self._taken, "completion_tokens": self._given}
        return {
            "id": f"chatcmpl-{self._number}",
            "object": "chat.completion",
            "created": 0,
            "model": self._model,
            "choices": [{"index": 0, "message": message, "finish_reason": reason}],
            "usage": usage | {"total_tokens": self._taken + self._given},
        }

    def _chunks(self) -> Iterator[_Json]:
        whole: _Json = self._completion() | {"object": "chat.completion.chunk"}
        deltas: list[_Json] = [{"role": "assistant", "content": ""}]
        deltas += [{"content": piece} for piece in _pieces(self._turn.text)]
        for index, (id, call) in enumerate(self._calls.items()):
            opening = {"id": id, "type": "function", "function": {"name": call.name, "arguments": ""}}
            parts: list[_Json] = [opening, *({"function": {"arguments": it}} for it in _pieces(call.text))]
            deltas += [{"tool_calls": [{"index": index, **part}]} for part in parts]
        for delta in [*deltas, {}]:
            reason = None if delta else whole["choices"][0]["finish_reason"]
            yield whole | {"choices": [{"index": 0, "delta": delta, "finish_reason": reason}], "usage": None}
        options = self._request.get("stream_options")
        if isinstance(options, dict) and options.get("include_usage"):
            yield whole | {"choices": []}

    # OpenAI's responses

    def _response(self) -> _Json:
        status = "incomplete" if self._turn.cut_off else "completed"
        output: list[_Json] = []
        if self._turn.text or not self._calls:
            content = [{"type": "output_text", "text": self._turn.text, "annotations": []}]
            output += [
                {"type": "message", "id": f"msg_{self._number}", "role": "assistant", "content": content}
            ]
        for id, call in self._calls.items():
            names = {"id": f"fc_{id}", "call_id": id, "name": call.name}
            output.append({"type": "function_call", **names, "arguments": call.text})
        return {
            "id": f"resp_{self._number}",
            "object": "response",
            "created_at": 0,
            "model": self._model,
            "status": status,
            "error": None,
            "incomplete_details": {"reason": "max_output_tokens"} if self._turn.cut_off else None,
            "output": [item | {"status": status} for item in output],
            "parallel_tool_calls": True,
            "tool_choice": "auto",
            "tools": [],
            "usage": {
                "input_tokens": self._taken,
                "input_tokens_details": {"cached_tokens": 0},
                "output_tokens": self._given,
                "output_tokens_details": {"reasoning_tokens": 0},
                "total_tokens": self._taken + self._given,
            },
        }

    def _response_events(self) -> Iterator[_Json]:
        whole = self._response()
        begun: _Json = {"status": "in_progress", "output": [], "usage": None, "incomplete_details": None}
        yield {"type": "response.created", "response": whole | begun}
        for index, item in enumerate(whole["output"]):
            is_text = item["type"] == "message"
            blank: _Json = {"content": []} if is_text else {"arguments": ""}
            empty = item | {"status": "in_progress"} | blank
            yield {"type": "response.output_item.added", "output_index": index, "item": empty}
            for event in _text_events(item["content"][0]) if is_text else _argument_events(item):
                yield event | {"item_id": item["id"], "output_index": index}
            yield {"type": "response.output_item.done", "output_index": index, "item": item}
        yield {"type": f"response.{whole['status']}", "response": whole}

    # Anthropic's messages

    def _message(self) -> _Json:
        content: list[_Json] = [{"type": "text", "text": self._turn.text}] if self._turn.text else []
        content += [
            {"type": "tool_use", "id": id, "name": call.name, "input": _decoded(call.text)}
            for id, call in self._calls.items()
        ]
        reason = "max_tokens" if self._turn.cut_off else "tool_use" if self._calls else "end_turn"
        return {
            "id": f"msg_{self._number}",
            "type": "message",
            "role": "assistant",
            "model": self._model,
            "content": content,
            "stop_reason": reason,
            "stop_sequence": None,
            "usage": {"input_tokens": self._taken, "output_tokens": self._given},
        }

    def _message_events(self) -> Iterator[_Json]:
        whole = self._message()
        begun = {"content": [], "stop_reason": None, "usage": whole["usage"] | {"output_tokens": 1}}
        yield {"type": "message_start", "message": whole | begun}
        for index, block in enumerate(whole["content"]):
            if block["type"] == "text":
                empty = block | {"text": ""}
                deltas = [{"type": "text_delta", "text": piece} for piece in _pieces(block["text"])]
            else:
                empty, pieces = block | {"input": {}}, _pieces(self._calls[block["id"]].text)
                deltas = [{"type": "input_json_delta", "partial_json": piece} for piece in pieces]
            yield {"type": "content_block_start", "index": index, "content_block": empty}
            yield from ({"type": "content_block_delta", "index": index, "delta": each} for each in deltas)
            yield {"type": "content_block_stop", "index": index}
        ending = {"stop_reason": whole["stop_reason"], "stop_sequence": None}
        yield {"type": "message_delta", "delta": ending, "usage": {"output_tokens": self._given}}
        yield {"type": "message_stop"}


def _text_events(part: _Json) -> Iterator[_Json]:
    place = {"content_index": 0, "logprobs": []}
    yield {"type": "response.content_part.added", "content_index": 0, "part": part | {"text": ""}}
    for piece in _pieces(part["text"]):
        yield {"type": "response.output_text.delta", "delta": piece, **place}
    yield {"type": "response.output_text.done", "text": part["text"], **place}
    yield {"type": "response.content_part.done", "content_index": 0, "part": part}


def _argument_events(call: _Json) -> Iterator[_Json]:
    kind = "response.function_call_arguments"
    yield from ({"type": f"{kind}.delta", "delta": piece} for piece in _pieces(call["arguments"]))
    yield {"type": f"{kind}.done", "name": call["name"], "arguments": call["arguments"]}


def _pieces(text: str) -> list[str]:
    return re.findall(r"\S+\s*|\s+", text)


def _decoded(arguments: str) -> Any:
    """A whole message of Anthropic's cannot carry broken JSON. There, such a call has no arguments."""
    try:
        return json.loads(arguments)
    except ValueError:
        return {}
