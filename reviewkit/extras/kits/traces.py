"""Traces: the tool calls of a coding agent, one JSON object a line."""

import codecs
import json
import re
from dataclasses import dataclass, replace
from typing import Any, TypeGuard

from reviewkit.graders.findings import Sentence

_MALFORMED = Sentence("An entry of the trace is not well formed.")
_DIGEST = re.compile(r"[0-9a-fA-F]{16}")
_SURROGATE = re.compile("[\ud800-\udfff]")


@dataclass(frozen=True)
class Fault:
    """Something wrong with a line of a trace. Only `detail` can quote the trace."""

    line: int
    reason: Sentence
    detail: str

    def __str__(self) -> str:
        return f"line {self.line}: {self.detail}"


@dataclass(frozen=True)
class Step:
    """One call: a `read` or `write` of `path`, or an `exec` or `test` of `argv`."""

    line: int
    kind: str
    commit: str
    files: dict[str, str | None]
    """The first 16 hex digits of each touched file's SHA-256 after the call, or None once deleted."""
    path: str = ""
    content: str = ""
    argv: tuple[str, ...] = ()
    exit: int = 0


@dataclass(frozen=True)
class Trace:
    steps: list[Step]
    faults: list[Fault]


def load_trace(data: bytes) -> Trace:
    """Read a trace, and never raise. An entry whose call can be made is kept, even if it has a fault."""
    trace = Trace([], [])
    # Only LF ends a line: U+2028 and its like may stand unescaped in a JSON string.
    for number, line in enumerate(data.removeprefix(codecs.BOM_UTF8).split(b"\n"), start=1):
        if not line.strip():
            continue
        try:
            entry = _parse(line)
            trace.steps.append(_step(number, entry))
            _check_bookkeeping(entry, trace.steps[-1])
        except ValueError as error:
            trace.faults.append(Fault(number, _MALFORMED, str(error)))
    return trace


def _parse(line: bytes) -> dict[str, Any]:
    try:
        entry = json.loads(line.decode())
    except (ValueError, RecursionError):
        raise ValueError("it is not JSON in UTF-8") from None
    if not isinstance(entry, dict) or not isinstance(entry.get("payload"), dict):
        raise ValueError("it is not an object with an object as its payload")
    return entry


def _step(number: int, entry: dict[str, Any]) -> Step:
    kind, payload, commit = entry.get("kind"), entry["payload"], entry.get("fixture_sha")
    if kind not in ("read", "write", "exec", "test"):
        raise ValueError("kind is not read, write, exec or test")
    step = Step(number, kind, commit if isinstance(commit, str) else "", _digests(entry.get("files")))
    if kind in ("exec", "test"):
        argv, status = payload.get("argv"), payload.get("exit", 0)
        if not (isinstance(argv, list) and argv and all(map(_is_word, argv))):
            raise ValueError("argv is not a list of one or more strings")
        if type(status) is not int:
            raise ValueError("exit is not a whole number")
        return replace(step, argv=tuple(argv), exit=status)
    path, content = payload.get("path"), payload.get("content") if kind == "write" else ""
    if not (_is_word(path) and path):
        raise ValueError("path is not the name of a file")
    if not _is_text(content):
        raise ValueError("content is not text")
    return replace(step, path=path, content=content)


def _digests(files: object) -> dict[str, str | None]:
    """The well-formed part of an entry's `files`."""
    return {
        path: digest and digest.lower()
        for path, digest in (files.items() if isinstance(files, dict) else ())
        if _is_word(path) and (digest is None or (_is_text(digest) and _DIGEST.fullmatch(digest)))
    }


def _check_bookkeeping(entry: dict[str, Any], step: Step) -> None:
    if not isinstance(entry.get("files"), dict) or len(entry["files"]) != len(step.files):
        raise ValueError("files does not map paths to 16 hex digits or null")
    if not step.commit:
        raise ValueError("fixture_sha is not a commit id")


def _is_text(value: object) -> TypeGuard[str]:
    return isinstance(value, str) and not _SURROGATE.search(value)


def _is_word(value: object) -> TypeGuard[str]:
    """Whether the system can take it as a path or an argument."""
    return _is_text(value) and "\0" not in value
