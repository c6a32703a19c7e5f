"""Compilers and other programs that a packet asks for: where they really are, and what they need to see."""

import functools
import glob
import os
import re
import subprocess
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from reviewkit.errors import PinError
from reviewkit.pins import digest_bytes, find_program

_COMPILER = re.compile(r"(?:.*-)?(?:cc|c\+\+|gcc|g\+\+|clang|clang\+\+|gfortran)(?:-[\d.]+)?")
_VERSION = re.compile(r"(\d+(?:\.\d+)+)|^\w+ (\d+)(?=\s|$)")  # The second form is that of `javac 21`.
_HEADERS = (Path("/usr/include"), Path("/usr/local/include"))
# Left alone, these toolchains size themselves by the machine, and would go over the limits on a large one.
# Without cgo, a build does not depend on whether a C compiler happens to be there.
_GO = {"GOTOOLCHAIN": "local", "GOPROXY": "off", "GOFLAGS": "-p=4", "CGO_ENABLED": "0"}
_RUST = {"CARGO_NET_OFFLINE": "true", "CARGO_BUILD_JOBS": "4"}
_NPM = {"npm_config_offline": "true", "npm_config_update_notifier": "false"}
_JAVA = {"java": '-Xmx{heap_mb}m -Djava.io.tmpdir="$TMPDIR"', "javac": "-J-Xmx{heap_mb}m"}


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

    @property
    def has_headers(self) -> bool:
        """Whether it brings the system's headers, as a C compiler does."""
        return _HEADERS[0] in self.shown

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
    return (Tool("npm", "", programs, (programs["npm"].parent.parent,), _NPM),)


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
    tool = Tool(name, _version(name, program), {name: program})
    home = program.parent.parent
    if name in ("go", "gofmt") and (root := _ask(program.with_name("go"), "env", "GOROOT")):
        shown = (Path(root), *_linked_from(Path(root), "*", "*/*"))
        tool = replace(tool, shown=shown, env={"GOROOT": root, **_GO})
    elif (home / "lib/jvm.cfg").exists() or (home / "jre/lib").is_dir():
        shown = (home, *_linked_from(home, "conf/**/*", "lib/**/*", "jre/lib/**/*"))
        tool = _with_kit(tool, "java", "javac", "jar")
        tool = replace(tool, shown=shown, env={"JAVA_HOME": str(home)}, options=_JAVA)
    elif (home / "lib/rustlib").is_dir() and name.startswith(("cargo", "rust")):
        tool = replace(_with_kit(tool, "rustc", "rustdoc"), shown=(home / "lib/rustlib",), env=_RUST)
    elif home.parent.name == "node_modules":
        tool = replace(tool, shown=(home,))
    elif _COMPILER.fullmatch(name):
        parts = [_ask(program, option) for option in ("-print-prog-name=as", "-print-prog-name=ld")]
        target = home / (_ask(program, "-dumpmachine") or "include")
        own = [Path(os.path.normpath(each)) for each in parts if each.startswith("/")]
        tool = replace(tool, shown=(*_HEADERS, target, *own, *(each.resolve() for each in own)))
    needed = [path for each in tool.programs.values() for path in _needed_by(each)]
    return replace(tool, shown=(*tool.shown, *needed, *_installed_with(name, program)))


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


def _version(name: str, program: Path) -> str:
    """The version that it states or, for a program that states none, the start of its hash."""
    for option in ["version"] if name in ("go", "zig") else ["--version", "-version"]:
        said = re.sub(r"(?m)^(?:NOTE: )?Picked up .*", "", _ask(program, option))
        if version := _VERSION.search(said.strip()):
            return version[1] or version[2]
    return f"sha256:{digest_bytes(program.read_bytes())[:12]}"


def _with_kit(tool: Tool, *names: str) -> Tool:
    beside = (tool.programs[tool.name].with_name(name) for name in names)
    return replace(tool, programs={path.name: path for path in beside if path.exists()} | dict(tool.programs))


def _linked_from(root: Path, *patterns: str) -> list[Path]:
    """What links below `root` lead to. Debian keeps parts of an installation in /etc and /usr/share."""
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
