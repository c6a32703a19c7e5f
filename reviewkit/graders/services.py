"""Services: an HTTP client that reaches one program in a sandbox, and nothing else."""

import contextlib
import socket
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import httpcore
import httpx

from reviewkit.graders.endpoints import Endpoint, listen_in
from reviewkit.graders.findings import Failure, Note, OverLimit, Sentence
from reviewkit.graders.journal import Journal
from reviewkit.graders.retries import SECONDS_FOR_A_GLANCE
from reviewkit.graders.transcript import (
    MOST_REQUESTS,
    RequestStep,
    ServiceStep,
)
from reviewkit.sandbox.clock import INTERVAL
from reviewkit.sandbox.limits import Limits
from reviewkit.sandbox.pipes import is_ready
from reviewkit.sandbox.process import ListeningProcess
from reviewkit.sandbox.sandbox import PORT

_LARGEST_REPLY = 16 << 20
_LONGEST_LOG = 20_000
_LONGEST_START = 60  # Seconds of work, of which a JVM needs many. A larger `run_seconds` counts instead.
_MOST_SILENT_STARTS = 3  # One that waits for its database would cost the whole limit in every check.

_USUAL_PORTS = (8080, 8000, 3000, 5000, 80, 4000, 7070, 8888, 8081, 3001, 5001, 9000)
# Debuggers, live reloading, metrics and databases. The kernel hands out the highest to whoever asks for any.
_SIDE_PORTS = (9229, 5678, 5005, 2345, 35729, 6060, 9090, 9100, 9464, 3306, 5432, 6379, 11211, 27017)
_HIGHEST_PORTS = 32768
# How long a program must have been idle, before another port than $PORT is taken for the service.
_QUIET_SECONDS, _QUIET_BESIDE_A_SIDE_PORT = 1.5, 5
_WRONG_PORT = (404, 405, 426, 501)

