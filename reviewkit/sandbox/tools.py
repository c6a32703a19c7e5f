"""Compilers and other programs that a packet asks for: where they really are, and what they need to see."""

import functools
import glob
import os
import re
import subprocess
import tomllib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from reviewkit.errors import PinError
from reviewkit.pins import digest_bytes, find_program

_VERSION = re.compile(r"(\d+(?:\.\d+)+)|^\w+ (\d+)(?=\s|$)")  # The second form is that of `javac 21`.


@dataclass(frozen=True)
class Toolchain:
    """An entry of toolchains.toml. A tool's home is the folder above its own."""

    path: str = ""
    """A pattern for the path at which a program is found, or for its real one."""
    marks: Sequence[str] = (".",)
    """One of these is in its home."""
    version: Sequence[str] = ("--version", "-version")
    """The options to try for its version."""
    kit: Sequence[str] = ()
    """The programs beside it that it is no use without."""
    shown: Sequence[str] = ()
    linked: Sequence[str] = ()
    """Patterns of links whose targets are shown. Debian keeps parts of a home in /etc and /usr/share."""
    asked: Sequence[str] = ()
    """Options that make it print one more path to show."""
    env: Mapping[str, str] = field(default_factory=dict)
    options: Mapping[str, str] = field(default_factory=dict)

    def fits(self, found: Path, program: Path) -> bool:
        has_mark = any((program.parent.parent / mark).exists() for mark in self.marks)
        return has_mark and any(re.search(self.path, str(each)) for each in (found, program))


@dataclass(frozen=True)
class Tool:
    """A program on this machine."""

    name: str
    version: str
    programs: Mapping[str, Path]
    """What goes on the sandbox's PATH: the tool, and those of its kit that it is no use without."""
    shown: tuple[Path, ...] = ()
    """What they need to read."""
    env: Mapping[str, str] = field(default_factory=dict)
    options: Mapping[str, str] = field(default_factory=dict)
    """By program, shell words that it is always given. `{heap_mb}` is most of the memory limit."""
    version_option: str = ""
    """The option that makes it state its version, if any does."""

    def __str__(self) -> str:
        return f"{self.name} {self.version}"


def find_tools(names: Iterable[str]) -> dict[str, Tool]:
    """Each of these programs, from PATH."""
    tools = {}
    for name in names:
        if "/" in name or not (program := find_program(name)):
            raise PinError(
                f"The tool {name!r} was not found on PATH.", "Install it, or add its folder to PATH."
            )
        tools[name] = _inspect(name, program, program.stat().st_mtime_ns)
    return tools


@functools.cache
def npm_of(node: Path) -> tuple[Tool, ...]:
    """The npm that was installed with this Node, if any was."""
    programs = {name: node.with_name(name).resolve() for name in ("npm", "npx")}
    if not all(path.is_file() and path.parent.parent.name == "npm" for path in programs.values()):
        return ()
    return (Tool("npm", "", programs, (programs["npm"].parent.parent,), _toolchains()["npm"].env),)


@functools.cache
def _toolchains() -> dict[str, Toolchain]:
    entries = tomllib.loads(Path(__file__).with_name("toolchains.toml").read_text(encoding="utf-8"))
    return {name: Toolchain(**entry) for name, entry in entries.items()}


def _ask(*argv: str | Path) -> str:
    """What a program says, or nothing if it fails. It runs in `/`, where no project's settings apply."""
    env = os.environ | {"GOTOOLCHAIN": "local", "RUSTUP_AUTO_INSTALL": "0", "LC_ALL": "C"}
    try:
        done = subprocess.run(argv, cwd="/", env=env, input=b"", capture_output=True, timeout=120)
    except (OSError, subprocess.TimeoutExpired):
        return ""
    return "" if done.returncode else os.fsdecode(done.stdout or done.stderr).strip()


