"""A submission's own dependencies: installed once for each distinct set, and found again offline."""

import contextlib
import dataclasses
import functools
import platform
import posixpath
import re
import threading
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Annotated, ClassVar

from packaging.utils import canonicalize_name
from pydantic import Field

from reviewkit.files import Tree, partial_beside, remove, walk
from reviewkit.pins import Runtime, digest_bytes, digest_json, digest_tree, find_runtime
from reviewkit.prepare.dependencies import node, npm, pip, python
from reviewkit.prepare.dependencies.installing import CORRECT_IT, DeclarationError, InstallError, installing
from reviewkit.prepare.dependencies.wanted import Wanted
from reviewkit.records import Record, Since

_MANIFEST = re.compile(r"(?i)(.+)/(?:requirements\.txt|pyproject\.toml|setup\.py|Pipfile|package\.json)")
_ASIDE = re.compile(r"(?i)(?:^|/)(?:docs?|tests?|examples?|e2e|\.[^/]+)/")
_ONE_AT_A_TIME: dict[Path, threading.Lock] = {}
"""By record, so that threads that want one set install it once."""


@dataclass(frozen=True)
class Dependencies:
    """An installed set, or why there is none. With nothing declared, it is empty."""

    digest: str | None = None
    path: Path | None = None
    listing: tuple[str, ...] = ()
    cause: str | None = None
    """Names the package, and so may quote the candidate."""
    next_step: str = ""
    caveat: str = ""
    """How the set differs from what was asked for, if that could make the work fail."""


class Resolution(Record):
    """What one set of declarations was resolved to. The file is named after their hash."""

    NEWEST_FORMAT: ClassVar[int] = 3

    digest: str = Field(pattern=r"^[0-9a-f]{64}$")
    listing: tuple[str, ...]
    replaced: Annotated[dict[str, str], Since(3)] = Field(default_factory=dict)
    """By name, each pinned version for which a later one stands in."""
    unfinished: Annotated[tuple[str, ...], Since(3)] = ()
    """The npm packages that the work needs, and whose install scripts failed."""
    is_public: Annotated[bool, Since(3)] = False
    """Whether it is known to hold no private package."""

    @property
    def shown(self) -> tuple[str, ...]:
        pins = (self.replaced.get(canonicalize_name(each.partition("==")[0])) for each in self.listing)
        return tuple(
            f"{each} (for {pin})" if pin else each for each, pin in zip(self.listing, pins, strict=True)
        )


def declared_dependencies(
    files: Tree, language: str = "any", entry: str | None = None, folder: str = ""
) -> list[str]:
    """The names of the packages that a submission says it needs in order to run."""
    wanted = _read(files, language, platform.python_version(), entry, folder)
    return sorted({name for each in wanted.values() for name in each.names})


def resolve_dependencies(
    files: Tree,
    runtime: Runtime,
    store: Path,
    *,
    entry: str | None = None,
    fetch: bool = True,
    folder: str = "",
    packages: Path | None = None,
    failures: dict[str, Dependencies] | None = None,
) -> Dependencies:
    """The set that `files` declare, from `store`. With `fetch`, one that is not there yet is installed.

    `folder` is the project's, and `packages` holds the packet's. Calls that share one `failures` do not
    try a failed set again.
    """
    interpreter = runtime if runtime.language == "python" else find_runtime("python")
    wanted = _read(files, runtime.language, interpreter.version, entry, folder)
    if problems := [problem for each in wanted.values() for problem in each.problems]:
        return Dependencies(cause=problems[0], next_step=CORRECT_IT)
    if packages and "node" in wanted and npm.is_satisfied(wanted["node"], packages):
        del wanted["node"]
    if not wanted:
        return Dependencies()
    store = store.absolute()
    # A set that rests on none of the packet's packages is good for any packet.
    shared = (
        sorted(each.name for each in packages.glob("*.dist-info")) if packages and "python" in wanted else []
    )
    records = [store / f"{_key(wanted, interpreter, each)}.json" for each in ([], shared)]
    record, failures = records[-1], {} if failures is None else failures
    with _ONE_AT_A_TIME.setdefault(record, threading.Lock()) if fetch else contextlib.nullcontext():
        loaded = map(Resolution.load_if_whole, records)
        if not (
            resolution := next((each for each in loaded if each and (store / each.digest).is_dir()), None)
        ):
            if not fetch:
                cause = "The submission's dependencies are not installed in this copy."
                return Dependencies(cause=cause, next_step="Use the copy that `reviewkit grade` was run on.")
            if record.stem in failures:
                return failures[record.stem]
            try:
                resolution = _install(files, wanted, interpreter, store, packages if shared else None)
            except InstallError as error:
                failures[record.stem] = Dependencies(cause=error.cause, next_step=error.next_step)
                return failures[record.stem]
            resolution.save(record)
    path = store / resolution.digest
    if _digest_unless_changed(path, _signature(path)) != resolution.digest:
        cause = f"The stored dependencies in {store.name}/{path.name} do not match their hash."
        return Dependencies(cause=cause, next_step="Restore that folder, or delete it and grade again.")
    caveat = pip.caveat_on(files, path, resolution.replaced) or npm.caveat_on(resolution.unfinished)
    return Dependencies(resolution.digest, path, resolution.shown, caveat=caveat)


def stored_listing(store: Path, digest: str | None) -> tuple[str, ...]:
    """The names and versions in the set with this digest, if the store has it."""
    return next((each.shown for each in _resolutions_of(store, digest)), ())


def is_public(store: Path, digest: str) -> bool:
    return any(each.is_public for each in _resolutions_of(store, digest))


