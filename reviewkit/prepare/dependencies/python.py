"""Reading requirements.txt, pyproject.toml and their lock files."""

import contextlib
import posixpath
import re
import tomllib
from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

from packaging.markers import Marker
from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name, parse_wheel_filename
from packaging.version import Version

from reviewkit.files import Tree, decode
from reviewkit.prepare.dependencies.wanted import FOREIGN, MALFORMED, Wanted, find, inside, shown

_LOCKS = ("uv.lock", "poetry.lock", "pdm.lock", "pylock.toml")
_INCLUDE = re.compile(r"(-r|--requirement|-c|--constraint)[\s=]*(.+)")
_EDITABLE = re.compile(r"^(?:-e|--editable)[\s=]*")
_LOCATION = re.compile(r"[.~]|[^;]*[/\\]|[^;]*\.(?:whl|zip|tar|tgz|gz|bz2|xz)(?:$|[\s;\[])")
_PLAIN_SPEC = re.compile(r"[\w.,!=<>~*+\[\]-]+", re.ASCII)


def read_python(files: Tree, folder: str, version: str) -> Wanted:
    """What the project in `folder` needs on this version of Python."""
    reader = _Reader(files, version)
    if path := find(files, folder, "requirements.txt"):
        reader.read_requirements(path)
    reader.read_project(folder)
    if reader.requirements or reader.wanted.vendored:
        reader.read_lock(folder)
    return reader.finish()


