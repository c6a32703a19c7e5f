"""From a listing of members to a submission's files, by one set of rules for every kind of packing."""

import posixpath
import re
import unicodedata
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass
from typing import Literal

from pydantic import PositiveInt

from reviewkit.errors import InputError
from reviewkit.extensions import extension
from reviewkit.files import Tree, is_litter
from reviewkit.intake.commits import Commit
from reviewkit.records import Model

SEND_AGAIN = "Ask for it to be sent again."

_CACHES = {".mypy_cache", ".pytest_cache", ".ruff_cache", "Icon\r"}
_INSTALLED = {"node_modules", ".venv"}
_ENVIRONMENT = re.compile(r"(.*?/|)(?:pyvenv\.cfg$|conda-meta/|[Ll]ib/(?:python[\d.]+/)?site-packages/)")
_ENVIRONMENT_PARTS = (
    "bin/",
    "include/",
    "lib/",
    "lib64/",
    "share/",
    "Include/",
    "Lib/",
    "Scripts/",
    "pyvenv.cfg/",
)
_LONGEST_NAME, _LONGEST_PATH, _LONGEST_LINK_CHAIN = 255, 2048, 40


class IntakeLimits(Model):
    """The most that one submission may hold, not counting what is left out."""

    megabytes: PositiveInt = 50
    files: PositiveInt = 5000
    depth: PositiveInt = 32

    @property
    def size(self) -> int:
        return self.megabytes * 2**20

    @property
    def size_of_logs(self) -> int:
        return self.size * 4

    @property
    def scanned_size(self) -> int:
        """Passing over installed packages is work too, so it has a bound, though a generous one."""
        return self.size * 20

    @property
    def scanned_files(self) -> int:
        return self.files * 40

    def exceeded(self, limit: Literal["megabytes", "files", "depth"]) -> InputError:
        unit = {"megabytes": "MB", "files": "files", "depth": "levels of depth"}[limit]
        return InputError(
            f"it is over the limit of {getattr(self, limit)} {unit}.",
            f"Ask for a smaller submission, or raise --max-{limit}.",
        )


@dataclass(frozen=True)
class Member:
    name: str
    kind: Literal["file", "link", "folder", "device"]
    read: Callable[[int], bytes] = lambda most: b""
    """Up to so many bytes of a file, or of the name that a link holds."""
    size: int = 0
    """As declared, which can refuse a member early but is never trusted."""


@dataclass(frozen=True)
class Unpacked:
    files: Tree
    notes: tuple[str, ...]
    """Fixed sentences for reports. They never quote the source, which could identify its sender."""
    commits: tuple[Commit, ...] = ()
    """The newest first, if the source is or holds a repository."""


def decode_name(name: bytes) -> str:
    """UTF-8 if it can be, and otherwise the code page that zip files assume."""
    try:
        return name.decode()
    except UnicodeDecodeError:
        return name.decode("cp437")


def is_left_out(name: str) -> bool:
    return is_litter(name) or name in _CACHES or name in _INSTALLED


def leaves(what: str, name: str) -> InputError:
    return InputError(
        f"the {what} {name[:200]!r} leads outside the submission.", "Ask for a copy without it."
    )


def clean_path(name: str) -> str:
    """One spelling for a relative path, whichever system wrote it."""
    path = unicodedata.normalize("NFC", name).replace("\\", "/")
    parts = [part for part in path.split("/") if part not in ("", ".")]
    if re.match(r"/|[A-Za-z]:/", path) or ".." in parts:
        raise leaves("path", name)
    too_long = len(path.encode()) > _LONGEST_PATH or any(len(part.encode()) > _LONGEST_NAME for part in parts)
    if too_long or "\0" in path:
        raise InputError(
            f"the path {name[:80]!r} is too long or cannot be stored.", "Ask for it to be renamed."
        )
    return "/".join(parts)


