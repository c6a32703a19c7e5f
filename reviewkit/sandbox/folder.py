"""The folder that a sandboxed command works in."""

import errno
import math
import os
import shutil
import stat
from collections.abc import Container, Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

from reviewkit.files import Tree, read_start, remove, stays_inside, walk, write_tree
from reviewkit.sandbox.image import Image

_MOST_PROJECTS = 3


def copy_folder(source: Path, target: Path, most: float = math.inf, hollow: Container[Path] = ()) -> int:
    """Copy files with their times and executable bits, and links as links. Returns their size.

    It stops once that is over `most`: a sparse file takes no room until it is copied. The folders in
    `hollow` are left empty.
    """
    size, pending = 0, [(source, target)]
    while pending:
        original, copy = pending.pop()
        status = original.lstat()
        if stat.S_ISDIR(status.st_mode):
            if status.st_mode & 0o500 != 0o500:
                original.chmod(0o700)
            copy.mkdir(parents=True, exist_ok=True)
            pending += ((child, copy / child.name) for child in original.iterdir() if original not in hollow)
        elif stat.S_ISLNK(status.st_mode):
            copy.symlink_to(original.readlink())
        elif stat.S_ISREG(status.st_mode):
            if (size := size + status.st_size) > most:
                break
            if not status.st_mode & 0o400:
                original.chmod(0o600)
            shutil.copyfile(original, copy)
            copy.chmod(0o755 if status.st_mode & 0o100 else 0o644)
            os.utime(copy, ns=(status.st_atime_ns, status.st_mtime_ns))
    return size


def make_real_folder(root: Path, name: str) -> None:
    """Make a path below `root` a folder that can be entered, with no link on the way."""
    path = root
    for part in ("", *PurePosixPath(name).parts):
        path /= part
        if path.is_symlink() or not path.is_dir():
            remove(path)
            path.mkdir()
        elif not path.stat().st_mode & 0o100:
            path.chmod(0o700)


