"""Reading package.json and the lock files of npm, Yarn, pnpm and Bun."""

import gzip
import io
import json
import posixpath
import re
import tarfile
from collections.abc import Iterator
from typing import Any

from reviewkit.files import Tree, decode
from reviewkit.pins import digest_bytes
from reviewkit.prepare.dependencies.wanted import FOREIGN, MALFORMED, Wanted, find, inside

_NAME = r"(?:@[\w~-][\w.~-]*/)?[\w~][\w.~-]*"
_VERSION = r"\d+\.\d+\.\d+[\w.+-]*"
# Without a slash or a colon, and unless it ends like an archive, npm can only take it for versions or a tag.
_RANGE = re.compile(rf"(?:npm:{_NAME}(?:@|$))?(?!\.)[\w.*+<>=^~| -]*(?<!\.tgz)(?<!\.tar)(?<!\.tar\.gz)", re.I)


def read_node(files: Tree, folder: str) -> Wanted:
    """What the project in `folder` needs. Its scripts, settings and .npmrc are not read."""
    wanted = Wanted()
    if not (path := find(files, folder, "package.json")):
        return wanted
    try:
        manifest = json.loads(decode(files[path]).strip() or "{}")
        needed = _needed(manifest)
        optional = dict(manifest.get("optionalDependencies") or {})
        ranges = dict(manifest.get("devDependencies") or {}) | needed | optional
        wanted.names = sorted(needed)
        for name, given in sorted(ranges.items()):
            is_needed = name in needed and name not in optional
            # What only the author's own tools may use is left out in silence, if it cannot be had.
            report = wanted if is_needed else Wanted(vendored=wanted.vendored)
            if spec := _spec(report, files, folder, name, given.strip()):
                wanted.specs.append(spec)
                if not is_needed:
                    wanted.groups[name] = "optionalDependencies" if name in optional else "devDependencies"
        if ranges:
            wanted.overrides = _overrides(wanted, manifest.get("overrides") or {})
        for lock, read in _LOCKS.items() if ranges else ():
            if path := find(files, folder, lock):
                for name, version in read(decode(files[path]), ranges):
                    if re.fullmatch(_VERSION, version) and version not in wanted.locked.get(name, ()):
                        wanted.locked.setdefault(name, []).append(version)
                break
    except MALFORMED:
        wanted.unreadable(str(path))
    return wanted


def split_spec(spec: str) -> tuple[str, str]:
    """The name and the range in `name@range`, where a scope also starts with an @."""
    name, _, versions = spec[1:].partition("@")
    return spec[0] + name, versions


def _needed(manifest: dict[str, Any]) -> dict[str, str]:
    traits = manifest.get("peerDependenciesMeta") or {}
    peers = (manifest.get("peerDependencies") or {}).items()
    required = {name: versions for name, versions in peers if not traits.get(name, {}).get("optional")}
    return required | dict(manifest.get("dependencies") or {})


def _spec(wanted: Wanted, files: Tree, folder: str, name: str, given: str) -> str | None:
    if not re.fullmatch(_NAME, name, re.ASCII):
        wanted.refuse(repr(name), "that is not the name of a package")
        return None
    if _RANGE.fullmatch(given):
        return f"{name}@{given}"
    is_path = re.match(r"file:|link:|\.", given)
    path = inside(folder, re.sub("^(?:file|link):", "", given)) if is_path else None
    if path is None:
        wanted.refuse(name, FOREIGN)
        return None
    if not (tarball := files.get(path) or _pack(files, path)):
        wanted.refuse(name, "its path holds no package.json")
        return None
    file = f"{digest_bytes(tarball)[:16]}.tgz"
    wanted.vendored[file] = tarball
    return f"{name}@file:{file}"


def _pack(files: Tree, folder: str) -> bytes | None:
    """A folder of the submission as a tarball, since npm runs a script when it packs one itself."""
    if posixpath.join(folder, "package.json") not in files:
        return None
    packed, prefix = io.BytesIO(), posixpath.join(folder, "")
    with tarfile.open(fileobj=packed, mode="w") as archive:
        for name in sorted(each for each in files if each.startswith(prefix)):
            member = tarfile.TarInfo(f"package/{name.removeprefix(prefix)}")
            member.size = len(files[name])
            archive.addfile(member, io.BytesIO(files[name]))
    return gzip.compress(packed.getvalue(), mtime=0)


def _overrides(wanted: Wanted, given: dict[str, Any]) -> dict[str, object]:
    kept: dict[str, object] = {}
    for name, value in given.items():
        if isinstance(value, dict):
            kept[name] = _overrides(wanted, value)
        elif _RANGE.fullmatch(value) or re.fullmatch(rf"\${_NAME}", value):
            kept[name] = value
        else:
            wanted.refuse(name, FOREIGN)
    return kept


# Each reader gives names and versions, those of direct dependencies first. Addresses are never read.


def _npm_lock(text: str, ranges: dict[str, str]) -> Iterator[tuple[str, str]]:
    lock = json.loads(text)
    places = sorted(lock.get("packages", {}).items(), key=lambda each: each[0].count("node_modules/"))
    for place, package in places:
        if "node_modules/" in place:
            yield package.get("name") or place.rpartition("node_modules/")[2], package.get("version", "")
    level = [] if places else [lock]  # npm 6 nests its packages.
    while level:
        packages = [item for each in level for item in each.get("dependencies", {}).items()]
        yield from ((name, package.get("version", "")) for name, package in packages)
        level = [package for _, package in packages]


def _yarn_lock(text: str, ranges: dict[str, str]) -> Iterator[tuple[str, str]]:
    entries = re.findall(rf'(?m)^("?({_NAME})@.*):\n +version:? "?({_VERSION})', text)

    def is_direct(entry: tuple[str, str, str]) -> bool:
        heading, name, _ = entry
        return f"{name}@{ranges.get(name)}" in re.sub('"|npm:', "", heading).split(", ")

    return ((name, version) for _, name, version in sorted(entries, key=is_direct, reverse=True))


def _pnpm_lock(text: str, ranges: dict[str, str]) -> Iterator[tuple[str, str]]:
    yield from re.findall(rf"(?m)^ +'?({_NAME})'?:\n +specifier: .*\n +version: ({_VERSION})", text)
    yield from re.findall(rf"(?m)^  '?/?({_NAME})[@/]({_VERSION})", text)


def _bun_lock(text: str, ranges: dict[str, str]) -> Iterator[tuple[str, str]]:
    entries = re.findall(rf'(?m)^ +"(.+)": \["({_NAME})@({_VERSION})"', text)
    return ((name, version) for _, name, version in sorted(entries, key=lambda each: each[0] != each[1]))


_LOCKS = {
    "npm-shrinkwrap.json": _npm_lock,
    "package-lock.json": _npm_lock,
    "yarn.lock": _yarn_lock,
    "pnpm-lock.yaml": _pnpm_lock,
    "bun.lock": _bun_lock,
}
