"""The result record. Every table and page derives from it, and it holds nothing hidden."""

from typing import Annotated, Any, ClassVar

from pydantic import Field, model_validator

from reviewkit.graders.findings import Evidence, Lead
from reviewkit.grading.example import Example
from reviewkit.grading.outcome import CheckResult, OpenQuestion, Outcome
from reviewkit.leaks import Span
from reviewkit.records import Model, Record, Since, Usage


class Pins(Model):
    """What was graded, by what, and how well it was confined."""

    submission: str
    entry: int | None = None
    packet: str
    cases: str
    runtime: str
    """Empty, as is `isolation`, when only people judge the work and nothing was run."""
    isolation: str
    watched: bool
    """False when the packet wanted calls watched and they could not be."""
    grader: str
    notebook: str = ""
    dependencies: Annotated[str | None, Since(2)] = None
    """The hash of the candidate's own dependencies, as they were resolved."""
    tools: Annotated[dict[str, str], Since(2)] = Field(default_factory=dict)
    """The version of each of the packet's tools."""
    model: Annotated[str, Since(3)] = ""
    replies: Annotated[str, Since(3)] = ""
    """The hash of what that language model replied in the scored runs."""
    start: Annotated[str | None, Since(3)] = None
    """The hash of the start that a lead chose."""
    image: Annotated[str | None, Since(3)] = None
    """The hash of the image that the candidate's Dockerfile built."""


class PublicFailure(Outcome):
    """A public case that did not pass, in full."""

    label: str = ""
    input: str = ""


class FileMask(Model):
    """How to show one submitted file: its name, masked, and the stretches of its text to mask."""

    name: str
    spans: tuple[Span, ...] = ()
    as_cells: Annotated[bool, Since(2)] = False
    """Whether the spans point into a notebook's cells or a log's steps as text, and not into its JSON."""
    has_predictions: Annotated[bool, Since(3)] = False
    """Whether some spans are predictions of hidden labels. Only format 3 has spans of that kind."""
    withheld: Annotated[str, Since(3)] = ""
    """The shape of a file of predictions, which is all that reviewers get of it."""


class Result(Record):
    """One grading. It has no total, verdict or time: the first two are derived, and equal work is equal."""

    NEWEST_FORMAT: ClassVar[int] = 3

    candidate: str
    pins: Pins
    cause: str | None = None
    """Why there are no checks."""
    question: Annotated[OpenQuestion | None, Since(3)] = None
    """Why the failures of some checks wait for a person."""
    start: Annotated[str, Since(3)] = ""
    """How the work starts, where the packet does not say."""
    service: Annotated[list[dict[str, Any]], Since(3)] = Field(default_factory=list)
    """How the public cases started a service, with a few requests and what its endpoints replied."""
    notebook_failed: bool = False
    blocked: Annotated[bool, Since(2)] = False
    """Whether what held it up may pass, as a failed install may, so that the next `grade` tries again."""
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
    examples: Annotated[list[Example], Since(2)] = Field(default_factory=list)
    """Failing inputs that are no hidden case. They change no score."""
    unstable: Annotated[list[str], Since(2)] = Field(default_factory=list)
    """The checks whose outcome changed in a regrade, though no pin had."""
    model_usage: Annotated[Usage | None, Since(3)] = None
    """What the scored runs asked of the cohort's language model."""
    signature: str = ""

    @model_validator(mode="before")
    @classmethod
    def _without_unread_key(cls, data: Any) -> Any:
        """Stored results may have this key, which nothing reads."""
        return {key: data[key] for key in data if key != "previous_files"} if isinstance(data, dict) else data

    @property
    def faulty(self) -> bool:
        """Whether the grader, and not the candidate, went wrong."""
        return self.notebook_failed or self.blocked or any(check.status == "error" for check in self.checks)


class HiddenEvidence(Record):
    """Sealed: what a submission did on the hidden cases that it did not pass."""

    NEWEST_FORMAT: ClassVar[int] = 3

    pins: Pins
    outcomes: list[Outcome]


class AttemptMasks(Record):
    """What to hide in each of a candidate's attempts, by its digest."""

    NEWEST_FORMAT: ClassVar[int] = 3

    attempts: dict[str, list[FileMask]]


class BlankedFile(Model):
    sha256: str
    """Of the file as it was sent, so that the attempt's digest can still be checked."""
    text: str


class Blanked(Record):
    """In a reviewer's copy: stand-ins for the submitted files that hold a credential or a hidden value."""

    NEWEST_FORMAT: ClassVar[int] = 3

    files: dict[str, BlankedFile]
    names: Annotated[list[str], Since(3)] = Field(default_factory=list)
    """Where a name had to be masked: all the files' names, in the order that their masks have."""
    digest: Annotated[str, Since(3)] = ""
    """Of the attempt under those names."""