@functools.cache
def _inspect(name: str, found: Path, modified: int) -> Tool:
    """`modified` is there for the cache, so that an upgrade is noticed."""
    program = _behind_shim(name, found)
    chain = next(each for each in _toolchains().values() if each.fits(found, program))
    home = program.parent.parent
    programs = {path.name: path for path in map(program.with_name, chain.kit) if path.exists()}
    programs[name] = program
    answers = filter(None, (_ask(program, option) for option in chain.asked))
    own = [Path(os.path.normpath(home / each)) for each in (*chain.shown, *answers)]
    shown = (
        *own,
        *(path.resolve() for path in own),
        *_linked_from(home, chain.linked),
        *(path for each in programs.values() for path in _needed_by(each)),
        *_installed_with(name, program),
    )
    env = {variable: value.format(home=home) for variable, value in chain.env.items()}
    version, option = _version(program, chain.version)
    return Tool(name, version, programs, shown, env, chain.options, option)


def _behind_shim(name: str, found: Path) -> Path:
    """The real program. A version manager's stand-in would need the whole of its home folder."""
    real, rustup = found.resolve(), found.with_name("rustup")
    if name != "rustup" and rustup.exists() and found.samefile(rustup):
        manager: Path | None = rustup
    elif found.parent.name == "shims":
        top = found.parent.parent
        manager = find_program(top.name.lstrip(".")) or top / "bin" / top.name.lstrip(".")
    else:
        return real
    if manager and (answer := _ask(manager, "which", name)):
        return Path(answer).resolve()
    raise PinError(
        f"{found} stands in for {name}, and its version manager has none to offer.",
        f"Choose a default version, so that `{name} --version` works in any folder.",
    )


def _version(program: Path, options: Iterable[str]) -> tuple[str, str]:
    """The version that it states, with the option for that. If it states none, the start of its hash."""
    for option in options:
        said = re.sub(r"(?m)^(?:NOTE: )?Picked up .*", "", _ask(program, option))
        if version := _VERSION.search(said.strip()):
            return version[1] or version[2], option
    return f"sha256:{digest_bytes(program.read_bytes())[:12]}", ""


def _linked_from(root: Path, patterns: Iterable[str]) -> list[Path]:
    links = (path for pattern in patterns for path in root.glob(pattern) if path.is_symlink())
    return [Path(os.path.normpath(link.parent.resolve() / link.readlink())) for link in links]


def _needed_by(program: Path) -> Iterator[Path]:
    """A program, with its shared libraries or the interpreter that its first line names."""
    yield program
    with program.open("rb") as file:
        script = re.match(rb"#!\s*(/\S+)", file.readline(256))
    if script and (interpreter := Path(os.fsdecode(script[1]))).is_file() and interpreter != program:
        yield from _needed_by(interpreter)
    for library in re.findall(r"(/.*) \(0x", "" if script else _ask("ldd", program)):
        yield Path(os.path.normpath(library))


def _installed_with(name: str, program: Path) -> list[Path]:
    """The folders that belong to a program. Where it was installed among other things, only its own."""
    prefix = program.parent.parent if program.parent.name == "bin" else program.parent
    stem = re.sub(r"[-\d.]+$", "", name) or name
    kinds = ("lib", "lib64", "libexec", "include")
    named = [
        path
        for kind in (*kinds, "share")
        for path in (prefix / kind).glob(f"{glob.escape(stem)}*")
        if re.fullmatch(r"[-\d.]*", path.name.removeprefix(stem))
    ]
    return named if _is_shared(prefix) else [*named, *(prefix / kind for kind in kinds)]


def _is_shared(prefix: Path) -> bool:
    """Whether a folder is a home or the system's, as opposed to one program's installation."""
    return (
        Path.home().is_relative_to(prefix)
        or prefix.name == ".local"
        or prefix in (Path("/usr"), Path("/usr/local"), Path("/opt"))
        or prefix.parent == Path("/home")
    )
