"""A sandbox that is the grader's child process: its streams, its limits and its end."""

import contextlib
import itertools
import math
import os
import signal
import socket
import subprocess
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from reviewkit.sandbox import blame, calls, tasks
from reviewkit.sandbox.backend import Job
from reviewkit.sandbox.clock import INTERVAL, Budget, Clock
from reviewkit.sandbox.limits import Breach
from reviewkit.sandbox.pipes import Inlet, Outlet, is_ready, transfer
from reviewkit.sandbox.process import Disturbance, Execution
from reviewkit.sandbox.watchdog import Watchdog

_MOST_COMPLAINTS = 200


@dataclass(frozen=True)
class Launch:
    """A confined command line, ready to start."""

    argv: list[str]
    descriptors: list[int] = field(default_factory=list)
    ready: int | None = None
    """A descriptor that must be readable before `listeners` is called."""
    listeners: Callable[[], list[socket.socket]] = list
    """Once started: a listening socket for each open service."""
    new_socket: Callable[[], socket.socket | None] = lambda: None
    """For a job that listens: an unconnected socket in its network, or None once the sandbox has ended."""
    refusal: Callable[[list[str], bytes], str | None] = lambda complaints, status: None
    """What this sandbox refused that another allows, given the command's complaints and its own status."""


@dataclass
class Ends:
    """The grader's ends of a command's pipes."""

    stdin: Outlet
    stdout: Inlet
    stderr: Inlet
    status: Inlet
    log: Inlet | None = None
    requests: Outlet | None = None
    replies: Inlet | None = None

    def transfer(self, seconds: float) -> bool:
        inlets = filter(None, (self.stdout, self.stderr, self.status, self.log, self.replies))
        return transfer(inlets, filter(None, (self.stdin, self.requests)), seconds)


