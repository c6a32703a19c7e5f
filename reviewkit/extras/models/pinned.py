"""Asking the cohort's model for a reply that is not stored yet."""

import ipaddress
import json
import os
import re
import threading
from collections.abc import Mapping
from typing import Any
from urllib.parse import urlsplit

from reviewkit.errors import EndpointError, InputError
from reviewkit.extras.models.client import ModelClient, RetryPolicy
from reviewkit.extras.models.outages import TRY_LATER, Outage, reported_in
from reviewkit.extras.models.store import StoredReply
from reviewkit.extras.models.wires import Reading, Route, Wire, is_a_count
from reviewkit.graders.talks import ModelPin
from reviewkit.hosted import NoResponse, Response
from reviewkit.packet.manifest import ModelAllowance
from reviewkit.records import Usage

_RETRIES = 4
_SECONDS_FOR_A_REPLY = 600
_UNKNOWN_MODEL = re.compile(
    r"(?i)model_not_found|(?:invalid|unknown) model|model\b.{0,80} (?:not found|not exist)"
)
_UNSUPPORTED = re.compile(r"(?i)unsupported[_ ](?:param|value)|(?:not|n't) support")


class NotOffered(Exception):
    """The pinned model lacks something that the model which the work names may have."""


def host_of(base_url: str) -> str:
    """The machine that an endpoint is on. A local server may come back on another port."""
    host = urlsplit(base_url).hostname or ""
    try:
        return "localhost" if ipaddress.ip_address(host).is_loopback else host
    except ValueError:
        return host


def tokens_of(request: str, reply: StoredReply) -> int:
    """What counts against a limit: the tokens that were reported, or failing that a guess."""
    if not reply.usage.uncounted:
        return reply.usage.input_tokens + reply.usage.output_tokens
    is_stream = "event-stream" in reply.content_type
    return len(request) // 4 + (
        reply.body.count("data:") if is_stream else min(len(reply.body) // 4, len(request))
    )


class PinnedModel:
    """The real endpoint, for one candidate. It spends at most `ceiling`, and stops at its first outage."""

    def __init__(self, pin: ModelPin, ceiling: ModelAllowance | None = None) -> None:
        self.pin, self._ceiling = pin, ceiling
        self._calls = self._tokens = 0
        self._counting = threading.Lock()
        self.outage: EndpointError | None = None

    def ask(self, route: Route, request: dict[str, Any], headers: Mapping[str, str]) -> StoredReply:
        """A whole reply, even to a request for a stream, so that one that breaks off is never kept."""
        try:
            self._admit()
            reply = self._ask(self._client(route), route, request, headers)
        except EndpointError as outage:
            self.outage = self.outage or outage
            raise
        with self._counting:
            self._tokens += tokens_of(json.dumps(request), reply)
        return reply

    def _admit(self) -> None:
        with self._counting:
            if self.outage:
                raise self.outage
            if (most := self._ceiling) and (self._calls >= most.calls or self._tokens >= most.tokens):
                cause = "The work needs more of the model than one grading may spend on a candidate."
                raise EndpointError(cause, "What was paid for is kept, so grade again to go on.")
            self._calls += 1

    def _client(self, route: Route) -> ModelClient:
        base_url, key = (os.environ.get(name, "").strip() for name in ("MODEL_BASE_URL", "MODEL_API_KEY"))
        if not base_url:
            cause = "The model's reply to a request is not stored, and no endpoint is set."
            raise EndpointError(cause, "Set MODEL_BASE_URL and MODEL_API_KEY.")
        wire: Wire = "anthropic" if route == "anthropic" else "chat"
        try:
            client = ModelClient(base_url, key or "none", wire, _SECONDS_FOR_A_REPLY)
        except InputError as error:
            raise EndpointError(error.cause, error.next_step) from None
        if host_of(base_url) != self.pin.host:
            raise EndpointError(
                f"The cohort's model is at {self.pin.host}, and MODEL_BASE_URL names another machine.",
                "Correct it, since hidden inputs go only where the lead agreed.",
            )
        return client

    def _ask(
        self, client: ModelClient, route: Route, request: dict[str, Any], headers: Mapping[str, str]
    ) -> StoredReply:
        def send(body: dict[str, Any]) -> Response:
            data, patience = json.dumps(body).encode(), RetryPolicy(retries=_RETRIES)
            sent = {**headers, "content-type": "application/json"}
            return client.send("POST", client.path_of(route), sent, data, patience=patience, streams=True)

        # A chat stream reports its tokens only if it is asked to, and some servers refuse to be asked.
        options = request.get("stream_options") or {}
        adds_count = route == "chat" and request.get("stream") is True and options == {}
        response = send(request | {"stream_options": {"include_usage": True}}) if adds_count else None
        if response is None or response.status in (400, 422):
            response = send(request)
        if response.status >= 300:
            return _complaint(route, response)
        try:
            events = list(response.stream) if response.stream else [response.body]
        except NoResponse:
            raise Outage("The model endpoint broke off a stream.", TRY_LATER) from None
        reading = Reading()
        for event in events:
            reading.read(event)
        if outage := reported_in(reading):
            raise outage
        if not (reading.ended if response.stream else reading.begun):
            raise Outage("The model endpoint's reply was unfinished, or was not JSON.", TRY_LATER)
        if adds_count and response.stream:  # A caller that did not ask expects a choice in every event.
            events = [event for event in events if not is_a_count(event)]
        return _stored(response, b"".join(events), reading.usage)


def _complaint(route: Route, response: Response) -> StoredReply:
    """A fault in the request, such as a prompt that is too long, is a reply like any other."""
    said = response.body.decode(errors="replace")
    if response.status not in (400, 413, 422) or _UNKNOWN_MODEL.search(said):
        cause = f"The model endpoint answered a call for {route} with status {response.status}."
        raise Outage(cause, "Check that MODEL_BASE_URL serves the pinned model in that format.")
    if _UNSUPPORTED.search(said):
        raise NotOffered(said)
    return _stored(response, response.body, Usage(calls=1))


def _stored(response: Response, body: bytes, usage: Usage) -> StoredReply:
    kind, text = response.headers["content-type"], body.decode(errors="replace")
    return StoredReply(status=response.status, content_type=kind, body=text, usage=usage)