@dataclass(frozen=True)
class Folder:
    """A working folder, with its own temporary folder and read-only tools. Several runs can share one.

    The candidate controls what is in it, so read and write it through these methods, between runs.
    """

    root: Path
    inside: str
    """Where `root` appears to the command."""
    budget: int
    """The most bytes that will be read back."""
    image: Image | None = None
    """With one, the folder holds what was added to the image's own working folder."""
    is_overlay: bool = False
    """Whether the image shows through. If not, it was copied."""

    @property
    def work(self) -> str:
        """The working folder, as the command sees it."""
        return self.image.working_folder if self.image else f"{self.inside}/work"

    @property
    def writable(self) -> list[Path]:
        """The folders on this machine in which a command's writes end up."""
        return [self.root / name for name in ("work", "tmp", *(["image"] if self.image else []))]

    @property
    def top(self) -> Path:
        """With an image: the folder on this machine that takes the writes to `/`."""
        return self.root / ("work" if self.work == "/" else "image")

    def with_copy_of_image(self, keep_work: bool) -> "Folder":
        """Where there are no overlays, start from a copy of what a program may change in the image."""
        assert self.image
        hollow = {self.image.root / name for name in self.image.system_folders}
        size = copy_folder(self.image.root, self.root / "image", hollow=hollow)
        if not keep_work:
            (self.root / "image" / self.work[1:]).replace(self.root / "work")
        return replace(self, budget=self.budget + size)

    def write(self, files: Mapping[str, str | bytes | None]) -> None:
        """Lay files over the working folder. None removes a file or a folder."""
        for name in (name for name, content in files.items() if content is None):
            if path := self.reach(name):
                remove(path)
            if self.is_overlay and self.image and self.image.has(f"{self.work}/{name}"):
                write_tree(self.root / "work", {name: b""})
                (self.root / "work" / name).unlink()
                os.mknod(self.root / "work" / name, stat.S_IFCHR)  # This is how an overlay hides a name.
        write_tree(
            self.root / "work", {name: content for name, content in files.items() if content is not None}
        )

    def link_modules(self, names: Iterable[str]) -> None:
        """Give the outermost projects among these files the node_modules that their tools read and write."""
        modules = self.root / "tools/node_modules"
        manifests = (name for name in names if PurePosixPath(name).name == "package.json")
        for manifest in sorted(manifests, key=len)[:_MOST_PROJECTS] if modules.is_dir() else ():
            if not os.path.lexists(own := (self.root / "work" / manifest).with_name("node_modules")):
                own.mkdir()
                for module in modules.iterdir():
                    (own / module.name).symlink_to(os.path.relpath(module, own))

    def add_tool(self, name: str, content: str | bytes) -> str:
        """Add a file that commands can read but not change, and return the path at which they see it."""
        write_tree(self.root / "tools", {name: content})
        return f"{self.inside}/tools/{name}"

    def read(self, name: str) -> bytes | None:
        """A regular file's bytes, or None. No link is followed."""
        path = self.reach(name)
        return self._read(path, self.budget) if path else None

    def tree(self, name: str = ".", skip: Container[str] = ()) -> Tree:
        """Every file below a folder but those in `skip`. A link reads as the text of its target's name."""
        path = self.root / "work" if name == "." else self.reach(name)
        return self._tree(path, f"{self.work}/{name}", skip) if path else {}

    def temporary_files(self) -> Tree:
        """What commands left in their temporary folder, which is their home, or elsewhere in an image."""
        of_image = self._tree(self.root / "image", "/") if self.image else {}
        return self._tree(self.root / "tmp", f"{self.inside}/tmp") | of_image

    def keep(self, into: Path) -> bool:
        """Copy the working folder out, to be the `base` of later ones. False if it is too large or deep."""
        try:
            return copy_folder(self.root / "work", into, self.budget) <= self.budget
        except OSError as error:
            if error.errno != errno.ENAMETOOLONG:
                raise
            return False

    def reopen(self, name: str) -> None:
        """Make a folder one that a command can start in, whatever an earlier one did to it."""
        make_real_folder(self.root / "work", name)

    def stamps(self) -> dict[str, tuple[int, int]]:
        """For each file in the working folder, a value that changes when it is written."""
        try:
            found = {
                name: entry.stat(follow_symlinks=False)
                for name, entry in walk(self.root / "work", lambda name: False)
            }
        except OSError:
            return {}
        return {name: (status.st_ino, status.st_ctime_ns) for name, status in found.items()}

    def reach(self, name: str) -> Path | None:
        """Where a name is on this machine, unless a link lies on the way."""
        path = self.root / "work" / name
        return path if stays_inside(name) and os.path.realpath(path.parent) == str(path.parent) else None

    def _tree(self, top: Path, place: str, skip: Container[str] = ()) -> Tree:
        """The files below `top`, which a command sees at `place`. An image's own are left out."""
        tree, left, pending = {}, self.budget, [top]
        while pending:
            path = pending.pop()
            try:
                mode = (status := path.lstat()).st_mode
                if stat.S_ISDIR(mode):
                    path.chmod(mode | 0o700)
                    pending += path.iterdir()
                    continue
                name = path.relative_to(top).as_posix()
                if name in skip or (self.image and self.image.came_with(f"{place}/{name}", status)):
                    continue
                link = stat.S_ISLNK(mode)
                data = b"link to " + os.fsencode(path.readlink()) if link else self._read(path, left)
            except OSError:
                continue
            if data is not None and path != top:
                tree[name] = data
                left -= min(left, len(data))
        return dict(sorted(tree.items()))

    @staticmethod
    def _read(path: Path, most: int) -> bytes | None:
        try:
            status = path.lstat()
            if not stat.S_ISREG(status.st_mode):
                return None
            if not status.st_mode & 0o400:
                path.chmod(0o600)
            return read_start(path, min(most, status.st_size))
        except OSError:
            return None
