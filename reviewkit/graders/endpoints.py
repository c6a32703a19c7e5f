"""Scripted HTTP servers that a sandboxed command can reach, and that record what it asks."""

import contextlib
import json
import select
import socket
import threading
import time
import weakref
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler
from typing import Any

from reviewkit.files import to_bytes
from reviewkit.graders.findings import Failure, Sentence
from reviewkit.graders.transcript import (
    MOST_REQUESTS,
    EndpointStep,
    TranscriptStep,
)

_LARGEST_BODY = 16 << 20
_MOST_BYTES = 256 << 20
_MOST_REQUESTS = 2000
_MOST_CONNECTIONS = 512


@dataclass(repr=False)
class Request:
    """A request as it arrived. Times are on the clock of watched calls."""

    method: str
    path: str
    headers: list[tuple[str, str]]
    body: bytes
    time: float
    replied: float | None = None
    """Just before the first byte of the reply was sent."""
    reply: "Reply | None" = None
    is_abandoned: Callable[[], bool] = field(default=lambda: False, compare=False)
    """Until it is answered: whether the caller has hung up."""

    def header(self, name: str) -> str | None:
        return next((value for key, value in self.headers if key.lower() == name.lower()), None)

    def json(self) -> Any:
        """The decoded body. One that is not JSON is the candidate's failure, and is answered with 400."""
        try:
            return json.loads(self.body)
        except (ValueError, RecursionError):
            raise Failure(Sentence("A request's body was not JSON."), got=self.body) from None


@dataclass(frozen=True, repr=False)
class Reply:
    """A response. Bytes and text are sent as they are, a generator's as they come, and the rest as JSON."""

    body: object = b""
    status: int = 200
    headers: Mapping[str, str] = field(default_factory=dict)
    delay: float = 0
    """Seconds to wait first. `math.inf` stalls until the run ends."""

    @property
    def content(self) -> bytes:
        if isinstance(self.body, Generator):
            return b""  # A stream is not kept.
        return to_bytes(self.body if isinstance(self.body, str | bytes) else json.dumps(self.body))


