"""A submission's own dependencies: installed once for each distinct set, and found again offline."""

import dataclasses
import functools
import platform
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from packaging.utils import canonicalize_name
from pydantic import Field

from reviewkit.files import Tree, partial_path, remove, walk
from reviewkit.pins import Runtime, digest_bytes, digest_json, digest_tree, find_runtime
from reviewkit.prepare.dependencies import node, python
from reviewkit.prepare.dependencies.installers import CORRECT_IT, InstallError, installing
from reviewkit.prepare.dependencies.wanted import Wanted
from reviewkit.records import Record


@dataclass(frozen=True)
class Dependencies:
    """An installed set, or why there is none. With nothing declared, it is empty."""

    digest: str | None = None
    path: Path | None = None
    listing: tuple[str, ...] = ()
    cause: str | None = None
    """Names the package, and so may quote the candidate."""
    next_step: str = ""


class Resolution(Record):
    """What one set of declarations was resolved to. The file is named after their hash."""

    digest: str = Field(pattern=r"^[0-9a-f]{64}$")
    listing: tuple[str, ...]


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
    if not (wanted := {ecosystem: each for ecosystem, each in wanted.items() if each.specs}):
        return Dependencies()
    store = store.absolute()
    record = store / f"{_key(wanted, interpreter)}.json"
    resolution = Resolution.load_if_whole(record)
    if not resolution or not (store / resolution.digest).is_dir():
        if not fetch:
            cause = "The submission's dependencies are not installed in this copy."
            return Dependencies(cause=cause, next_step="Use the copy that `reviewkit grade` was run on.")
        failures = {} if failures is None else failures
        if record.stem in failures:
            return failures[record.stem]
        try:
            resolution = _install(wanted, interpreter, store)
        except InstallError as error:
            return failures.setdefault(
                record.stem, Dependencies(cause=error.cause, next_step=error.next_step)
            )
        resolution.save(record)
    path = store / resolution.digest
    if _digest_unless_changed(path, _signature(path)) != resolution.digest:
        cause = f"The stored dependencies in {store.name}/{path.name} do not match their hash."
        return Dependencies(cause=cause, next_step="Restore that folder, or delete it and grade again.")
    return Dependencies(resolution.digest, path, resolution.listing)


def stored_listing(store: Path, digest: str | None) -> tuple[str, ...]:
    """The names and versions in the set with this digest, if the store has it."""
    resolutions = map(Resolution.load_if_whole, store.glob("*.json")) if digest else ()
    return next((each.listing for each in resolutions if each and each.digest == digest), ())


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
    """Each ecosystem's declarations: the project's, or else the first on the way to the entry."""
    places = [*PurePosixPath(folder, "project").parents, *reversed(PurePosixPath(entry or "entry").parents)]
    folders = [re.sub(r"^\.$", "", str(each)) for each in dict.fromkeys(places)]

    def first(read: Callable[[str], Wanted]) -> Wanted:
        """A manifest that holds only a linter's settings must not hide the one below it."""
        found = list(map(read, folders))
        return next((each for each in found if each.specs or each.vendored or each.problems), found[0])

    wanted = {}
    if language != "node":
        wanted["python"] = first(lambda folder: python.read_python(files, folder, python_version))
    if language != "python":
        wanted["node"] = first(lambda folder: node.read_node(files, folder))
    return wanted


def _key(wanted: dict[str, Wanted], interpreter: Runtime) -> str:
    asked = {
        ecosystem: dataclasses.asdict(dataclasses.replace(each, names=[], vendored={}))
        | {"vendored": digest_tree(each.vendored)}
        for ecosystem, each in wanted.items()
    }
    return digest_json([asked, interpreter.major if "python" in wanted else None, platform.machine()])


def _install(wanted: dict[str, Wanted], interpreter: Runtime, store: Path) -> Resolution:
    partial = partial_path(store / "set")
    try:
        with installing(partial) as installation:
            listing = installation.add_python(wanted["python"], interpreter) if "python" in wanted else []
            listing += installation.add_node(wanted["node"]) if "node" in wanted else []
        digest = digest_packages(partial)
        if not (store / digest).exists():
            partial.rename(store / digest)
    finally:
        remove(partial)
    return Resolution(digest=digest, listing=tuple(listing))


def _signature(folder: Path) -> str:
    """Changes whenever a file does, and is much quicker to find than the hash."""
    statuses = {name: entry.stat(follow_symlinks=False) for name, entry in walk(folder)}
    return digest_json({name: (each.st_size, each.st_ctime_ns) for name, each in statuses.items()})


@functools.lru_cache(maxsize=256)
def _digest_unless_changed(folder: Path, signature: str) -> str:
    return digest_packages(folder)
