"""packet.toml."""

import re
from typing import Annotated, ClassVar, Literal, Self

from pydantic import (
    AfterValidator,
    Field,
    StrictBool,
    StrictFloat,
    StrictInt,
    field_validator,
    model_validator,
)

from reviewkit.graders.entry import Entry
from reviewkit.pins import Language, Runtime
from reviewkit.records import Model, Record, Since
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


class Metric(Model):
    """How a measured value becomes points. For an error or a time, `full` is the smaller."""

    zero: float = Field(strict=True, allow_inf_nan=False)
    full: float = Field(strict=True, allow_inf_nan=False)

    def share(self, value: float) -> float:
        """The part of the points that a value earns: linear from `zero` to `full`, and clamped."""
        # Rounded, so that a mean which is `full` but for float dust earns everything.
        return min(1.0, max(0.0, round((value - self.zero) / (self.full - self.zero), 12)))

    @model_validator(mode="after")
    def _has_a_slope(self) -> Self:
        if self.zero == self.full:
            raise ValueError("zero and full must differ")
        return self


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
    metric: Annotated[Metric | None, Since(2)] = None
    """Points follow the mean of what the check's cases measure."""
    credit: Annotated[Literal["all", "share"], Since(2)] = "all"
    """With "share", points follow the share of cases passed."""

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
        if self.metric and self.credit == "share":
            raise ValueError(f"{self.id} has both a metric and credit, but its points can follow only one")
        if self.manual and (self.metric or self.credit == "share"):
            raise ValueError(
                f"{self.id} is manual, so its points come from marks, not from a metric or credit"
            )
        if any(not 0 <= points <= self.points for points in self.scale):
            raise ValueError(f"the scale of {self.id} goes beyond its {self.points} points")
        return self


class RuntimeRange(Model):
    """The interpreters that a cohort may pin. Both bounds are majors, and are included."""

    language: Annotated[Language, Since(2, values=("any",))]
    min: str | None = Field(default=None, pattern=r"^\d+(\.\d+)?$")
    max: str | None = Field(default=None, pattern=r"^\d+(\.\d+)?$")
    packages: list[str] = Field(default_factory=list)
    """Third-party packages, as pip or npm would be given them."""
    dependencies: Annotated[Literal["packet", "submission", "none"], Since(2)] = "packet"
    """What a submission may import: `packages`, its own dependencies too, or only the standard library."""
    tools: Annotated[list[str], Since(2)] = Field(default_factory=list)
    """Programs such as compilers, which are found on PATH, pinned and mounted."""
    dockerfile: Annotated[StrictBool, Since(3)] = False
    """Whether a submission's Dockerfile is built, and its image is what runs."""
    models: Annotated[list[str], Since(3)] = Field(default_factory=list)
    """Pretrained models, by their names on Hugging Face, that every run can load offline."""

    def admits(self, runtime: Runtime) -> bool:
        if not (self.min or self.max):
            return True
        found, lowest, highest = (
            tuple(map(int, (major or runtime.major).split("."))) for major in (None, self.min, self.max)
        )
        return lowest <= found and found[: len(highest)] <= highest

    @model_validator(mode="after")
    def _is_coherent(self) -> Self:
        if self.language == "any" and (self.min or self.max):
            raise ValueError('min and max are versions of one language, so they cannot go with "any"')
        return self

    def __str__(self) -> str:
        if self.language == "any":
            return "any language"
        return f"{self.language} {self.min or 'any'} {f'to {self.max}' if self.max else 'or later'}"


class ModelAllowance(Model):
    """How much of the cohort's language model one run may use."""

    calls: StrictInt = Field(default=20, gt=0)
    tokens: StrictInt = Field(default=200_000, gt=0)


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

    NEWEST_FORMAT: ClassVar[int] = 3

    name: str
    title: str = ""
    pass_mark: Points
    total: Points | None = None
    """The sum of the points, if the author wants it checked."""
    not_proved: list[str] = Field(default_factory=list)
    """What even full marks leave open. Every report says so."""
    questions: list[str] = Field(default_factory=list)
    """Prompts for a reviewer's notes."""
    examples: Annotated[StrictBool, Since(2)] = False
    """Whether reviewers are shown failing inputs that are not hidden cases."""
    sample: Annotated[Annotated[StrictInt, Field(gt=0)] | None, Since(2)] = None
    """How many of the hidden cases each cohort draws. By default, all of them."""
    runtime: RuntimeRange = Field(default_factory=lambda: RuntimeRange(language="any"))
    """A packet whose checks are all manual may leave it out, and then nothing is ever run."""
    entry: Entry = Field(default_factory=Entry)
    model: Annotated[ModelAllowance | None, Since(3)] = None
    """With it, every run can call the cohort's language model."""
    agent_log: Annotated[StrictBool, Since(3)] = False
    """Whether the hand-out asks for the log of any coding agent. One that is sent is read either way."""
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

    @property
    def is_manual(self) -> bool:
        """Whether people mark every check."""
        return all(check.manual for check in self.checks)

    @property
    def runs_code(self) -> bool:
        """False for work that only people judge, which needs no interpreter and no sandbox."""
        return "runtime" in self.model_fields_set

    def lowest_format(self) -> int:
        return max(super().lowest_format(), 1 if self.runs_code else 2)

    @model_validator(mode="after")
    def _has_a_runtime(self) -> Self:
        if not self.runs_code and not self.is_manual:
            raise ValueError(
                "the table [runtime] is missing, and may be left out only if every check is manual"
            )
        if self.runtime.dockerfile and not self.entry.start:
            raise ValueError(
                'dockerfile = true needs start = "any" under [entry], since an image starts itself'
            )
        return self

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
