"""Feeding and draining a command's pipes without ever blocking on one."""

import contextlib
import os
import select
import threading
from collections.abc import Iterable

_CHUNK = 1 << 16


class Inlet:
    """The grader's end of a pipe from the command. Beyond `most` bytes, only the very end is kept."""

    def __init__(self, descriptor: int, most: int) -> None:
        os.set_blocking(descriptor, False)
        self.descriptor, self._most, self._moving = descriptor, most, threading.Lock()
        self.data, self._end = bytearray(), b""
        self.open, self.overflowed = True, False

    def move(self) -> None:
        """Take what has come. Any thread may."""
        with self._moving, contextlib.suppress(BlockingIOError):
            chunk = os.read(self.descriptor, _CHUNK)
            room = self._most - len(self.data)
            self.data += chunk[:room]
            self._end = (self._end + chunk[room:])[-min(self._most, _CHUNK) :]
            self.overflowed |= len(chunk) > room
            self.open = bool(chunk)

    @property
    def text(self) -> str:
        return (self.data + b"\n[...]\n" + self._end if self._end else self.data).decode("utf-8", "replace")

    def close(self) -> None:
        os.close(self.descriptor)


class Outlet:
    """The grader's end of a pipe to the command."""

    def __init__(self, descriptor: int) -> None:
        os.set_blocking(descriptor, False)
        self.descriptor, self._open, self._last = descriptor, True, False
        self.unsent = memoryview(b"")

    def queue(self, data: bytes, last: bool = False) -> None:
        """With `last`, the pipe closes once everything is sent."""
        if self._open:
            self.unsent, self._last = memoryview(bytes(self.unsent) + data), last
            self.move()

    def move(self) -> None:
        try:
            self.unsent = self.unsent[os.write(self.descriptor, self.unsent[:_CHUNK]) :]
        except BlockingIOError:
            return
        except BrokenPipeError:
            self.unsent = memoryview(b"")
        if self._last and not self.unsent:
            self.close()

    def close(self) -> None:
        if self._open:
            self._open, self.unsent = False, memoryview(b"")
            os.close(self.descriptor)


def transfer(inlets: Iterable[Inlet], outlets: Iterable[Outlet], seconds: float) -> bool:
    """Wait up to `seconds` for a pipe to be ready, move what is, and say whether anything was."""
    poller = select.poll()
    pipes: dict[int, Inlet | Outlet] = {each.descriptor: each for each in inlets if each.open}
    pipes |= {each.descriptor: each for each in outlets if each.unsent}
    for descriptor, pipe in pipes.items():
        poller.register(descriptor, select.POLLIN if isinstance(pipe, Inlet) else select.POLLOUT)
    events = poller.poll(seconds * 1000)
    for descriptor, _ in events:
        pipes[descriptor].move()
    return bool(events)


def is_ready(descriptor: int, seconds: float, write: bool = False) -> bool:
    poller = select.poll()
    poller.register(descriptor, select.POLLOUT if write else select.POLLIN)
    return bool(poller.poll(seconds * 1000))
