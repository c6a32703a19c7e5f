"""Limits over a whole process tree, which resource limits cannot express and root would ignore."""

import contextlib
import math
import os
import stat
import time
from pathlib import Path

from reviewkit.sandbox.clock import INTERVAL, Clock
from reviewkit.sandbox.limits import Breach, Limits
from reviewkit.sandbox.tasks import Task, memory_of, process_tree

_MOST_FILES = 50_000
_THREADS_PER_PROCESS = 8
_OWN_PROCESSES = 3


def disk_use(root: Path) -> float:
    """Bytes below `root`; infinite when there are too many files, or a folder cannot be measured."""
    used, count, pending = 0, 0, [str(root)]
    while pending:
        folder = pending.pop()
        try:
            with os.scandir(folder) as entries:
                for entry in entries:
                    count += 1
                    if count > _MOST_FILES:
                        return math.inf
                    with contextlib.suppress(FileNotFoundError):
                        status = entry.stat(follow_symlinks=False)
                        used += status.st_blocks * 512
                        if stat.S_ISDIR(status.st_mode):
                            pending.append(entry.path)
        except (FileNotFoundError, NotADirectoryError):
            continue
        except OSError:
            return math.inf
    return used


def free_space(root: Path) -> int:
    """Bytes that can still be written below `root`. None can when its file system is out of inodes."""
    status = os.statvfs(root)
    return 0 if status.f_files and status.f_favail < 16 else status.f_bavail * status.f_frsize


class Watchdog:
    """Samples a running command, for its clock and its other limits. Make it before the command starts."""

    def __init__(self, root: Path, limits: Limits, clock: Clock) -> None:
        self._root, self._limits, self._clock = root, limits, clock
        self._disk_before = disk_use(root)
        self._disk_due = self.due = time.monotonic() + INTERVAL
        self.shares: dict[Breach, float] = {"memory": 0, "processes": 0, "disk": 0}
        self.least_space = free_space(root)
        self.processes: list[Task] = []
        """The tree, as it was last seen."""

    def check(self, pid: int, awaited: bool, talked: bool) -> Breach | None:
        """The limit that the tree below `pid` has gone over, if any."""
        started, limits = time.monotonic(), self._limits
        self.due = started + INTERVAL
        tree, memory, threads = [], 0, 0
        for process, its_threads in process_tree(pid):
            tree.append((process, its_threads))
            memory += memory_of(process.id)
            threads += len(its_threads)
            count = max(len(tree) - _OWN_PROCESSES, threads / _THREADS_PER_PROCESS)
            if self._note("processes", count / limits.processes) > 1:
                return "processes"
        self.processes = [process for process, _ in tree] if len(tree) > 1 else self.processes
        self._clock.sample(tree, awaited, talked)
        if self._note("memory", memory / (limits.memory_mb << 20)) > 1:
            return "memory"
        if started < self._disk_due:
            return None
        spent = time.thread_time()
        breach = self.check_disk()
        # A large submission is measured less often, so that watching it does not starve it.
        self._disk_due = started + 10 * (time.thread_time() - spent)
        return breach

    def check_disk(self) -> Breach | None:
        self.least_space = min(self.least_space, free_space(self._root))
        used = disk_use(self._root)
        share = (used - self._disk_before) / (self._limits.disk_mb << 20) if used < math.inf else 1
        return "disk" if self._note("disk", share) >= 1 else None

    def _note(self, limit: Breach, share: float) -> float:
        self.shares[limit] = min(max(self.shares[limit], share), 1)
        return share


def resource_limits(limits: Limits, own_namespace: bool) -> list[str]:
    """Options for prlimit. They are a backstop for what could happen between two looks."""
    # Processes are counted for each user, so the limit only makes sense in a new user namespace.
    tasks = [f"--nproc={limits.processes * _THREADS_PER_PROCESS + 16}"] if own_namespace else []
    data = (2 * limits.memory_mb + 2048) << 20  # Node reserves far more than it uses.
    seconds = int(limits.run_seconds * (os.cpu_count() or 1)) + 60
    return ["--core=0", f"--data={data}", f"--fsize={limits.disk_mb << 20}", f"--cpu={seconds}", *tasks]
