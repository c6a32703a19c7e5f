"""Where a submission comes from, and how to tell which kind of packing it has."""

import os
import re
import unicodedata
from collections.abc import Collection, Iterable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from urllib.parse import unquote

from reviewkit.errors import InputError
from reviewkit.files import StrPath
from reviewkit.intake import archives, repositories
from reviewkit.intake.members import SEND_AGAIN, IntakeLimits, Member, Unpacked, assemble, decode_name

__all__ = ["IntakeLimits", "Source", "Unpacked", "is_url", "unpack"]

_URL = re.compile(
    r"""(?: (?P<scheme>[a-z][a-z0-9+]+://)
            (?:[^/]*@ | [^/:@\[]*:(?!\d+/)[^@]*@)?  # credentials, even with a slash in the password
            (?P<host>[^/?\#]*)
          | [\w.-]+@(?P<ssh_host>[\w.-]+:) )
        (?P<path>[^?\#]*?) (?:\?[^\#]*)?
        (?P<pin> (?:\# | (?<!/)@) (?P<commit>.*) )?""",
    re.VERBOSE | re.IGNORECASE | re.DOTALL,
)
_WEB_PAGE = re.compile(
    r"(https://(?:[^/]*@)?(?:github|gitlab)\.com/[^/]+/.+?)(?:/-)?/(?:tree|commit)/([^?#]+).*"
)
_TAR_SUFFIXES = (".tar", ".tgz", ".tbz", ".tbz2", ".txz", ".gz", ".bz2", ".xz")
_TAR_MAGIC = (b"\x1f\x8b", b"BZh9", b"\xfd7zXZ")
_UNSUPPORTED_SUFFIXES = (".rar", ".7z", ".zst", ".dmg")
_UNSUPPORTED_MAGIC = (b"Rar!\x1a", b"7z\xbc\xaf", b"\x28\xb5\x2f\xfd")


def is_url(location: str) -> bool:
    return _URL.fullmatch(location) is not None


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
        if page := _WEB_PAGE.fullmatch(text):
            text = f"{page[1]}#{page[2].rstrip('/')}"
        if url := _URL.fullmatch(text):
            # Everyone's fork has the same name, so the owner is part of it.
            path = unquote(url["path"]).rstrip("/").removesuffix(".git").strip("/")
            name = "-".join(path.split("/")[-2:]) or url["host"] or "repository"
            address = text.removesuffix(url["pin"] or "")
            return cls(address, unicodedata.normalize("NFC", name), commit=url["commit"] or None)
        pinned = re.fullmatch(r"(.+)[#@](.+)", text)
        if pinned and not os.path.lexists(text) and _may_be_repository(pinned[1]):
            return cls(pinned[1], _name_of(pinned[1]), commit=pinned[2])
        return cls(text, _name_of(text))

    @property
    def shown(self) -> str:
        """The location without any credentials, fit to print or to store."""
        if url := _URL.fullmatch(self.location):
            return "".join(filter(None, url.group("scheme", "host", "ssh_host", "path")))
        return re.sub(r"[^/\\:]+:[^/\\]+@", "", self.location)  # It may be a URL that lost its scheme.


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
        name = re.sub(r"(?i)(?<=.)(\.tar|\.git)?\.\w+$", "", name)
    return unicodedata.normalize("NFC", decode_name(os.fsencode(name)))


def unpack(source: Source, limits: IntakeLimits, entry: Collection[str] = ()) -> Unpacked:
    """Read a source into memory. `entry` holds the paths that the packet requires."""
    try:
        packing = _open(source, limits)
        if packing is None:
            return _lone_file(_path_of(source.location), limits, entry)
        with packing as listing:
            return assemble(listing, limits, entry)
    except InputError as error:
        raise InputError(f"Cannot take {source.shown}: {error.cause}", error.next_step) from None
    except OSError as error:
        cause = f"Cannot take {source.shown}: {error.strerror or 'it cannot be read'}."
        raise InputError(cause, "Check the path, its permissions and the free disk space.") from None


def _open(source: Source, limits: IntakeLimits) -> AbstractContextManager[Iterable[Member]] | None:
    """The members of a source, or None for a file that is no kind of archive."""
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
        return nullcontext(archives.list_folder(path))
    if not path.exists():
        raise InputError("it does not exist.", "Check the path.")
    if not path.is_file():
        raise InputError("it is a device, pipe or socket.", "Save it as a file first.")

    start, suffix = archives.read_start(path, 512), path.suffix.lower()
    if not start:
        raise InputError("it is empty.", SEND_AGAIN)
    if re.match(rb"# v\d git bundle", start) or suffix == ".bundle":
        return repositories.open_bundle(path, commit, limits)
    if commit:
        raise InputError("a commit was given, but it is not a git repository.", "Leave the commit out.")
    # Content comes before the extension, since people rename files to get them past mail filters.
    if start.startswith(b"PK\x03\x04"):
        return archives.open_zip(path)
    if start.startswith(_TAR_MAGIC) or start[257:263] in (b"ustar\0", b"ustar "):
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


def _lone_file(path: Path, limits: IntakeLimits, entry: Collection[str]) -> Unpacked:
    """One file, put where the packet expects it."""
    name = decode_name(os.fsencode(path.name))
    same_name = [each for each in entry if PurePosixPath(each).name.casefold() == name.casefold()]
    same_kind = [each for each in entry if PurePosixPath(each).suffix == path.suffix.lower()]
    notes: tuple[str, ...] = ()
    if same_name:
        name = str(PurePosixPath(same_name[0]).with_name(name))
    elif len(same_kind) == 1:
        name, notes = same_kind[0], ("A lone file with another name was taken as the entry file.",)
    elif entry:
        raise InputError(
            "it is neither an archive nor an entry file.",
            f"Add a folder, zip, tar or git repository that holds {', '.join(sorted(entry))}.",
        )
    member = Member(name, "file", lambda most: archives.read_start(path, most))
    unpacked = assemble([member], limits, entry)
    return Unpacked(unpacked.files, notes + unpacked.notes)
