"""Temporary folders that are cleared away even when their owner is killed."""

import contextlib
import os
import signal
import stat
import tempfile
from collections.abc import Iterator
from pathlib import Path

from reviewkit.errors import SandboxError
from reviewkit.files import remove


def _root() -> Path:
    base = Path(tempfile.gettempdir()).resolve()
    root = (Path("/tmp") if " " in str(base) else base) / f"reviewkit-{os.getuid()}"
    root.mkdir(mode=0o700, exist_ok=True)
    status = root.lstat()
    if status.st_uid != os.getuid() or not stat.S_ISDIR(status.st_mode) or status.st_mode & 0o077:
        raise SandboxError(f"{root} is not a private folder of yours.", "Remove it, or set TMPDIR.")
    return root


def _owner(pid: int) -> str | None:
    """A name for a living process that a later one with the same id will not share."""
    try:
        fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    except OSError:
        return None
    return None if fields[0] == "Z" else f"{Path('/proc/self/ns/pid').stat().st_ino}-{pid}-{fields[19]}"


@contextlib.contextmanager
def scratch_folder() -> Iterator[Path]:
    """A private folder on a path without spaces, named after the process that owns it."""
    path = Path(tempfile.mkdtemp(prefix=f"{_owner(os.getpid())}-", dir=_root()))
    try:
        yield path
    finally:
        remove(path)


def sweep() -> None:
    """Remove the scratch folders of graders that were killed, and any sandbox still starting in one."""
    namespace = str(_owner(os.getpid())).split("-")[0]
    for path in _root().glob(f"{namespace}-*-*-*"):
        owner = path.name.rpartition("-")[0]
        if _owner(int(owner.split("-")[1])) == owner:
            continue
        for command in Path("/proc").glob("[0-9]*/cmdline"):
            with contextlib.suppress(OSError):
                words = command.read_bytes().split(b"\0")
                if b"--die-with-parent" in words and bytes(path / "work") in words:
                    os.kill(int(command.parent.name), signal.SIGKILL)
        with contextlib.suppress(OSError):  # Another grader may be sweeping too.
            remove(path)
