"""What the two kinds of sandbox have in common."""

import functools
import socket
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, Protocol

from reviewkit.errors import SandboxError
from reviewkit.pins import find_program
from reviewkit.sandbox.folder import Folder
from reviewkit.sandbox.mounts import Mounts

Isolation = Literal["bubblewrap", "landlock"]


class Service(Protocol):
    """A server of the grader's that a command may reach on loopback."""

    @property
    def reservation(self) -> socket.socket:
        """A socket that is bound to the service's port, and not listening."""

    @property
    def closed(self) -> bool:
        """Whether connections should be refused."""

    def serve(self, listener: socket.socket) -> Callable[[], None]:
        """Start answering on `listener`, and return the function that stops."""


@dataclass(frozen=True)
class Job:
    """One command to confine."""

    argv: Sequence[str]
    env: Mapping[str, str]
    cwd: str
    folder: Folder
    mounts: Mounts
    services: Sequence[Service]
    status: int
    """A descriptor on which the sandbox says `exit-code` once the command has really run and ended."""


@dataclass(frozen=True)
class Launch:
    """A confined command line, ready to start."""

    argv: list[str]
    descriptors: list[int] = field(default_factory=list)
    listeners: Callable[[], list[socket.socket]] = list
    """Once started: a listening socket for each open service."""
    ready: int | None = None
    """A descriptor that must be readable before `listeners` is called."""


class Backend(Protocol):
    name: Isolation

    def inside(self, root: Path) -> str:
        """Where a scratch folder appears to the command."""

    def confine(self, job: Job, cleanup: ExitStack) -> Launch: ...


@functools.cache
def script(name: str) -> str:
    """The source of a program that runs outside this package, where nothing of it can be imported."""
    return (Path(__file__).parent / "scripts" / name).read_text(encoding="utf-8")


def system_program(name: str, package: str) -> str:
    """The distribution's build where there is one: it gets security fixes and AppArmor profiles first."""
    system = Path("/usr/bin", name)
    found = system if system.exists() else find_program(name)
    if found is None:
        raise SandboxError(f"{name} is not installed.", f"Run: sudo apt install {package}")
    return str(found)
