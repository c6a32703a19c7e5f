"""One call through the relay: what is asked, what it may cost, and what has come of it."""

import json
import re
import time

from reviewkit.extras.models.wires import ROUTES, Reading, objects
from reviewkit.graders.endpoints import Request
from reviewkit.pins import digest_bytes
from reviewkit.records import Usage

_PASSED_HEADERS = ("accept", "content-type", "anthropic-version", "anthropic-beta", "openai-beta")
_ASIDE = re.compile(r"/(?:models(?:/[^:]*)?|count_tokens|input_tokens)/?$")
_LIMITS = ("max_tokens", "max_completion_tokens", "max_output_tokens")
_LONGEST_REPLY = 128_000
_BYTES_IN_A_TOKEN = 4


def passed_headers(request: Request) -> dict[str, str]:
    values = {name: request.header(name) or "" for name in _PASSED_HEADERS}
    # A header that cannot be sent would look like a failure of the endpoint.
    return {name: text.strip() for name, text in values.items() if re.fullmatch(r"[ -~]+", text)}


class RelayedCall:
    def __init__(self, request: Request) -> None:
        path, asked = request.path.partition("?")[0], next(iter(objects(request.body)), {})
        self.headers = passed_headers(request)
        self.is_aside = bool(_ASIDE.search(path))
        """It lists models or counts tokens, and so runs no model."""
        self.is_known_route = request.method == "POST" and path.endswith(tuple(ROUTES.values()))
        conversation = asked.get("messages") or asked.get("input")
        self.question = digest_bytes(json.dumps(conversation).encode() if conversation else request.body)
        """The same for an agent's own retry, streamed or not."""
        limit = next((asked[name] for name in _LIMITS if type(asked.get(name)) is int), _LONGEST_REPLY)
        self.most_tokens = len(request.body) + max(limit, 0)

        self.body_with_usage: bytes | None = None
        """For a chat stream, which reports its tokens only if it is asked to."""
        options = asked.get("stream_options") or {}
        is_chat_stream = path.endswith("/completions") and asked.get("stream") is True
        if is_chat_stream and isinstance(options, dict) and not options.get("include_usage"):
            with_usage = asked | {"stream_options": options | {"include_usage": True}}
            self.body_with_usage = json.dumps(with_usage).encode()

        self.reading = Reading()
        self.is_open = True
        self.is_refused = False
        self.failed_tries = Usage()
        self.heard_at = time.monotonic()
        self._guess = len(request.body) // _BYTES_IN_A_TOKEN

    def hear(self, data: bytes, is_event: bool) -> None:
        self.reading.read(data)
        self._guess += 1 if is_event else len(data) // _BYTES_IN_A_TOKEN
        if self.reading.begun:
            self.heard_at = time.monotonic()

    @property
    def usage(self) -> Usage:
        if self.is_refused or self.is_aside:
            return Usage(calls=1) + self.failed_tries
        usage = self.reading.usage + self.failed_tries
        # A stream that was left unfinished has reported only a part of its tokens.
        return usage if self.reading.ended else usage.replace(uncounted=1)

    @property
    def charge(self) -> int:
        """What counts against the budget: the tokens that were reported, or failing that a guess."""
        usage = self.usage
        return max(usage.input_tokens + usage.output_tokens, self._guess if usage.uncounted else 0)
