"""A sandbox's way to a real model: the relay holds the key, caps the calls and counts the tokens."""

import contextlib
import re
import secrets
import socket
import threading
from collections.abc import Callable

from reviewkit.agents.client import ModelClient, usage_in
from reviewkit.errors import EndpointError
from reviewkit.graders.endpoints import Endpoint, Reply, Request
from reviewkit.records import Usage

_PASSED_HEADERS = ("accept", "content-type", "anthropic-version", "anthropic-beta", "openai-beta")
# No escapes, and no segment that starts with a dot: servers differ in how they would resolve them.
_PLAIN_TARGET = re.compile(r"(?:/[\w~:@-][\w~:@.-]*)*/?(?:\?[\w~:@.,%&=+-]*)?", re.ASCII)


class Relay(Endpoint):
    """Forwards a sandbox's calls to `client`. Give the sandbox `base_url` and the stand-in `key`.

    Tokens are known only from a reply, so the call that crosses `most_tokens` is the last.
    """

    def __init__(self, client: ModelClient, most_calls: int, most_tokens: int | None = None) -> None:
        super().__init__(self._relay)
        self._client, self._most_calls, self._most_tokens = client, most_calls, most_tokens
        self._counting = threading.Lock()
        # Under a token cap calls take turns, or many could start before the first is counted.
        self._turn = contextlib.nullcontext() if most_tokens is None else threading.Lock()
        self._run_ended = False
        self._waiting = 0
        self.key = f"stand-in-{secrets.token_hex(12)}"
        self.base_url = self.url + client.base_path
        self.usage = Usage()
        self.answered = 0
        """Calls that the real endpoint answered with success."""
        self.failure: str | None = None
        """A fixed sentence, once the real endpoint has failed."""
        self.exhausted = False
        """Whether a call was refused at a cap."""

    def serve(self, listener: socket.socket) -> Callable[[], None]:
        self._run_ended = False
        stop_serving = super().serve(listener)

        def stop() -> None:
            self._run_ended = True
            if self._waiting and not self.answered:
                self.failure = self.failure or "The model endpoint had not answered when the run ended."
            stop_serving()

        return stop

    def _relay(self, request: Request) -> Reply:
        offered = (request.header("authorization"), request.header("x-api-key"))
        if offered[0] != f"Bearer {self.key}" and offered[1] != self.key:
            return _refusal(401, "Send MODEL_API_KEY as a bearer token, or as x-api-key.")
        if request.method not in ("GET", "POST"):
            return _refusal(405, "Only GET and POST are relayed.")
        path = request.path.partition("?")[0]
        if not (
            _PLAIN_TARGET.fullmatch(request.path) and f"{path}/".startswith(f"{self._client.base_path}/")
        ):
            return _refusal(404, "Only plain paths under MODEL_BASE_URL are relayed.")
        with self._turn:
            if not self._reserve_call():
                return _refusal(402, "This run has used up its budget for the model.")
            try:
                return self._forward(request)
            finally:
                with self._counting:
                    self._waiting -= 1

    def _reserve_call(self) -> bool:
        with self._counting:
            tokens = self.usage.input_tokens + self.usage.output_tokens
            out_of_tokens = self._most_tokens is not None and tokens >= self._most_tokens
            self.exhausted |= out_of_tokens or self.usage.calls >= self._most_calls
            if self.exhausted or self._run_ended:
                return False
            self.usage += Usage(calls=1)
            self._waiting += 1
            return True

    def _forward(self, request: Request) -> Reply:
        values = {name: request.header(name) or "" for name in _PASSED_HEADERS}
        # A header that cannot be sent would look like a failure of the endpoint.
        headers = {name: value.strip() for name, value in values.items() if re.fullmatch(r"[ -~]+", value)}
        try:
            response = self._client.send(request.method, request.path, headers, request.body)
        except EndpointError as error:
            self.failure = self.failure or error.cause
            return _refusal(502, error.cause)
        if response.status < 300:
            with self._counting:
                self.answered += 1
                self.usage += usage_in(response).replace(calls=0)
        return Reply(response.body, response.status, response.headers)


def _refusal(status: int, message: str) -> Reply:
    # The vendors' clients obey this header, and the relay has done any retrying already.
    return Reply({"error": {"type": "relay", "message": message}}, status, {"x-should-retry": "false"})
