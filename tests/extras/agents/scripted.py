"""Scripted model endpoints on loopback, in the three wire formats."""

import contextlib
import json
from random import Random

import pytest

import reviewkit as rk
from reviewkit import Endpoint, Reply
from reviewkit.extras.models import client

KEY = rk.planted_key(Random(1))
ROUTES = {"chat": "/v1/chat/completions", "responses": "/v1/responses", "anthropic": "/v1/messages"}
NO_CREDIT = Reply(
    {
        "type": "error",
        "error": {"type": "invalid_request_error", "message": "Your credit balance is too low."},
    },
    400,
)


def model_reply(wire, text, cut_off=False, taken=7):
    """A reply that used 7 tokens in and 3 out."""
    usage = {"input_tokens": taken, "output_tokens": 3}
    if wire == "responses":
        output = [{"type": "reasoning"}, {"content": [{"type": "output_text", "text": text}]}]
        status = "incomplete" if cut_off else "completed"
        return Reply({"output": output, "status": status, "error": None, "usage": usage})
    if wire == "anthropic":
        stop = "max_tokens" if cut_off else "end_turn"
        return Reply({"content": [{"type": "text", "text": text}], "stop_reason": stop, "usage": usage})
    choice = {"message": {"content": text}, "finish_reason": "length" if cut_off else "stop"}
    return Reply({"choices": [choice], "usage": {"prompt_tokens": taken, "completion_tokens": 3}})


def event(data):
    name = f"event: {data['type']}\n" if "type" in data else ""
    return f"{name}data: {json.dumps(data)}\n\n"


def model_events(wire, words, counted=True):
    """A stream that used 7 tokens in and 3 out, as the events up to its first word and those after."""
    if wire == "chat":
        chunks = [{"choices": [{"index": 0, "delta": {"content": word}}], "usage": None} for word in words]
        chunks.append({"choices": [{"index": 0, "delta": {}, "finish_reason": "stop"}]})
        chunks += [{"choices": [], "usage": {"prompt_tokens": 7, "completion_tokens": 3}}] * counted
        return [event(chunks[0])], [*map(event, chunks[1:]), "data: [DONE]\n\n"]
    if wire == "responses":
        start = [{"type": "response.created", "response": {"status": "in_progress", "error": None}}]
        deltas = [{"type": "response.output_text.delta", "delta": word} for word in words]
        whole = {"status": "completed", "usage": {"input_tokens": 7, "output_tokens": 3}}
        end = [{"type": "response.completed", "response": whole}]
    else:
        usage = {"input_tokens": 3, "cache_read_input_tokens": 4, "output_tokens": 1}
        start = [
            {"type": "message_start", "message": {"role": "assistant", "content": [], "usage": usage}},
            {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
        ]
        deltas = [
            {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": word}}
            for word in words
        ]
        end = [
            {"type": "content_block_stop", "index": 0},
            {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 3}},
            {"type": "message_stop"},
        ]
    return [*map(event, start + deltas[:1])], [*map(event, deltas[1:] + end)]


def streamed(*parts):
    """A stream of lists of events. A function among them is called when its turn comes."""

    def pieces():
        for part in parts:
            if callable(part):
                part()
            else:
                yield from part

    return Reply(pieces(), headers={"content-type": "text/event-stream; charset=utf-8"})


def in_turn(*replies):
    """A script that gives each reply once, and the last for ever."""
    waiting = list(replies)
    return lambda request: waiting.pop(0) if len(waiting) > 1 else waiting[0]


@contextlib.contextmanager
def serving(endpoint):
    endpoint.reservation.listen()
    stop = endpoint.serve(endpoint.reservation)
    try:
        yield endpoint
    finally:
        stop()


@contextlib.contextmanager
def model(script, wire="chat"):
    """A scripted endpoint, which the environment names as the real one. Retries do not pause."""
    with serving(Endpoint(script)) as endpoint, pytest.MonkeyPatch.context() as patch:
        patch.setattr(client, "_PAUSES", [0] * len(client._PAUSES))
        patch.setenv("MODEL_BASE_URL", endpoint.url + "/v1")
        patch.setenv("MODEL_API_KEY", KEY)
        patch.setenv("MODEL_API", wire)
        yield endpoint
