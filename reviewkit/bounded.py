"""Running this machine's own programs, such as git, pip or podman, within a time and a size on disk."""

import contextlib
import os
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

from reviewkit.errors import ReviewkitError
from reviewkit.files import walk
from reviewkit.pins import find_program

_LONGEST_LOG = 1 << 20


@dataclass
class Bounds:
    """What several programs may use between them, counted from when this is made. It is no sandbox."""

    seconds: float
    too_slow: ReviewkitError
    size: int
    """In bytes, of everything in `folders`."""
    too_large: ReviewkitError
    folders: Sequence[Path]
    _began: float = field(default_factory=time.monotonic, init=False)

    @property
    def seconds_left(self) -> float:
        return self.seconds - (time.monotonic() - self._began)

    def check(self) -> None:
        """Raise the error for a bound that has been passed."""
        if self.seconds_left < 0:
            raise self.too_slow
        if self.used() > self.size:
            raise self.too_large

    def used(self) -> int:
        size = 0
        with contextlib.suppress(FileNotFoundError):  # Programs move files as they work.
            for folder in self.folders:
                for _, entry in walk(folder, lambda name: False):
                    size += entry.stat(follow_symlinks=False).st_size
        return size

    def stop(self, process: "subprocess.Popen[bytes]") -> None:
        if process.returncode is None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)

    @contextlib.contextmanager
    def start(
        self, command: Sequence[str], cwd: Path, env: Mapping[str, str], log: IO[bytes] | None = None
    ) -> Iterator["subprocess.Popen[bytes]"]:
        """Start a program, which is killed with its children at a bound or when the block ends.

        All that it prints goes to `log`. Without one, it has pipes in and out, and its errors are dropped.
        """
        # Nothing would bound a program that outlived this process.
        setpriv = find_program("setpriv")
        process = subprocess.Popen(
            [str(setpriv), "--pdeathsig", "TERM", *command] if setpriv else command,
            cwd=cwd,
            env=env,
            stdin=subprocess.DEVNULL if log else subprocess.PIPE,
            stdout=log or subprocess.PIPE,
            stderr=log or subprocess.DEVNULL,
            start_new_session=True,
            umask=0o022,
        )
        finished, overruns = threading.Event(), list[ReviewkitError]()

        def watch() -> None:
            pause = 0.2
            try:
                while not finished.wait(pause):
                    began = time.thread_time()
                    self.check()
                    pause = max(0.2, 20 * (time.thread_time() - began))  # A large tree is slow to measure.
            except ReviewkitError as overrun:
                overruns.append(overrun)
            finally:
                self.stop(process)

        watcher = threading.Thread(target=watch, daemon=True)
        with process:
            watcher.start()
            try:
                yield process
            finally:
                finished.set()
                watcher.join()
                if overruns:
                    raise overruns[0]

    def run(
        self, command: Sequence[str], cwd: Path, env: Mapping[str, str]
    ) -> "subprocess.CompletedProcess[str]":
        """Run a program to its end. `stdout` is the end of what it printed on both streams."""
        with tempfile.TemporaryFile() as log:
            with self.start(command, cwd, env, log) as process:
                process.wait()
            self.check()
            return subprocess.CompletedProcess(command, process.returncode, end_of(log, _LONGEST_LOG))


def end_of(log: IO[bytes], most: int) -> str:
    log.seek(max(0, log.seek(0, os.SEEK_END) - most))
    return log.read().decode(errors="replace")