def assemble(listing: Iterable[Member], limits: IntakeLimits, entry: Collection[str]) -> Unpacked:
    """Choose the members that are the candidate's work, and read only those."""
    members, installed = _index(listing, limits)
    environments = _environment_paths(members, entry)
    members = {path: member for path, member in members.items() if environments.isdisjoint(_lineage(path))}
    if len(members) > limits.files:
        raise limits.exceeded("files")
    contents, room = _read(members, limits)
    places = _places(contents, entry)
    _check_shape({places[path]: member for path, member in members.items()}, limits)

    files = {places[path]: data for path, data in contents.items() if members[path].kind != "link"}
    links = {places[path]: decode_name(contents[path]) for path in members if members[path].kind == "link"}
    dangling = _copy_links(files, links, limits, room)
    if not files:
        raise InputError("it is empty, apart from anything that is always left out.", SEND_AGAIN)

    notes = {
        "A node_modules folder was left out.": "node_modules" in installed,
        "A virtual environment was left out.": ".venv" in installed or bool(environments),
        "A link to nothing in the submission was left out.": dangling,
        "Some files are Git LFS pointers: their contents were not sent.": _has_lfs_pointer(files),
        "A git submodule is empty: its files were not sent.": _has_empty_submodule(files),
    }
    return Unpacked(dict(sorted(files.items())), tuple(note for note, applies in notes.items() if applies))


def _read(members: dict[str, Member], limits: IntakeLimits) -> tuple[Tree, int]:
    """What each member holds, and the room that is left. Coding agents' logs have room of their own."""
    logs = extension("agent_log_files")
    contents, rooms = {}, {"work": limits.size, "logs": limits.size_of_logs}
    for path, member in members.items():
        if member.kind == "link":
            contents[path] = member.read(_LONGEST_PATH)
            continue
        most = rooms["work"] + 1 if member.size <= rooms["work"] else 0
        data = member.read(most := max(most, logs.START))
        kind = "logs" if logs.is_log(data) else "work"
        if len(data) == most <= rooms[kind] and member.size <= rooms[kind]:
            data = member.read(rooms[kind] + 1)
        if max(member.size, len(data)) > rooms[kind]:
            raise limits.exceeded("megabytes")
        contents[path] = data
        rooms[kind] -= len(data)
    return contents, rooms["work"]


def _places(contents: Tree, entry: Collection[str]) -> dict[str, str]:
    """Each path without the folders around the work. Logs that lie beside those folders move inside."""
    logs = extension("agent_log_files")
    outer = _wrapper(contents, entry)
    inner = _wrapper(contents.keys() - logs.beside_the_work(contents, {}), entry) or outer

    def place(path: str) -> str:
        if path.startswith(inner):
            return path.removeprefix(inner)
        return f"{logs.FOLDER}/{path.removeprefix(outer).removeprefix(f'{logs.FOLDER}/')}"

    places = {path: place(path) for path in contents}
    is_distinct = len(set(places.values())) == len(places)
    return places if is_distinct else {path: path.removeprefix(outer) for path in contents}


def _index(listing: Iterable[Member], limits: IntakeLimits) -> tuple[dict[str, Member], set[str]]:
    """All but folders and what is left out by name, and which of those names were met."""
    members: dict[str, Member] = {}
    left_out = set()
    for count, member in enumerate(listing):
        if count >= limits.scanned_files:
            raise limits.exceeded("files")
        path = clean_path(member.name)
        if unwanted := next(filter(is_left_out, path.split("/")), None):
            left_out.add(unwanted)
        elif member.kind != "folder":
            if not path:
                raise InputError("it holds a file without a name.", SEND_AGAIN)
            if path in members:
                raise InputError(f"it holds {path!r} twice.", "Ask for a copy with each file once.")
            members[path] = member
    return members, left_out


def _lineage(path: str) -> Iterator[str]:
    """`a/`, `a/b/` and `a/b/c/` for `a/b/c`."""
    return (f"{path[: slash.start()]}/" for slash in re.finditer("/", f"{path}/"))


def _environment_paths(paths: Collection[str], entry: Collection[str]) -> set[str]:
    """Virtual environments are known by what they hold, since they can have any name."""
    found: set[str] = set()
    shared = _shared_folder(paths)
    for folder in {match[1] for match in map(_ENVIRONMENT.match, paths) if match}:
        # After `python -m venv .` the environment's folder holds the work too.
        if shared.startswith(folder) or any(folder + path in paths for path in entry):
            found.update(folder + part for part in _ENVIRONMENT_PARTS)
        else:
            found.add(folder)
    return found


