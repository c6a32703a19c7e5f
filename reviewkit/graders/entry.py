"""Where a submission starts: `[entry]` in packet.toml."""

import re
import shlex
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from typing import Annotated, Literal, Self

from pydantic import Field, field_validator, model_validator

from reviewkit.files import stays_inside
from reviewkit.records import Model, Since


class Override(Model):
    """What a lead says of an attempt that does not start as the packet expects."""

    entry: int | None = None
    """The entry file's place in path order. Its name might hold the candidate's own."""
    start: Annotated[str, Since(3)] = ""
    build: Annotated[str, Since(3)] = ""
    folder: Annotated[str, Since(3)] = ""


class Start(Model):
    """How one submission is built and started. Both are lines for a shell."""

    source: str
    """The file that says so, if no lead did."""
    line: str = ""
    build: str = ""
    folder: str = ""
    """Where commands run, and where a check's files are put."""
    env: dict[str, str] = Field(default_factory=dict)
    is_image: bool = False
    """Whether `source` is a Dockerfile, whose image is what runs."""

    def __hash__(self) -> int:
        return hash(str(self))

    @property
    def command(self) -> list[str]:
        if not re.search(r"[$`|&;<>(){}*?~#\n]|^\w+=|^(?:cd|exec|export|source|\.) ", self.line):
            return shlex.split(self.line)
        takes_arguments = not re.search(r"#|(?:[&;)}]|\b(?:done|fi|esac))\s*$", self.line)
        return ["sh", "-c", self.line + ' "$@"' * takes_arguments, "sh"]

    @property
    def build_command(self) -> list[str]:
        env = "".join(f"export {shlex.quote('='.join(each))}; " for each in self.env.items())
        return ["sh", "-c", f"{env}cd ./{shlex.quote(self.folder)} && {self.build}"] if self.build else []

    def __str__(self) -> str:
        if self.is_image:
            return f"{f'`{self.line}` in ' * bool(self.line)}the image that {self.source} builds"
        after = f" after `{self.build}`" if self.build else ""
        place = f" in {self.folder}/" if self.folder else ""
        origin = f"from {self.source}" if self.source else "as the lead chose"
        return f"`{self.line.removesuffix(' --')}`{after}{place}, {origin}"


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
    def patterns(self) -> list[str]:
        """The entry file or its patterns, as intake takes them."""
        return self.any_of or [self.file]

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

    def arguments_in(self, argv: Sequence[str]) -> Sequence[str] | None:
        """What follows the words that start the work, if a command starts it."""
        if self.command and list(argv[: len(self.command)]) == self.command:
            return argv[len(self.command) :]
        places = (place for place, word in enumerate(argv[:2]) if word.removeprefix("./") == self.file)
        return next((argv[place + 1 :] for place in places), None)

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
