"""The one client for a real model endpoint, which serves the relay, the judge and drafting."""

import json
import os
import random
import re
import threading
import time
from collections.abc import Callable, Generator, Mapping
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any, cast
from urllib.parse import urlsplit

from reviewkit.errors import EndpointError, InputError
from reviewkit.extras.models import wires
from reviewkit.extras.models.outages import TRY_LATER, Outage, outage_in, quoted
from reviewkit.extras.models.wires import PATHS, ROUTES, Reading, Wire
from reviewkit.hosted import NoResponse, Response, exchange
from reviewkit.records import Usage, suggest

MASKED_KEY = "[credential]"

_PAUSES: tuple[float, ...] = (0.5, 1, 2, 4, 8, 8, 8, 8)
"""Seconds before each retry. These, the two retries and the longest wait are the official clients'."""
_RETRIES = 2
MOST_RETRIES = len(_PAUSES)
_LONGEST_WAIT = 120
_LARGEST_REPLY = 64 << 20
_SHORTEST_KEY = 8
"""A local server takes any word for a key, and masking one as short as `x` would garble its replies."""
_CHECK_SETTINGS = "Check MODEL_BASE_URL, MODEL_API_KEY, MODEL_API and the model's name."


@dataclass(frozen=True)
class Completion:
    text: str
    cut_off: bool
    usage: Usage
    prompt_cut: bool = False
    """Whether the server counted too few tokens to have read the whole question."""


@dataclass(frozen=True)
class RetryPolicy:
    """How hard to try."""

    retries: int = _RETRIES
    """More than the usual two, where giving up would waste the calls before this one."""
    deadline: float | None = None
    """On the monotonic clock. No wait goes past it."""
    stop: threading.Event = field(default_factory=threading.Event)
    on_retry: Callable[[Outage], None] = lambda outage: None


