"""Where a submission comes from, and how to tell which kind of packing it has."""

import os
import re
import unicodedata
from collections.abc import Collection, Iterable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path

from reviewkit.errors import InputError
from reviewkit.files import StrPath, read_start
from reviewkit.intake import archives, lone, repositories
from reviewkit.intake.history import HistoryFinder
from reviewkit.intake.links import is_url, read_link, with_scheme, without_credentials
from reviewkit.intake.members import SEND_AGAIN, IntakeLimits, Member, Unpacked, assemble, decode_name

__all__ = ["IntakeLimits", "Source", "Unpacked", "unpack"]

_TAR_SUFFIXES = (".tar", ".tgz", ".tbz", ".tbz2", ".txz", ".gz", ".bz2", ".xz")
_TAR_MAGIC = (b"\x1f\x8b", b"BZh9", b"\xfd7zXZ")
_UNSUPPORTED_SUFFIXES = (".rar", ".7z", ".zst", ".dmg")
_UNSUPPORTED_MAGIC = (b"Rar!\x1a", b"7z\xbc\xaf", b"\x28\xb5\x2f\xfd")


@dataclass(frozen=True)
class Source:
    """One submission: a folder, archive, bundle, file or git URL, and who sent it."""

    location: str = field(repr=False)
    name: str
    email: str = ""
    commit: str | None = None

    @classmethod
    def at(cls, location: StrPath) -> "Source":
        """A source named after its location. A final `#commit` or `@commit` chooses a commit."""
        text = os.fspath(location)
        if link := read_link(text if os.path.lexists(text) else with_scheme(text)):
            return cls(link.address, unicodedata.normalize("NFC", link.name), commit=link.revision)
        pinned = re.fullmatch(r"(.+)[#@](.+)", text)
        if pinned and not os.path.lexists(text) and _may_be_repository(pinned[1]):
            return cls(pinned[1], _name_of(pinned[1]), commit=pinned[2])
        return cls(text, _name_of(text))

    @property
    def shown(self) -> str:
        """The location without any credentials, fit to print or to store."""
        return without_credentials(self.location)


def _may_be_repository(location: str) -> bool:
    return location.endswith(".bundle") or any(
        os.path.lexists(Path(location, name)) for name in (".git", "HEAD")
    )


def _name_of(location: str) -> str:
    path = Path(os.path.normpath(Path(location).absolute()))
    name = path.parent.name if path.name == ".git" else path.name
    if os.path.isdir(path):  # noqa: PTH112  (Path.is_dir raises for a name that is too long.)
        name = name.removesuffix(".git")
    else:
        name = re.sub(r"(?i)(?<=.)(\.tar|\.git|\.[ct]sv(?=\.gz$))?\.\w+$", "", name)
    return unicodedata.normalize("NFC", decode_name(os.fsencode(name)))


def unpack(source: Source, limits: IntakeLimits, entry: Collection[str] = ()) -> Unpacked:
    """Read a source into memory. `entry` holds the paths that the packet requires, or patterns for them."""
    entry = [each for each in entry if each]
    try:
        if repository := _open_repository(source, limits):
            with repository as revision:
                with revision.members(entry) as members:
                    unpacked = assemble(members, limits, entry)
                return replace(unpacked, commits=revision.log())
        path = _path_of(source.location)
        if not (packing := _open_packing(path, limits)):
            return lone.take_lone_file(path, limits, entry)
        with packing as listing:
            history = HistoryFinder(limits)
            unpacked = assemble(history.watch(listing), limits, entry)
            return replace(unpacked, commits=history.log(path if path.is_dir() else None))
    except InputError as error:
        raise InputError(f"Cannot take {source.shown}: {error.cause}", error.next_step) from None
    except OSError as error:
        cause = f"Cannot take {source.shown}: {error.strerror or 'it cannot be read'}."
        raise InputError(cause, "Check the path, its permissions and the free disk space.") from None


def _open_repository(
    source: Source, limits: IntakeLimits
) -> AbstractContextManager[repositories.Revision] | None:
    """The commit that a source stands for, or None for a folder or a file that is taken as it is."""
    location, commit = source.location, source.commit
    if not location or "\0" in location:
        raise InputError("the location is empty or malformed.", "Give a path or a git URL.")
    by_url = is_url(location)
    if by_url and not location.lower().startswith("file://"):
        return repositories.open_url(location, commit, limits)
    path = _path_of(location)
    if path.is_dir():
        as_committed = commit or (by_url and os.path.lexists(path / ".git"))
        if as_committed or repositories.is_bare(path):
            return repositories.open_local(path, commit, limits)
        return None
    if not path.exists():
        raise InputError("it does not exist.", "Check the path.")
    if not path.is_file():
        raise InputError("it is a device, pipe or socket.", "Save it as a file first.")

    start, suffix = read_start(path, 512), path.suffix.lower()
    if not start:
        raise InputError("it is empty.", SEND_AGAIN)
    if re.match(rb"# v\d git bundle", start) or suffix == ".bundle":
        return repositories.open_bundle(path, commit, limits)
    if commit:
        raise InputError("a commit was given, but it is not a git repository.", "Leave the commit out.")
    return None


def _open_packing(path: Path, limits: IntakeLimits) -> AbstractContextManager[Iterable[Member]] | None:
    """The members of a folder or an archive, or None for a file that is to be kept whole."""
    if path.is_dir():
        return nullcontext(archives.list_folder(path))
    start, suffix = read_start(path, 512), path.suffix.lower()
    # Content comes before the extension, since people rename files to get them past mail filters.
    if start.startswith(b"PK\x03\x04"):
        return None if lone.is_zipped_document(path) else archives.open_zip(path)
    if lone.is_gzipped_file(path):
        return None
    if start.startswith(_TAR_MAGIC) or archives.is_tar(start):
        return archives.open_tar(path, limits)
    if start.startswith(_UNSUPPORTED_MAGIC) or suffix in _UNSUPPORTED_SUFFIXES:
        raise InputError(
            "rar, 7z, zstd and dmg archives are not supported.", "Unpack it, and add the folder."
        )
    if suffix == ".zip":
        return archives.open_zip(path)
    return archives.open_tar(path, limits) if suffix in _TAR_SUFFIXES else None


def _path_of(location: str) -> Path:
    """Fetching a file URL would start git inside the candidate's repository, so it is read as a path."""
    if not is_url(location):
        return Path(location)
    from urllib.request import url2pathname

    host, _, path = location[len("file://") :].partition("/")
    if host not in ("", "localhost"):
        raise InputError("a file URL cannot name another machine.", "Write it as file:///path.")
    return Path(url2pathname(f"/{path}"))
