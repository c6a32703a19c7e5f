"""A sandbox that is the grader's child process: its streams, its limits and its end."""

import contextlib
import itertools
import math
import os
import re
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from reviewkit.sandbox import calls, disturbances, tasks
from reviewkit.sandbox.backend import Job
from reviewkit.sandbox.clock import INTERVAL, Budget, Clock
from reviewkit.sandbox.limits import Breach
from reviewkit.sandbox.network import Network
from reviewkit.sandbox.pipes import Inlet, Outlet, transfer
from reviewkit.sandbox.process import Disturbance, Execution
from reviewkit.sandbox.watchdog import Watchdog

_MOST_COMPLAINTS = 200


@dataclass(frozen=True)
class Launch:
    """A confined command line, ready to start."""

    argv: list[str]
    descriptors: list[int] = field(default_factory=list)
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

    network: Network

    def __init__(self, job: Job, launch: Launch, ends: Ends, streams: tuple[int, int, int]) -> None:
        self._job, self._launch, self._ends = job, launch, ends
        self.is_capped = False
        """Whether it inherited a limit that is lower than the packet's."""
        self.breach: Breach | None = None
        self.sandbox_died = False
        """Whether the sandbox ended by itself without having seen the command end."""
        self._run: Execution | None = None
        self._complaints: list[str] = []
        self._earlier_kills = disturbances.out_of_memory_kills()
        self._clock = Clock(served=bool(job.services))
        self._watchdog = Watchdog(job.folder, job.limits, self._clock)
        self._whole = self._current = self._missed = Budget(self._clock, job.limits.run_seconds)
        self._time_share, self._talked, self._peak = 0.0, False, 0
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
            umask=0o022,
        )

    def await_pid(self) -> int:
        """The id of the process that will start the command, or 0 if the sandbox fails before it has one."""
        self._pump(lambda: bool(self._reported(b"child-pid")))
        return self._reported(b"child-pid")

    def attend(self) -> None:
        """Look after a command that listens, while the grader's other threads talk to it."""
        self._attendant = threading.Thread(target=self._attend, daemon=True)
        self._attendant.start()

    @property
    def idle_seconds(self) -> float:
        return self._clock.idle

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
            self._complaints += disturbances.complaints_in(line)
        return line

    def close_channel(self) -> None:
        assert self._ends.requests
        self._ends.requests.close()

    def waiting(self, deadline: float) -> Iterator[None]:
        budget = Budget(self._clock, deadline)
        self._waiting.append(budget)
        try:
            while self.running and not budget.spent:
                yield
            self._missed = budget if budget.spent else self._missed
        finally:
            self._waiting.remove(budget)
            self._time_share = max(self._time_share, budget.share)

    def allow(self, seconds: float | None = None) -> None:
        self._whole = Budget(self._clock, self.seconds + (seconds or self._job.limits.run_seconds))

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
                if exit_code is None and not self.breach:
                    tree = [each for each, _ in tasks.process_tree(self._child.pid)]
                    self.breach = self._watchdog.check_memory(tree)
                self._kill()
                # Counted in tries and not by a clock, so that a pause of the grader's loses no output.
                for _ in range(2000):
                    streams_open = self._ends.stdout.open or self._ends.stderr.open
                    if not self._ends.transfer(0.002 if streams_open else 0) and not streams_open:
                        break
                self.breach = self.breach or self._last_breach()
                self._run = self._describe(None if self.breach else self._exit_code(exit_code))
            return self._run

    def _reported(self, name: bytes) -> int:
        found = re.search(rb'"%s": (\d+)\D' % name, self._ends.status.data)
        return int(found[1]) if found else 0

    def _last_breach(self) -> Breach | None:
        """A limit that the command went over after the last look."""
        if self._job.is_compared and self._ends.stdout.overflowed:
            return "output"
        peak = max(self._peak, self._reported(b"peak-kb") << 10)
        return self._watchdog.check_disk() or self._watchdog.check_last_peak(peak)

    def _exit_code(self, of_sandbox: int | None) -> int | None:
        if of_sandbox is None or b"exit-code" in self._ends.status.data:
            return of_sandbox
        if self._ends.stderr.data.startswith(b"bwrap: execvp "):  # As a shell reports these.
            del self._ends.stderr.data[: len(b"bwrap: execvp ")]
            return 127 if b"No such file" in self._ends.stderr.data else 126
        self.sandbox_died = True
        return of_sandbox

    def _describe(self, exit_code: int | None) -> Execution:
        ends, watchdog = self._ends, self._watchdog
        said = (bytes(ends.stdout.data), bytes(ends.stderr.data))
        complaints = self._complaints + [
            line for stream in said for line in disturbances.complaints_in(stream)
        ]
        return Execution(
            exit_code,
            ends.stdout.text,
            ends.stderr.text,
            self.breach,
            calls.parse_calls(bytes(ends.log.data), self._job.argv[0]) if ends.log else None,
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
            disturbances.by_signal(exit_code, complaints, self.sandbox_died, self._earlier_kills),
            disturbances.by_shortage(complaints, self._job.limits, *space),
            Disturbance("limit", certain=True) if self.is_capped and (exit_code or complaints) else None,
            Disturbance("time", certain=late and self._missed.starved) if held_up else None,
        ]
        return max(filter(None, suspects), key=lambda each: each.certain, default=None)

    def _pump(self, done: Callable[[], bool], budget: Budget | None = None) -> None:
        """Move the pipes and enforce the limits, until `done` or the command's end."""
        while not (self.breach or self._run or done()):
            ended = self._child.poll() is not None
            # The streams close as the sandbox ends, and nothing else would wake us then.
            streams_open = self._ends.stdout.open or self._ends.stderr.open
            seconds = min(self._watchdog.due - time.monotonic(), INTERVAL) if streams_open else 0.001
            moved = self._ends.transfer(0 if ended else max(seconds, 0))
            self._talked |= moved
            if self._ends.log and self._ends.log.overflowed:
                self.breach = "calls"  # What cannot be seen must not go on.
            elif self._job.is_compared and self._ends.stdout.overflowed:
                self.breach = "output"
            elif ended and not moved:
                return
            else:
                self._look(budget or self._whole)

    def _look(self, budget: Budget) -> None:
        if self.breach or time.monotonic() < self._watchdog.due or self._child.poll() is not None:
            return
        awaited = self._attendant is None or bool(self._waiting)
        excused = any(service.is_waiting for service in self._job.services)
        breach, self._talked = self._watchdog.check(self._child.pid, awaited, self._talked, excused), False
        if missed := next((each for each in (budget, self._whole) if each.spent), None):
            self._missed, breach = missed, breach or "time"
        self.breach = self.breach or breach

    def _attend(self) -> None:
        self._pump(self._recalled.is_set)
        if self.breach:
            self._kill()

    def _recall(self) -> None:
        if attendant := self._attendant:
            self._recalled.set()
            attendant.join()
            self._attendant = None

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
        # bubblewrap leaves its last process to us, and that has reaped all the others.
        tasks.reap(-self._child.pid)
        if first := self._reported(b"child-pid"):
            self._peak = max(self._peak, tasks.reap(first))
