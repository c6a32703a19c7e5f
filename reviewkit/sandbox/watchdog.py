"""Limits over a whole process tree, which resource limits cannot express and root would ignore."""

import contextlib
import math
import os
import stat
import time
from collections.abc import Iterable
from pathlib import Path

from reviewkit.sandbox.clock import INTERVAL, Clock
from reviewkit.sandbox.folder import Folder
from reviewkit.sandbox.limits import Breach, Limits
from reviewkit.sandbox.tasks import Task, memory_of, process_tree, share_of_memory

_MOST_FILES = 50_000
_THREADS_PER_PROCESS = 8
_OWN_PROCESSES = 3
_UNSEEN_LIBRARIES = 16 << 20  # What a process may have mapped since the last look.


def disk_use(folders: Iterable[Path], most_files: float = math.inf) -> tuple[float, int]:
    """The bytes and files below these. The bytes are infinite if they cannot be measured, or are too many."""
    used, count, pending = 0, 0, list(map(str, folders))
    while pending:
        folder = pending.pop()
        try:
            with os.scandir(folder) as entries:
                for entry in entries:
                    count += 1
                    if count > most_files:
                        return math.inf, count
                    with contextlib.suppress(FileNotFoundError):
                        status = entry.stat(follow_symlinks=False)
                        used += status.st_blocks * 512
                        if stat.S_ISDIR(status.st_mode):
                            pending.append(entry.path)
        except (FileNotFoundError, NotADirectoryError):
            continue
        except OSError:
            return math.inf, count
    return used, count


def free_space(root: Path) -> int:
    """Bytes that can still be written below `root`. None can when its file system is out of inodes."""
    status = os.statvfs(root)
    return 0 if status.f_files and status.f_favail < 16 else status.f_bavail * status.f_frsize


class Watchdog:
    """Samples a running command, for its clock and its other limits. Make it before the command starts."""

    def __init__(self, folder: Folder, limits: Limits, clock: Clock) -> None:
        self._folder, self._limits, self._clock = folder, limits, clock
        self._disk_before, self._files_before = disk_use(folder.writable)
        self._most_mapped = 0
        self._disk_due = self.due = time.monotonic() + INTERVAL
        self.shares: dict[Breach, float] = {"memory": 0, "processes": 0, "disk": 0}
        self.least_space = free_space(folder.root)
        self.processes: list[Task] = []
        """The tree, as it was last seen."""

    def check(self, pid: int, awaited: bool, talked: bool, excused: bool) -> Breach | None:
        """The limit that the tree below `pid` has gone over, if any."""
        started, limits = time.monotonic(), self._limits
        self.due = started + INTERVAL
        tree, threads = [], 0
        for process, its_threads in process_tree(pid):
            tree.append((process, its_threads))
            threads += len(its_threads)
            count = max(len(tree) - _OWN_PROCESSES, threads / _THREADS_PER_PROCESS)
            if self._note("processes", count / limits.processes) > 1:
                return "processes"
        self.processes = [process for process, _ in tree] if len(tree) > 1 else self.processes
        self._clock.sample(tree, awaited, talked, excused)
        if breach := self.check_memory([process for process, _ in tree]):
            return breach
        if started < self._disk_due:
            return None
        spent = time.thread_time()
        breach = self.check_disk()
        # A large submission is measured less often, so that watching it does not starve it.
        self._disk_due = started + 10 * (time.thread_time() - spent)
        return breach

    def check_memory(self, processes: list[Task]) -> Breach | None:
        """Judge what the processes hold together, and each one's peak, which may lie between two looks."""
        memories, most = [memory_of(each.id) for each in processes], self._limits.memory_mb << 20
        held = sum(each.held for each in memories)
        # Pages that forked workers share count once. Shares shift as processes end, so one count may be high.
        for _ in range(3):
            held = sum(share_of_memory(each.id) for each in processes) if held > most else held
        self._most_mapped = max([self._most_mapped, *(each.mapped for each in memories)])
        peak = max((each.peak for each in memories), default=0) - self._most_mapped
        return "memory" if self._note("memory", max(held, peak) / most) > 1 else None

    def check_last_peak(self, peak: int) -> Breach | None:
        """Judge the largest peak of the processes that have ended, as the kernel recorded it."""
        own = peak - self._most_mapped - _UNSEEN_LIBRARIES
        return "memory" if self._note("memory", own / (self._limits.memory_mb << 20)) > 1 else None

    def check_disk(self) -> Breach | None:
        self.least_space = min(self.least_space, free_space(self._folder.root))
        used, _ = disk_use(self._folder.writable, self._files_before + _MOST_FILES)
        share = (used - self._disk_before) / (self._limits.disk_mb << 20) if used < math.inf else 1
        return "disk" if self._note("disk", share) >= 1 else None

    def _note(self, limit: Breach, share: float) -> float:
        self.shares[limit] = min(max(self.shares[limit], share), 1)
        return share


def resource_limits(limits: Limits, own_namespace: bool) -> dict[int, tuple[int, int]]:
    """The soft and hard limits of a command, so that it inherits none from the grader's shell.

    Some are a backstop for what could happen between two looks. None is on memory, since the kernel would
    count address space, of which Node, Go and Java reserve far more than they use.
    """
    import resource

    unlimited = resource.RLIM_INFINITY
    fixed = {
        resource.RLIMIT_AS: unlimited,
        resource.RLIMIT_DATA: unlimited,
        resource.RLIMIT_CORE: 0,
        resource.RLIMIT_NOFILE: 4096,
        resource.RLIMIT_FSIZE: limits.disk_mb << 20,
        resource.RLIMIT_CPU: int(limits.run_seconds * (os.cpu_count() or 1)) + 180,
    }
    if own_namespace:  # Processes are counted for each user, so the limit only makes sense in a new one.
        fixed[resource.RLIMIT_NPROC] = limits.processes * _THREADS_PER_PROCESS + 16
    return {name: (most, most) for name, most in fixed.items()} | {
        resource.RLIMIT_STACK: (8 << 20, unlimited)
    }


def impose(pid: int, limits: dict[int, tuple[int, int]]) -> bool:
    """Set a process's limits. False if it must keep a lower one, which only root could lift."""
    import resource

    is_free = True
    for name, (soft, hard) in limits.items():
        try:
            resource.prlimit(pid, name, (soft, hard))
        except (PermissionError, ValueError):
            ceiling = resource.prlimit(pid, name)[1]
            is_enough = soft != resource.RLIM_INFINITY and soft <= ceiling
            resource.prlimit(pid, name, (soft if is_enough else ceiling, ceiling))
            is_free &= is_enough
    return is_free
