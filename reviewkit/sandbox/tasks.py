"""A process tree as /proc shows it. This is read fifty times a second, for which psutil is too slow."""

import contextlib
import os
import re
import stat
from collections.abc import Iterator
from typing import NamedTuple

import psutil

_TICKS_A_SECOND = 100  # The unit of /proc on every architecture that has a sandbox.
_SIGCHLD = 1 << 16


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


def memory_of(pid: int) -> int:
    """Bytes that a process holds: not the libraries that it maps, but deleted files that it keeps open."""
    lines = read(f"/proc/{pid}/status").splitlines()
    held = sum(
        int(line.split()[1]) << 10 for line in lines if line.startswith((b"RssAnon", b"RssShmem", b"VmSwap"))
    )
    for descriptor in _numbers_in(f"/proc/{pid}/fd"):
        with contextlib.suppress(OSError):
            status = os.stat(f"/proc/{pid}/fd/{descriptor}")  # noqa: PTH116 (pathlib is slower)
            if stat.S_ISREG(status.st_mode) and not status.st_nlink:
                held += status.st_blocks * 512
    return held


def backlog(pid: int, port: int) -> int | None:
    """How many connections wait to be accepted on a port of a process's network. None if nothing listens."""
    listening = re.compile(rb": \w+:%04X \w+:0000 0A \w+:(\w+)" % port)
    for table in ("tcp", "tcp6"):
        # Listeners come first, so one read has them.
        if queues := listening.findall(read(f"/proc/{pid}/net/{table}")):
            return sum(int(each, 16) for each in queues)
    return None
