"""Images on disk. Each file's bytes are kept once, and links only as text, so nothing here leads elsewhere.

builds/KEY.json      what building one Dockerfile of one submission gave
lists/DIGEST.json    an image's settings and the names of its files
files/DIGEST         the bytes of a file
"""

import contextlib
import hashlib
import json
import os
import posixpath
import tarfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, NamedTuple

from reviewkit.errors import PinError
from reviewkit.files import partial_beside, remove, write_atomic
from reviewkit.pins import digest_bytes
from reviewkit.prepare.images.builder import ImageNotBuilt
from reviewkit.sandbox.image import Image, ImageFile

LARGEST_IMAGE, _MOST_ENTRIES, _LONGEST_PATH = 12 << 30, 500_000, 3000
_OF_THE_SANDBOX = ("proc", "dev", "sys", ".sandbox")


class BuildRecord(NamedTuple):
    image: str
    """Its digest, or nothing if the build failed."""
    log: str


@dataclass(frozen=True)
class ImageStore:
    path: Path

    @contextlib.contextmanager
    def in_use(self, alone: bool = False) -> Iterator[None]:
        """Images can be added side by side, but not while others are deleted."""
        import fcntl

        (self.path / "files").mkdir(parents=True, exist_ok=True)
        descriptor = os.open(self.path, os.O_RDONLY)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX if alone else fcntl.LOCK_SH)
            yield
        finally:
            os.close(descriptor)

    def record(self, key: str) -> BuildRecord | None:
        try:
            stored = json.loads((self.path / f"builds/{key}.json").read_bytes())
            return BuildRecord(*(stored[name] for name in BuildRecord._fields))
        except (FileNotFoundError, ValueError, KeyError):
            return None

    def keep(self, key: str, record: BuildRecord) -> None:
        write_atomic(self.path / f"builds/{key}.json", json.dumps(record._asdict()))

    def open(self, record: BuildRecord) -> Image:
        listed = self._list(record.image)
        files = {name: ImageFile(*each) for name, each in listed.pop("files").items()}
        return Image(record.image, record.log, **listed, files=files, contents=self.path.absolute() / "files")

    def add(self, settings: Mapping[str, Any], archive: IO[bytes]) -> str:
        """Store an image, and return its digest."""
        listing = _Listing()
        try:
            with tarfile.open(fileobj=archive, mode="r|", bufsize=1 << 16) as tar:
                for member in tar:
                    name = listing.admit(member)
                    if name and member.isreg():
                        listing.files[name] = self._add_file(tar, member)
        except tarfile.TarError as error:
            raise ImageNotBuilt(f"The builder's copy of the image cannot be read: {error}.") from None
        for volume in settings.get("Volumes") or ():  # A container would be given an empty one.
            listing.add_folder(listing.real(volume))
        working_folder = listing.real(settings.get("WorkingDir") or "/")
        if not listing.add_folder(working_folder):
            raise ImageNotBuilt(f"WORKDIR /{working_folder} is not a folder that a program can work in.")
        variables = (each.partition("=") for each in settings.get("Env") or ())
        command = [*(settings.get("Entrypoint") or ()), *(settings.get("Cmd") or ())]
        described = {
            "command": command,
            "env": {name: value for name, _, value in variables if name},
            "user": settings.get("User") or "",
            "working_folder": f"/{working_folder}",
        }
        if "\\u0000" in json.dumps(described):
            raise ImageNotBuilt("The image's command or settings hold a null character.")
        entries = {"folders": sorted(listing.folders - {""}), "links": listing.links, "files": listing.files}
        data = json.dumps(described | entries, sort_keys=True, separators=(",", ":")).encode()
        write_atomic(self.path / f"lists/{digest_bytes(data)}.json", data)
        return digest_bytes(data)

    def drop_failures(self) -> None:
        """Let the builds that failed be tried again."""
        for path in self.path.glob("builds/*.json"):
            if not ((record := self.record(path.stem)) and record.image):
                remove(path)

    def prune(self, keep: set[str]) -> None:
        """Delete all but the images with these digests."""
        if not self.path.is_dir():
            return
        with self.in_use(alone=True):
            records = {path: self.record(path.stem) for path in self.path.glob("builds/*")}
            images = {record.image for record in records.values() if record} & keep
            for path, record in records.items():
                if not (record and record.image in images):
                    remove(path)
            needed = {each[0] for image in images for each in self._list(image)["files"].values()}
            for path in [*self.path.glob("lists/*"), *self.path.glob("files/*")]:
                if path.stem not in needed and path.stem not in images:
                    remove(path)

    def verify(self) -> None:
        """Hash each image's files again."""
        checked = set[str]()
        for path in sorted(self.path.glob("builds/*.json")):
            if (record := self.record(path.stem)) and record.image:
                image = self.open(record)
                for file in image.files.values():
                    if file.digest not in checked:
                        checked.add(image.checked_path(file).name)

    def _list(self, digest: str) -> dict[str, Any]:
        path = self.path / f"lists/{digest}.json"
        if not path.is_file() or digest_bytes(data := path.read_bytes()) != digest:
            raise PinError(
                f"{path}, the list of a built image's files, is missing or has changed.",
                f"Restore it, or remove {self.path} so that the images are built again.",
            )
        return dict(json.loads(data))

    def _add_file(self, tar: tarfile.TarFile, member: tarfile.TarInfo) -> ImageFile:
        source, digest = tar.extractfile(member), hashlib.sha256()
        assert source
        with partial_beside(self.path / "files/_") as partial:
            with partial.open("xb") as copy:
                while chunk := source.read(1 << 20):
                    digest.update(chunk)
                    copy.write(chunk)
            # The sandbox's one user stands for all of the image's, so it may do what any of them could.
            mode = 0o755 if member.mode & 0o111 else 0o644
            file = ImageFile(digest.hexdigest(), mode, min(max(int(member.mtime), 0), 1 << 32))
            if not (stored := partial.with_name(file.digest)).exists():
                partial.chmod(file.mode)
                os.utime(partial, (file.modified, file.modified))
                partial.rename(stored)
            return file


