"""Putting a scripted model on loopback, in place of the real endpoint."""

import contextlib
import json
from random import Random

import pytest

import reviewkit as rk
from reviewkit import Endpoint, Reply
from reviewkit.extras.models import client
from reviewkit.extras.models.speaking import Speech, Turn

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
    return Speech(Turn(text or "", cut_off=cut_off, tokens=(taken, 3)), {}).reply(wire)


def event(data):
    name = f"event: {data['type']}\n" if "type" in data else ""
    return f"{name}data: {json.dumps(data)}\n\n"


def model_events(wire, words, counted=True):
    """A stream that used 7 tokens in and 3 out, as the events up to its first word and those after."""
    speech = Speech(Turn("".join(words), tokens=(7, 3)), {"stream_options": {"include_usage": counted}})
    events = speech.events(wire)
    first = next(place for place, each in enumerate(events) if words[0].strip() in each)
    return events[: first + 1], events[first + 1 :]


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
    endpoint = script if isinstance(script, Endpoint) else Endpoint(script)
    with serving(endpoint), pytest.MonkeyPatch.context() as patch:
        patch.setattr(client, "_PAUSES", [0] * len(client._PAUSES))
        patch.setenv("MODEL_BASE_URL", endpoint.url + "/v1")
        patch.setenv("MODEL_API_KEY", KEY)
        patch.setenv("MODEL_API", wire)
        yield endpoint
