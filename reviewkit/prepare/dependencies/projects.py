"""What a Python project in a submission says of itself, and the wheels by which pip learns of it."""

import ast
import io
import posixpath
import re
import tomllib
import zipfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from importlib.metadata import PathDistribution
from typing import Any

from packaging.utils import canonicalize_name
from packaging.version import Version

from reviewkit.files import Tree, decode
from reviewkit.prepare.dependencies.wanted import find, inside

_OF_SETUP = ("name", "install_requires", "extras_require", "entry_points", "package_dir", "ext_modules")


@dataclass
class Declared:
    name: str = ""
    version: str = "0"
    requirements: list[str] = field(default_factory=list)
    """As pip writes them. Those of an extra have the marker `extra == ...`."""
    lists: list[str] = field(default_factory=list)
    """Files of more requirements."""
    locations: dict[str, str] = field(default_factory=dict)
    """By name, where a package comes from, if not from an index."""
    preferred: dict[str, list[str]] = field(default_factory=dict)
    entry_points: str = ""
    roots: list[str] = field(default_factory=list)
    """The folders in it that hold its packages."""
    is_package: bool = True
    """Whether its own tool would install it, and not only what it needs."""
    must_build: bool = False
    """Whether only building it tells the rest."""
    compiled: tuple[str, bytes] | None = None
    """Its wheel, if it has compiled parts."""

    def wheel(self, files: Tree, folder: str) -> tuple[str, bytes]:
        """As after `pip install -e`, the code that runs is that in the working folder."""
        source = posixpath.join(folder, "src/")
        has_source = any(each.startswith(source) for each in files) and f"{source}__init__.py" not in files
        roots = {inside(folder, each) for each in ("", *self.roots, *(["src"] if has_source else []))}
        # In a sandbox, the working folder lies beside the virtual environment.
        lines = "".join(
            f"import os, sys; sys.path.append(os.path.normpath(sys.prefix + {f'/../work/{each}'!a}))\n"
            for each in sorted(root for root in roots if root is not None)
        )
        own = {f"_own_{canonicalize_name(self.name, validate=True)}.pth": lines}
        own["{info}/entry_points.txt"] = self.entry_points
        return self.compiled or make_wheel(self.name, self.version, OWN, "", own)


def read_project(files: Tree, folder: str) -> Declared:
    """What can be told without running anything."""
    pyproject, setup, settings = (
        decode(files[path]) if (path := find(files, folder, name)) else ""
        for name in ("pyproject.toml", "setup.py", "setup.cfg")
    )
    data = tomllib.loads(pyproject)
    if "project" in data or "poetry" in data.get("tool", {}):
        project = _from_pyproject(data)
        is_dynamic = "dependencies" in data.get("project", {}).get("dynamic", ())
        project.must_build = is_dynamic and not project.requirements and not project.lists
        return project
    if re.search(r"(?m)^\[options", settings):
        return Declared(must_build=True)
    # A script that prepares a database may be called setup.py too.
    return _from_setup(setup) if re.search(r"\b(?:setuptools|distutils)\b", setup) else Declared()


def read_built_project(files: Tree, folder: str, wheel: tuple[str, bytes]) -> Declared:
    with zipfile.ZipFile(io.BytesIO(wheel[1])) as archive:
        names = archive.namelist()
        info = [name.partition("/")[0] for name in names if name.endswith(".dist-info/METADATA")]
        if any(each.file_size > 1 << 24 for each in archive.infolist() if each.filename.startswith(info[0])):
            raise ValueError("The metadata is too large.")
        built = PathDistribution(zipfile.Path(archive, f"{info[0]}/"))
        project = Declared(built.name, built.version, built.requires or [])
        project.entry_points = built.read_text("entry_points.txt") or ""
    for module in [name for name in names if name.endswith(".py")][:1]:
        places = [f"/{path}" for path in files if f"/{path}".endswith(f"/{module}")]
        project.roots = [posixpath.relpath(each.removesuffix(module), f"/{folder}") for each in places[:1]]
    project.compiled = wheel if any(name.endswith(".so") for name in names) else None
    return project


def location_of(source: object) -> str | None:
    """Where uv, Poetry or Pipenv would fetch a package from, if not from an index."""
    for each in source if isinstance(source, list) else [source]:
        if isinstance(each, dict) and (each.keys() & {"git", "url"}):
            return "remote:"
        if isinstance(each, dict) and (each.keys() & {"path", "file", "workspace"}):
            return str(each.get("path") or each.get("file") or ".")
    return None


def _from_pyproject(data: dict[str, Any]) -> Declared:
    given, tool = data.get("project", {}), data.get("tool", {})
    poetry, setuptools = tool.get("poetry", {}), tool.get("setuptools", {})
    described = poetry | given
    project = Declared(described.get("name", ""), described.get("version", "0"))
    project.is_package = poetry.get("package-mode", "build-system" in data or "scripts" in described)
    project.requirements = given.get("dependencies", []) + []  # noqa: RUF005  (It refuses a string.)
    if not project.requirements:
        project.requirements = list(_from_poetry(poetry, project.preferred))
    project.requirements += _of_extras(given.get("optional-dependencies", {}))
    project.lists = _as_list(setuptools.get("dynamic", {}).get("dependencies", {}).get("file", []))
    for name, source in (tool.get("uv", {}).get("sources", {}) | poetry.get("dependencies", {})).items():
        if location := location_of(source):
            project.locations[canonicalize_name(name)] = location
    scripts = {name: each for name, each in described.get("scripts", {}).items() if isinstance(each, str)}
    project.entry_points = _entry_points(given.get("entry-points", {}) | {"console_scripts": scripts})
    found = setuptools.get("packages", {})
    project.roots = [
        setuptools.get("package-dir", {}).get("", ""),
        *(found.get("find", {}).get("where", []) if isinstance(found, dict) else []),
        *(each.get("from", "") for each in poetry.get("packages", [])),
    ]
    return project


