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
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from reviewkit.errors import PinError

Language = Literal["python", "node"]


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
    """An interpreter on this machine."""

    language: Language
    version: str
    executable: Path

    @property
    def major(self) -> str:
        """The part of the version that changes the language: `22` for Node, `3.12` for Python."""
        return ".".join(self.version.split(".")[: 2 if self.language == "python" else 1])

    def __str__(self) -> str:
        return f"{self.language} {self.version}"


def find_program(name: str) -> Path | None:
    """A program on PATH, or else beside this Python, so that an environment need not be activated."""
    found = shutil.which(name) or shutil.which(name, path=Path(sys.executable).parent)
    return Path(found).absolute() if found else None


def find_runtime(language: Language) -> Runtime:
    """The interpreter for candidate code: REVIEWKIT_NODE or `node`, and REVIEWKIT_PYTHON or this Python."""
    variable = f"REVIEWKIT_{language.upper()}"
    chosen = os.environ.get(variable)
    if language == "python" and not chosen:
        base = Path(getattr(sys, "_base_executable", sys.executable)).resolve()
        return Runtime("python", ".".join(map(str, sys.version_info[:3])), base)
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
    return Runtime(language, version[0], Path(real).resolve()) if version else None
