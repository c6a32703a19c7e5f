"""Reading what Python work needs: requirements.txt, a Pipfile, its projects and their lock files."""

import contextlib
import io
import itertools
import json
import posixpath
import re
import tomllib
from collections.abc import Callable, Iterable, Iterator
from typing import Any
from urllib.parse import unquote
from zipfile import BadZipFile

from packaging.markers import Marker, default_environment
from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from reviewkit.files import Tree, decode
from reviewkit.pins import digest_tree
from reviewkit.prepare.dependencies.projects import Declared, location_of, read_built_project, read_project
from reviewkit.prepare.dependencies.wanted import FOREIGN, MALFORMED, Wanted, find, inside, shown

Builder = Callable[[str], tuple[str, bytes] | None]
"""Builds the project in a folder of the submission, and gives its wheel's name and bytes."""

_LISTS = ("requirements.txt", *(f"requirements/{name}.txt" for name in ("production", "prod", "base")))
_LOCKS = ("uv.lock", "poetry.lock", "pdm.lock", "pylock.toml", "Pipfile.lock")
_INCLUDE = re.compile(r"(-r|--requirement|-c|--constraint)[\s=]*(.+)")
_EDITABLE = re.compile(r"^(?:-e|--editable)[\s=]*")
_LOCATION = re.compile(r"[.~]|[^;]*[/\\]|[^;]*\.(?:whl|zip|tar|tgz|gz|bz2|xz)(?:$|[\s;\[])")
_PLAIN_SPEC = re.compile(r"[\w.,!=<>~*+\[\]-]+", re.ASCII)
_PLAIN_FILE = re.compile(r"\w[\w.+!-]*\.(?:whl|zip|tar\.gz)", re.ASCII)
_PIP_INSTALL = re.compile(r"\bpip3? +install +([^&;|\n]+)")
_NAMED = re.compile(r"[A-Za-z][\w-]*(?:\[[\w,-]+\])?(?:[=<>~!]=?\d[\w.*,=<>!]*)?")
_TAKES_A_VALUE = re.compile(
    r"-[cefit]|--[\w-]*(?:(?<!cache)-dir|links|target|prefix|(?<!prefer)-binary|bar|action|strategy)"
)
_INSTALLERS = ("pip", "wheel", "poetry", "pipenv", "uv")
# `pip freeze` gives what conda installed as the folder in which conda built it.
_BUILT_BY_CONDA = re.compile(r"file:.*_\d{13}/work(?:/.*)?")
# `pip freeze` lists these without their markers. No release of them is for this system.
OF_OTHER_SYSTEMS = re.compile(
    r"pywin32|pypiwin32|pywinpty|windows-curses|twisted-iocpsupport|winloop|pyobjc(-.+)?|pkg-resources"
)


def read_python(files: Tree, folder: str, version: str, build: Builder | None = None) -> Wanted:
    """What the project in `folder` needs on this version of Python."""
    reader = _RequirementsReader(files, version, build)
    if path := next(filter(None, (find(files, folder, name) for name in _LISTS)), None):
        reader.read_requirements(path)
    elif path := find(files, folder, "Pipfile"):
        reader.read_pipfile(path)
    reader.wanted.folder = folder
    listed = list(reader.requirements)
    reader.add_project(folder, is_asked_for=False)
    # Where a list and a project disagree, the list is what was installed.
    pinned = {each.name: each.specifier for each in listed if each.specifier}
    for each in reader.requirements[len(listed) :]:
        each.specifier = pinned.get(each.name, each.specifier)
    reader.read_lock(folder)
    return reader.finish()


def read_dockerfile(files: Tree, folder: str, version: str) -> Wanted:
    """What the project's Dockerfile gives to `pip install`: names, and lists that are in the submission."""
    reader = _RequirementsReader(files, version, None)
    path = find(files, folder, "Dockerfile") or find(files, "", "Dockerfile")
    for arguments in _PIP_INSTALL.findall("\n".join(_run_lines(files[path]) if path else ())):
        words = [word.strip("\"'") for word in arguments.split()]
        for before, word in itertools.pairwise(["", *words]):
            if before in ("-r", "--requirement"):
                if listed := find(files, folder, posixpath.basename(word)) or find(files, "", word):
                    reader.read_requirements(listed)
            elif _NAMED.fullmatch(word) and not _TAKES_A_VALUE.fullmatch(before):
                reader.add(word, folder)
    reader.requirements = [each for each in reader.requirements if each.name not in _INSTALLERS]
    return reader.finish()


