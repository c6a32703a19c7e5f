"""A process tree as /proc shows it. This is read fifty times a second, for which psutil is too slow."""

import contextlib
import os
import re
import signal
import stat
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import psutil

_TICKS_A_SECOND = 100  # The unit of /proc on every architecture that has a sandbox.
_SIGCHLD = 1 << 16
_SET_CHILD_SUBREAPER = 36
_SIZE = re.compile(rb"\n(Rss(?:Anon|Shmem|File)|VmSwap|VmHWM|Anonymous|Pss_Anon):\s+(\d+) kB")
_adopters: set[object] = set()


class Task(NamedTuple):
    """A process, or one thread of it."""

    id: int
    name: bytes
    state: bytes
    """R when it runs or is ready to, T when it is stopped, D when it waits for a disk, Z once ended."""
    cpu: float
    """Seconds that it has run."""
    cpu_of_children: float
    """Seconds run by the children that it has waited for."""
    discards_children: bool
    """Whether it ignores SIGCHLD, so that the time of its children is counted nowhere."""
    started: int


def read(path: str) -> bytes:
    """A small file of /proc, or nothing if its process has gone."""
    try:
        descriptor = os.open(path, os.O_RDONLY)
    except OSError:
        return b""
    try:
        return os.read(descriptor, 1 << 16)
    except OSError:
        return b""
    finally:
        os.close(descriptor)


def _numbers_in(folder: str) -> list[int]:
    try:
        return list(map(int, os.listdir(folder)))  # noqa: PTH208 (pathlib is slower)
    except OSError:
        return []


def thread_ids(pid: int) -> list[int]:
    return _numbers_in(f"/proc/{pid}/task")


def task(pid: int, thread: int | None = None) -> Task | None:
    path = f"/proc/{pid}/stat" if thread is None else f"/proc/{pid}/task/{thread}/stat"
    start, _, rest = read(path).rpartition(b")")
    if not (fields := rest.split(maxsplit=31)):
        return None
    name, ignored, started = start.partition(b"(")[2], int(fields[30]), int(fields[19])
    own, children = ((int(fields[at]) + int(fields[at + 1])) / _TICKS_A_SECOND for at in (11, 13))
    return Task(thread or pid, name, fields[0], own, children, bool(ignored & _SIGCHLD), started)


def process_tree(root: int) -> Iterator[tuple[Task, list[Task]]]:
    """`root` and then its descendants, each with its threads."""
    pending = [root]
    while pending:
        pid = pending.pop()
        ids = thread_ids(pid)
        if process := task(pid):
            yield process, [each for id in ids if (each := task(pid, id))]
        for id in ids:
            pending += map(int, read(f"/proc/{pid}/task/{id}/children").split())


def is_running(seen: Task) -> bool:
    """Whether a process seen earlier still runs. A later one with the same id does not count."""
    now = task(seen.id)
    return now is not None and now.started == seen.started and now.state not in b"ZX"


def groups_left_by(leader: int) -> set[int]:
    """The process groups in the session of a leader that has ended, unless its id is in use again."""
    groups = set()
    for pid in psutil.pids():
        with contextlib.suppress(OSError):
            if os.getsid(pid) == leader:
                groups.add(os.getpgid(pid))
    return set() if task(leader) else groups


@contextlib.contextmanager
def adopting_orphans() -> Iterator[None]:
    """Meanwhile, a descendant whose parent ends becomes our child, so that we learn what it used."""
    import ctypes

    prctl, user = ctypes.pythonapi.prctl, object()
    _adopters.add(user)
    prctl(_SET_CHILD_SUBREAPER, ctypes.c_ulong(1))
    try:
        yield
    finally:
        _adopters.remove(user)
        prctl(_SET_CHILD_SUBREAPER, ctypes.c_ulong(bool(_adopters)))


def reap(pid: int) -> int:
    """End a child, or with a negative id a group's. Returns the peak memory of it and of what it reaped."""
    peak = 0
    with contextlib.suppress(ChildProcessError, ProcessLookupError):
        while True:
            ended, _, usage = os.wait4(pid, os.WNOHANG)
            if not ended:  # It is our child, so its id cannot have passed to a stranger.
                os.kill(pid, signal.SIGKILL)
                usage = os.wait4(pid, 0)[2]
            peak = usage.ru_maxrss << 10
    return peak


class Memory(NamedTuple):
    """A process's memory, in bytes. Address space that it has only reserved is none."""

    held: int
    """Its own pages and those that it shares, and deleted files that it keeps open."""
    mapped: int
    """Libraries and other files, which the kernel can drop."""
    peak: int
    """The most that its pages and mapped files ever came to."""


def _sizes(path: str) -> dict[bytes, int]:
    return defaultdict(int, {name: int(size) << 10 for name, size in _SIZE.findall(read(path))})


def memory_of(pid: int) -> Memory:
    sizes = _sizes(f"/proc/{pid}/status")
    held = sizes[b"RssAnon"] + sizes[b"RssShmem"] + sizes[b"VmSwap"]
    for descriptor in _numbers_in(f"/proc/{pid}/fd"):
        with contextlib.suppress(OSError):
            status = os.stat(f"/proc/{pid}/fd/{descriptor}")  # noqa: PTH116 (pathlib is slower)
            if stat.S_ISREG(status.st_mode) and not status.st_nlink:
                held += status.st_blocks * 512
    return Memory(held, sizes[b"RssFile"], sizes[b"VmHWM"])


def share_of_memory(pid: int) -> int:
    """What a process holds, less the part that falls to those with which it shares pages. This is slow."""
    sizes = _sizes(f"/proc/{pid}/smaps_rollup")
    of_others = sizes[b"Anonymous"] - sizes.get(b"Pss_Anon", sizes[b"Anonymous"])
    return max(memory_of(pid).held - of_others, 0)
