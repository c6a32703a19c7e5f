"""Services: an HTTP client that reaches one program in a sandbox, and nothing else."""

import contextlib
import socket
import threading
from collections.abc import Iterator, Sequence
from typing import Any

import httpcore
import httpx

from reviewkit.graders.endpoints import Endpoint, listen_in
from reviewkit.graders.exchanges import MOST_EXCHANGES, Exchange
from reviewkit.graders.findings import Failure, Note, OverLimit, Sentence
from reviewkit.graders.journal import Journal
from reviewkit.sandbox.limits import Limits
from reviewkit.sandbox.process import Process

_LARGEST_REPLY = 16 << 20
_LONGEST_LOG = 20_000

_ENDED_EARLY = Sentence("The service ended before it listened on $PORT.")
_NEVER_LISTENED = Sentence("The service did not listen on 127.0.0.1:$PORT in time.")
_DIED = Sentence("The service ended while it was in use.")
_STALLED = Sentence("The service did not answer a request in time.")
_NOT_HTTP = Sentence("The service closed the connection, or sent something that is not an HTTP reply.")
_TOO_LONG = Sentence("The service's reply was larger than 16 MB.")
_UNASKED_ENCODING = Sentence("The service compressed a reply, though the request did not allow that.")
_NOT_JSON = Sentence("The service's reply was not JSON.")
_BAD_REPLY = Sentence("The service answered with an error status, or with a reply that cannot be followed.")


class Service:
    """A started program that should speak HTTP. Every wait is on the time that the program has had."""

    def __init__(
        self,
        process: Process,
        limits: Limits,
        journal: Journal,
        given: dict[str, Any],
        endpoints: Sequence[Endpoint],
    ) -> None:
        self.process, self._limits, self._journal = process, limits, journal
        self._given, self._endpoints = given, endpoints
        self._has_started, self._starting = False, threading.Lock()

    @property
    def log(self) -> str:
        return self.process.peek().output.strip()[-_LONGEST_LOG:]

    @contextlib.contextmanager
    def visit(self) -> Iterator[httpx.Client]:
        """One case's use of the service."""
        requests: list[Exchange] = []
        heard, trail = listen_in(self._endpoints), self._journal.trail
        client = httpx.Client(
            base_url=f"http://127.0.0.1:{self.process.port}",
            headers={"accept-encoding": "identity"},
            timeout=self._limits.row_seconds,
            transport=_Transport(self, requests),
            trust_env=False,
        )
        try:
            with client:
                self._wait_until_it_listens()
                yield client
            if self.process.breach:
                raise self.failure()
            self._journal.patience.has_finished = True
        except httpx.HTTPError as error:  # From `raise_for_status`, or a loop of redirects.
            raise Failure(_BAD_REPLY, got=Note(error)) from None
        finally:
            trail.runs.append(self.process.peek())  # The case that started it may be long over.
            trail.exchanges += [
                Exchange.of(kind="service", stdout=self.log, **self._given),
                *requests,
                *heard(),
            ]
            # The log of a service that answers well does not excuse a wrong answer.
            if not self.process.running or any((each.status or 500) >= 500 for each in requests):
                trail.said.append(self.log)

    def _wait_until_it_listens(self) -> None:
        # No connection is made to find out: a server written with bare sockets may die of an empty one.
        if not self._has_started and not self.process.await_listener(self._limits.run_seconds):
            raise self.failure(ended=_ENDED_EARLY, late=_NEVER_LISTENED)

    def connect(self, seconds: float) -> tuple[socket.socket, float]:
        """A connection, and the deadline for a request that may take so many seconds."""
        with self._starting:
            if not self._has_started:
                return self._first_connection(seconds), self.process.seconds + seconds
        deadline = self.process.seconds + seconds
        if connection := self.process.connect(deadline):
            return connection, deadline
        raise self.failure()

    def _first_connection(self, seconds: float) -> socket.socket:
        process = self.process
        if not (connection := process.connect(process.seconds + self._limits.row_seconds)):
            raise self.failure(late=_NEVER_LISTENED)
        # A server with workers opens its port before they have loaded, and until then it is still starting.
        if not process.await_listener(max(self._limits.run_seconds, process.seconds + seconds)):
            connection.close()
            raise self.failure()
        self._has_started = True
        return connection

    def failure(self, ended: Sentence = _DIED, late: Sentence = _STALLED) -> Failure:
        """Why a wait for the service came to nothing."""
        if self.process.running:
            self.process.time_out()
        if (breach := self.process.breach) is None:
            return Failure(ended, got=Note(self.log))
        return OverLimit(breach, late if breach == "time" else None, got=Note(self.log))