_ENDED_EARLY = Sentence("The service ended before it listened on a port.")
_NEVER_LISTENED = Sentence("The service did not listen on any port in time.")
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
        process: ListeningProcess,
        limits: Limits,
        journal: Journal,
        given: dict[str, Any],
        endpoints: Sequence[Endpoint],
    ) -> None:
        self.process, self._limits, self._journal = process, limits, journal
        self._given, self._endpoints = given, endpoints
        self._start_deadline = max(limits.run_seconds, _LONGEST_START)
        if journal.patience.glances(journal.patience.silent_starts.count(given) >= _MOST_SILENT_STARTS):
            self._start_deadline = SECONDS_FOR_A_GLANCE
        process.allow(self._start_deadline)
        self.ports: list[int] = []
        """Those on which it may be, the likeliest first."""
        self._has_started, self._starting = False, threading.Lock()

    @property
    def log(self) -> str:
        return self.process.peek().output.strip()[-_LONGEST_LOG:]

    @contextlib.contextmanager
    def visit(self) -> Iterator[httpx.Client]:
        """One case's use of the service."""
        requests: list[RequestStep] = []
        heard, trail = listen_in(self._endpoints), self._journal.trail
        client = httpx.Client(
            base_url=f"http://127.0.0.1:{PORT}",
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
            trail.transcript += [
                ServiceStep.of(stdout=self.log, **self._given),
                *requests,
                *heard(),
            ]
            # The log of a service that answers well does not excuse a wrong answer.
            if not self.process.running or any((each.status or 500) >= 500 for each in requests):
                trail.said.append(self.log)

    def _wait_until_it_listens(self) -> None:
        # No connection is made to find out: a server written with bare sockets may die of an empty one.
        if self.ports:
            return
        process, quiet_since = self.process, 0.0

        def has_its_port() -> bool:
            nonlocal quiet_since
            if (ports := sorted(process.network.listeners(), key=_unlikeliness)) != self.ports:
                self.ports, quiet_since = ports, process.idle_seconds
            if not ports or ports[0] == PORT or set(ports) == self._journal.ports.get(self._command):
                return bool(ports)
            quiet = _QUIET_BESIDE_A_SIDE_PORT if _is_side_port(ports[0]) else _QUIET_SECONDS
            is_quiet = process.idle_seconds - quiet_since > min(quiet, self._limits.run_seconds / 2)
            return is_quiet or process.seconds > self._start_deadline / 2

        patience = self._journal.patience
        if not self._await_start(has_its_port) and not (self.ports and process.running):
            failure = self.failure(ended=_ENDED_EARLY, late=_NEVER_LISTENED)
            if process.breach == "time" and "same_copy" not in self._given:
                patience.silent_starts.append(self._given)
            raise failure
        patience.has_finished |= bool(patience.silent_starts)
        self._journal.ports[self._command] = set(self.ports)
        self.ports = self.ports[:1] if self.ports[0] == PORT else self.ports

    @property
    def _command(self) -> tuple[str, ...]:
        return tuple(self._given["argv"])

    def _await_start(self, is_done: Callable[[], bool], idle_seconds: float = 0) -> bool:
        """Wait for a step of the start, for as long as the program has not idled away its `run_seconds`."""
        for _ in self.process.waiting(self._start_deadline):
            if is_done():
                return True
            if self.process.idle_seconds > max(self._limits.run_seconds, idle_seconds):
                break
            time.sleep(INTERVAL / 2)
        return False

    def connect(self, port: int, seconds: float) -> tuple[socket.socket, float]:
        """A connection, and the deadline for a request that may take so many seconds."""
        with self._starting:
            if not self._has_started:
                return self._first_connection(port, seconds), self.process.seconds + seconds
        deadline = self.process.seconds + seconds
        return self._dial(port, deadline), deadline

    def _dial(self, port: int, deadline: float) -> socket.socket:
        for _ in self.process.waiting(deadline):  # A server that reloads closes its port for a moment.
            if connection := self.process.network.connect(port):
                return connection
            time.sleep(INTERVAL / 2)
        raise self.failure()

    def _first_connection(self, port: int, seconds: float) -> socket.socket:
        process = self.process
        connection = self._dial(port, process.seconds + self._limits.run_seconds)

        def is_accepted() -> bool:
            return not (listener := process.network.listeners().get(port)) or not listener.backlog

        # A server with workers opens its port before they have loaded, and until then it is still starting.
        if not self._await_start(is_accepted, process.idle_seconds + seconds):
            connection.close()
            raise self.failure()
        self._has_started = True
        process.allow()
        return connection

    def is_ready(self, connection: socket.socket, deadline: float, write: bool = False) -> bool:
        """Whether a connection became ready by the deadline."""
        descriptor = connection.fileno()
        in_time = any(is_ready(descriptor, INTERVAL, write) for _ in self.process.waiting(deadline))
        return in_time or is_ready(descriptor, 0, write)

    def failure(self, ended: Sentence = _DIED, late: Sentence = _STALLED) -> Failure:
        """Why a wait for the service came to nothing."""
        if self.process.running:
            self.process.time_out()
        if (breach := self.process.breach) is None:
            return Failure(ended, got=Note(self.log))
        return OverLimit(breach, late if breach == "time" else None, got=Note(self.log))


def _is_side_port(port: int) -> bool:
    return port in _SIDE_PORTS or port >= _HIGHEST_PORTS


def _unlikeliness(port: int) -> tuple[bool, int, int]:
    likely = (PORT, *_USUAL_PORTS)
    return _is_side_port(port), likely.index(port) if port in likely else len(likely), port


class _ReplyNotJson(Failure, ValueError):
    """Fails the case, unless the check catches it as it would any bad JSON."""


class _ServiceResponse(httpx.Response):
    def json(self, **kwargs: Any) -> Any:
        try:
            return super().json(**kwargs)
        except (ValueError, RecursionError):
            raise _ReplyNotJson(_NOT_JSON, got=Note(f"{self.status_code} {self.text}")) from None


class _Transport(httpx.BaseTransport):
    """One connection a request, so that no grade depends on when a server closes an idle one."""

    def __init__(self, service: Service, record: list[RequestStep]) -> None:
        self._service, self._record = service, record

    def handle_request(self, request: httpx.Request) -> httpx.Response:
        """Frameworks redirect to a route's own spelling of the last slash, and usual clients follow that."""
        response, (path, mark, query) = self._send(request), request.url.raw_path.partition(b"?")
        respelt = (path[:-1] if path.endswith(b"/") else path + b"/") + mark + query
        location = response.headers.get("location", "").removeprefix(f"http://127.0.0.1:{PORT}")
        if response.status_code not in (307, 308) or location.encode() != respelt:
            return response
        response.close()
        request.url = request.url.copy_with(raw_path=respelt)
        return self._send(request)

    def _send(self, request: httpx.Request) -> httpx.Response:
        """While several ports may be the service, the first that knows a request is taken for it."""
        service, ports, speaking_http = self._service, self._service.ports, []
        for port in ports if len(ports) > 1 else ():
            call = _Exchange(service, port, request, self._record)
            try:
                response = call.send()
            except Failure:
                if not service.process.running:
                    call.close()
                    raise
            else:
                if response.status_code not in _WRONG_PORT:
                    service.ports = [port]
                    return response
                speaking_http.append(port)
            call.close(is_recorded=False)
        service.ports = speaking_http or ports[:1]
        call = _Exchange(service, service.ports[0], request, self._record)
        try:
            return call.send()
        except BaseException:
            call.close()
            raise


class _Exchange(httpx.SyncByteStream):
    """A request, and the body of its reply."""

    def __init__(
        self, service: Service, port: int, request: httpx.Request, record: list[RequestStep]
    ) -> None:
        self._service, self._request, self._record = service, request, record
        self._reply: httpcore.Response | None = None
        self._received = bytearray()
        seconds = request.extensions.get("timeout", {}).get("read") or float("inf")
        self._wire = _Wire(service, port, seconds)

    def send(self) -> httpx.Response:
        request = self._request
        url = httpcore.URL(scheme="http", host="127.0.0.1", port=PORT, target=request.url.raw_path)
        asked = httpcore.Request(request.method, url, headers=request.headers.raw, content=request.read())
        self._wire.connect()
        try:
            self._reply = httpcore.HTTP11Connection(url.origin, self._wire).handle_request(asked)
        except httpcore.RemoteProtocolError:
            raise self._broken() from None
        response = _ServiceResponse(self._reply.status, headers=self._reply.headers, stream=self)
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

    def close(self, is_recorded: bool = True) -> None:
        self._wire.close()
        request, reply = self._request, self._reply
        if not is_recorded or len(self._record) >= MOST_REQUESTS:
            return
        self._record.append(
            RequestStep.of(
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
        for _ in process.waiting(process.seconds + 0.25):
            time.sleep(INTERVAL / 2)
        return Failure(_NOT_HTTP, got=Note(self._service.log)) if process.running else self._service.failure()


class _Wire(httpcore.NetworkStream):
    """A connection into the sandbox, with one deadline for the whole request."""

    def __init__(self, service: Service, port: int, seconds: float) -> None:
        self._service, self._port, self._seconds, self._deadline = service, port, seconds, 0.0
        self._socket: socket.socket | None = None

    def connect(self) -> None:
        self._socket, self._deadline = self._service.connect(self._port, self._seconds)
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
        service, deadline = self._service, self._deadline
        if service.process.seconds > deadline or not service.is_ready(self._socket, deadline, write):
            raise service.failure()
        return self._socket
