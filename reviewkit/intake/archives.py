"""Listing folders, zip files and tar files, without writing anything to disk."""

import contextlib
import functools
import io
import os
import posixpath
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

from reviewkit.errors import InputError
from reviewkit.files import read_start
from reviewkit.intake.members import SEND_AGAIN, IntakeLimits, Member, clean_path, decode_name, is_left_out

if TYPE_CHECKING:
    import tarfile
    import zipfile

_ZIP_ENCRYPTED, _ZIP_UTF8 = 0x1, 0x800
_TAR_BLOCK = 512
_MEGABYTE = 2**20


def is_tar(start: bytes) -> bool:
    return start[257:263] in (b"ustar\0", b"ustar ")


def list_folder(root: Path) -> Iterator[Member]:
    pending = [root]
    while pending:
        for path in sorted(pending.pop().iterdir()):
            name = decode_name(os.fsencode(path.relative_to(root).as_posix()))
            status = path.lstat()
            if stat.S_ISLNK(status.st_mode):
                yield _link(name, os.fsencode(path.readlink()))
            elif stat.S_ISREG(status.st_mode):
                yield Member(name, "file", functools.partial(read_start, path), status.st_size)
            elif stat.S_ISDIR(status.st_mode):
                yield Member(name, "folder")
                if not is_left_out(path.name):
                    pending.append(path)
            else:
                yield Member(name, "device")


def _link(name: str, target: bytes) -> Member:
    return Member(name, "link", lambda most: target[:most])


@contextlib.contextmanager
def reporting_damage(kind: str) -> Iterator[None]:
    try:
        yield
    except (InputError, PermissionError):
        raise
    except Exception as error:  # Damaged bytes raise almost any type from inside the decoders.
        raise InputError(f"it is corrupt, cut short or not a {kind} archive.", SEND_AGAIN) from error


@contextlib.contextmanager
def open_zip(path: Path) -> Iterator[Iterator[Member]]:
    import zipfile

    with reporting_damage("zip"), zipfile.ZipFile(path) as archive:
        yield (_zip_member(archive, info) for info in archive.infolist())


def _zip_member(archive: "zipfile.ZipFile", info: "zipfile.ZipInfo") -> Member:
    import zipfile

    def read(most: int) -> bytes:
        if info.flag_bits & _ZIP_ENCRYPTED:
            raise InputError("it is encrypted.", "Unpack it with its password, and add the folder.")
        # zipfile puts no bound on what the other methods expand to in one step.
        if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise InputError("its compression method is not supported.", "Unpack it, and add the folder.")
        with archive.open(info) as file:
            return file.read(most)

    name = info.filename
    if not info.flag_bits & _ZIP_UTF8:
        with contextlib.suppress(UnicodeEncodeError):  # macOS writes UTF-8 without saying so.
            name = decode_name(name.encode("cp437"))
    mode = stat.S_IFMT(info.external_attr >> 16)
    if name.endswith(("/", "\\")) or mode == stat.S_IFDIR:
        return Member(name, "folder")
    if mode in (stat.S_IFCHR, stat.S_IFBLK, stat.S_IFSOCK):  # `zip` marks data piped into it as a FIFO.
        return Member(name, "device")
    return Member(name, "link" if mode == stat.S_IFLNK else "file", read, info.file_size)


class _BoundedStream(io.RawIOBase):
    """A tar file's decompressed bytes. tarfile believes the sizes in headers, so the bounds are set here."""

    def __init__(self, stream: IO[bytes], limits: IntakeLimits) -> None:
        self.stream = stream
        self.limits = limits
        self.header_room: int | None = limits.scanned_files * _TAR_BLOCK * 4
        self.last_read = b""

    def tell(self) -> int:
        return self.stream.tell()

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        if offset > self.limits.scanned_size:
            raise self.limits.exceeded("megabytes")
        return self.stream.seek(offset, whence)

    def read(self, size: int = -1) -> bytes:
        if self.header_room is not None:
            self.header_room -= size
            if not 0 <= size <= _MEGABYTE:
                raise ValueError("an impossible header")
            if self.header_room < 0:
                raise self.limits.exceeded("files")
        self.last_read = self.stream.read(size)
        return self.last_read

    def finish_listing(self) -> None:
        # tarfile takes a damaged header for the end, and gzip checks its sum only at the very end.
        if self.last_read != bytes(_TAR_BLOCK):
            raise ValueError("no end marker")
        while self.stream.read(_MEGABYTE):
            if self.tell() > self.limits.scanned_size:
                raise self.limits.exceeded("megabytes")
        self.header_room = None


@contextlib.contextmanager
def open_tar(path: Path, limits: IntakeLimits) -> Iterator[Iterator[Member]]:
    import bz2
    import gzip
    import lzma
    import tarfile

    start = read_start(path, 6)
    openers: dict[bytes, Any] = {b"\x1f\x8b": gzip.open, b"BZh": bz2.open, b"\xfd7zXZ": lzma.open}
    opener = next((openers[magic] for magic in openers if start.startswith(magic)), open)

    def members(archive: tarfile.TarFile, stream: _BoundedStream) -> Iterator[Member]:
        for info in archive:
            if info.size < 0:
                raise ValueError("a negative size")
            yield _tar_member(archive, info)
        stream.finish_listing()

    with reporting_damage("tar"), opener(path, "rb") as file:
        stream = _BoundedStream(file, limits)
        with tarfile.TarFile(fileobj=stream, encoding="utf-8") as archive:
            yield members(archive, stream)


def _tar_member(archive: "tarfile.TarFile", info: "tarfile.TarInfo") -> Member:
    def read(most: int) -> bytes:
        file = archive.extractfile(info)
        return file.read(most) if file else b""

    name = decode_name(info.name.encode("utf-8", "surrogateescape"))
    target = info.linkname.encode("utf-8", "surrogateescape")
    if info.islnk():
        # A hard link names its target from the top of the archive, not from its own folder.
        folder = posixpath.dirname(clean_path(name))
        return _link(name, posixpath.relpath(f"/{clean_path(decode_name(target))}", f"/{folder}").encode())
    if info.issym():
        return _link(name, target)
    if info.isreg():
        return Member(name, "file", read, info.size)
    return Member(name, "folder" if info.isdir() else "device")
