"""What a kind of sandbox has to provide. `tests/sandbox/test_conformance.py` holds each one to it."""

import socket
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from reviewkit.sandbox.folder import Folder
from reviewkit.sandbox.limits import Isolation, Limits
from reviewkit.sandbox.mounts import Mounts
from reviewkit.sandbox.process import ListeningProcess


class Reachable(Protocol):
    """A server of the grader's that a command may reach on loopback."""

    @property
    def reservation(self) -> socket.socket:
        """A socket that is bound to the service's port, and not listening."""

    @property
    def closed(self) -> bool:
        """Whether connections should be refused."""

    @property
    def variables(self) -> Mapping[str, str]:
        """By which the command finds it."""

    @property
    def is_waiting(self) -> bool:
        """Whether it is waiting for something outside, so that the command's idle time must not count."""

    def serve(self, listener: socket.socket) -> Callable[[], None]:
        """Start answering on `listener`, and return the function that stops."""


@dataclass(frozen=True)
class Job:
    """One command to confine."""

    argv: Sequence[str]
    env: Mapping[str, str]
    cwd: str
    stdin: bytes
    folder: Folder
    mounts: Mounts
    limits: Limits
    services: Sequence[Reachable]
    watch: bool
    """Whether to record its file, program and network calls."""
    channel: bool
    """Whether to add two arguments, which name a descriptor to read lines from and one to write them to."""
    listens: bool

    @property
    def is_compared(self) -> bool:
        """Whether its streams are its answer, and not a log."""
        return not (self.channel or self.listens)


class Backend(Protocol):
    """A way to confine commands. It owns their processes, limits and pipes."""

    name: Isolation
    can_listen: bool

    def inside(self, root: Path) -> str:
        """Where a scratch folder appears to the command."""

    def start(self, job: Job) -> AbstractContextManager[ListeningProcess]:
        """Run the job until the block ends. A fault of the sandbox's own raises `SandboxError`."""
