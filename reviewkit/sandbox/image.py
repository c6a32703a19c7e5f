"""A built image, and its files laid out as a root for the sandbox."""

import contextlib
import functools
import hashlib
import os
import shutil
import stat
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from reviewkit.errors import PinError
from reviewkit.files import write_tree
from reviewkit.sandbox.scratch import lasting_folder, sweep

USER_ID = 65534
"""Of every command under bubblewrap. It owns all of an image's files."""
HOSTS = b"127.0.0.1 localhost\n"
_USUAL_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
_SYSTEM_FOLDERS = (
    *(f"usr/{name}" for name in ("bin", "sbin", "lib", "lib64", "libexec", "include")),
    *("usr/share/doc", "usr/share/locale", "usr/local/include", "usr/local/go", "opt/java"),
)


class ImageFile(NamedTuple):
    digest: str
    mode: int
    modified: int
    """Python trusts its compiled files by the times of their sources."""


@dataclass(frozen=True, eq=False, repr=False)
class Image:
    """What a Dockerfile built. Paths are relative, and each one's parent is among `folders`."""

    digest: str
    log: str
    """The end of what its build printed."""
    command: list[str]
    """Its `ENTRYPOINT` and then its `CMD`."""
    env: Mapping[str, str]
    working_folder: str
    user: str
    folders: list[str]
    links: Mapping[str, str]
    files: Mapping[str, ImageFile]
    contents: Path
    """The folder that holds each file's bytes under their hash."""

    def variables(self, memory_mb: int) -> dict[str, str]:
        # A JVM sizes its heap by a container's limit, and here would go by the whole machine.
        java = f"-XX:+IgnoreUnrecognizedVMOptions -XX:MaxRAM={memory_mb}m"
        java = f"{java} {self.env.get('JAVA_TOOL_OPTIONS', '')}".strip()
        return {"PATH": _USUAL_PATH, "HOME": self._account[1], **self.env, "JAVA_TOOL_OPTIONS": java}

    def has(self, path: str) -> bool:
        name = os.path.normpath(path).lstrip("/")
        return name in self.files or name in self.links or name in self.folders

    def came_with(self, path: str, status: os.stat_result) -> bool:
        """Whether a file or a link in a copy is still the image's own."""
        name = os.path.normpath(path).lstrip("/")
        if stat.S_ISLNK(status.st_mode):
            return name in self.links
        file = self.files.get(name)
        return name in ("etc/hosts", "etc/passwd") or bool(file and file.modified == status.st_mtime)

    @functools.cached_property
    def system_folders(self) -> list[str]:
        """The large ones that no running program writes to, and that a copy can therefore share."""
        mine = Path(self.working_folder[1:])
        found = (Path(name) for name in _SYSTEM_FOLDERS if name in self.folders)
        return [str(each) for each in found if not mine.is_relative_to(each)]

    @functools.cached_property
    def root(self) -> Path:
        """Its files as a tree, which lasts as long as this object. Nothing may write to it."""
        sweep()  # A process that ends abruptly leaves its tree behind.
        root = lasting_folder(self)
        for name in self.folders:
            (root / name).mkdir(0o755)
        for name, file in self.files.items():
            self._lay(file, f"{root}/{name}")
        for name, target in self.links.items():
            (root / name).symlink_to(target)
        name, home = self._account
        account = f"{name}:x:{USER_ID}:{USER_ID}::{home}:/bin/sh\n".encode()
        write_tree(root, {"etc/hosts": HOSTS, "etc/passwd": account + self._accounts})
        return root

    @functools.cached_property
    def _accounts(self) -> bytes:
        file = self.files.get("etc/passwd")
        return self.checked_path(file).read_bytes() if file else b""

    @property
    def _account(self) -> tuple[str, str]:
        """The name and the home of its `USER`, where packages may have been installed."""
        wanted = self.user.partition(":")[0] or "0"
        for line in self._accounts.decode(errors="replace").replace("\0", "").splitlines():
            if len(fields := line.split(":")) == 7 and wanted in (fields[0], fields[2]):
                return fields[0], fields[5]
        return "nobody", "/"

    def _lay(self, file: ImageFile, path: str) -> None:
        source = self.checked_path(file)
        status = source.stat()
        if (status.st_mode & 0o7777, status.st_mtime) == (file.mode, file.modified):
            with contextlib.suppress(OSError):  # It is on another disk, or has too many links.
                os.link(source, path)
                return
        shutil.copyfile(source, path)
        Path(path).chmod(file.mode)
        os.utime(path, (file.modified, file.modified))

    def checked_path(self, file: ImageFile) -> Path:
        path = self.contents / file.digest
        with contextlib.suppress(OSError), path.open("rb", buffering=0) as stored:
            if hashlib.file_digest(stored, "sha256").hexdigest() == file.digest:
                return path
        raise PinError(
            f"{path}, a file of a built image, is missing or has changed.",
            f"Restore it, or remove {self.contents.parent} so that the images are built again.",
        )