def _run_lines(dockerfile: bytes) -> list[str]:
    from dockerfile_parse import DockerfileParser

    steps = DockerfileParser(fileobj=io.BytesIO(decode(dockerfile).encode())).structure
    return [each["value"] for each in steps if each["instruction"] == "RUN"]


def read_lines(lines: Iterable[str], version: str) -> Wanted:
    """Requirements that a package asked for, which are trusted no more than a candidate's."""
    reader = _RequirementsReader({}, version, None)
    for line in lines:
        reader.add(line, "")
    return reader.finish()


class _RequirementsReader:
    def __init__(self, files: Tree, version: str, build: Builder | None) -> None:
        self.files = files
        self.build = build
        self.environment = {"python_full_version": version, "python_version": version.rpartition(".")[0]}
        self.wanted = Wanted()
        self.requirements: list[Requirement] = []
        self.remote: list[str] = []
        self.projects: dict[str, Declared] = {}
        self.seen: set[object] = set()

    def finish(self) -> Wanted:
        wanted = self.wanted
        for each in self.requirements:  # It grows, as a project's extras name the project again.
            if (folder := self.folder_of(each.name)) is not None:
                self.add_project(folder, each.extras)
        for package in self.remote:
            if self.folder_of(package.rpartition("#egg=")[2]) is None:
                wanted.names.append(shown(package))
                wanted.refuse(package, FOREIGN)
        needed = [each for each in self.requirements if self.folder_of(each.name) is None]
        wanted.names += [each.name for each in needed]
        wanted.specs = sorted({*wanted.specs, *map(str, needed)})
        return wanted

    def folder_of(self, name: str) -> str | None:
        """Where the submission's own project of this name is. The registry's would be a stranger's."""
        names = {canonicalize_name(each.name): folder for folder, each in self.projects.items() if each.name}
        return names.get(canonicalize_name(name))

    @contextlib.contextmanager
    def reading(self, path: str) -> Iterator[None]:
        """A file of the wrong shape is one problem, whichever value gives it away."""
        try:
            yield
        except (*MALFORMED, BadZipFile):
            self.wanted.unreadable(path)

    def is_new(self, *what: object) -> bool:
        """Files can include each other in a circle."""
        known = what in self.seen
        self.seen.add(what)
        return not known

    def applies(self, marker: Marker | str | None, extras: Iterable[str] = ()) -> bool:
        environments = (self.environment | {"extra": each} for each in ("", *extras))
        return not marker or any(map(Marker(str(marker)).evaluate, environments))

    def prefer(self, name: str, version: str) -> None:
        """A build such as `2.6.0+cpu` is on an index of its own, so the plain release is second best."""
        parsed = Version(version)
        self.wanted.locked.setdefault(name, []).extend(dict.fromkeys([f"=={parsed}", f"=={parsed.public}"]))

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

    def read_pipfile(self, path: str) -> None:
        folder = posixpath.dirname(path)
        with self.reading(path):
            for name, given in tomllib.loads(decode(self.files[path])).get("packages", {}).items():
                table = {"version": given} if isinstance(given, str) else given
                markers = [f"{key} {table[key]}" for key in default_environment() if key in table]
                if not all(map(self.applies, [*markers, table.get("markers")])):
                    continue
                extras, version = table.get("extras", []), table.get("version", "*")
                if location := location_of(table):
                    self.add_location(name, location, folder, extras)
                else:
                    operator = "==" if version[:1].isdigit() else ""
                    self.add(f"{name}[{','.join(extras)}]{operator}{version.lstrip('*')}", folder)

    def add(self, line: str, folder: str, constraint: bool = False, extras: Iterable[str] = ()) -> None:
        """One requirement. `extras` are those that were asked of the project which has it."""
        if "@" not in line.partition("/")[0] and _LOCATION.match(line):
            location, _, marker = line.partition(";")
            if not constraint and self.applies(marker.strip(), extras):
                path, _, asked = location.strip().removesuffix("]").partition("[")
                self.add_location(path, path, folder, re.findall(r"[\w.-]+", asked))
            return
        try:
            requirement = Requirement(line)
        except InvalidRequirement:
            self.wanted.refuse(repr(line), "it is not written as pip reads a requirement")
            return
        name = canonicalize_name(requirement.name)
        if not self.applies(requirement.marker, extras) or OF_OTHER_SYSTEMS.fullmatch(name):
            return
        requirement.name, requirement.marker = name, None
        if requirement.url and _BUILT_BY_CONDA.fullmatch(requirement.url):
            requirement.url = None
        if source := requirement.url or self.projects.get(folder, Declared()).locations.get(name):
            self.add_location(name, source, folder, requirement.extras)
            return
        if local := re.fullmatch(r"==(([^=,+]+)\+[\w.]+)", str(requirement.specifier)):
            self.prefer(name, local[1])
            requirement.specifier = Requirement(f"{name}=={local[2]}").specifier
        if not _PLAIN_SPEC.fullmatch(str(requirement)):
            self.wanted.refuse(name, "its version cannot be read")
        elif constraint:
            self.wanted.constraints.append(f"{name}{requirement.specifier}")
        else:
            self.requirements.append(requirement)

    def add_location(self, package: str, location: str, folder: str, extras: Iterable[str]) -> None:
        path = inside(folder, unquote(location.removeprefix("file:")))
        if path is None:
            self.remote.append(package)
        elif path in self.files:
            file = posixpath.basename(path)
            self.vendor(file, self.files[path], extras)
            self.wanted.names.append(canonicalize_name(re.split(r"-\d", file)[0]))
        elif not path or any(name.startswith(f"{path}/") for name in self.files):
            self.add_project(path, extras)
        else:
            self.wanted.refuse(package, "that path is not in the submission")

    def vendor(self, name: str, data: bytes, extras: Iterable[str] = ()) -> None:
        if not _PLAIN_FILE.fullmatch(name):
            self.wanted.refuse(name, "it is neither a wheel nor a source package")
            return
        self.wanted.vendored[name] = data
        self.wanted.specs.append(f"./{name}[{','.join(sorted(extras))}]".removesuffix("[]"))

    def add_project(self, folder: str, extras: Iterable[str] = (), is_asked_for: bool = True) -> None:
        if not self.is_new(folder, frozenset(extras)):
            return
        names = ("pyproject.toml", "setup.py", "setup.cfg")
        with self.reading(next(filter(None, (find(self.files, folder, name) for name in names)), folder)):
            if folder not in self.projects:
                self.projects[folder] = self.describe(folder)
            project = self.projects[folder]
            for line in project.requirements:
                self.add(line, folder, extras=extras)
            for each in project.lists:
                self.include(folder, each)
            if project.name and (project.is_package or is_asked_for):
                # Its own tool could not install it under a malformed name either.
                with contextlib.suppress(ValueError):
                    self.vendor(*project.wheel(self.files, folder))

    def describe(self, folder: str) -> Declared:
        project = read_project(self.files, folder)
        if project.must_build and self.build is None:
            self.wanted.must_build = digest_tree(self.files)
        elif project.must_build and self.build and (wheel := self.build(folder)):
            return read_built_project(self.files, folder, wheel)
        return project

    def read_lock(self, folder: str) -> None:
        """Only names and versions are taken from it. They give way to whatever they conflict with."""
        path = next(filter(None, (find(self.files, folder, name) for name in _LOCKS)), None)
        # A pylock.toml needs no other file.
        stands_alone = bool(path and path.endswith("pylock.toml")) and not self.requirements
        if path and (stands_alone or self.requirements or self.wanted.vendored):
            with self.reading(path):
                for name, version in self.locked_versions(path):
                    self.prefer(canonicalize_name(name, validate=True), version)
                    if stands_alone:
                        self.add(name, folder)
        for project in self.projects.values():
            for name, ranges in project.preferred.items():
                self.wanted.locked.setdefault(name, []).extend(ranges)

    def locked_versions(self, path: str) -> Iterator[tuple[str, str]]:
        """A lock file may hold a package once for each Python, system, group or extra."""
        text = decode(self.files[path])
        if path.lower().endswith("pipfile.lock"):
            packages = json.loads(text).get("default", {}).items()
            data: dict[str, Any] = {"package": [{"name": name, **each} for name, each in packages]}
        else:
            data = tomllib.loads(text)
        groups = {"extras": frozenset[str](), "dependency_groups": frozenset(data.get("default-groups", ()))}
        for package in data.get("package") or data.get("packages", []):
            given = package.get("resolution-markers") or package.get("markers") or package.get("marker") or []
            markers = (
                [given] if isinstance(given, str) else given.values() if isinstance(given, dict) else given
            )
            environment: dict[str, Any] = self.environment | groups | {"extra": ""}
            # Which extras were asked for is not known here, and a version that nothing needs does no harm.
            fits = (
                re.search(r"\bextra\b", each) or Marker(each).evaluate(environment, "lock_file")
                for each in markers
            )
            if "version" in package and (not markers or any(fits)):
                yield package["name"], package["version"].removeprefix("==")
