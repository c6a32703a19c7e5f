"""A submission that is one file: telling it from an archive, and putting it where the packet expects it."""

import contextlib
import gzip
import os
import zipfile
import zlib
from collections.abc import Collection
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath

from reviewkit.errors import InputError
from reviewkit.files import read_start
from reviewkit.intake.archives import is_tar, reporting_damage
from reviewkit.intake.members import IntakeLimits, Member, Unpacked, assemble, decode_name

_DOCUMENT_PARTS = {"[Content_Types].xml", "mimetype"}  # Microsoft Office; OpenDocument and EPUB.
_OTHER_ZIPS = (".pages", ".key", ".numbers", ".xmind", ".sketch", ".jar", ".apk", ".npz", ".pt", ".keras")


def is_zipped_document(path: Path) -> bool:
    """Whether a file that starts like a zip is meant to be read whole, as a Word file is."""
    suffix = path.suffix.lower()
    if suffix == ".zip":
        return False
    if suffix in _OTHER_ZIPS:
        return True
    with reporting_damage("zip"), zipfile.ZipFile(path) as archive:
        return not _DOCUMENT_PARTS.isdisjoint(archive.namelist())


def is_gzipped_file(path: Path) -> bool:
    """Whether it is one compressed file, such as predictions.csv.gz, and not a tar."""
    if path.suffix.lower() == ".gz" and not path.name.lower().endswith(".tar.gz"):
        with contextlib.suppress(OSError, EOFError, zlib.error):
            return not is_tar(_gunzip(path, 512))
    return False


def _gunzip(path: Path, most: int) -> bytes:
    with gzip.open(path) as file:
        return file.read(most)


def take_lone_file(path: Path, limits: IntakeLimits, entry: Collection[str]) -> Unpacked:
    name = decode_name(os.fsencode(path.name))
    unzip = not _place(name, entry) and is_gzipped_file(path)
    name = name[: -len(".gz")] if unzip else name
    if not (place := _place(name, entry)):
        raise InputError(
            "it is neither an archive nor an entry file.",
            f"Add a folder, zip, tar or git repository that holds {' or '.join(sorted(entry))}.",
        )

    def read(most: int) -> bytes:
        if not unzip:
            return read_start(path, most)
        with reporting_damage("gzip"):
            return _gunzip(path, most)

    unpacked = assemble([Member(place, "file", read)], limits, entry)
    if PurePosixPath(place).name == name:
        return unpacked
    note = "A lone file with another name was taken as the entry file."
    return replace(unpacked, notes=(note, *unpacked.notes))


def _place(name: str, entry: Collection[str]) -> str | None:
    """Its own name if the packet takes that, or else the name of the one entry file of its kind."""
    wanted = [PurePosixPath(each) for each in entry]
    for each in wanted:
        if each.name.casefold() == name.casefold() or fnmatchcase(name.lower(), each.name.lower()):
            return str(each.with_name(name)) if "*" not in str(each.parent) else name
    suffix = PurePosixPath(name).suffix.lower()
    same_kind = [each for each in wanted if each.suffix == suffix and "*" not in str(each)]
    if len(same_kind) == 1:
        return str(same_kind[0])
    return None if entry else name
