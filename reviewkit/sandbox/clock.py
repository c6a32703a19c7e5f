"""The time that a program had: about what its run would have taken on this machine with nothing else to do.

The program's threads are sampled. While none is ready to run, the program is waiting by its own choice, and
that time counts in full. While one is ready, only the processor time that it gets counts, spread over as many
cores as it could have kept busy. So other programs' load costs it nothing, and its own gains it nothing.
"""

import os
import threading
import time
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from reviewkit.sandbox import tasks
from reviewkit.sandbox.tasks import Task

INTERVAL = 0.02
"""Seconds between two samples."""
_PAUSE = 0.25  # A longer gap between samples means that the grader itself was stopped or starved.
_WINDOW = 0.5  # Long enough for each ready thread to get a turn on a crowded core.
_BACKSTOP_FACTOR, _BACKSTOP_MARGIN = 20, 30


class _Window:
    """The samples of a short stretch, over which the program is taken to behave in one way."""

    def __init__(self) -> None:
        self.wall = self.idle = self.cpu = 0.0
        self.cpu_by_thread: dict[int, float] = defaultdict(float)
        self.busy_samples = self.ready_threads = 0

    def had(self, cores: int) -> float:
        width = min(self.ready_threads / self.busy_samples, cores) if self.busy_samples else 1
        longest = max(self.cpu_by_thread.values(), default=0)
        return min(self.wall, self.idle + max(longest, self.cpu / width))


class _Grader(NamedTuple):
    """The sampling thread's own counters."""

    thread: int
    starved: float
    """Seconds that it was ready and not run."""
    others_cpu: float
    """Seconds run by the grader's other threads."""

    @classmethod
    def now(cls) -> "_Grader":
        delays = tasks.read("/proc/thread-self/schedstat").split()
        starved = int(delays[1]) / 1e9 if delays else 0
        return cls(threading.get_native_id(), starved, time.process_time() - time.thread_time())


class Clock:
    """One run's time. With `served`, the grader's new threads are endpoints, and count as the program's."""

    def __init__(self, served: bool) -> None:
        self._cores = len(os.sched_getaffinity(0))
        self._earlier_threads = set(tasks.thread_ids(os.getpid())) if served else None
        self._sampled_at, self._grader = time.monotonic(), _Grader.now()
        self._window, self._earlier_windows, self._suspended_for = _Window(), 0.0, 0.0
        self._cpu, self._cpu_by_thread = 0.0, dict[int, float]()
        self._rested: dict[int, float] = {}
        self.had = 0.0
        """The program's time at the last sample."""
        self.wall = 0.0
        """Wall time at the last sample. A pause of the grader's, however long, adds at most a second."""
        self.idle = 0.0
        """The part of `had` in which the program had nothing to do."""
        self.paused = False
        """Whether the grader or the whole sandbox stood still for long enough to upset a program's timers."""
        self.stalled = 0.0
        """The part of `had` in which a thread was stopped or waited for a disk, maybe not by choice."""

    @property
    def seconds(self) -> float:
        return self.had + min(time.monotonic() - self._sampled_at, INTERVAL)

    def sample(
        self, tree: Sequence[tuple[Task, list[Task]]], awaited: bool, talked: bool, excused: bool = False
    ) -> None:
        """Account for the time since the last sample.

        `awaited` says whether the grader is waiting for the program, and `talked` whether their pipes moved.
        With `excused`, the program is waiting for a model, and only the processor time that it uses counts.
        """
        now, grader, window = time.monotonic(), _Grader.now(), self._window
        gap, self._sampled_at = now - self._sampled_at, now
        before, self._grader = self._grader if grader.thread == self._grader.thread else grader, grader
        threads = [thread for _, its_threads in tree for thread in its_threads]
        awaited = awaited and not excused
        window.wall += gap
        window.cpu += self._new_cpu([process for process, _ in tree], threads)
        ready = sum(self._ready(process, its_threads, now) for process, its_threads in tree)
        if self._earlier_threads is not None and awaited:
            window.cpu += max(grader.others_cpu - before.others_cpu, 0)
            ids = set(tasks.thread_ids(os.getpid())) - self._earlier_threads - {grader.thread}
            endpoints = filter(None, (tasks.task(os.getpid(), each) for each in ids))
            ready = ready or any(each.state == b"R" for each in endpoints)
        if ready:
            window.busy_samples += 1
            window.ready_threads += ready
        # The first process is the sandbox's own. No program can signal it, so its stop came from outside.
        suspended = not tree or tree[0][0].state == b"T" or gap > _PAUSE
        unmeasurable = any(process.discards_children for process, _ in tree)
        if awaited and not suspended and (not ready or unmeasurable):
            # A program that is talking to a starved grader spends that time waiting for it.
            window.idle += max(gap - (grader.starved - before.starved if talked else 0), 0)
            self.idle += gap
            self.stalled += gap * any(thread.state in b"TtD" for thread in threads)
        self._suspended_for = self._suspended_for + gap if suspended else 0
        self.paused |= self._suspended_for > 1
        self.wall += 0 if excused and not ready else min(gap, 1)
        self.had = self._earlier_windows + window.had(self._cores)
        if window.wall > _WINDOW:
            self._window, self._earlier_windows = _Window(), self.had

    def _ready(self, process: Task, threads: Sequence[Task], now: float) -> int:
        """How many cores a process could use at this moment."""
        ready = [thread.id for thread in threads if thread.state == b"R"]
        if len(threads) == 1 or not process.name.startswith(b"python"):
            return len(ready)
        # Threads that take turns with the interpreter's lock all look ready on a busy machine, but each
        # rests now and then. Those that really run side by side do not.
        self._rested |= {thread.id: now for thread in threads if thread.state != b"R"}
        return sum(now - self._rested.get(id, 0) > _WINDOW for id in ready) or bool(ready)

    def _new_cpu(self, processes: Sequence[Task], threads: Sequence[Task]) -> float:
        """Processor seconds used since the last sample, also by what has started and ended in between."""
        earlier, self._cpu_by_thread = self._cpu_by_thread, {thread.id: thread.cpu for thread in threads}
        for thread in threads:
            self._window.cpu_by_thread[thread.id] += thread.cpu - earlier.get(thread.id, thread.cpu)
        # A process that ends while the tree is read is missing from that one sum, so the sum may not fall.
        total = max(sum(process.cpu + process.cpu_of_children for process in processes), self._cpu)
        gained, self._cpu = total - self._cpu, total
        return gained


class Budget:
    """Time until a deadline on a program's clock, with wall time as a backstop."""

    def __init__(self, clock: Clock, deadline: float) -> None:
        self._clock, self.deadline = clock, deadline
        self._had, self._wall, self._stalled = min(clock.seconds, deadline), clock.wall, clock.stalled

    @property
    def share(self) -> float:
        """How much of it is used."""
        return min((self._clock.seconds - self._had) / max(self.deadline - self._had, INTERVAL), 1)

    @property
    def starved(self) -> bool:
        """Whether the backstop has passed, though the program has not had its time."""
        backstop = _BACKSTOP_FACTOR * (self.deadline - self._had) + _BACKSTOP_MARGIN
        return self._clock.had <= self.deadline and self._clock.wall - self._wall > backstop

    @property
    def spent(self) -> bool:
        return self._clock.had > self.deadline or self.starved

    @property
    def held_up(self) -> bool:
        """Whether the program spent a notable part of it not running, for what may be no fault of its own."""
        wall, had = self._clock.wall - self._wall, self._clock.had - self._had
        return wall - had + self._clock.stalled - self._stalled > 0.1 + wall / 5