def _from_poetry(poetry: dict[str, Any], preferred: dict[str, list[str]]) -> Iterator[str]:
    for name, given in poetry.get("dependencies", {}).items():
        from poetry.core.factory import Factory

        extras = [extra for extra, names in poetry.get("extras", {}).items() if name in names]
        for choice in _as_list(given) if name != "python" else ():
            table = {"version": choice} if isinstance(choice, str) else choice
            # Given a path, Poetry would look at this machine's files.
            kept = {key: table[key] for key in ("python", "platform", "markers") if key in table}
            dependency: Any = Factory.create_dependency(name, kept | {"version": table.get("version", "*")})
            # pip has no "or". It is given the span of the alternatives, and prefers what lies in one.
            ranges = dependency.constraint.flatten()
            if len(ranges) > 1:
                preferred[canonicalize_name(name)] = [_span(each, each) for each in reversed(ranges)]
            marker = "" if dependency.marker.is_any() else f"; {dependency.marker}"
            line = f"{name}[{','.join(table.get('extras', []))}]{_span(ranges[0], ranges[-1])}{marker}"
            yield from _of_extras(dict.fromkeys(extras, line)) if table.get("optional") else [line]


def _span(lowest: Any, highest: Any) -> str:
    """From the start of one of Poetry's ranges to the end of another, as pip writes it."""
    if lowest.min is not None and lowest.min == highest.max:
        return f"=={lowest.min}"
    start = lowest.min and f">{'=' * lowest.include_min}{lowest.min.text.removesuffix('.dev0')}"
    end = highest.max and f"<{'=' * highest.include_max}" + re.sub(r"(\.0)*(\.dev0)?$", "", highest.max.text)
    return ",".join(filter(None, (start, end)))


def _from_setup(text: str) -> Declared:
    """A setup.py that spells out its arguments is read. Any other has to be run."""
    try:
        calls = [each for each in ast.walk(ast.parse(text)) if isinstance(each, ast.Call)]
        (call,) = [each for each in calls if ast.unparse(each.func).rpartition(".")[2] == "setup"]
        keywords = {each.arg: each.value for each in call.keywords}
        given = {name: ast.literal_eval(keywords[name]) for name in _OF_SETUP if name in keywords}
    except (SyntaxError, ValueError):
        return Declared(must_build=True)
    if None in keywords or "name" not in given:
        return Declared(must_build=True)
    version = keywords.get("version")
    project = Declared(given["name"], str(version.value) if isinstance(version, ast.Constant) else "0")
    project.requirements = _as_lines(given.get("install_requires", []))
    project.requirements += _of_extras(given.get("extras_require", {}))
    points = given.get("entry_points", {})
    project.entry_points = points if isinstance(points, str) else _entry_points(points)
    project.roots = [given.get("package_dir", {}).get("", "")]
    return project


def _of_extras(extras: Mapping[str, Any]) -> list[str]:
    lines = []
    for key, given in extras.items():
        extra, _, condition = key.partition(":")  # setuptools allows a marker here.
        for line in _as_lines(given):
            requirement, _, marker = line.partition(";")
            markers = [f"({each})" for each in (marker, condition, extra and f"extra == {extra!r}") if each]
            lines.append(f"{requirement} ; {' and '.join(markers)}")
    return lines


def _entry_points(groups: Mapping[str, Any]) -> str:
    lines = []
    for group, points in groups.items():
        named = map(" = ".join, points.items()) if isinstance(points, dict) else _as_lines(points)
        lines += [f"[{group}]", *named]
    return "".join(f"{line}\n" for line in lines)


def _as_list(given: Any) -> list[Any]:
    return list(given) if isinstance(given, list | tuple | set) else [given]


def _as_lines(given: Any) -> list[str]:
    lines = (
        re.sub(r"(?:^|\s)#.*", "", line).strip() for each in _as_list(given) for line in each.splitlines()
    )
    return sorted(filter(None, lines))


OWN = "reviewkit: the submission's own project"
SHARED = "reviewkit: installed for the whole packet"


def make_wheel(
    name: str, version: str, summary: str, headers: str, files: Mapping[str, str]
) -> tuple[str, bytes]:
    """Its file name and its bytes. `{info}` in a name of `files` is the folder of metadata."""
    stem = f"{canonicalize_name(name, validate=True).replace('-', '_')}-{Version(version)}"
    metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\nSummary: {summary}\n{headers}"
    contents = {
        **files,
        "{info}/METADATA": metadata,
        "{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        "{info}/RECORD": "",
    }
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for path, text in contents.items():
            archive.writestr(zipfile.ZipInfo(path.format(info=f"{stem}.dist-info")), text)
    return f"{stem}-py3-none-any.whl", packed.getvalue()
