"""The one client for a real model endpoint, which serves the relay and a judge."""

import contextlib
import json
import os
import re
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from email.utils import parsedate_to_datetime
from typing import Any, Literal, cast
from urllib.parse import urlsplit

from reviewkit.errors import EndpointError, InputError
from reviewkit.hosted import NoResponse, Response, exchange
from reviewkit.records import Usage, suggest

Wire = Literal["chat", "responses", "anthropic"]

_ROUTES = {"chat": "/chat/completions", "responses": "/responses", "anthropic": "/messages"}
_INPUT_FIELDS = ("prompt_tokens", "input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens")
_PAUSES = (0.5, 1.0)
_LONGEST_PAUSE = 10.0
_LARGEST_REPLY = 32 << 20
_SHORTEST_KEY = 8
"""A local server takes any word for a key, and masking one as short as `x` would garble its replies."""
_CHECK_SETTINGS = "Check MODEL_BASE_URL, MODEL_API_KEY, MODEL_API and the model's name."


@dataclass(frozen=True)
class Completion:
    text: str
    cut_off: bool
    usage: Usage


class ModelClient:
    """A model endpoint and its key. `timeout` is the most seconds that one attempt may take."""

    def __init__(self, base_url: str, key: str, wire: Wire = "chat", timeout: float = 120) -> None:
        if wire not in _ROUTES:
            raise InputError(f"MODEL_API is {wire!r}, which is not known.", suggest(wire, list(_ROUTES)))
        if not re.fullmatch(r"(?i)https?://(?:[\w.-]+|\[[0-9a-f:.]+\])(?::\d+)?(?:[/?]\S*)?", base_url):
            raise InputError(
                "MODEL_BASE_URL is not a plain http(s) URL.",
                "Write it as https://host/v1, with the key in MODEL_API_KEY.",
            )
        if not re.fullmatch(r"[!-~]+", key):
            raise InputError("MODEL_API_KEY holds a space or an odd character.", "Copy the key again.")
        self._base, self._key = urlsplit(base_url), key
        self.base_path = self._base.path.rstrip("/")
        self.wire, self.timeout = wire, timeout

    @classmethod
    def from_environment(cls, wire: Wire | None = None) -> "ModelClient | None":
        """From MODEL_BASE_URL, MODEL_API_KEY and perhaps MODEL_API. None unless the first two are set."""
        base_url, key, named = (
            os.environ.get(name, "").strip() for name in ("MODEL_BASE_URL", "MODEL_API_KEY", "MODEL_API")
        )
        return cls(base_url, key, wire or cast(Wire, named or "chat")) if base_url and key else None

    def __repr__(self) -> str:
        return f"<ModelClient {self._base.netloc}: {self.wire}>"

    def complete(
        self, model: str, system: str, user: str, max_tokens: int, temperature: float | None = None
    ) -> Completion:
        """Ask one question."""
        request = {"model": model, **_question(self.wire, system, user, max_tokens)}
        if temperature is not None:
            request["temperature"] = temperature
        response = self._post(request)
        if response.status == 400 and b"max_completion_tokens" in response.body and self.wire == "chat":
            # Newer hosted models insist on this name, which many local servers do not know.
            request["max_completion_tokens"] = request.pop("max_tokens")
            response = self._post(request)
        if response.status != 200:
            said = " ".join(response.body.decode("utf-8", "replace").split())[:300]
            raise EndpointError(
                f"The model endpoint answered with status {response.status}: {said!r}.", _CHECK_SETTINGS
            )
        try:
            text, cut_off = _answer(self.wire, json.loads(response.body))
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            cause = f"The model endpoint's reply is not in the {self.wire} format."
            raise EndpointError(cause, _CHECK_SETTINGS) from None
        return Completion(self._masked(text.encode("utf-8", "replace")).decode(), cut_off, usage_in(response))

    def send(self, method: str, target: str, headers: Mapping[str, str], body: bytes) -> Response:
        """Send a request for a path on the endpoint's host, with the key and with retries.

        A failure of the endpoint is an `EndpointError` with a fixed sentence. A complaint about the
        request, such as a 400, is returned.
        """
        url = f"{self._base.scheme}://{self._base.netloc}{target}"
        if self._base.query:
            url += ("&" if "?" in target else "?") + self._base.query
        if self.wire == "anthropic":
            headers = {"anthropic-version": "2023-06-01", **headers, "x-api-key": self._key}
        else:
            headers = {**headers, "authorization": f"Bearer {self._key}"}
        for pause in (*_PAUSES, None):
            try:
                response = exchange(
                    method, url, headers, body, seconds=self.timeout, most_bytes=_LARGEST_REPLY
                )
            except NoResponse as fault:
                failure, retry_after = str(fault), ""
            else:
                if response.status < 500 and response.status not in (408, 409, 429):
                    return self._accepted(response)
                failure = f"answered with status {response.status}"
                retry_after = response.headers.get("retry-after", "")
            if pause is not None:
                time.sleep(seconds_to_wait(retry_after, pause))
        raise EndpointError(f"The model endpoint {failure}.", "Check MODEL_BASE_URL, or try again later.")

    def _accepted(self, response: Response) -> Response:
        # A refusal's body is dropped, since it often quotes a part of the key.
        if response.status in (401, 403):
            cause = f"The model endpoint refused the key, with status {response.status}."
            raise EndpointError(cause, "Check MODEL_API_KEY and MODEL_API.")
        if 300 <= response.status < 400:
            raise EndpointError("The model endpoint redirected.", "Set MODEL_BASE_URL to its final address.")
        kind = self._masked(
            response.headers.get("content-type", "application/json").encode("ascii", "replace")
        )
        return replace(response, headers={"content-type": kind.decode()}, body=self._masked(response.body))

    def _masked(self, data: bytes) -> bytes:
        """`data` without the key, even where JSON or a URL escapes some of its characters."""
        if len(self._key) < _SHORTEST_KEY:
            return data
        forms = (rf"(?:\\?{re.escape(each)}|(?i:\\u00|%)(?i:{ord(each):x}))" for each in self._key)
        return re.sub("".join(forms).encode(), b"[credential]", data)

    def _post(self, request: Mapping[str, Any]) -> Response:
        route = _ROUTES[self.wire]
        path = self.base_path.removesuffix(route)
        # OpenAI-style base URLs end in the version by custom, and Anthropic-style ones stop short of it.
        if not self.base_path or (self.wire == "anthropic" and not path.endswith("/v1")):
            path += "/v1"
        return self.send(
            "POST", path + route, {"content-type": "application/json"}, json.dumps(request).encode()
        )