def _resolutions_of(store: Path, digest: str | None) -> Iterator[Resolution]:
    resolutions = map(Resolution.load_if_whole, store.glob("*.json")) if digest else ()
    return (each for each in resolutions if each and each.digest == digest)


def installed_names(folder: Path) -> set[str]:
    """The packages in an installed folder, named as `declared_dependencies` names them."""
    modules = folder / "node_modules"
    return {
        *(canonicalize_name(each.name.partition("-")[0]) for each in folder.glob("*.dist-info")),
        *(each.relative_to(modules).as_posix() for place in ("*", "@*/*") for each in modules.glob(place)),
    }


def prune_dependencies(store: Path, keep: Collection[str | None]) -> None:
    """Delete every set but those with these digests."""
    for path in list(store.iterdir()) if store.is_dir() else ():
        resolution = Resolution.load_if_whole(path) if path.is_file() else None
        if (resolution.digest if resolution else path.name) not in keep:
            remove(path)


def digest_packages(folder: Path) -> str:
    """A hash of every installed file, read one at a time since there may be gigabytes."""
    files = (
        each for each in (walk(folder) if folder.is_dir() else ()) if each[1].is_file(follow_symlinks=False)
    )
    return digest_json({name: digest_bytes(Path(entry).read_bytes()) for name, entry in files})


def _read(
    files: Tree, language: str, python_version: str, entry: str | None, folder: str
) -> dict[str, Wanted]:
    """Each ecosystem's declarations, if any: the project's, or else the first on the way to the entry."""
    readers: dict[str, Callable[[str], Wanted]] = {}
    if language != "node":
        readers["python"] = lambda place: python.read_python(files, place, python_version)
    if language != "python":
        readers["node"] = lambda place: node.read_node(files, place)

    def first(places: Sequence[str]) -> dict[str, Wanted]:
        """A manifest that holds only a linter's settings must not hide the one below it."""
        found = {
            name: next((each for each in map(read, places) if not each.is_empty), None)
            for name, read in readers.items()
        }
        return {name: each for name, each in found.items() if each}

    around = [*PurePosixPath(folder, "project").parents, *reversed(PurePosixPath(entry or "entry").parents)]
    wanted = first([re.sub(r"^\.$", "", str(each)) for each in dict.fromkeys(around)])
    if not wanted and (not entry or entry.endswith(".sh")):
        # A script or a start command may lead into the one folder that declares anything.
        manifests = (_MANIFEST.fullmatch(path) for path in files if not _ASIDE.search(path))
        below = {each[1] for each in manifests if each and PurePosixPath(each[1]).is_relative_to(folder)}
        wanted = first(list(below)) if len(below) == 1 else {}
    if not wanted and "python" in readers:
        last_resort = python.read_dockerfile(files, folder, python_version)
        return {} if last_resort.is_empty else {"python": last_resort}
    return wanted


def _key(wanted: dict[str, Wanted], interpreter: Runtime, shared: list[str]) -> str:
    """Stored sets are found by this, so a field that most of them lack counts only where it is set."""
    asked = {}
    for ecosystem, each in wanted.items():
        fields = dataclasses.asdict(dataclasses.replace(each, names=[], vendored={}, folder=""))
        rare = ("constraints", "must_build", "folder")
        asked[ecosystem] = {name: value for name, value in fields.items() if value or name not in rare}
        asked[ecosystem]["vendored"] = digest_tree(each.vendored)
    return digest_json(
        [asked, interpreter.major if "python" in wanted else None, platform.machine(), *shared]
    )


def _install(
    files: Tree, wanted: dict[str, Wanted], interpreter: Runtime, store: Path, packages: Path | None
) -> Resolution:
    names = [spec for each in wanted.values() for spec in each.specs if not spec.startswith("./")]
    listing: list[str] = []
    with partial_beside(store / "set") as partial:
        with installing(partial, names or ["the submission's own project"]) as installation:
            if "python" in wanted:
                installer = pip.Pip(installation, interpreter)
                listing = installer.install(
                    _with_built_projects(files, wanted["python"], installer), packages
                )
            if "node" in wanted:
                listing += npm.install(installation, wanted["node"])
            public = installation.is_public
        digest = digest_packages(partial)
        try:
            partial.rename(store / digest)
        except OSError:
            if not (store / digest).is_dir():  # Other declarations may have led to the same set.
                raise
    return Resolution(
        digest=digest,
        listing=tuple(listing),
        replaced=installation.replaced,
        unfinished=tuple(installation.unfinished),
        is_public=public,
    )


def _with_built_projects(files: Tree, wanted: Wanted, installer: pip.Pip) -> Wanted:
    """Read again, building each project that does not spell out what it needs."""

    def build(folder: str) -> tuple[str, bytes] | None:
        try:
            return installer.build(posixpath.join(".", folder), files, project=folder)
        except DeclarationError:
            if wanted.names:  # Another file says what is needed, so this one may never have been used.
                return None
            raise

    if not wanted.must_build:
        return wanted
    whole = python.read_python(files, wanted.folder, installer.python.version, build)
    if whole.problems:
        raise DeclarationError(whole.problems[0], CORRECT_IT)
    return whole


def _signature(folder: Path) -> str:
    """Changes whenever a file does, and is much quicker to find than the hash."""
    statuses = {name: entry.stat(follow_symlinks=False) for name, entry in walk(folder)}
    return digest_json({name: (each.st_size, each.st_ctime_ns) for name, each in statuses.items()})


@functools.lru_cache(maxsize=256)
def _digest_unless_changed(folder: Path, signature: str) -> str:
    return digest_packages(folder)
