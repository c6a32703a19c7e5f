"""The result record. Every table and page derives from it, and it holds nothing hidden."""

from pydantic import Field

from reviewkit.graders.findings import Evidence, Lead
from reviewkit.leaks import Span
from reviewkit.packet.rubric import Status
from reviewkit.packet.running import Outcome
from reviewkit.records import Model, Record


class Pins(Model):
    """What was graded, by what, and how well it was confined."""

    submission: str
    entry: int | None = None
    packet: str
    cases: str
    runtime: str
    isolation: str
    watched: bool
    """False when the packet wanted calls watched and they could not be."""
    grader: str
    notebook: str = ""


class CheckResult(Model):
    """A check's counts. Of hidden cases it keeps opaque ids and the author's fixed sentences."""

    id: str
    status: Status
    reason: str = ""
    public_passed: int = 0
    public_total: int = 0
    hidden_passed: int = 0
    hidden_total: int = 0
    hidden_failed: tuple[str, ...] = ()

    @property
    def passed(self) -> int:
        return self.public_passed + self.hidden_passed

    @property
    def total(self) -> int:
        return self.public_total + self.hidden_total


class PublicFailure(Outcome):
    """A public case that did not pass, in full."""

    label: str = ""
    input: str = ""


class FileMask(Model):
    """How to show one submitted file: its name, masked, and the stretches of its text to mask."""

    name: str
    spans: tuple[Span, ...] = ()


class Result(Record):
    """One grading. It has no total, verdict or time: the first two are derived, and equal work is equal."""

    candidate: str
    pins: Pins
    cause: str | None = None
    """Why there are no checks."""
    notebook_failed: bool = False
    checks: list[CheckResult] = Field(default_factory=list)
    public_failures: list[PublicFailure] = Field(default_factory=list)
    holds: list[str] = Field(default_factory=list)
    limits_hit: list[str] = Field(default_factory=list)
    weak_seal: bool = False
    leads: list[Lead] = Field(default_factory=list)
    evidence: list[Evidence] = Field(default_factory=list)
    live: list[Evidence] = Field(default_factory=list)
    """From the advisory run against a real endpoint."""
    files: list[FileMask] = Field(default_factory=list)
    """In path order."""
    previous_files: list[FileMask] = Field(default_factory=list)
    signature: str = ""

    @property
    def faulty(self) -> bool:
        """Whether the grader, and not the candidate, went wrong."""
        return self.notebook_failed or any(check.status == "error" for check in self.checks)


class HiddenEvidence(Record):
    """Sealed: what a submission did on the hidden cases that it did not pass."""

    pins: Pins
    outcomes: list[Outcome]


class KeptMasks(Record):
    """Sealed: where a candidate's files name someone who was forgotten, and is no longer known by name."""

    attempts: dict[str, list[FileMask]]
