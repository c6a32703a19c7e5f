"""cohort.toml: the cohort's public record."""

from datetime import datetime
from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field, PositiveInt

from reviewkit.graders.talks import ModelPin
from reviewkit.hosted import Pin
from reviewkit.pins import Language, digest_json
from reviewkit.records import Model, Record, Since, now
from reviewkit.sandbox.limits import Isolation

MarkRule = Literal["agree", "median"]
"""How differing marks are settled: by an adjudication, or by their median if at most one step apart."""


class CheckRecord(Model):
    """What a reader without `sealed/` may know of a check."""

    claim: str
    definition: str
    """Equal in two cohorts only if the check means the same in both."""
    hidden: list[str]
    """The opaque ids of its hidden cases."""
    kinds: Annotated[dict[str, str], Since(2)] = Field(default_factory=dict)
    """The kind of each case that has one, by its id."""


class Amendment(Model):
    """A correction to the cases or the packet, after the cohort began."""

    kind: Literal["void", "adopt"]
    subject: str
    """The case's id, or the hash of the packet adopted."""
    author: str
    reason: str
    time: datetime = Field(default_factory=now)
    still_void: list[str] | None = None
    """For an adoption: the ids that the voided cases have in the new draw."""
    rescores: Annotated[str | None, Since(3)] = None
    """For an adoption that changes only what outcomes are worth: the hash of the packet that it replaced."""


class JudgePin(Model):
    """The model that proposes marks. Its prompt is sealed, and known here by its hash."""

    model: str
    settings: dict[str, Any]
    prompt: str

    @property
    def digest(self) -> str:
        return digest_json(self.model_dump())


class Settings(Record):
    NEWEST_FORMAT: ClassVar[int] = 3

    packet: str
    packet_pin: str
    manifest_pin: str
    public_pin: str
    """The public half and the public cases, so that a copy without `sealed/` can check them."""
    case_file_pin: str
    packages_pin: str | None = None
    examples_pin: Annotated[str | None, Since(2)] = None
    """The cases from which failing examples are taken, if the packet has any."""
    language: Annotated[Language | None, Since(2, (None, "any"))] = None
    """None when only people judge the work."""
    runtime_major: str = ""
    tools: Annotated[dict[str, str], Since(2)] = Field(default_factory=dict)
    """The pinned version of each of the packet's tools."""
    isolation: Isolation | None = None
    """Set to insist on one kind of sandbox."""
    marks_needed: PositiveInt = 1
    mark_rule: Annotated[MarkRule, Since(2)] = "agree"
    quick_limits: bool = False
    model: Annotated[ModelPin | None, Since(3)] = None
    hosted: Pin | None = None
    judge: JudgePin | None = None
    amendments: list[Amendment] = Field(default_factory=list)
    checks: dict[str, CheckRecord]

    @property
    def voided(self) -> set[str]:
        voided: set[str] = set()
        for amendment in self.amendments:
            if amendment.kind == "void":
                voided.add(amendment.subject)
            elif amendment.still_void is not None:
                voided = set(amendment.still_void)
        return voided

    @property
    def packets_that_run_alike(self) -> set[str]:
        """The hashes of the packet, and of those before it under which every case had the same outcome."""
        alike = {self.packet_pin}
        for each in reversed(self.amendments):
            alike |= {each.rescores} if each.rescores and each.subject in alike else set()
        return alike

    @property
    def cases_pin(self) -> str:
        """The cases that count: the file's hash, until one is voided."""
        return digest_json([self.case_file_pin, sorted(self.voided)]) if self.voided else self.case_file_pin

    @property
    def runtime(self) -> str:
        if self.language == "any":
            return self.runtime_major  # It names each interpreter.
        return f"{self.language} {self.runtime_major}".strip() if self.language else "no runtime"
