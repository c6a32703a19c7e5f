"""Where a submission starts: `[entry]` in packet.toml."""

from collections.abc import Iterable
from fnmatch import fnmatchcase
from typing import Annotated, Literal, Self

from pydantic import Field, field_validator, model_validator

from reviewkit.files import stays_inside
from reviewkit.records import Model, Since


class Entry(Model):
    """Where a submission starts. One that lacks its entry file is ungraded."""

    file: Annotated[str, Since(2, values=("",))] = ""
    function: str | None = None
    """For function rows."""
    extra_fields: Literal["fail", "ignore"] = "fail"
    """What to make of fields in a returned object that the expected one lacks."""
    watch: bool = False
    """Whether to record the file and program calls made while rows run."""
    command: list[str] = Field(default_factory=list)
    """What a reviewer's try box offers, when there is no function."""
    any_of: Annotated[list[str], Since(2)] = Field(default_factory=list)
    """In place of `file`: patterns such as `*.pdf`, of which some file must match one."""
    build: Annotated[list[str], Since(2)] = Field(default_factory=list)
    """A command that runs once a submission. Every run starts from what it leaves."""
    start: Annotated[Literal["any"] | None, Since(3)] = None
    """In place of `file`: the submission says how it is built and started."""

    @property
    def wanted(self) -> str:
        """The entry file or its patterns, for a message."""
        return self.file or " or ".join(self.any_of) or "file"

    def find(self, names: Iterable[str]) -> str | None:
        """The entry file among these. Patterns are tried in order, in any folder and in either case."""
        if self.file:
            return self.file if self.file in names else None
        nearest_first = sorted(names, key=lambda name: (name.count("/"), name))
        for pattern in map(str.lower, self.any_of or ["*"]):
            for name in nearest_first:
                if fnmatchcase(name.lower(), pattern) or fnmatchcase(name.lower(), f"*/{pattern}"):
                    return name
        return None

    @field_validator("file")
    @classmethod
    def _is_relative(cls, file: str) -> str:
        if file and not stays_inside(file):
            raise ValueError("must be a path inside the submission")
        return file

    @model_validator(mode="after")
    def _is_coherent(self) -> Self:
        if self.file and self.any_of:
            raise ValueError("give either file or any_of, not both")
        if self.start and (self.file or self.any_of or self.build):
            raise ValueError(
                'with start = "any" the work says how it starts, so remove file, any_of and build'
            )
        if self.function and not self.file:
            raise ValueError("a function needs the file that holds it")
        return self
