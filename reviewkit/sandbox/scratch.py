"""Temporary folders that are cleared away even when their owner is killed."""

import contextlib
import functools
import os
import stat
import sys
import tempfile
import weakref
from collections.abc import Iterator
from pathlib import Path

import psutil

from reviewkit.errors import SandboxError
from reviewkit.files import remove


def _root() -> Path:
    base = Path(tempfile.gettempdir()).resolve()
    if sys.platform == "win32":
        return base  # Each user has their own.
    root = (Path("/tmp") if " " in str(base) else base) / f"reviewkit-{os.getuid()}"
    root.mkdir(mode=0o700, exist_ok=True)
    status = root.lstat()
    if status.st_uid != os.getuid() or not stat.S_ISDIR(status.st_mode) or status.st_mode & 0o077:
        raise SandboxError(f"{root} is not a private folder of yours.", "Remove it, or set TMPDIR.")
    return root


def _namespace() -> int:
    """Containers may share a temporary folder, and cannot see each other's processes."""
    link = Path("/proc/self/ns/pid")
    return link.stat().st_ino if link.exists() else 0


def _owner(pid: int) -> str | None:
    """A name for a living process that a later one with the same id will not share."""
    try:
        booted, process = psutil.boot_time(), psutil.Process(pid)
        if process.status() == psutil.STATUS_ZOMBIE:
            return None
        # Counted from the boot, so that setting the clock does not make a living owner look dead.
        return f"{_namespace()}-{pid}-{round((process.create_time() - booted) * 100)}"
    except psutil.Error:
        return None


_own_name = functools.cache(_owner)


def _new_folder() -> Path:
    return Path(tempfile.mkdtemp(prefix=f"{_own_name(os.getpid())}-", dir=_root()))


@contextlib.contextmanager
def scratch_folder() -> Iterator[Path]:
    """A private folder on a path without spaces, named after the process that owns it."""
    path = _new_folder()
    try:
        yield path
    finally:
        remove(path)


def lasting_folder(user: object) -> Path:
    """A scratch folder that lasts as long as `user` does in this process."""
    path, owner = _new_folder(), os.getpid()
    weakref.finalize(user, lambda: remove(path) if os.getpid() == owner else None)
    return path


def sweep() -> None:
    """Remove the scratch folders of graders that were killed, and any sandbox still starting in one."""
    for path in _root().glob(f"{_namespace()}-[0-9]*-*-*"):
        owner = path.name.rpartition("-")[0]
        if _owner(int(owner.split("-")[1])) == owner:
            continue
        for process in psutil.process_iter(["cmdline"]):
            if {"--die-with-parent", str(path / "work")} <= set(process.info["cmdline"] or ()):
                with contextlib.suppress(psutil.Error):
                    process.kill()
        with contextlib.suppress(OSError):  # Another grader may be sweeping too.
            remove(path)