class ModelClient:
    """A model endpoint and its key. `timeout` is the most seconds for a reply, or for a gap in a stream."""

    def __init__(self, base_url: str, key: str, wire: Wire = "chat", timeout: float = 120) -> None:
        if wire not in ROUTES:
            raise InputError(f"MODEL_API is {wire!r}, which is not known.", suggest(wire, list(ROUTES)))
        if not re.fullmatch(r"(?i)https?://(?:[\w.-]+|\[[0-9a-f:.]+\])(?::\d+)?(?:[/?]\S*)?", base_url):
            raise InputError(
                "MODEL_BASE_URL is not a plain http(s) URL.",
                "Write it as https://host/v1, with the key in MODEL_API_KEY.",
            )
        if not re.fullmatch(r"[!-~]+", key):
            raise InputError("MODEL_API_KEY holds a space or an odd character.", "Copy the key again.")
        self._base, self._key = urlsplit(base_url), key
        forms = (rf"(?:\\?{re.escape(each)}|(?i:\\u00|%)(?i:{ord(each):x}))" for each in key)
        self._key_forms = re.compile("".join(forms).encode())
        self._was_reached = False
        self.base_path = self._base.path.rstrip("/")
        self.wire, self.timeout = wire, timeout

    @classmethod
    def from_environment(cls) -> "ModelClient | None":
        """From MODEL_BASE_URL, MODEL_API_KEY and perhaps MODEL_API. None unless the first two are set."""
        base_url, key, named = (
            os.environ.get(name, "").strip() for name in ("MODEL_BASE_URL", "MODEL_API_KEY", "MODEL_API")
        )
        first = named.partition(",")[0].strip() or "chat"
        return cls(base_url, key, cast(Wire, first)) if base_url and key else None

    def __repr__(self) -> str:
        return f"<ModelClient {self._base.netloc}: {self.wire}>"

    def complete(
        self, model: str, system: str, user: str, max_tokens: int, temperature: float | None = None
    ) -> Completion:
        """Ask one question."""
        request = {"model": model, **wires.question(self.wire, system, user, max_tokens)}
        if temperature is not None:
            request["temperature"] = temperature
        response = self._post(request)
        if response.status == 400 and b"max_completion_tokens" in response.body and self.wire == "chat":
            # Newer hosted models insist on this name, which many local servers do not know.
            request["max_completion_tokens"] = request.pop("max_tokens")
            response = self._post(request)
        if response.status != 200:
            said = quoted(response.body.decode("utf-8", "replace"))
            raise EndpointError(
                f"The model endpoint answered with status {response.status}: {said}.", _CHECK_SETTINGS
            )
        try:
            text = wires.answer(self.wire, json.loads(response.body))
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            cause = f"The model endpoint's reply is not in the {self.wire} format."
            raise EndpointError(cause, _CHECK_SETTINGS) from None
        reading, text = Reading().read(response.body), self._masked(text.encode("utf-8", "replace")).decode()
        prompt_cut = _is_too_few(reading.usage.input_tokens, f"{system} {user}")
        return Completion(text, reading.cut_off, reading.usage, prompt_cut)

    def send(
        self,
        method: str,
        target: str,
        headers: Mapping[str, str],
        body: bytes,
        *,
        patience: RetryPolicy | None = None,
        streams: bool = False,
    ) -> Response:
        """Send a request for a path on the endpoint's host, with the key and with retries.

        A failure of the endpoint is an `EndpointError`. A complaint about the request, such as a 400, is
        returned. With `streams`, server-sent events come one at a time in the response's `stream`.
        """
        patience, retries = patience or RetryPolicy(), 0
        while True:
            try:
                return self._try(method, target, headers, body, patience.stop, streams)
            except Outage as outage:
                # An address that has never answered is more likely wrong than busy.
                most = patience.retries if self._was_reached else _RETRIES
                if not outage.passing or retries == most or patience.stop.is_set():
                    raise
                wait = _PAUSES[retries] * random.uniform(0.75, 1) if outage.wait is None else outage.wait
                if wait > (patience.deadline - time.monotonic() if patience.deadline else _LONGEST_WAIT):
                    asked = f"It asked for a wait of {wait:.0f} s, and there" if outage.wait else "There"
                    cause = f"{outage.cause} {asked} was no time for another try."
                    raise Outage(cause, outage.next_step) from None
                patience.on_retry(outage)
                if patience.stop.wait(wait):
                    raise
                retries += 1

    def _try(
        self,
        method: str,
        target: str,
        headers: Mapping[str, str],
        body: bytes,
        stop: threading.Event,
        streams: bool,
    ) -> Response:
        url = f"{self._base.scheme}://{self._base.netloc}{target}"
        if self._base.query:
            url += ("&" if "?" in target else "?") + self._base.query
        if self.wire == "anthropic":
            headers = {"anthropic-version": "2023-06-01", **headers, "x-api-key": self._key}
        else:
            headers = {**headers, "authorization": f"Bearer {self._key}"}
        bounds: dict[str, Any] = {"seconds": self.timeout, "most_bytes": _LARGEST_REPLY, "stop": stop}
        try:
            got = exchange(method, url, headers, body, streams=streams, **bounds)
        except NoResponse as fault:
            raise Outage(
                f"The model endpoint {fault}.", fault.remedy or TRY_LATER, not fault.remedy
            ) from None
        self._was_reached = True
        whole = self._masked(got.body)
        if outage := outage_in(Response(got.status, got.headers, whole)):
            raise outage
        kind = self._masked(got.headers.get("content-type", "application/json").encode("ascii", "replace"))
        stream = self._masked_events(got.stream) if got.stream else None
        return Response(got.status, {"content-type": kind.decode()}, whole, stream)

    def _masked_events(self, chunks: Generator[bytes, None, None]) -> Generator[bytes, None, None]:
        """Whole events, so that a key which arrives in two pieces is still found."""
        with closing(chunks):
            yield from map(self._masked, wires.events(chunks))

    def _masked(self, data: bytes) -> bytes:
        """`data` without the key, even where JSON or a URL escapes some of its characters."""
        return data if len(self._key) < _SHORTEST_KEY else self._key_forms.sub(MASKED_KEY.encode(), data)

    def path_of(self, route: str) -> str:
        path = self.base_path.removesuffix(PATHS[route])
        # OpenAI-style base URLs end in the version by custom, and Anthropic-style ones stop short of it.
        if not self.base_path or (self.wire == "anthropic" and not path.endswith("/v1")):
            path += "/v1"
        return path + PATHS[route]

    def _post(self, request: Mapping[str, Any]) -> Response:
        headers = {"content-type": "application/json"}
        return self.send("POST", self.path_of(self.wire), headers, json.dumps(request).encode())


def required_client(who: str) -> ModelClient:
    """The environment's endpoint, with the ten minutes that the official clients allow a reply."""
    if (client := ModelClient.from_environment()) is None:
        raise InputError(f"{who} needs a model.", "Set MODEL_BASE_URL and MODEL_API_KEY.")
    client.timeout = 600
    return client


def _is_too_few(tokens: int, text: str) -> bool:
    """Whether a server that counted `tokens` must have dropped some of `text`, as local ones silently do."""
    # Tokenizers split at about these places, and at others besides.
    pieces = len(re.findall(r"[^\W\d_]+|\d+|[^\w\s]+", text))
    fewest = min(pieces * 0.75, len(text) / 6)
    if tokens < 500:  # No window is so small. A server may have left out what it had cached.
        return tokens > 0 and fewest > 2048
    fills_a_window = tokens.bit_count() == 1
    return tokens < (pieces if fills_a_window else fewest)
