"""File, program and network calls, as strace sees them from outside."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import Literal

from reviewkit.sandbox.mounts import system_program

MOST_BYTES = 32 << 20

_LINE = re.compile(r"^(\d+) +(\d+\.\d+) (\w+)\((.*)$", re.MULTILINE)
_STRING = re.compile(r'"((?:[^"\\]|\\.)*)"')
_ADDRESS = re.compile(r'port=htons\((\d+)\).*?"([^"]*)"')

CallKind = Literal["open", "file", "program", "connect"]
_KINDS: dict[str, CallKind] = {
    **dict.fromkeys(("open", "openat", "openat2", "creat"), "open"),
    **dict.fromkeys(("execve", "execveat"), "program"),
    "connect": "connect",
}


@dataclass(frozen=True)
class Call:
    """One attempt, whether or not it succeeded. `file` is any call on a path that does not open it."""

    kind: CallKind
    target: str
    """A path as the command spelt it, or `host:port`."""
    time: float
    """On the clock of `time.time()`."""


def tracer(log: Path) -> list[str]:
    """The start of a command line that records calls to `log`, and dies with the grader."""
    return [
        *(system_program("setpriv", "util-linux"), "--pdeathsig", "KILL"),
        *(
            system_program("strace", "strace"),
            "-f",
            "-qq",
            "-ttt",
            "--seccomp-bpf",
            "-s",
            "0",
            "-o",
            str(log),
        ),
        *("-e", "trace=%file,connect", "-e", "signal=none"),
    ]


def parse_calls(log: bytes, program: str) -> tuple[Call, ...]:
    """What happened once `program` had started. The sandbox's own calls are left out."""
    lines, supervisors = _LINE.finditer(log.decode("latin-1")), set[str]()
    for line in lines:
        started = next(_targets(line[3], line[4])) if line[3] == "execve" and supervisors else ""
        if PurePath(started).name == PurePath(program).name:
            supervisors.discard(line[1])
            break
        supervisors.add(line[1])
    return tuple(
        Call(_KINDS.get(line[3], "file"), target, float(line[2]))
        for line in lines
        if line[1] not in supervisors
        for target in _targets(line[3], line[4])
    )


def _targets(name: str, arguments: str) -> Iterator[str]:
    if name == "connect" and (address := _ADDRESS.search(arguments)):
        yield f"{address[2]}:{address[1]}"
        return
    quoted = [text for text in _STRING.findall(arguments) if text]
    for text in quoted or ([""] if _KINDS.get(name) == "program" else []):
        yield text.encode("latin-1").decode("unicode_escape").encode("latin-1").decode("utf-8", "replace")
