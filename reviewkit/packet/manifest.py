"""packet.toml."""

import re
from typing import Annotated, Self

from pydantic import AfterValidator, Field, StrictFloat, StrictInt, field_validator, model_validator

from reviewkit.graders.submission import Entry
from reviewkit.pins import Language, Runtime
from reviewkit.records import Model, Record
from reviewkit.sandbox.limits import Limits


def tidy_points(points: float) -> float:
    """Points without float dust, and whole points as integers, so that 85 never prints as 85.0."""
    rounded = round(points, 6)
    return int(rounded) if rounded == int(rounded) else rounded


def _not_negative(points: float) -> float:
    if not 0 <= points < 1e9:
        raise ValueError("must be zero or more")
    return tidy_points(points)


Points = Annotated[StrictInt | StrictFloat, AfterValidator(_not_negative)]


class Check(Model):
    """A row of the rubric."""

    id: str = Field(min_length=1, max_length=80)
    points: Points
    gate: bool = False
    manual: bool = False
    scale: dict[float, str] = Field(default_factory=dict)
    """For a manual check: what each number of points stands for."""
    claim: str | None = None
    """What passing means. By default, the function's docstring."""
    function: str | None = None
    """Its name in checks.py. By default, the id with `_` for `-`."""

    @property
    def function_name(self) -> str:
        return self.function or self.id.replace("-", "_")

    @property
    def counts(self) -> bool:
        """Whether it can change a verdict."""
        return self.points > 0 or self.gate

    @model_validator(mode="after")
    def _is_coherent(self) -> Self:
        if self.gate and self.manual:
            raise ValueError(f"{self.id} is both a gate and manual, but no mark may open a gate")
        if any(not 0 <= points <= self.points for points in self.scale):
            raise ValueError(f"the scale of {self.id} goes beyond its {self.points} points")
        return self


class RuntimeRange(Model):
    """The interpreters that a cohort may pin. Both bounds are majors, and are included."""

    language: Language
    min: str | None = Field(default=None, pattern=r"^\d+(\.\d+)?$")
    max: str | None = Field(default=None, pattern=r"^\d+(\.\d+)?$")
    packages: list[str] = Field(default_factory=list)
    """Third-party packages, as pip or npm would be given them."""

    def admits(self, runtime: Runtime) -> bool:
        found, lowest, highest = (
            tuple(map(int, (major or runtime.major).split("."))) for major in (None, self.min, self.max)
        )
        return lowest <= found and found[: len(highest)] <= highest

    def __str__(self) -> str:
        return f"{self.language} {self.min or 'any'} {f'to {self.max}' if self.max else 'or later'}"


class LeadRule(Model):
    """A line of submitted text that a reviewer should look at."""

    pattern: str
    message: str
    files: str = "*"

    @field_validator("pattern")
    @classmethod
    def _compiles(cls, pattern: str) -> str:
        try:
            re.compile(pattern)
        except re.error as error:
            raise ValueError(f"is not a regular expression ({error})") from None
        return pattern


class Manifest(Record):
    """Everything about a packet that is not code or prose."""

    name: str
    title: str = ""
    pass_mark: Points
    total: Points | None = None
    """The sum of the points, if the author wants it checked."""
    not_proved: list[str] = Field(default_factory=list)
    """What even full marks leave open. Every report says so."""
    questions: list[str] = Field(default_factory=list)
    """Prompts for a reviewer's notes."""
    runtime: RuntimeRange
    entry: Entry
    limits: Limits = Field(default_factory=Limits)
    quick_limits: Limits | None = None
    """For the demo and `packet check`, where some solutions hang on purpose."""
    checks: list[Check] = Field(alias="check", min_length=1)
    leads: list[LeadRule] = Field(alias="lead", default_factory=list)
    known_bad: dict[str, list[str]] = Field(default_factory=dict)
    """For each known-bad solution, exactly the checks that it must fail."""

    @property
    def points(self) -> float:
        return tidy_points(sum(check.points for check in self.checks))

    @model_validator(mode="after")
    def _adds_up(self) -> Self:
        ids = [check.id for check in self.checks]
        if repeated := next((each for each in ids if ids.count(each) > 1), None):
            raise ValueError(f"two checks have the id {repeated!r}")
        if self.total is not None and self.total != self.points:
            raise ValueError(f"the checks add up to {self.points} points, but the total is {self.total}")
        if self.pass_mark > self.points:
            raise ValueError(
                f"the pass mark is {self.pass_mark}, but the checks add up to only {self.points}"
            )
        for name, failing in self.known_bad.items():
            if unknown := set(failing) - set(ids):
                raise ValueError(f"known_bad.{name} names {min(unknown)!r}, which is not a check")
        return self