class _Reader:
    def __init__(self, files: Tree, version: str) -> None:
        self.files = files
        self.environment = {"python_full_version": version, "python_version": version.rpartition(".")[0]}
        self.wanted = Wanted()
        self.requirements: list[Requirement] = []
        self.constraints: list[Requirement] = []
        self.locked: dict[str, str] = {}
        self.seen: set[object] = set()

    def finish(self) -> Wanted:
        wanted = self.wanted
        wanted.specs = sorted({*wanted.specs, *map(str, self.requirements)})
        for each in [*self.requirements, *self.constraints]:
            # A lock file that was not kept up to date gives way to what is declared.
            if each.name in self.locked and not each.specifier.contains(self.locked[each.name], True):
                del self.locked[each.name]
        for name, version in self.locked.items():
            wanted.locked[name] = [f"=={version}"]
        for each in self.constraints:
            wanted.locked.setdefault(each.name, []).append(str(each.specifier))
        return wanted

    @contextlib.contextmanager
    def reading(self, path: str) -> Iterator[None]:
        """A file of the wrong shape is one problem, whichever value gives it away."""
        try:
            yield
        except MALFORMED:
            self.wanted.unreadable(path)

    def is_new(self, *what: object) -> bool:
        """Files can include each other in a circle."""
        known = what in self.seen
        self.seen.add(what)
        return not known

    def applies(self, marker: Marker | str | None) -> bool:
        return not marker or Marker(str(marker)).evaluate(self.environment)

    def read_requirements(self, path: str, constraints: bool = False) -> None:
        if not self.is_new(path, constraints):
            return
        folder = posixpath.dirname(path)
        text = "\n".join(line.strip() for line in decode(self.files[path]).splitlines())
        with self.reading(path):
            for whole in re.sub(r"(?m)(?:^|\s)#.*", "\n", text).replace("\\\n", " ").splitlines():
                line = _EDITABLE.sub("", re.split(r"\s--[a-z]", " ".join(whole.split()))[0])
                if include := _INCLUDE.fullmatch(line):
                    self.include(folder, include[2].strip("\"'"), constraints or "-c" in include[1])
                elif line and not line.startswith("-"):  # Every other option is ignored.
                    self.add(line, folder, constraints)

    def include(self, folder: str, name: str, constraints: bool = False) -> None:
        target = inside(folder, name)
        if path := target and find(self.files, "", target):
            self.read_requirements(path, constraints)
        else:
            self.wanted.refuse(f"list {name}", "that file is not in the submission")

    def add(self, line: str, folder: str, constraint: bool = False) -> None:
        if "@" not in line.partition("/")[0] and _LOCATION.match(line):
            location, _, marker = line.partition(";")
            if not constraint and self.applies(marker.strip()):
                path, _, extras = location.strip().removesuffix("]").partition("[")
                self.add_location(path, path, folder, re.findall(r"[\w.-]+", extras))
            return
        try:
            requirement = Requirement(line)
        except InvalidRequirement:
            self.wanted.refuse(repr(line), "it is not written as pip reads a requirement")
            return
        if not self.applies(requirement.marker):
            return
        requirement.name, requirement.marker = canonicalize_name(requirement.name), None
        if requirement.url:
            self.add_location(requirement.name, requirement.url, folder, sorted(requirement.extras))
        elif not _PLAIN_SPEC.fullmatch(str(requirement)):
            self.wanted.refuse(requirement.name, "its version cannot be read")
        elif constraint:
            self.constraints.append(requirement)
        else:
            self.requirements.append(requirement)
            self.wanted.names.append(requirement.name)

    def add_location(self, package: str, location: str, folder: str, extras: list[str]) -> None:
        """A wheel in the submission is installed. Of a project in it, only what that declares."""
        path = inside(folder, unquote(location.removeprefix("file:")))
        if path is None:
            self.wanted.names.append(shown(package))
            self.wanted.refuse(package, FOREIGN)
        elif path.endswith(".whl") and path in self.files:
            wheel = posixpath.basename(path)
            self.wanted.names.append(parse_wheel_filename(wheel)[0])
            self.wanted.vendored[wheel] = self.files[path]
            self.wanted.specs.append(f"./{wheel}[{','.join(extras)}]".removesuffix("[]"))
        elif path in self.files:
            self.wanted.refuse(package, "it is not a wheel, and building it would run its code")
        elif not path or any(name.startswith(f"{path}/") for name in self.files):
            self.read_project(path, *extras)
        else:
            self.wanted.refuse(package, "that path is not in the submission")

    def read_project(self, folder: str, *extras: str) -> None:
        path = find(self.files, folder, "pyproject.toml")
        if not path or not self.is_new(path, extras):
            return
        with self.reading(path):
            data = tomllib.loads(decode(self.files[path]))
            project, tool = data.get("project", {}), data.get("tool", {})
            optional = project.get("optional-dependencies", {})
            lines = project.get("dependencies", []) + [x for each in extras for x in optional.get(each, [])]
            poetry = tool.get("poetry", {}).get("dependencies", {})
            sources = tool.get("uv", {}).get("sources", {}) | poetry
            locations = {canonicalize_name(name): _location(each) for name, each in sources.items()}
            for line in lines or self.poetry_lines(poetry):
                name = canonicalize_name(re.split(r"[^\w.-]", line.strip())[0])
                if location := locations.get(name):
                    self.add_location(name, location, folder, [])
                else:
                    self.add(line, folder)
            listed = tool.get("setuptools", {}).get("dynamic", {}).get("dependencies", {}).get("file", [])
            for each in [listed] if isinstance(listed, str) else listed:
                self.include(folder, each)

    def poetry_lines(self, table: dict[str, Any]) -> Iterator[str]:
        python = self.environment["python_full_version"]
        for name, given in table.items():
            for choice in given if isinstance(given, list) else [given]:
                spec = {"version": choice} if isinstance(choice, str) else choice
                pythons = (Requirement(f"python{each}") for each in _poetry_ranges(spec.get("python", "*")))
                suits = any(python in each.specifier for each in pythons)
                if (
                    name != "python"
                    and suits
                    and not spec.get("optional")
                    and self.applies(spec.get("markers"))
                ):
                    # pip has no "or", so the last alternative, which is usually the newest, stands for all.
                    versions = _poetry_ranges(spec.get("version", "*"))[-1]
                    yield f"{name}[{','.join(spec.get('extras', []))}]{versions}"

    def read_lock(self, folder: str) -> None:
        """Only names and versions are taken from it."""
        if path := next(filter(None, (find(self.files, folder, name) for name in _LOCKS)), None):
            with self.reading(path):
                data = tomllib.loads(decode(self.files[path]))
                versions: dict[str, list[dict[str, Any]]] = {}
                for package in data.get("package") or data.get("packages", []):
                    if "version" in package:
                        versions.setdefault(canonicalize_name(package["name"], validate=True), []).append(
                            package
                        )
                for name, packages in versions.items():
                    fitting = packages if len(packages) == 1 else list(filter(self.is_locked_here, packages))
                    if len(fitting) == 1:
                        self.locked[name] = str(Version(fitting[0]["version"]))

    def is_locked_here(self, package: dict[str, Any]) -> bool:
        """A lock file may hold one version of a package for each version of Python."""
        markers = package.get("resolution-markers") or package.get("markers") or package.get("marker") or ""
        if isinstance(markers, dict):
            markers = list(markers.values())
        return any(map(self.applies, [markers] if isinstance(markers, str) else markers))


def _location(source: object) -> str | None:
    """Where uv or Poetry would fetch a package from, if not from an index."""
    for each in source if isinstance(source, list) else [source]:
        if isinstance(each, dict) and (each.keys() & {"git", "url"}):
            return "remote:"
        if isinstance(each, dict) and (each.keys() & {"path", "workspace"}):
            return str(each.get("path", "."))
    return None


def _poetry_ranges(constraint: str) -> list[str]:
    """Each alternative of a Poetry constraint, such as `^1.2 || ~2.0`, as pip writes it."""

    def convert(operator: str, version: str) -> str:
        if operator not in ("^", "~"):
            return f"{'==' if operator in ('', '=') else operator}{version}"
        parts = Version(version).release
        first_not_zero = next((index for index, part in enumerate(parts) if part), len(parts) - 1)
        raised = first_not_zero if operator == "^" else min(1, len(parts) - 1)
        return f">={version},<{'.'.join(map(str, [*parts[:raised], parts[raised] + 1]))}"

    return [
        ",".join(convert(*each) for each in re.findall(r"([<>=!~^]*)\s*v?(\d[\w.*+!-]*)", alternative))
        for alternative in re.split(r"\|+", constraint)
    ]
