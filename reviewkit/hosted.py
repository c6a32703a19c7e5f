"""Pinning a document by its exact bytes, from a file or a URL."""

import codecs
import contextlib
import os
import queue
import re
import threading
import time
from collections.abc import Generator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from reviewkit.errors import InputError, PinError
from reviewkit.files import StrPath, read_given
from reviewkit.pins import digest_bytes
from reviewkit.records import Model

if TYPE_CHECKING:
    import httpx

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

    def __init__(self, phrase: str, remedy: str = "") -> None:
        super().__init__(phrase)
        self.remedy = remedy
        """The next step, for a fault that trying again will not mend."""


@dataclass(frozen=True, repr=False)
class Response:
    status: int
    headers: Mapping[str, str]
    body: bytes
    stream: Generator[bytes, None, None] | None = None
    """In place of `body`, for a caller that asked for streams. Close it."""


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
    streams: bool = False,
    stop: threading.Event | None = None,
) -> Response:
    """One request, bounded in total time and in size, which `stop` cuts short.

    With `streams`, server-sent events are left to be read as they come, and `seconds` bounds each silence.
    """
    import httpx

    arrivals: queue.SimpleQueue[httpx.Response | bytes | Exception | None] = queue.SimpleQueue()
    abandoned = threading.Event()

    def work() -> None:
        try:
            with (
                _client(url, seconds, follow_redirects) as client,
                client.stream(method, url, headers=headers, content=body) as response,
            ):
                arrivals.put(response)
                size = 0
                for chunk in response.iter_bytes():
                    if abandoned.is_set():
                        return
                    if (size := size + len(chunk)) > most_bytes:
                        raise NoResponse(f"sent more than {most_bytes:,} bytes", "Check the address.")
                    arrivals.put(chunk)
            arrivals.put(None)
        except Exception as error:
            arrivals.put(_explained(error))

    def receive() -> Generator[Any, None, None]:
        deadline = time.monotonic() + seconds
        try:
            while time.monotonic() < deadline and not (stop and stop.is_set()):
                with contextlib.suppress(queue.Empty):
                    if (arrival := arrivals.get(timeout=0.05)) is None:
                        return
                    if isinstance(arrival, Exception):
                        raise arrival
                    yield arrival
                    deadline = time.monotonic() + seconds if is_stream else deadline
            raise NoResponse("timed out")
        finally:
            abandoned.set()

    # httpx times each read, so a server that drips its headers would hold this thread for ever.
    threading.Thread(target=work, daemon=True).start()
    head = next(rest := receive())
    is_stream = streams and head.is_success and "text/event-stream" in head.headers.get("content-type", "")
    whole, stream = (b"", rest) if is_stream else (b"".join(rest), None)
    return Response(head.status_code, dict(head.headers), whole, stream)


def _client(url: str, seconds: float, follow_redirects: bool) -> "httpx.Client":
    import httpx

    address = httpx.URL(url)
    try:
        # A client that passes over the environment's proxies would pass over its certificates too.
        trusted = httpx.create_ssl_context(trust_env=address.scheme == "https" or follow_redirects)
    except OSError:
        raise NoResponse(
            "was not asked, since SSL_CERT_FILE names no file of certificates", "Correct it, or unset it."
        ) from None
    # A proxy named in the environment cannot reach this machine's loopback.
    remote = address.host not in ("localhost", "127.0.0.1", "::1")
    try:
        return httpx.Client(
            timeout=seconds, follow_redirects=follow_redirects, verify=trusted, trust_env=remote
        )
    except ImportError:
        raise NoResponse(
            "was not asked, since the environment names a SOCKS proxy",
            "Run `pip install socksio` to use it, or name an HTTP proxy in ALL_PROXY and HTTPS_PROXY.",
        ) from None
    except (ValueError, httpx.InvalidURL):
        raise NoResponse(
            "was not asked, since the environment names a proxy that cannot be used",
            "Correct ALL_PROXY, HTTPS_PROXY, HTTP_PROXY and NO_PROXY.",
        ) from None


def _explained(error: Exception) -> Exception:
    import ssl

    import httpx

    cause: BaseException | None = error
    while cause and not isinstance(cause, ssl.SSLError):
        cause = cause.__cause__ or cause.__context__
    if isinstance(error, NoResponse):
        return error
    if isinstance(cause, ssl.SSLCertVerificationError):
        return NoResponse(
            f"has a certificate that is not trusted ({cause.verify_message.rstrip('.')})",
            "Check the host's name, or set SSL_CERT_FILE to the certificate of its authority.",
        )
    if isinstance(error, httpx.TimeoutException):
        return NoResponse("timed out")
    if cause and isinstance(error, httpx.ConnectError):
        return NoResponse("did not complete a TLS handshake")
    if isinstance(error, httpx.ProxyError):
        return NoResponse("could not be reached through the environment's proxy")
    if isinstance(
        error, httpx.ConnectError | httpx.InvalidURL | httpx.UnsupportedProtocol | OSError | ValueError
    ):
        return NoResponse("could not be reached")
    return NoResponse("gave no whole reply") if isinstance(error, httpx.HTTPError) else error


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
        raise PinError(f"{shown} {fault}.", fault.remedy or next_step) from None
    if response.status != 200:
        raise PinError(f"{shown} answered with status {response.status}.", next_step)
    return response.body


def _read(path: str, most_bytes: int) -> bytes:
    data = read_given(path, most_bytes + 1)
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
