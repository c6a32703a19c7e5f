"""The base of every stored format, and how a bad file is explained."""

import difflib
import functools
import json
import tomllib
import typing
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, ClassVar, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from reviewkit.errors import InputError
from reviewkit.files import read_text, write_atomic


@dataclass(frozen=True)
class Since:
    """Marks a field that a later format added: `kind: Annotated[str, Since(2)] = ""`.

    While the field has its default it is not written, so an older release still reads the record.
    """

    format: int
    values: tuple[object, ...] = ()
    """For a field that is itself old: the values that the later format added."""


def now() -> datetime:
    return datetime.now(UTC)


class NewerFormatError(InputError):
    """A file was written by a later release. Unlike damage, this must stop the command."""


class Model(BaseModel):
    """Immutable data that refuses keys it does not know."""

    # Schemas are built on first use, so that a command pays only for the files it reads.
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)

    def replace(self, **changes: Any) -> Self:
        return self.model_copy(update=changes)

    @classmethod
    def parse(cls, data: object, origin: str) -> Self:
        """Validate `data`, or raise one message that starts with `origin`."""
        try:
            return cls.model_validate(data)
        except ValidationError as error:
            raise _explain(cls, error, origin) from None


class Record(Model):
    """A versioned file, in JSON or TOML by its extension. Each kind has format numbers of its own."""

    NEWEST_FORMAT: ClassVar[int] = 1
    """The newest format of this kind of record that this release reads."""

    format: int = 1

    @classmethod
    def load(cls, path: Path) -> Self:
        return cls.parse(cls.read(path), str(path))

    @classmethod
    def load_if_whole(cls, path: Path) -> Self | None:
        """None if the file is missing or damaged. A newer format still stops the command."""
        try:
            return cls.load(path)
        except NewerFormatError:
            raise
        except InputError:
            return None

    @classmethod
    def read(cls, path: Path) -> Any:
        """A file's data, not yet validated but for its version."""
        text = read_text(path)
        try:
            data = tomllib.loads(text) if path.suffix == ".toml" else json.loads(text)
        except (ValueError, RecursionError) as error:
            raise InputError(f"{path} cannot be parsed: {error}.", "Correct or restore the file.") from None
        return cls.of_known_format(data, str(path))

    @classmethod
    def of_known_format(cls, data: Any, origin: str) -> Any:
        version = data.get("format") if isinstance(data, dict) else None
        if isinstance(version, int) and version > cls.NEWEST_FORMAT:
            raise NewerFormatError(
                f"{origin} has format {version}, and this reviewkit reads up to format {cls.NEWEST_FORMAT}.",
                "Upgrade reviewkit.",
            )
        return data

    def lowest_format(self) -> int:
        """The oldest format that can hold this record."""
        return _drop_unused(self, self.model_dump(mode="json"))

    def to_data(self, exclude_none: bool = False) -> dict[str, Any]:
        """The record as it is stored, in the lowest format that can hold it."""
        data = self.model_dump(mode="json", exclude_none=exclude_none)
        data["format"] = _drop_unused(self, data) if self.NEWEST_FORMAT > 1 else 1
        return data

    def to_text(self, suffix: str = ".json") -> str:
        if suffix == ".toml":
            import tomli_w

            return tomli_w.dumps(self.to_data(exclude_none=True))
        return json_text(self.to_data())

    def save(self, path: Path) -> None:
        write_atomic(path, self.to_text(path.suffix))


class Usage(Model):
    """Calls made to a model, and the tokens that their replies reported."""

    calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    uncounted: int = 0
    """Replies that reported no usage, so that the token counts are too low."""

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(**{name: count + getattr(other, name) for name, count in self})


def json_text(data: object) -> str:
    return json.dumps(data, indent=1, ensure_ascii=False) + "\n"


def _drop_unused(value: object, data: Any) -> int:
    """Remove from `data`, the dump of `value`, the later fields that it does not use. Returns its format."""
    needed = 1
    if isinstance(value, BaseModel):
        for name, since, default in _later_fields(type(value)):
            content = getattr(value, name)
            if not since.values and content == default:
                data.pop(name, None)
            elif not since.values or content in since.values:
                needed = max(needed, since.format)
        parts = [(content, data[name]) for name, content in vars(value).items() if name in data]
    else:
        pairs = (each.values() if isinstance(each, dict) else each for each in (value, data))
        parts = list(zip(*pairs, strict=False))
    return max([needed, *(_drop_unused(*part) for part in parts if isinstance(part[1], dict | list))])


@functools.cache
def _later_fields(model: type[BaseModel]) -> list[tuple[str, Since, object]]:
    """Each field that has a `Since`, with its default."""
    return [
        (name, each, field.get_default(call_default_factory=True))
        for name, field in model.model_fields.items()
        for each in field.metadata
        if isinstance(each, Since)
    ]


def build_schemas(base: type[BaseModel] = Model) -> None:
    """Build now what is otherwise built on first use, so that forks do not each build it again."""
    for model in base.__subclasses__():
        model.model_rebuild(raise_errors=False)
        _later_fields(model)
        build_schemas(model)


def suggest(word: str, choices: Sequence[str]) -> str:
    """A next step for a word that is not among `choices`."""
    if nearest := difflib.get_close_matches(word, choices, n=1):
        return f"Did you mean {nearest[0]!r}?"
    more = ", ..." if len(choices) > 20 else ""
    return f"Choose from: {', '.join(choices[:20])}{more}." if choices else "There are none yet."


def _explain(model: type[BaseModel], error: ValidationError, origin: str) -> InputError:
    # A misspelt key also shows up as a missing one, and the misspelling is the cause.
    problem = min(error.errors(), key=lambda each: each["type"] != "extra_forbidden")
    location = [part for part in problem["loc"] if part not in ("int", "float")]  # The arms of a union.
    key = "".join(f"[{part + 1}]" if isinstance(part, int) else f".{part}" for part in location).lstrip(".")
    if problem["type"] == "extra_forbidden":
        known = _keys_at(model, location[:-1])
        return InputError(f"{origin}: unknown key {key!r}.", suggest(str(location[-1]), known))
    if problem["type"] == "missing":
        return InputError(f"{origin}: the key {key!r} is missing.", "Add it.")
    message = problem["msg"].removeprefix("Value error, ")
    return InputError(f"{origin}: {key + ': ' if key else ''}{message}.", "Correct it and try again.")


def _keys_at(model: type[BaseModel], location: Sequence[int | str]) -> list[str]:
    fields = {field.alias or name: field for name, field in model.model_fields.items()}
    if not location:
        return list(fields)
    pending = [fields[location[0]].annotation] if location[0] in fields else []
    while pending:
        annotation = pending.pop()
        if isinstance(annotation, type) and issubclass(annotation, BaseModel):
            return _keys_at(annotation, location[1:])
        pending.extend(typing.get_args(annotation))
    return _keys_at(model, location[1:])