class Endpoint:
    """A server on the sandbox's loopback.

    `script` is one reply for every request, or a function from request to reply. With None the port is
    closed. The function may raise `Failure` to answer 400; any other exception makes the check an error.
    """

    def __init__(self, script: Reply | Callable[[Request], Reply] | None) -> None:
        self._script = script
        self._faults: list[Exception] = []
        self._room = _MOST_BYTES
        self.requests: list[Request] = []
        self.variables: Mapping[str, str] = {}
        """Set in every run that can reach it."""
        self.is_waiting = False
        """While this is true, the time for which a run is idle does not count."""
        self.closed = script is None
        self.reservation = socket.socket()
        weakref.finalize(self, self.reservation.close)
        self.reservation.bind(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{self.reservation.getsockname()[1]}"

    def __repr__(self) -> str:
        return f"<Endpoint: {'closed' if self.closed else f'{len(self.requests)} requests'}>"

    def steps(self, first: int) -> Iterator[TranscriptStep]:
        """The requests from number `first` on, each with its reply."""
        for request in self.requests[first : first + MOST_REQUESTS]:
            reply = request.reply or Reply()
            yield EndpointStep.of(
                url=self.url,
                method=request.method,
                path=request.path,
                headers=dict(request.headers),
                body=request.body,
                status=request.reply and reply.status,
                reply=reply.content,
                reply_headers=reply.headers,
                delay=min(reply.delay, threading.TIMEOUT_MAX),
            )

    def serve(self, listener: socket.socket) -> Callable[[], None]:
        """Answer on `listener` until the returned function is called. The sandbox does this for each run."""
        stopping = threading.Event()
        wake, waker = socket.socketpair()
        talks: dict[socket.socket, threading.Thread] = {}

        def talk(connection: socket.socket) -> None:
            with connection, contextlib.suppress(OSError, ValueError):
                _Handler(connection, self._answer, stopping)
            del talks[connection]

        def accept() -> None:
            poller = select.poll()
            poller.register(listener, select.POLLIN)
            poller.register(wake, select.POLLIN)
            while listener.fileno() in dict(poller.poll()):
                connection = listener.accept()[0]
                if len(talks) >= _MOST_CONNECTIONS:
                    connection.close()
                    continue
                thread = talks[connection] = threading.Thread(target=talk, args=[connection], daemon=True)
                thread.start()

        def stop() -> None:
            stopping.set()
            waker.close()
            acceptor.join()
            wake.close()
            # The command has ended, so each talk reads what was sent and then meets the end of its stream.
            for thread in list(talks.values()):
                thread.join(5)
            if self._faults:
                raise self._faults.pop()

        acceptor = threading.Thread(target=accept, daemon=True)
        acceptor.start()
        return stop

    def _answer(self, request: Request) -> Reply:
        self._room -= len(request.body)
        if len(self.requests) >= _MOST_REQUESTS or self._room < 0:
            return Reply({"error": "too many requests"}, status=429)
        self.requests.append(request)
        try:
            return self._script(request) if callable(self._script) else self._script or Reply(status=503)
        except Failure as failure:
            return Reply({"error": failure.reason}, status=400)
        except Exception as fault:
            self._faults.append(fault)
            return Reply({"error": "the grader's script failed"}, status=500)


def listen_in(endpoints: Sequence[Endpoint]) -> Callable[[], list[TranscriptStep]]:
    """A function that gives what these endpoints are asked from now on."""
    firsts = [(endpoint, len(endpoint.requests)) for endpoint in endpoints]
    return lambda: [step for endpoint, first in firsts for step in endpoint.steps(first)]


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def __init__(
        self, connection: socket.socket, answer: Callable[[Request], Reply], stopping: threading.Event
    ) -> None:
        self._answer, self._stopping = answer, stopping
        super().__init__(connection, ("127.0.0.1", 0), None)  # type: ignore[arg-type]

    def _respond(self) -> None:
        request = Request(self.command, self.path, self.headers.items(), self._body(), time.time())
        request.is_abandoned = self._has_hung_up
        reply = request.reply = self._answer(request)
        self._stopping.wait(min(reply.delay, threading.TIMEOUT_MAX))
        request.replied = time.time()
        if isinstance(reply.body, Generator):
            with contextlib.closing(reply.body) as pieces:
                self._send_head(reply, {"transfer-encoding": "chunked"})
                for piece in filter(None, map(to_bytes, pieces)):
                    self.wfile.write(b"%x\r\n%b\r\n" % (len(piece), piece))
                self.wfile.write(b"0\r\n\r\n")
        else:
            body = reply.content
            self._send_head(reply, {"content-length": str(len(body))})
            self.wfile.write(b"" if self.command == "HEAD" else body)

    def _has_hung_up(self) -> bool:
        try:
            return not self.connection.recv(1, socket.MSG_PEEK | socket.MSG_DONTWAIT)
        except OSError as error:
            return not isinstance(error, BlockingIOError)

    def _send_head(self, reply: Reply, framing: Mapping[str, str]) -> None:
        self.send_response(reply.status)
        own = {name.lower(): value for name, value in reply.headers.items()}
        for name, value in {"content-type": "application/json", **framing, **own}.items():
            self.send_header(name, value)
        self.end_headers()

    do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = do_OPTIONS = do_CONNECT = _respond

    def _body(self) -> bytes:
        if "chunked" not in self.headers.get("transfer-encoding", "").lower():
            return self._read(int(self.headers.get("content-length", 0)), _LARGEST_BODY)
        body = bytearray()
        while size := int(self.rfile.readline(1024).split(b";")[0], 16):
            body += self._read(size, _LARGEST_BODY - len(body))
            self.rfile.readline(2)
        while self.rfile.readline(1024).strip():
            pass
        return bytes(body)

    def _read(self, size: int, most: int) -> bytes:
        if not 0 <= size <= most:
            raise ValueError("the body is too large")
        return self.rfile.read(size)

    def log_message(self, format: str, *args: Any) -> None:
        """Say nothing: a request's path is the candidate's text."""
