"""A running sandboxed command: its streams, its channel and its end."""

import contextlib
import os
import select
import signal
import subprocess
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from reviewkit.sandbox import calls
from reviewkit.sandbox.backend import Launch
from reviewkit.sandbox.limits import Breach, Limits
from reviewkit.sandbox.watchdog import Watchdog, disk_use, is_running, process_tree

_LONGEST_REPLY = 64 << 20
_GRACE = 1


@dataclass(frozen=True, repr=False)
class Run:
    """What a command did."""

    exit_code: int | None
    """None when it was stopped."""
    stdout: str
    stderr: str
    breach: Breach | None
    calls: tuple[calls.Call, ...] | None
    """In order. None when it was not watched."""

    @property
    def succeeded(self) -> bool:
        return self.exit_code == 0

    @property
    def refused(self) -> bool:
        """Whether it chose to exit with an error. Being stopped at a limit is no refusal."""
        return bool(self.exit_code)

    @property
    def output(self) -> str:
        return f"{self.stdout}\n{self.stderr}"

    def __repr__(self) -> str:
        return f"<Run: {f'over the {self.breach} limit' if self.breach else f'exit {self.exit_code}'}>"


@dataclass(frozen=True)
class Channel:
    """The grader's ends of two pipes, apart from the standard streams."""

    requests: BinaryIO
    replies: BinaryIO


class Process:
    """A command in a sandbox. Start and finish it in one thread, since the sandbox dies with that thread."""

    def __init__(
        self, launch: Launch, root: Path, limits: Limits, launcher: str, watch: bool, channel: Channel | None
    ) -> None:
        self._limits, self._launcher, self._channel = limits, launcher, channel
        self._deadline = time.monotonic() + limits.run_seconds
        self._unsent = memoryview(b"")
        self._run: Run | None = None
        self.breach: Breach | None = None
        self._log: int | None = None
        self._awaited: int | None = None
        argv = launch.argv
        if watch:
            # A named pipe, because a descriptor would be inherited by the command.
            log = root / "calls"
            log.unlink(missing_ok=True)
            os.mkfifo(log)
            argv = calls.tracer(log) + argv
            self._log = os.open(log, os.O_RDWR | os.O_NONBLOCK)
        disk_before = disk_use(root)
        self._child = subprocess.Popen(
            argv,
            env={},
            cwd="/",
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            pass_fds=launch.descriptors,
            start_new_session=True,
        )
        assert self._child.stdout and self._child.stderr
        self._streams = (self._child.stdout, self._child.stderr)
        self._watchdog = Watchdog(self._child.pid, root, limits, disk_before)
        self._caps = {stream.fileno(): limits.output_kb << 10 for stream in self._streams}
        self._caps |= {self._log: calls.MOST_BYTES} if self._log is not None else {}
        self._caps |= {channel.replies.fileno(): _LONGEST_REPLY} if channel else {}
        self._received = {descriptor: bytearray() for descriptor in self._caps}
        self._open = set(self._caps)

    def wait_for(self, descriptor: int) -> None:
        """Keep the command going until a descriptor is readable. Unread, its call log would block it."""
        self._awaited = descriptor
        self._pump(lambda: self._awaited is None, self._deadline)
        self._awaited = None

    def send(self, line: bytes) -> None:
        """Queue a line for the command's channel."""
        self._unsent = memoryview(bytes(self._unsent) + line + b"\n")

    def receive(self, deadline: float) -> bytes | None:
        """The next line from the channel, or None once the command has ended or been stopped."""
        assert self._channel
        replies, searched = self._received[self._channel.replies.fileno()], 0

        def has_line() -> bool:
            nonlocal searched
            start, searched = searched, len(replies)
            return replies.find(b"\n", start) >= 0

        self._pump(has_line, deadline)
        if time.monotonic() > min(deadline, self._deadline) + _GRACE:
            self.breach = self.breach or "time"  # A flood of lines must not stop the clock.
        end = replies.find(b"\n")
        if end < 0 or self.breach:
            return None
        line = bytes(replies[:end])
        del replies[: end + 1]
        return line

    def close_channel(self) -> None:
        """Tell the command that no more lines are coming."""
        assert self._channel
        self._unsent = memoryview(b"")
        self._channel.requests.close()

    def wait(self, seconds: float | None = None) -> Run:
        """Let the command end by itself, within the run's limits or for at most `seconds`."""
        self._pump(lambda: False, self._deadline if seconds is None else time.monotonic() + seconds)
        return self.stop()

    def stop(self) -> Run:
        """End the command and everything that it started."""
        if self._run is None:
            exit_code = self._child.poll()
            if exit_code is None:
                self._kill()
            deadline = time.monotonic() + 5
            while self._transfer(0.05 if self._streams_open() else 0) or self._streams_open():
                if time.monotonic() > deadline:
                    break
            self.breach = self.breach or self._watchdog.check_disk()
            stdout, stderr = (
                self._received[each.fileno()].decode("utf-8", "replace") for each in self._streams
            )
            seen = None
            for stream in self._streams:
                stream.close()
            if self._log is not None:
                os.close(self._log)
                seen = calls.parse_calls(bytes(self._received[self._log]), self._launcher)
            self._run = Run(None if self.breach else exit_code, stdout, stderr, self.breach, seen)
        return self._run

    def _streams_open(self) -> bool:
        return any(stream.fileno() in self._open for stream in self._streams)

    def _pump(self, done: Callable[[], bool], deadline: float) -> None:
        deadline = min(deadline, self._deadline)
        while not (self.breach or done()):
            ended = self._child.poll() is not None
            # The streams close as the sandbox ends, and nothing else would wake us then.
            pause = min(deadline, self._watchdog.due) - time.monotonic() if self._streams_open() else 0.001
            busy = self._transfer(0 if ended else max(pause, 0))
            if ended and not busy:
                return
            self.breach = self.breach or self._watchdog.check()
            if not self.breach and time.monotonic() > deadline and not ended:
                self.breach = "time"

    def _transfer(self, seconds: float) -> bool:
        """Move whatever is ready, and say whether anything was."""
        poller = select.poll()
        for descriptor in self._open | ({self._awaited} if self._awaited else set()):
            poller.register(descriptor, select.POLLIN)
        if self._channel and self._unsent:
            poller.register(self._channel.requests, select.POLLOUT)
        events = poller.poll(seconds * 1000)
        for descriptor, _ in events:
            if descriptor == self._awaited:
                self._awaited = None
            elif descriptor not in self._open:
                try:
                    self._unsent = self._unsent[os.write(descriptor, self._unsent[: 1 << 16]) :]
                except BrokenPipeError:
                    self._unsent = memoryview(b"")
            elif chunk := os.read(descriptor, 1 << 16):
                kept = self._received[descriptor]
                room = self._caps[descriptor] - len(kept)
                kept += chunk[:room]
                if descriptor == self._log and len(chunk) > room:
                    self.breach = self.breach or "calls"  # What cannot be seen must not go on.
            else:
                self._open.discard(descriptor)
        return bool(events)

    def _kill(self) -> None:
        # The first few are the sandbox's own, and the last of those takes everything else with it.
        tree = process_tree(self._child.pid)
        supervisors = [pid for (pid, _), _ in zip(tree, range(3), strict=False)]
        self._child.send_signal(signal.SIGKILL if self._log is not None else signal.SIGTERM)
        deadline = time.monotonic() + 3
        while any(map(is_running, supervisors)) and time.monotonic() < deadline:
            time.sleep(0.001)
        # A sandbox that was still starting has not yet tied its life to its parent's.
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self._child.pid, signal.SIGKILL)
        self._child.wait()
