"""The grader's own notes while it tries one submission on one list of cases."""

import contextlib
import hmac
import threading
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from reviewkit.graders.cases import Case
from reviewkit.graders.findings import Sentence
from reviewkit.graders.retries import Patience
from reviewkit.graders.talks import Talk
from reviewkit.graders.transcript import (
    Transcript,
)
from reviewkit.sandbox.limits import Breach
from reviewkit.sandbox.process import Execution
from reviewkit.sandbox.sandbox import Sandbox

if TYPE_CHECKING:
    from reviewkit.graders.services import Service


@dataclass(repr=False)
class Trail:
    """One try of a case, or of work that cases share."""

    result: Any = None
    error: BaseException | None = None
    runs: list[Execution] = field(default_factory=list)
    transcript: Transcript = field(default_factory=Transcript)
    said: list[str] = field(default_factory=list)
    """The last words of the programs that failed, which may name a cause."""
    doubts: list[Sentence] = field(default_factory=list)
    """Why a failure must not count against the candidate."""
    talks: list[Talk] = field(default_factory=list)
    """With the cohort's language model."""
    needed_a_start: bool = False
    """Whether it rests on the work having started."""
    measured: tuple[float, tuple[float, float] | None] | None = None

    def hear(self, *talks: Talk) -> None:
        for talk in talks:
            if talk not in self.talks:
                self.talks.append(talk)
                self.transcript += talk.steps

    def include(self, shared: "Trail") -> None:
        """Take in shared work that this relies on. Its runs stay out, for they have had their tries."""
        self.transcript += shared.transcript
        self.talks += shared.talks
        self.said += shared.said
        self.doubts += shared.doubts
        self.needed_a_start |= shared.needed_a_start


class SharedService(NamedTuple):
    """A service that outlasts the case that started it."""

    settings: object
    service: "Service"
    cleanup: contextlib.ExitStack


@dataclass(repr=False)
class SharedWork:
    """What the cases of one run do only once, even where their checks run side by side."""

    done: dict[Hashable, Trail] = field(default_factory=dict)
    cores: threading.Semaphore = field(default_factory=lambda: threading.Semaphore(0))
    """The free ones. A check that waits for another's work lends its own meanwhile."""
    locks: "dict[Hashable, threading.RLock]" = field(default_factory=dict)

    @contextlib.contextmanager
    def claim(self, key: Hashable) -> Iterator[Trail | None]:
        """Gives the work if it is done. Otherwise no other check starts it until the block ends."""
        lock = self.locks.setdefault(key, threading.RLock())
        if not lock.acquire(blocking=False):
            self.cores.release()
            lock.acquire()
            self.cores.acquire()
        try:
            yield self.done.get(key)
        finally:
            lock.release()


@dataclass(repr=False)
class Journal:
    """What checks do not see of a submission."""

    seed: bytes = b""
    partial: frozenset[str] = frozenset()
    """The checks that give a share of their points for a share of their cases."""
    patience: Patience = field(default_factory=Patience)
    starts: set[bool] = field(default_factory=set)
    """Whether each try at starting the work succeeded. The public and the hidden run share it."""

    case: Case | None = None
    """The case in hand."""
    trail: Trail = field(default_factory=Trail)
    is_out_of_time: bool = False
    """The check in hand may start nothing more."""
    usage: dict[Breach, float] = field(default_factory=dict)
    """For each limit, the largest share of it that was used."""
    unobserved: Sandbox | None = None
    """The submission's sandbox as it was before the try in hand."""
    shared: dict[tuple[str, ...], SharedService] = field(default_factory=dict)
    """By command."""
    ports: dict[tuple[str, ...], set[int]] = field(default_factory=dict)
    """By command, the ports that a service opened, so that its later starts wait for no others."""
    threads: set[int] = field(default_factory=set)
    """Those that ran the work."""

    def anew(self) -> "Journal":
        return Journal(self.seed, self.partial, self.patience, self.starts, ports=dict(self.ports))

    def note_start(self, started: bool) -> None:
        """Record that the work was seen to load, answer or end well, or that it was tried and did not."""
        self.starts.add(started)
        self.trail.needed_a_start = True

    def sandbox(self, current: Sandbox, purpose: str) -> Sandbox:
        """A sandbox whose hash seeds depend on nothing but the secret and `purpose`."""
        seed = hmac.digest(self.seed, purpose.encode(), "sha256")
        return (self.unobserved or current).seeded(seed).observed(self.patience.spend)

    def used(self, shares: Mapping[Breach, float]) -> None:
        for name, share in shares.items():
            self.usage[name] = max(self.usage.get(name, 0), share)

    def stop_service(self, argv: tuple[str, ...]) -> None:
        self.shared.pop(argv).cleanup.close()

    def stop_services(self) -> None:
        for argv in list(self.shared):
            self.stop_service(argv)
