"""Which of this machine's files a sandbox may read, and the programs that it is made with."""

import functools
import os
import sys
import sysconfig
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from reviewkit.errors import SandboxError
from reviewkit.files import bundled
from reviewkit.pins import find_programs

_SYSTEM = [
    *(
        f"{top}/{name}"
        for top in ("/usr", "")
        for name in ("bin", "sbin", "lib", "lib32", "lib64", "libexec")
    ),
    *(f"/usr/share/{name}" for name in ("zoneinfo", "nodejs", "git-core", "terminfo")),
    "/etc/alternatives",
    "/etc/ld.so.cache",
]
_OF_A_RUNTIME = ("lib", "ssl/openssl.cnf", "share/zoneinfo")
_PACKAGE_FOLDERS = ("python3*/site-packages", "python3*/dist-packages", "node_modules")


@dataclass(frozen=True)
class Mounts:
    """Paths that are readable, and paths below them that are not."""

    visible: tuple[Path, ...]
    masked: tuple[Path, ...]
    unmasked: tuple[Path, ...] = ()
    """Tools, such as npm, that are installed as a package in a masked folder."""


@functools.cache
def mounts_for(
    executables: tuple[Path, ...],
    shown: tuple[Path, ...],
    hidden: tuple[Path, ...],
    of_tools: tuple[Path, ...] = (),
) -> Mounts:
    """The system's programs, and what each interpreter and tool needs, less installed packages and `hidden`.

    An installed reviewkit holds the built-in answers, and may well lie inside an interpreter's prefix.
    """
    prefixes = [each.parent.parent for each in executables]
    runtimes = [*executables, *(prefix / name for prefix in prefixes for name in _OF_A_RUNTIME), *of_tools]
    visible = _outermost(path for path in [*map(Path, _SYSTEM), *runtimes, *shown] if path.exists())
    libraries = [
        path for path in [*map(Path, _SYSTEM), *runtimes] if path.name.startswith("lib") and path.is_dir()
    ]
    secret = [
        *hidden,
        *(found for library in libraries for pattern in _PACKAGE_FOLDERS for found in library.glob(pattern)),
        *(found.parent for library in libraries for found in _strays(library)),
        Path(__file__).parent.parent,
        bundled("fixtures"),
        Path(sysconfig.get_path("purelib")),
        *([Path(sys.prefix)] if sys.prefix != sys.base_prefix else []),
    ]
    real = (Path(os.path.realpath(path)) for path in secret if path.is_dir())
    masked = _outermost(path for path in real if not set(visible).isdisjoint(path.parents))
    return Mounts(visible, masked, tuple(path for path in of_tools if path.parent in masked))


@functools.cache
def _strays(library: Path) -> list[Path]:
    """The manifests of packets and cohorts that someone has put in a library folder, or one level below."""
    return (
        []
        if library.is_symlink()
        else [
            manifest
            for pattern in ("*/", "*/*/")
            for folder in library.glob(pattern)
            for manifest in (folder / "packet.toml", folder / "cohort.toml")
            if os.path.lexists(manifest)
        ]
    )


def _outermost(paths: Iterable[Path]) -> tuple[Path, ...]:
    unique = set(paths)
    return tuple(sorted(path for path in unique if unique.isdisjoint(path.parents)))


@functools.cache
def script(name: str) -> str:
    """The source of a program that runs outside this package, where nothing of it can be imported."""
    return (Path(__file__).parent / "scripts" / name).read_text(encoding="utf-8")


def system_program(name: str, package: str) -> str:
    """The distribution's build where there is one: it gets security fixes and AppArmor profiles first."""
    system = Path("/usr/bin", name)
    found = system if system.exists() else next(find_programs(name), None)
    if found is None:
        raise SandboxError(f"{name} is not installed.", f"Run: sudo apt install {package}")
    return str(found)