class Child:
    """The `Process` of a local backend."""

    def __init__(
        self, job: Job, launch: Launch, ends: Ends, streams: tuple[int, int, int], launcher: str
    ) -> None:
        self._job, self._launch, self._ends, self._launcher = job, launch, ends, launcher
        self.port = job.port
        self.breach: Breach | None = None
        self.sandbox_died = False
        """Whether the sandbox ended by itself without having seen the command end."""
        self._run: Execution | None = None
        self._complaints: list[str] = []
        self._earlier_kills = blame.out_of_memory_kills()
        self._clock = Clock(served=bool(job.services))
        self._watchdog = Watchdog(job.folder.root, job.limits, self._clock)
        self._whole = self._current = self._missed = Budget(self._clock, job.limits.run_seconds)
        self._time_share, self._talked = 0.0, False
        self._has_listened = False
        self._attendant: threading.Thread | None = None
        self._recalled, self._stopping = threading.Event(), threading.Lock()
        self._waiting: list[Budget] = []
        ends.stdin.queue(job.stdin, last=True)
        self._child = subprocess.Popen(
            launch.argv,
            env={},
            cwd="/",
            stdin=streams[0],
            stdout=streams[1],
            stderr=streams[2],
            pass_fds=launch.descriptors,
            start_new_session=True,
        )

    def await_network(self) -> list[socket.socket]:
        """Wait until the sandbox's network is set up, and return the listeners for its services."""
        if (ready := self._launch.ready) is not None:
            self._pump(lambda: is_ready(ready, 0), self._whole, pause=0.002)
        listeners = self._launch.listeners()
        if self.port is not None:
            self._attendant = threading.Thread(target=self._attend, daemon=True)
            self._attendant.start()
        return listeners

    @property
    def seconds(self) -> float:
        return self._run.seconds if self._run else self._clock.seconds

    @property
    def running(self) -> bool:
        return not self.breach and self._child.poll() is None

    def send(self, line: bytes) -> None:
        assert self._ends.requests
        self._ends.requests.queue(line + b"\n")

    def receive(self, deadline: float = math.inf) -> bytes | None:
        assert self._ends.replies
        replies, searched = self._ends.replies.data, 0

        def has_line() -> bool:
            nonlocal searched
            start, searched = searched, len(replies)
            return replies.find(b"\n", start) >= 0

        if deadline != self._current.deadline:
            self._current = Budget(self._clock, deadline)
        self._look(self._current)  # A flood of lines must not stop the clock.
        self._pump(has_line, self._current)
        self._time_share = max(self._time_share, self._current.share)
        end = replies.find(b"\n")
        if end < 0 or self.breach:
            return None
        line = bytes(replies[:end])
        del replies[: end + 1]
        if len(self._complaints) < _MOST_COMPLAINTS:
            self._complaints += blame.complaints_in(line)
        return line

    def close_channel(self) -> None:
        assert self._ends.requests
        self._ends.requests.close()

    def await_listener(self, deadline: float = math.inf) -> bool:
        for _ in self._while_waiting(deadline):
            # The first process is outside the sandbox's network, and the next is inside.
            inside = self._watchdog.processes[1:]
            backlog = tasks.backlog(inside[0].id, self.port or 0) if inside else None
            self._has_listened |= backlog is not None
            if self._has_listened and not backlog:
                return True
            time.sleep(INTERVAL / 2)
        return False

    def connect(self, deadline: float = math.inf) -> socket.socket | None:
        for _ in self._while_waiting(deadline):
            if connection := self._launch.new_socket():
                connection.settimeout(0.25)  # Only a full backlog makes a connection on loopback wait.
                if connection.connect_ex(("127.0.0.1", self.port)) == 0:
                    connection.settimeout(None)
                    return connection
                connection.close()
            time.sleep(INTERVAL / 2)
        return None

    def wait_for(self, connection: socket.socket, deadline: float = math.inf, write: bool = False) -> bool:
        descriptor = connection.fileno()
        in_time = any(is_ready(descriptor, INTERVAL, write) for _ in self._while_waiting(deadline))
        return in_time or is_ready(descriptor, 0, write)

    def time_out(self) -> None:
        self.breach = self.breach or "time"

    def peek(self) -> Execution:
        if not self._run:
            self._ends.stdout.move()  # The attendant may be behind.
            self._ends.stderr.move()
        return self._run or (self._describe(None) if self.running else self.stop())

    def wait(self, seconds: float | None = None) -> Execution:
        self._recall()
        budget = self._whole if seconds is None else Budget(self._clock, self.seconds + seconds)
        self._pump(lambda: False, budget)
        return self.stop()

    def stop(self) -> Execution:
        with self._stopping:
            if self._run is None:
                self._recall()
                exit_code = self._child.poll()
                self._kill()
                # Counted in tries and not by a clock, so that a pause of the grader's loses no output.
                for _ in range(2000):
                    streams_open = self._ends.stdout.open or self._ends.stderr.open
                    if not self._ends.transfer(0.002 if streams_open else 0) and not streams_open:
                        break
                self.breach = self.breach or self._watchdog.check_disk()
                exit_code = None if self.breach else exit_code
                self.sandbox_died = exit_code is not None and b"exit-code" not in self._ends.status.data
                self._run = self._describe(exit_code)
            return self._run

    def _describe(self, exit_code: int | None) -> Execution:
        ends, watchdog = self._ends, self._watchdog
        said = (bytes(ends.stdout.data), bytes(ends.stderr.data))
        complaints = self._complaints + [line for stream in said for line in blame.complaints_in(stream)]
        return Execution(
            exit_code,
            ends.stdout.text,
            ends.stderr.text,
            self.breach,
            calls.parse_calls(bytes(ends.log.data), self._launcher) if ends.log else None,
            seconds=self.seconds,
            shares={"time": max(self._time_share, self._whole.share), **watchdog.shares},
            disturbed=self._disturbance(exit_code, "\n".join(complaints)),
            refused_by_sandbox=self._launch.refusal(complaints, bytes(ends.status.data)),
        )

    def _disturbance(self, exit_code: int | None, complaints: str) -> Disturbance | None:
        if self.breach not in (None, "time"):
            return None
        late, space = self.breach == "time", (self._watchdog.least_space, self._watchdog.shares["disk"])
        held_up = self._clock.paused or (late and (self._missed.held_up or self._missed.starved))
        suspects = [
            blame.blame_signal(exit_code, complaints, self.sandbox_died, self._earlier_kills),
            blame.blame_shortage(complaints, self._job.limits, *space),
            Disturbance("time", certain=late and self._missed.starved) if held_up else None,
        ]
        return max(filter(None, suspects), key=lambda each: each.certain, default=None)

    def _pump(self, done: Callable[[], bool], budget: Budget, pause: float = INTERVAL) -> None:
        """Move the pipes and enforce the limits, until `done` or the command's end."""
        while not (self.breach or self._run or done()):
            ended = self._child.poll() is not None
            # The streams close as the sandbox ends, and nothing else would wake us then.
            streams_open = self._ends.stdout.open or self._ends.stderr.open
            seconds = min(self._watchdog.due - time.monotonic(), pause) if streams_open else 0.001
            moved = self._ends.transfer(0 if ended else max(seconds, 0))
            self._talked |= moved
            if self._ends.log and self._ends.log.overflowed:
                self.breach = "calls"  # What cannot be seen must not go on.
            elif ended and not moved:
                return
            else:
                self._look(budget)

    def _look(self, budget: Budget) -> None:
        if self.breach or time.monotonic() < self._watchdog.due or self._child.poll() is not None:
            return
        awaited = self._attendant is None or bool(self._waiting)
        breach, self._talked = self._watchdog.check(self._child.pid, awaited, self._talked), False
        if missed := next((each for each in (budget, self._whole) if each.spent), None):
            self._missed, breach = missed, breach or "time"
        self.breach = self.breach or breach

    def _attend(self) -> None:
        """Look after a command that listens, while the grader's other threads talk to it."""
        self._pump(self._recalled.is_set, self._whole)
        if self.breach:
            self._kill()

    def _recall(self) -> None:
        if attendant := self._attendant:
            self._recalled.set()
            attendant.join()
            self._attendant = None

    def _while_waiting(self, deadline: float) -> Iterator[None]:
        """Yield until the deadline or the command's end. Meanwhile a listening command's idle time counts."""
        budget = Budget(self._clock, deadline)
        self._waiting.append(budget)
        try:
            while self.running and not budget.spent:
                yield
            self._missed = budget if budget.spent else self._missed
        finally:
            self._waiting.remove(budget)
            self._time_share = max(self._time_share, budget.share)

    def _kill(self) -> None:
        if self._child.poll() is None:
            # The first few are the sandbox's own, and the last of those takes everything else with it.
            supervisors = [each for each, _ in itertools.islice(tasks.process_tree(self._child.pid), 3)]
            self._child.send_signal(signal.SIGKILL if self._job.watch else signal.SIGTERM)
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self._child.pid, signal.SIGCONT)  # A stopped process would not act on it.
            for _ in range(3000):
                if not any(map(tasks.is_running, supervisors)):
                    break
                time.sleep(0.001)
            # A sandbox that was still starting has not yet tied its life to its parent's.
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self._child.pid, signal.SIGKILL)
        if self._child.wait() < 0:
            # A supervisor that was killed may not have ended what the command started.
            for process in filter(tasks.is_running, self._watchdog.processes):
                with contextlib.suppress(ProcessLookupError):
                    os.kill(process.id, signal.SIGKILL)
            # Under Landlock, which keeps the supervisor's session, this finds what the watchdog has not seen.
            for group in tasks.groups_left_by(self._child.pid):
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(group, signal.SIGKILL)
