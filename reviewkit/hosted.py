"""Pinning a document by its exact bytes, from a file or a URL."""

import codecs
import os
import queue
import re
import threading
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from reviewkit.errors import InputError, PinError
from reviewkit.files import StrPath
from reviewkit.pins import digest_bytes
from reviewkit.records import Model

_FETCH_SECONDS = 60.0
_SECRET_PARAMETER = re.compile(
    r"(?i)([?&][^=&]*(?:token|key|sig|secret|pass|cred|auth|jwt|code)[^=&]*=)[^&]*"
)


class Pin(Model):
    """Where a document was found, less any credential, and exactly what it was."""

    source: str
    sha256: str
    size: int


class NoResponse(Exception):
    """A request got no whole response. The message is a fixed phrase, such as "timed out"."""


@dataclass(frozen=True, repr=False)
class Response:
    status: int
    headers: Mapping[str, str]
    body: bytes


def pin(source: StrPath, expect: str | None = None) -> Pin:
    """Hash a file or an http(s) URL. With `expect`, any other hash is an error."""
    return fetch(os.fspath(source), expect)[0]


def fetch(source: str, expect: str | None = None, most_bytes: int = 50 << 20) -> tuple[Pin, bytes]:
    """A document's pin and its bytes, read afresh."""
    if expect is not None and not re.fullmatch(r"[0-9a-f]{64}", expect := expect.strip().lower()):
        raise InputError("The expected hash is not a SHA-256.", "Give all 64 hex digits.")
    if "://" in source:
        shown = _without_credentials(source)
        data = _download(source, shown, most_bytes)
    else:
        shown, data = source, _read(source, most_bytes)
    found = Pin(source=shown, sha256=digest_bytes(data), size=len(data))
    if expect and found.sha256 != expect:
        raise PinError(
            f"{shown} has the hash {found.sha256}, not {expect}.{_near_miss(data, expect)}",
            "Restore the pinned bytes, or pin the new ones if the change was meant.",
        )
    return found, data


def exchange(
    method: str,
    url: str,
    headers: Mapping[str, str],
    body: bytes | None = None,
    *,
    seconds: float,
    most_bytes: int,
    follow_redirects: bool = False,
) -> Response:
    """One request, bounded in total time and in size."""
    import httpx

    deadline = time.monotonic() + seconds
    results: queue.SimpleQueue[Response | Exception] = queue.SimpleQueue()

    def request() -> Response:
        # A proxy named in the environment cannot reach this machine's loopback.
        remote = httpx.URL(url).host not in ("localhost", "127.0.0.1", "::1")
        with (
            httpx.Client(timeout=seconds, follow_redirects=follow_redirects, trust_env=remote) as client,
            client.stream(method, url, headers=headers, content=body) as response,
        ):
            received = bytearray()
            for chunk in response.iter_bytes():
                received += chunk
                if len(received) > most_bytes:
                    raise NoResponse(f"sent more than {most_bytes:,} bytes")
                if time.monotonic() > deadline:
                    raise NoResponse("timed out")
            return Response(response.status_code, dict(response.headers), bytes(received))

    def work() -> None:
        try:
            results.put(request())
        except Exception as error:
            results.put(error)

    # httpx times each read, so a server that drips its headers would hold this thread for ever.
    threading.Thread(target=work, daemon=True).start()
    try:
        result = results.get(timeout=seconds)
        if isinstance(result, Exception):
            raise result
    except (queue.Empty, httpx.TimeoutException):
        raise NoResponse("timed out") from None
    except (httpx.ConnectError, httpx.InvalidURL, httpx.UnsupportedProtocol, OSError, ValueError):
        raise NoResponse("could not be reached") from None
    except httpx.HTTPError:
        raise NoResponse("gave no whole reply") from None
    return result


def _without_credentials(url: str) -> str:
    return _SECRET_PARAMETER.sub(r"\1...", re.sub(r"://[^/]*@", "://", url, count=1).partition("#")[0])


def _download(url: str, shown: str, most_bytes: int) -> bytes:
    if not re.match(r"(?i)https?://(?:[^/?#]*@)?(?:[^/?#@:]+|\[[0-9a-f:.]+\])(?::\d+)?(?:[/?#]|$)", url):
        # It is not quoted, since there is no telling which part of it is a password.
        raise InputError("The source is not a well-formed http(s) URL.", "Correct it, or give a file's path.")
    fresh = {"cache-control": "no-cache", "pragma": "no-cache", "accept-encoding": "identity"}
    next_step = "Check the URL and the host, then try again."
    try:
        response = exchange(
            "GET", url, fresh, seconds=_FETCH_SECONDS, most_bytes=most_bytes, follow_redirects=True
        )
    except NoResponse as fault:
        raise PinError(f"{shown} {fault}.", next_step) from None
    if response.status != 200:
        raise PinError(f"{shown} answered with status {response.status}.", next_step)
    return response.body


def _read(path: str, most_bytes: int) -> bytes:
    try:
        with Path(path).open("rb") as file:
            data = file.read(most_bytes + 1)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.", "Check the path.") from None
    if len(data) > most_bytes:
        raise PinError(f"{path} holds more than {most_bytes:,} bytes.", "Pin a smaller document.")
    return data


def _near_miss(data: bytes, expect: str) -> str:
    """A sentence for a mismatch that an editor or git could have caused, or nothing."""
    bare = data.removeprefix(codecs.BOM_UTF8)
    other_start = ("an added BOM", bare) if bare != data else ("a missing BOM", codecs.BOM_UTF8 + data)
    for start, started in (("", data), other_start):
        unix = started.replace(b"\r\n", b"\n")
        windows = unix.replace(b"\n", b"\r\n")
        for lines, text in (("", started), ("CRLF in place of LF", unix), ("LF in place of CRLF", windows)):
            for end, original in (
                ("", text),
                ("an added final newline", text.removesuffix(b"\n")),
                ("an added final newline", text.removesuffix(b"\r\n")),
                ("a missing final newline", text + b"\n"),
                ("a missing final newline", text + b"\r\n"),
            ):
                if digest_bytes(original) == expect:
                    return f" It differs only by {' and '.join(filter(None, [start, lines, end]))}."
    return ""
