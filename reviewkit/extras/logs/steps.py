"""What a log is read into. Stored masks and comments point at steps, so a log must keep giving the same."""

import contextlib
import io
import json
import re
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from reviewkit.extras.logs.recognising import as_utf8
from reviewkit.leaks import is_env_file
from reviewkit.notebooks import COLOURS

StepKind = Literal["prompt", "reply", "edit", "command", "tool"]
StepStatus = Literal["ok", "failed", "refused", "unknown"]
Line = dict[str, Any]

LONGEST_OUTPUT = 8000
_GAP = re.compile(r"[\s,\[\]]*")


class Hunk(NamedTuple):
    """One passage of a file, and what takes its place."""

    old: str
    new: str
    everywhere: bool = False


@dataclass(slots=True)
class FileChange:
    """What an edit does to one file: it gives the whole `text`, applies `hunks`, or removes it."""

    path: str
    text: str | None = None
    hunks: list[Hunk] = field(default_factory=list)
    by_lines: bool = False
    """Whether the hunks are whole lines in the file's order, as in a patch."""
    removes: bool = False
    moved_to: str | None = None
    found: str | None = None
    """The file as the agent found it, where the log has that."""


@dataclass(slots=True)
class LogStep:
    """One thing that the person or the agent did."""

    kind: StepKind
    text: str
    """The words, the command, the edited paths, or another tool's name and subject."""
    status: StepStatus = "ok"
    output: str = ""
    """The end of what a command printed, what an edit wrote, or why a step was refused."""
    number: int = 0
    """Its place in time among all of a submission's steps, from 1."""
    prompt: int = 0
    """The number of the prompt that led to it, or 0."""
    time: str = ""
    by_subagent: bool = False
    rewound: bool = False
    """Whether the person later went back to before it."""
    changes: list[FileChange] = field(default_factory=list, repr=False)
    env_text: str = field(default="", repr=False)
    """What a tool read from a `.env` file. It is never shown, and its secrets are masked in other steps."""
    folder: str = field(default="", repr=False)
    """The working folder, on the candidate's machine."""
    session: str = field(default="", repr=False)
    key: Hashable = field(default=None, repr=False)
    """The same in each copy of it. A resumed conversation can repeat the steps of an earlier file."""
    follows: Hashable = field(default=None, repr=False)
    """For a prompt, the key of the one before it in its branch, where that is known."""
    is_interjection: bool = field(default=False, repr=False)
    """Whether a prompt came while the agent worked, and so belongs to the turn before it."""

    def finish(self, status: StepStatus, output: str) -> None:
        self.status = status
        if self.kind == "command" or status != "ok":
            self.output = COLOURS.sub("", output[-LONGEST_OUTPUT:]).replace("\r\n", "\n").strip("\n")
        elif self.kind == "tool" and is_env_file(self.text.replace("\\", "/")):
            self.env_text = output[:LONGEST_OUTPUT]


def edit_step(changes: list[FileChange]) -> LogStep:
    written = (each.text or "\n".join(hunk.new for hunk in each.hunks) for each in changes)
    paths = "\n".join(each.moved_to or each.path for each in changes)
    return LogStep("edit", paths, "unknown", "\n".join(written)[:LONGEST_OUTPUT].strip("\n"), changes=changes)


def tool_step(name: str, given: object) -> LogStep:
    keys = ("file_path", "path", "pattern", "query", "url", "description", "task_name", "skill")
    subject = next((given[key] for key in keys if key in given), "") if isinstance(given, dict) else ""
    return LogStep("tool", f"{name} {text_of(subject)}".strip(), "unknown")


def text_of(content: object) -> str:
    """A string, or the text of a list of blocks, with LF for CRLF."""
    if isinstance(content, list):
        texts = (each.get("text") for each in content if isinstance(each, dict))
        content = "\n".join(each for each in texts if isinstance(each, str))
    return content.replace("\r\n", "\n") if isinstance(content, str) else ""


def take_lines(data: bytes, take: Callable[[Line], None]) -> int:
    """Give each line to `take`, and count those that are not JSON or have no shape that it can follow."""
    damaged = 0
    for line in _objects(as_utf8(data)):
        try:
            take(line)
        except (AttributeError, LookupError, TypeError, ValueError, RecursionError):
            damaged += 1
    return damaged


def _objects(data: bytes) -> Iterator[Any]:
    """None stands for what is not JSON."""
    if re.match(rb'\s*(?:\[\s*\{\s*"|\{\s*\n)', data):
        yield from _reformatted(data.decode(errors="replace"))
        return
    for line in io.BytesIO(data):
        if not line.isspace():
            parsed = None
            with contextlib.suppress(ValueError, RecursionError):
                parsed = json.loads(line.decode(errors="replace"))
            yield parsed


def _reformatted(text: str) -> Iterator[Any]:
    """The objects of a log that was indented, or made into one array."""
    decoder, position = json.JSONDecoder(), 0
    while (gap := _GAP.match(text, position)) and gap.end() < len(text):
        try:
            parsed, position = decoder.raw_decode(text, gap.end())
        except (ValueError, RecursionError):
            yield None
            return
        yield parsed