class _NotJson(Failure, ValueError):
    """Fails the case, unless the check catches it as it would any bad JSON."""


class _Response(httpx.Response):
    def json(self, **kwargs: Any) -> Any:
        try:
            return super().json(**kwargs)
        except (ValueError, RecursionError):
            raise _NotJson(_NOT_JSON, got=Note(f"{self.status_code} {self.text}")) from None


class _Transport(httpx.BaseTransport):
    """One connection a request, so that no grade depends on when a server closes an idle one."""

    def __init__(self, service: Service, record: list[Exchange]) -> None:
        self._service, self._record = service, record

    def handle_request(self, request: httpx.Request) -> httpx.Response:
        call = _Call(self._service, request, self._record)
        try:
            return call.send()
        except BaseException:
            call.close()
            raise


class _Call(httpx.SyncByteStream):
    """A request, and the body of its reply."""

    def __init__(self, service: Service, request: httpx.Request, record: list[Exchange]) -> None:
        self._service, self._request, self._record = service, request, record
        self._reply: httpcore.Response | None = None
        self._received = bytearray()
        seconds = request.extensions.get("timeout", {}).get("read") or float("inf")
        self._wire = _Wire(service, seconds)

    def send(self) -> httpx.Response:
        request, process = self._request, self._service.process
        url = httpcore.URL(scheme="http", host="127.0.0.1", port=process.port, target=request.url.raw_path)
        asked = httpcore.Request(request.method, url, headers=request.headers.raw, content=request.read())
        self._wire.connect()
        try:
            self._reply = httpcore.HTTP11Connection(url.origin, self._wire).handle_request(asked)
        except httpcore.RemoteProtocolError:
            raise self._broken() from None
        response = _Response(self._reply.status, headers=self._reply.headers, stream=self)
        # Unpacking has no limit, so a small reply could fill the grader's memory.
        is_packed = response.headers.get("content-encoding", "identity") != "identity"
        if is_packed and request.headers.get("accept-encoding") == "identity":
            raise Failure(_UNASKED_ENCODING)
        return response

    def __iter__(self) -> Iterator[bytes]:
        assert self._reply
        try:
            for chunk in self._reply.iter_stream():
                self._received += chunk
                if len(self._received) > _LARGEST_REPLY:
                    raise Failure(_TOO_LONG)
                yield chunk
        except httpcore.RemoteProtocolError:
            raise self._broken() from None

    def close(self) -> None:
        self._wire.close()
        request, reply = self._request, self._reply
        if len(self._record) >= MOST_EXCHANGES:
            return
        self._record.append(
            Exchange.of(
                kind="request",
                method=request.method,
                path=request.url.raw_path,
                headers=request.headers,
                body=request.read(),
                status=reply.status if reply else None,
                reply=bytes(self._received),
                reply_headers=httpx.Headers(reply.headers if reply else None),
            )
        )

    def _broken(self) -> Failure:
        # A dying program's connections close just before it is seen to end.
        process = self._service.process
        never, other = socket.socketpair()
        with never, other:
            process.wait_for(never, process.seconds + 0.25)
        return Failure(_NOT_HTTP, got=Note(self._service.log)) if process.running else self._service.failure()


class _Wire(httpcore.NetworkStream):
    """A connection into the sandbox, with one deadline for the whole request."""

    def __init__(self, service: Service, seconds: float) -> None:
        self._service, self._seconds, self._deadline = service, seconds, 0.0
        self._socket: socket.socket | None = None

    def connect(self) -> None:
        self._socket, self._deadline = self._service.connect(self._seconds)
        self._socket.setblocking(False)

    def read(self, max_bytes: int, timeout: float | None = None) -> bytes:
        try:
            return self._ready(write=False).recv(max_bytes)
        except ConnectionError:
            return b""

    def write(self, buffer: bytes, timeout: float | None = None) -> None:
        unsent = memoryview(buffer)
        try:
            while unsent:
                unsent = unsent[self._ready(write=True).send(unsent) :]
        except ConnectionError as error:
            raise httpcore.WriteError from error  # httpcore goes on to read a reply that came early.

    def close(self) -> None:
        if self._socket:
            self._socket.close()

    def _ready(self, write: bool) -> socket.socket:
        assert self._socket
        process = self._service.process
        if process.seconds > self._deadline or not process.wait_for(
            self._socket, self._deadline, write=write
        ):
            raise self._service.failure()
        return self._socket