def _shared_folder(paths: Collection[str]) -> str:
    shared = posixpath.commonpath([posixpath.dirname(path) for path in paths]) if paths else ""
    return f"{shared}/" if shared else ""


def _wrapper(paths: Collection[str], entry: Collection[str]) -> str:
    """The folders around everything, short of any that an entry path starts with."""
    shared = _shared_folder(paths)
    innermost_first = [*reversed(list(_lineage(shared[:-1]))), ""] if shared else [""]
    for wrapper in innermost_first:
        if any(wrapper + path in paths for path in entry):
            return wrapper
    needed = tuple(f"{path.partition('/')[0]}/" for path in entry)
    return next((wrapper for wrapper in innermost_first if shared[len(wrapper) :].startswith(needed)), shared)


def _check_shape(members: dict[str, Member], limits: IntakeLimits) -> None:
    if any(path.count("/") >= limits.depth for path in members):
        raise limits.exceeded("depth")
    folders = {folder for path in members for folder in _lineage(path.rpartition("/")[0])}
    for path, member in members.items():
        if member.kind == "device":
            raise InputError(f"{path!r} is a device, pipe or socket.", "Ask for a copy without it.")
        if f"{path}/" in folders:
            raise InputError(f"{path!r} is both a folder and a file or link.", SEND_AGAIN)


def _resolve(link: str, links: dict[str, str]) -> str:
    """Where a link ends, found from names alone so that the disk is never asked."""
    reached: list[str] = []
    ahead = link.split("/")
    followed = 0
    while ahead:
        part = ahead.pop(0)
        if part == "..":
            if not reached:
                raise leaves("link", link)
            reached.pop()
        elif (target := links.get("/".join([*reached, part]))) is not None:
            if re.match(r"[/\\]|[A-Za-z]:", target):
                raise leaves("link", link)
            if (followed := followed + 1) > _LONGEST_LINK_CHAIN:
                raise _loop(link)
            ahead[:0] = unicodedata.normalize("NFC", target).replace("\\", "/").split("/")
        elif part not in ("", "."):
            reached.append(part)
    return "/".join(reached)


def _loop(link: str) -> InputError:
    return InputError(f"the link {link!r} makes a loop.", "Ask for a copy without it.")


def _copy_links(files: Tree, links: dict[str, str], limits: IntakeLimits, room: int) -> bool:
    """Add a copy of each link's target to `files`, and say whether any link had none."""
    targets = {link: _resolve(link, links) for link in links}
    originals = dict(files)
    below: dict[str, list[str]] = {}
    for path in [*files, *links] if links else ():
        for folder in _lineage(path):
            below.setdefault(folder, []).append(path)
    dangling = False
    pending = [(link, link) for link in links]
    steps = 0
    while pending:
        copy, link = pending.pop()
        target = targets[link]
        if not target or link.startswith(f"{target}/"):
            raise _loop(link)
        dangling |= f"{target}/" not in below
        for path in below.get(f"{target}/", ()):
            name = clean_path(copy + path.removeprefix(target))
            if path in links:
                pending.append((name, path))
            else:
                files[name] = originals[path]
                room -= len(files[name])
            steps += 1
            if name.count("/") >= limits.depth:
                raise limits.exceeded("depth")
            if len(files) > limits.files or steps > limits.scanned_files:
                raise limits.exceeded("files")
            if room < 0:
                raise limits.exceeded("megabytes")
    return dangling


def _has_lfs_pointer(files: Tree) -> bool:
    return any(data.startswith(b"version https://git-lfs.github.com/spec/") for data in files.values())


def _has_empty_submodule(files: Tree) -> bool:
    declared = re.findall(rb"(?m)^[ \t]*path[ \t]*=(.*)", files.get(".gitmodules", b""))
    folders = {folder for path in files for folder in _lineage(path)} if declared else set()
    return any(decode_name(path).strip().strip('"/') + "/" not in folders for path in declared)
