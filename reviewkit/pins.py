"""Pins: names for exact bytes, trees and runtimes."""

import functools
import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
import unicodedata
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from reviewkit.errors import PinError

Language = Literal["python", "node", "any"]


def digest_bytes(data: bytes) -> str:
    """The SHA-256 of exactly these bytes, in lower-case hex."""
    return hashlib.sha256(data).hexdigest()


def digest_json(value: object) -> str:
    return digest_bytes(json.dumps(value, sort_keys=True, separators=(",", ":")).encode())


def digest_tree(files: Mapping[str, bytes]) -> str:
    """A hash of paths and bytes alone: order, modes, times and how accents are composed do not count."""
    return digest_json({unicodedata.normalize("NFC", name): digest_bytes(files[name]) for name in files})


@dataclass(frozen=True)
class Runtime:
    """An interpreter on this machine or, for the language `any`, all that it has."""

    language: Language
    version: str
    executable: Path
    parts: tuple["Runtime", ...] = ()
    """For `any`: Python, and Node if there is one."""

    @property
    def major(self) -> str:
        """The part of the version that changes the language: `22`, `3.12`, or `python 3.12, node 22`."""
        if self.parts:
            return ", ".join(f"{each.language} {each.major}" for each in self.parts)
        return ".".join(self.version.split(".")[: 2 if self.language == "python" else 1])

    @property
    def interpreters(self) -> tuple["Runtime", ...]:
        return self.parts or (self,)

    def interpreter(self, language: str) -> "Runtime | None":
        return next((each for each in self.interpreters if each.language == language), None)

    def __str__(self) -> str:
        return self.version if self.parts else f"{self.language} {self.version}"


def find_programs(name: str) -> Iterator[Path]:
    """Each such program on PATH, then beside this Python, so that an environment need not be activated."""
    for folder in (*os.get_exec_path(), str(Path(sys.executable).parent)):
        if found := shutil.which(name, path=folder):
            yield Path(found).absolute()


def find_program(name: str) -> Path | None:
    return next(find_programs(name), None)


def this_python() -> Runtime:
    """The interpreter that runs reviewkit, outside any virtual environment."""
    base = Path(getattr(sys, "_base_executable", sys.executable)).resolve()
    return Runtime("python", ".".join(map(str, sys.version_info[:3])), base)


def find_runtime(language: Language) -> Runtime:
    """The interpreter for candidate code: REVIEWKIT_NODE or `node`, and REVIEWKIT_PYTHON or this Python."""
    if language == "any":
        has_node = os.environ.get("REVIEWKIT_NODE") or find_program("node")
        parts = (find_runtime("python"), *([find_runtime("node")] if has_node else []))
        return Runtime("any", ", ".join(map(str, parts)), parts[0].executable, parts)
    variable = f"REVIEWKIT_{language.upper()}"
    chosen = os.environ.get(variable)
    if language == "python" and not chosen:
        return this_python()
    program = find_program(chosen or language)
    runtime = program and _inspect(language, program.resolve() if _is_binary(program) else program)
    if not runtime:
        raise PinError(
            f"No working {language} was found{f' at {chosen}' if chosen else ' on PATH'}.",
            f"Install it, or set {variable} to its path.",
        )
    return runtime


def _is_binary(program: Path) -> bool:
    """False for a version manager's shim, which only stands for the interpreter."""
    with program.open("rb") as file:
        return file.read(2) != b"#!" and program.resolve().name.startswith(("node", "python"))


@functools.cache
def _inspect(language: Language, program: Path) -> Runtime | None:
    def ask(*arguments: str) -> str:
        return subprocess.run(
            [program, *arguments], capture_output=True, text=True, timeout=60
        ).stdout.strip()

    try:
        version = re.search(r"\d+\.\d+\.\d+", ask("--version"))
        if language == "python":
            real = ask("-c", "import sys; print(sys._base_executable)")
        else:
            real = str(program) if _is_binary(program) else ask("-p", "process.execPath")
    except (OSError, subprocess.TimeoutExpired):
        return None
    return Runtime(language, version[0], Path(real).resolve()) if version and Path(real).is_file() else None
