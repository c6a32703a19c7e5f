"""What graders see of a sandboxed command, whichever backend runs it."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Literal, Protocol

from reviewkit.sandbox.calls import Call
from reviewkit.sandbox.limits import Breach
from reviewkit.sandbox.network import Network

Cause = Literal["time", "signal", "space", "memory", "limit"]

_DISTURBANCES: dict[Cause, str] = {
    "time": "This machine was too busy to give the submission its time. Grade again when it is quieter.",
    "signal": "Something outside the sandbox killed the submission. Grade again.",
    "space": "The temporary folder ran out of space. Free some, or set TMPDIR, and grade again.",
    "memory": "This machine ran out of memory within the submission's limit. Free some, and grade again.",
    "limit": "reviewkit was started under a hard limit, such as `ulimit -d`, that the submission inherited. "
    "Grade again without it.",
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

    def wait(self, seconds: float | None = None) -> Execution:
        """Let the command end by itself, within the run's limits or for at most `seconds` more."""

    def stop(self) -> Execution:
        """End the command and everything that it started."""


class ListeningProcess(Process, Protocol):
    """A command that listens. It is looked after meanwhile, and any thread may talk to it."""

    @property
    def idle_seconds(self) -> float:
        """The part of `seconds` in which it was waited for, and had nothing to do."""

    @property
    def network(self) -> Network:
        """Its ports, and the way to connect to them."""

    def waiting(self, deadline: float) -> Iterator[None]:
        """Yield until the deadline or the command's end. Only meanwhile does its idle time count."""

    def allow(self, seconds: float | None = None) -> None:
        """Give the run this much time from now, or else all of its limit, in place of what was left."""

    def time_out(self) -> None:
        """End the run as one that ran out of time."""

    def peek(self) -> Execution:
        """What the command has done so far."""
