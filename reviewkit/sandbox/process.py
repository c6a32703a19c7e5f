"""What graders see of a sandboxed command, whichever backend runs it."""

import math
import socket
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Literal, Protocol

from reviewkit.sandbox.calls import Call
from reviewkit.sandbox.limits import Breach

Cause = Literal["time", "signal", "space", "memory"]

_DISTURBANCES: dict[Cause, str] = {
    "time": "This machine was too busy to give the submission its time. Grade again when it is quieter.",
    "signal": "Something outside the sandbox killed the submission. Grade again.",
    "space": "The temporary folder ran out of space. Free some, or set TMPDIR, and grade again.",
    "memory": "This machine ran out of memory within the submission's limit. Free some, and grade again.",
}


@dataclass(frozen=True)
class Disturbance:
    """A way in which the machine may have made a run fail."""

    cause: Cause
    certain: bool = False
    """Whether the machine is known to have fallen short. If not, the command may have done this itself."""

    @property
    def sentence(self) -> str:
        """The cause and the next step. It holds nothing that the command said."""
        return _DISTURBANCES[self.cause]


@dataclass(frozen=True, repr=False)
class Execution:
    """What a command did."""

    exit_code: int | None
    """None when it was stopped."""
    stdout: str
    stderr: str
    breach: Breach | None
    calls: tuple[Call, ...] | None
    """In order. None when it was not watched."""
    _: KW_ONLY
    seconds: float = field(default=0, compare=False)
    """The time that it had, which leaves out what a busy machine kept from it."""
    shares: Mapping[Breach, float] = field(default_factory=dict, compare=False)
    """The largest part of each limit that it was seen to use."""
    disturbed: Disturbance | None = None
    """If this run is judged a failure, why the machine may be to blame."""
    refused_by_sandbox: str | None = None
    """If this run is judged a failure, a fixed sentence on what Landlock refused and bubblewrap allows."""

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

    @property
    def last_words(self) -> str:
        """The last line of `stderr`, to quote in a sentence."""
        return (self.stderr.strip().splitlines() or [repr(self)])[-1].rstrip(".")

    def __repr__(self) -> str:
        return f"<Run: {f'over the {self.breach} limit' if self.breach else f'exit {self.exit_code}'}>"


class Process(Protocol):
    """A running command. The thread that started it must outlive it, since the sandbox dies with that thread.

    Every deadline is a reading of `seconds`, and the run's own limit applies besides.
    """

    breach: Breach | None
    port: int | None
    """The `$PORT` of a command that listens."""

    @property
    def seconds(self) -> float:
        """The time that the command has had so far."""

    @property
    def running(self) -> bool:
        """Whether it has neither ended nor gone over a limit."""

    def send(self, line: bytes) -> None:
        """Queue a line for the command's channel."""

    def receive(self, deadline: float = math.inf) -> bytes | None:
        """The next line from the channel. None once the command has ended, or has missed the deadline."""

    def close_channel(self) -> None:
        """Tell the command that no more lines are coming."""

    def await_listener(self, deadline: float = math.inf) -> bool:
        """Whether, by the deadline, the command has listened on `port` and left no connection waiting."""

    def connect(self, deadline: float = math.inf) -> socket.socket | None:
        """A connection to `port`, as soon as the command listens. None if it ends or the deadline passes."""

    def wait_for(self, connection: socket.socket, deadline: float = math.inf, write: bool = False) -> bool:
        """Whether a connection became ready by the deadline. Like `connect`, any thread may call it."""

    def time_out(self) -> None:
        """End the run as one that ran out of time."""

    def peek(self) -> Execution:
        """What the command has done so far."""

    def wait(self, seconds: float | None = None) -> Execution:
        """Let the command end by itself, within the run's limits or for at most `seconds` more."""

    def stop(self) -> Execution:
        """End the command and everything that it started."""