class _Listing:
    """An image's entries. None lies below a link or a file, and devices and pipes are left out."""

    def __init__(self) -> None:
        self.folders, self.links, self.files = {"", "tmp"}, dict[str, str](), dict[str, ImageFile]()
        self._size = 0

    def admit(self, member: tarfile.TarInfo) -> str | None:
        """Note an entry, and return its name unless it is left out."""
        self._size += member.size
        if (
            self._size > LARGEST_IMAGE
            or len(self.folders) + len(self.links) + len(self.files) > _MOST_ENTRIES
        ):
            raise ImageNotBuilt(
                f"The image is larger than {LARGEST_IMAGE >> 30} GB or {_MOST_ENTRIES:,} files."
            )
        name = _relative(member.name)
        if name in self.folders or not self._is_free(name) or not self.add_folder(posixpath.dirname(name)):
            return None
        if member.isdir():
            self.folders.add(name)
        elif member.issym() and member.linkname:
            self.links[name] = member.linkname
        elif member.islnk() and (same := self.files.get(_relative(member.linkname))):
            self.files[name] = same
        return name

    def real(self, path: str) -> str:
        """Where a path leads, with links followed as they are inside the image."""
        name, parts = "", path.split("/")
        for _ in range(_LONGEST_PATH):
            name = _relative(f"{name}/{parts.pop(0)}")
            if target := self.links.get(name):
                name = "" if target.startswith("/") else posixpath.dirname(name)
                parts[:0] = target.split("/")
            if not parts:
                return name
        raise ImageNotBuilt(f"The image's {path} is a link that leads in a circle.")

    def _is_free(self, name: str) -> bool:
        is_taken = name in self.links or name in self.files or name.partition("/")[0] in _OF_THE_SANDBOX
        return not is_taken and len(os.fsencode(name)) < _LONGEST_PATH and name.count("/") < 200

    def add_folder(self, name: str) -> bool:
        if name not in self.folders and self._is_free(name) and self.add_folder(posixpath.dirname(name)):
            self.folders.add(name)
        return name in self.folders


def _relative(path: str) -> str:
    return posixpath.normpath(f"/{path}").lstrip("/")