def seconds_to_wait(retry_after: str, default: float) -> float:
    """What a `retry-after` header asks for, in seconds or as a date, up to a cap."""
    try:
        if re.fullmatch(r"\d+(\.\d+)?", retry_after):
            asked = float(retry_after)
        else:
            asked = parsedate_to_datetime(retry_after).timestamp() - time.time()
    except (ValueError, OverflowError):
        return default
    return min(max(asked, 0), _LONGEST_PAUSE)


def usage_in(response: Response) -> Usage:
    """One call's usage, from a reply in any of the wire formats, whole or streamed."""
    counts: dict[str, int] = {}
    for event in _events(response.body):
        for holder in (event, event.get("message"), event.get("response")):
            usage = holder.get("usage") if isinstance(holder, dict) else None
            for name, count in usage.items() if isinstance(usage, dict) else ():
                if type(count) is int:
                    counts[name] = max(count, counts.get(name, 0))  # A stream repeats running totals.
    # A gateway may report one count under the names of two formats.
    taken = counts.get("prompt_tokens") or sum(counts.get(name, 0) for name in _INPUT_FIELDS)
    given = counts.get("completion_tokens") or counts.get("output_tokens", 0)
    return Usage(calls=1, input_tokens=taken, output_tokens=given, uncounted=0 if taken or given else 1)


def _events(body: bytes) -> Iterator[dict[str, Any]]:
    """The JSON objects in a body: itself, or the data of each server-sent event."""
    for text in re.findall(rb"(?m)^data:(.*)", body) or [body]:
        with contextlib.suppress(ValueError, RecursionError):
            if isinstance(event := json.loads(text), dict):
                yield event


def _question(wire: Wire, system: str, user: str, max_tokens: int) -> dict[str, Any]:
    asked = {"role": "user", "content": user}
    if wire == "responses":
        return {"instructions": system, "input": user, "max_output_tokens": max_tokens, "store": False}
    if wire == "anthropic":
        return {"system": system, "messages": [asked], "max_tokens": max_tokens}
    return {"messages": [{"role": "system", "content": system}, asked], "max_tokens": max_tokens}


def _answer(wire: Wire, reply: Any) -> tuple[str, bool]:
    """A reply's text, and whether it was cut off."""
    if wire == "responses":
        if reply.get("error"):
            raise ValueError("the response failed")
        parts = [part for item in reply["output"] for part in item.get("content") or ()]
        return _text_of(parts), reply.get("status") == "incomplete"
    if wire == "anthropic":
        return _text_of(reply["content"]), reply.get("stop_reason") == "max_tokens"
    choice = reply["choices"][0]
    content = choice["message"].get("content") or ""
    return content if isinstance(content, str) else _text_of(content), choice.get("finish_reason") == "length"


def _text_of(parts: Any) -> str:
    return "".join(part["text"] for part in parts if part["type"] in ("text", "output_text"))
