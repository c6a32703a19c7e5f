"""Limits over a whole process tree, which resource limits cannot express and root would ignore."""

import contextlib
import os
import stat
import time
from collections.abc import Iterator
from pathlib import Path

from reviewkit.sandbox.limits import Breach, Limits

_INTERVAL = 0.02
_MOST_FILES = 50_000
_THREADS_PER_PROCESS = 8
_OWN_PROCESSES = 3


def _read(path: str) -> str:
    try:
        return Path(path).read_text(encoding="latin-1")
    except OSError:
        return ""


def _list(path: str) -> list[str]:
    try:
        return os.listdir(path)  # noqa: PTH208 (this runs fifty times a second)
    except OSError:
        return []


def process_tree(root: int) -> Iterator[tuple[int, int]]:
    """`root` and its descendants, each with its number of threads."""
    pending = [root]
    while pending:
        pid = pending.pop()
        threads = _list(f"/proc/{pid}/task")
        yield pid, len(threads)
        for thread in threads:
            pending += map(int, _read(f"/proc/{pid}/task/{thread}/children").split())


def is_running(pid: int) -> bool:
    return _read(f"/proc/{pid}/stat").rpartition(")")[2][1:2] not in ("", "Z", "X")


def _memory(pid: int) -> int:
    """Bytes that a process holds: not the libraries that it maps, but deleted files that it keeps open."""
    lines = _read(f"/proc/{pid}/status").splitlines()
    held = sum(
        int(line.split()[1]) << 10 for line in lines if line.startswith(("RssAnon", "RssShmem", "VmSwap"))
    )
    for descriptor in _list(f"/proc/{pid}/fd"):
        with contextlib.suppress(OSError):
            status = Path(f"/proc/{pid}/fd/{descriptor}").stat()
            if stat.S_ISREG(status.st_mode) and not status.st_nlink:
                held += status.st_blocks * 512
    return held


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
                        return float("inf")
                    with contextlib.suppress(FileNotFoundError):
                        status = entry.stat(follow_symlinks=False)
                        used += status.st_blocks * 512
                        if stat.S_ISDIR(status.st_mode):
                            pending.append(entry.path)
        except (FileNotFoundError, NotADirectoryError):
            continue
        except OSError:
            return float("inf")
    return used


class Watchdog:
    """Says which limit a running command has gone over."""

    def __init__(self, pid: int, root: Path, limits: Limits, disk_before: float) -> None:
        self._pid, self._root, self._limits = pid, root, limits
        self._most_disk = disk_before + (limits.disk_mb << 20)
        self._disk_due = self.due = time.monotonic() + _INTERVAL

    def check(self) -> Breach | None:
        started = time.monotonic()
        if started < self.due:
            return None
        self.due = started + _INTERVAL
        memory = threads = 0
        for count, (pid, its_threads) in enumerate(process_tree(self._pid), start=1 - _OWN_PROCESSES):
            memory += _memory(pid)
            threads += its_threads
            if count > self._limits.processes or threads > self._limits.processes * _THREADS_PER_PROCESS:
                return "processes"
        if memory > self._limits.memory_mb << 20:
            return "memory"
        if started < self._disk_due:
            return None
        breach = self.check_disk()
        # A large submission is measured less often, so that watching it does not starve it.
        self._disk_due = started + 5 * (time.monotonic() - started)
        return breach

    def check_disk(self) -> Breach | None:
        used = disk_use(self._root)
        return "disk" if used >= self._most_disk else None


def resource_limits(limits: Limits, own_namespace: bool) -> list[str]:
    """Options for prlimit. They are a backstop for what could happen between two looks."""
    # Processes are counted for each user, so the limit only makes sense in a new user namespace.
    tasks = [f"--nproc={limits.processes * _THREADS_PER_PROCESS + 16}"] if own_namespace else []
    data = (2 * limits.memory_mb + 2048) << 20  # Node reserves far more than it uses.
    seconds = int(limits.run_seconds * (os.cpu_count() or 1)) + 60
    return ["--core=0", f"--data={data}", f"--fsize={limits.disk_mb << 20}", f"--cpu={seconds}", *tasks]
