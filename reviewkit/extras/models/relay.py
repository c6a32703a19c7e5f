"""A sandbox's way to a real model: the relay holds the key, caps the calls and counts the tokens."""

import functools
import math
import re
import secrets
import socket
import threading
import time
from collections.abc import Callable, Generator
from contextlib import closing
from dataclasses import replace

from reviewkit.extras.models.calls import RelayedCall
from reviewkit.extras.models.client import MOST_RETRIES, ModelClient, RetryPolicy
from reviewkit.extras.models.outages import TRY_LATER, Outage, reported_in
from reviewkit.extras.models.wires import is_a_count
from reviewkit.graders.endpoints import Endpoint, Reply, Request
from reviewkit.hosted import NoResponse, Response
from reviewkit.records import Usage

# No escapes, and no segment that starts with a dot: servers differ in how they would resolve them.
_PLAIN_TARGET = re.compile(r"(?:/[\w~:@-][\w~:@.-]*)*/?(?:\?[\w~:@.,%&=+-]*)?", re.ASCII)


class Relay(Endpoint):
    """Forwards a sandbox's calls to `client`. Give the sandbox `base_url` and the stand-in `key`.

    Tokens are known only from a reply, so the call that crosses `most_tokens` is the last. No retry waits
    past `seconds` from the start of a run. `on_usage` is told the total whenever a call starts or ends.
    """

    def __init__(
        self,
        client: ModelClient,
        most_calls: int,
        most_tokens: int | None = None,
        *,
        seconds: float | None = None,
        on_usage: Callable[[Usage], None] = lambda usage: None,
    ) -> None:
        super().__init__(self._relay)
        self._client, self._seconds, self._on_usage = client, seconds, on_usage
        self._most_calls, self._most_tokens = most_calls, math.inf if most_tokens is None else most_tokens
        self._changed = threading.Condition()
        self._calls: list[RelayedCall] = []
        self._outages: dict[str, Outage] = {}
        self._run_ended = threading.Event()
        self._deadline: float | None = None
        self.key = f"stand-in-{secrets.token_hex(12)}"
        self.base_url = self.url + client.base_path
        self.exhausted = False
        """Whether a call was refused at a cap."""
        self.rejection: tuple[int, bytes] | None = None
        """The status and body of the endpoint's complaint, if the last call met one."""
        self.cut_off = False
        """Whether the last reply ended at the limit on its tokens."""
        self.waited = 0.0
        """Seconds that retries took."""
        self.silence = 0.0
        """When the run ended, the seconds for which a call had been waiting to hear from the endpoint."""

    @property
    def usage(self) -> Usage:
        return sum((call.usage for call in self._calls), Usage())

    @property
    def asked(self) -> int:
        """Calls that were for a model, unlike one that lists the models."""
        return sum(not call.is_aside for call in self._calls)

    @property
    def answered(self) -> int:
        """Those that the real endpoint answered with success."""
        heard = (call.reading for call in self._calls if not call.is_aside)
        return sum(reading.begun and reading.error is None for reading in heard)

    @property
    def outage(self) -> Outage | None:
        """The first failure of the real endpoint that no retry, ours or the caller's, has made good."""
        return next(iter(list(self._outages.values())), None)

    @property
    def failure(self) -> str | None:
        """The cause of that failure, in a sentence that quotes nothing."""
        return outage.cause if (outage := self.outage) else None

    def serve(self, listener: socket.socket) -> Callable[[], None]:
        self._run_ended = threading.Event()
        self._deadline = time.monotonic() + self._seconds if self._seconds else None
        stop_serving = super().serve(listener)

        def stop() -> None:
            with self._changed:
                # A caller may leave at the last word, just before the count of tokens comes.
                self._changed.wait_for(lambda: not any(call.reading.ended for call in self._open()), 1)
                waiting = [call for call in self._open() if not (call.is_aside or call.reading.ended)]
                self.silence = max((time.monotonic() - call.heard_at for call in waiting), default=0)
                if waiting and not self.answered:
                    cause = "The model endpoint had not answered when the run ended."
                    self._outages.setdefault("", Outage(cause, "Allow more time, or try again later."))
                self._run_ended.set()
                self._changed.notify_all()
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
        if not self._admit(call := RelayedCall(request)):
            return _refusal(402, "This run has used up its budget for the model.")
        try:
            response = self._send(call, request)
        except Outage as outage:
            self._note(call, outage)
            call.is_refused = not self._run_ended.is_set()
            self._close(call)
            return _refusal(502, outage.cause)
        if response.stream:
            next(events := self._pass_on(call, response.stream))  # Once started, it is sure to clean up.
            return Reply(events, response.status, response.headers)
        self._take_whole(call, response)
        return Reply(response.body, response.status, response.headers)

    def _open(self) -> list[RelayedCall]:
        return [call for call in self._calls if call.is_open]

    def _admit(self, call: RelayedCall) -> bool:
        def committed() -> int:
            return sum(each.most_tokens if each.is_open else each.charge for each in self._calls)

        with self._changed:
            # Near the cap calls take turns, or many could start before the first is counted.
            self._changed.wait_for(
                lambda: committed() < self._most_tokens or not self._open() or self._run_ended.is_set()
            )
            if self._run_ended.is_set():
                return False
            self.exhausted |= committed() >= self._most_tokens or len(self._calls) >= self._most_calls
            if not self.exhausted:
                call.heard_at = time.monotonic()
                self._calls.append(call)
                self._on_usage(self.usage)
            return not self.exhausted

    def _send(self, call: RelayedCall, request: Request) -> Response:
        first_failure: list[float] = []

        def on_retry(outage: Outage) -> None:
            self._note(call, outage)
            first_failure.append(time.monotonic())

        patience = RetryPolicy(deadline=self._deadline, stop=self._run_ended, on_retry=on_retry)
        if not (call.is_aside or self.outage):
            patience = replace(patience, retries=MOST_RETRIES)
        send = functools.partial(
            self._client.send, request.method, request.path, call.headers, patience=patience, streams=True
        )
        try:
            response = send(call.body_with_usage or request.body)
            if call.body_with_usage and response.status in (400, 422):  # Some servers refuse the option.
                call.body_with_usage = None
                response = send(request.body)
            return response
        finally:
            self.waited += time.monotonic() - first_failure[0] if first_failure else 0

    def _take_whole(self, call: RelayedCall, response: Response) -> None:
        self._outages.pop(call.question, None)
        call.is_refused = response.status >= 300
        if not call.is_refused:
            call.hear(response.body, is_event=False)
            kind = response.headers["content-type"]
            if call.is_known_route and not call.reading.begun and re.search("json|html", kind):
                self._note(call, Outage("The model endpoint's reply is not JSON.", TRY_LATER))
            call.reading.begun = call.reading.ended = True
        if not call.is_aside:
            self.rejection = (response.status, response.body) if call.is_refused else None
        self._close(call)

    def _pass_on(
        self, call: RelayedCall, events: Generator[bytes, None, None]
    ) -> Generator[bytes, None, None]:
        """Each event as it comes. A stream that breaks off is broken off for the caller too."""
        self._outages.pop(call.question, None)
        self.rejection, reading, broke_off = None, call.reading, False
        try:
            with closing(events):
                yield b""
                for event in events:
                    call.hear(event, is_event=True)
                    if outage := reported_in(reading):  # Noted first, since the caller may ask again at once.
                        self._outages[call.question] = outage
                        yield event
                        return
                    # A caller that did not ask for the count expects a choice in every event.
                    if not (call.body_with_usage and is_a_count(event)):
                        yield event
            broke_off = call.is_known_route and not reading.ended
        except NoResponse:
            broke_off = not reading.ended
        finally:
            if broke_off:
                self._note(call, Outage("The model endpoint broke off a stream.", TRY_LATER))
            self._close(call)
        if broke_off:
            raise ConnectionAbortedError

    def _note(self, call: RelayedCall, outage: Outage) -> None:
        if not (call.is_aside or self._run_ended.is_set()):
            self._outages[call.question] = outage
            call.failed_tries += outage.usage

    def _close(self, call: RelayedCall) -> None:
        with self._changed:
            call.is_open = False
            self.cut_off = call.reading.cut_off if call.reading.begun and not call.is_aside else self.cut_off
            self._changed.notify_all()
            self._on_usage(self.usage)


def _refusal(status: int, message: str) -> Reply:
    # The vendors' clients obey this header, and the relay has done any retrying already.
    return Reply({"error": {"type": "relay", "message": message}}, status, {"x-should-retry": "false"})
