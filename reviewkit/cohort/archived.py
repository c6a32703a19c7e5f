"""Looking inside a file that may be an archive, at any depth, without writing anything to disk."""

import bz2
import gzip
import io
import lzma
import re
import tarfile
import zipfile
from collections.abc import Callable, Iterator
from typing import IO, Any

from reviewkit.intake.archives import is_tar

_MOST_BYTES = 200 << 20
_MOST_FILES = 50_000
_DEEPEST = 6
_STREAMS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ": lzma.open,
}
# 7z, rar, zstd, lz4, lzip, compress, cab, deb, rpm, xar, and git's bundles and packs.
_UNOPENED = re.compile(
    rb"7z\xbc\xaf|Rar!\x1a|\x28\xb5\x2f\xfd|\x04\x22\x4d\x18|LZIP\x01|\x1f\x9d|MSCF\0|!<arch>\ndebian"
    rb"|\xed\xab\xee\xdb|xar!\0|# v\d git bundle\n|PACK\0"
)
_UNOPENED_NAMES = re.compile(
    r"(?i)\.(?:dmg|iso|lzma|br|zipx|z\d\d)$|(?:^|/)objects/[0-9a-f]{2}/[0-9a-f]{38,}$"
)


class Unsearchable(Exception):
    """An archive is encrypted, damaged, too large or of a kind that cannot be opened here."""


def files_inside(name: str, data: bytes) -> Iterator[tuple[str, bytes]]:
    """Every file in an archive, and in the archives that it holds. There are none in any other file."""
    try:
        yield from _Opener().below(name, data, _DEEPEST)
    except Unsearchable:
        raise
    except Exception:  # Damaged bytes raise almost any type from inside the decoders.
        raise Unsearchable("it is damaged or encrypted") from None


class _Opener:
    def __init__(self) -> None:
        self._bytes_left, self._files_left = _MOST_BYTES, _MOST_FILES

    def below(self, name: str, data: bytes, depth: int) -> Iterator[tuple[str, bytes]]:
        for inner, stream in _members(name, data):
            content = stream.read(self._bytes_left + 1)
            self._bytes_left -= len(content)
            self._files_left -= 1
            if min(self._bytes_left, self._files_left, depth) < 0:
                raise Unsearchable("it is too large or too deep")
            yield inner, content
            yield from self.below(inner, content, depth - 1)


def _members(name: str, data: bytes) -> Iterator[tuple[str, IO[bytes]]]:
    file = io.BytesIO(data)
    if _UNOPENED.match(data) or _UNOPENED_NAMES.search(name):
        raise Unsearchable("its format cannot be opened here")
    if opener := next((_STREAMS[magic] for magic in _STREAMS if data.startswith(magic)), None):
        yield re.sub(r"(?i)\.(?:gz|bz2|xz)$", "", name), opener(file)
    elif is_tar(data):
        with tarfile.TarFile(fileobj=file) as tar:
            yield from (
                (each.name, stream) for each in tar if each.isreg() and (stream := tar.extractfile(each))
            )
    elif data.startswith(b"PK\x03\x04") or (b"PK\x03\x04" in data and zipfile.is_zipfile(file)):
        with zipfile.ZipFile(file) as archive:
            for member in archive.infolist():
                # zipfile puts no bound on what the other methods expand to in one step.
                if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                    raise Unsearchable("its compression cannot be opened here")
                yield member.filename, archive.open(member)
