"""Installing Python packages with pip, and building in the sandbox those that have no wheel."""

import contextlib
import json
import posixpath
import re
import sys
import tempfile
import tomllib
from collections.abc import Sequence
from importlib.metadata import Distribution, distributions
from pathlib import Path

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name, parse_sdist_filename, parse_wheel_filename
from packaging.version import Version

from reviewkit.errors import log
from reviewkit.files import Tree, decode, printable, remove, write_tree
from reviewkit.pins import Runtime
from reviewkit.prepare.dependencies.installing import (
    MISSING,
    SCRIPTS,
    DeclarationError,
    Installation,
    InstallError,
    build_failure,
    explain,
    refusal,
)
from reviewkit.prepare.dependencies.projects import OWN, SHARED, make_wheel
from reviewkit.prepare.dependencies.python import OF_OTHER_SYSTEMS, read_lines
from reviewkit.prepare.dependencies.wanted import MALFORMED, Wanted, shown

# A machine's habits about where and how to install. Its choice of registry is left alone.
_OVERRIDES = {
    **dict.fromkeys(("PIP_USER", "PIP_REQUIRE_VIRTUALENV", "PIP_REQUIRE_VENV", "PIP_NO_DEPS"), "0"),
    **dict.fromkeys(("PIP_PREFIX", "PIP_ROOT", "PIP_PYTHON"), ""),
}
_OPTIONS = ("--quiet", "--no-input", "--disable-pip-version-check", "--no-compile", "--prefer-binary")
_SHEBANG = re.compile(rb"#!/bin/sh\n'''exec' .*\n' '''\n|#!.*python.*\n")
# Later releases lack pkg_resources, which older packages import without saying so.
_PREFERRED = {"setuptools": ["<81"]}
_FOR_A_GPU = re.compile(r"nvidia-.+|cuda-.+|triton")
_FOR_ANOTHER_SYSTEM = re.compile(r"-(?:win|macosx)[\w.]*\.whl$|\.exe$")
_DEEPEST_BUILD = 3


class Pip:
    """Installs for one Python."""

    def __init__(self, installation: Installation, python: Runtime) -> None:
        self.installation = installation
        self.python = python
        self.environments: dict[tuple[str, ...], Path] = {}
        """For building, by what they hold."""
        self.depth = 0

    def install_trusted(self, specs: Sequence[str], cwd: Path) -> None:
        """Install an author's wheels, which may be paths or URLs."""
        folder, report = self.installation.folder, self.installation.bench / "report.json"
        command = self.command(["-m", "pip"], folder, ["--only-binary=:all:", f"--report={report}"], specs)
        if failure := self.installation.run(command, cwd, _OVERRIDES):
            raise explain(
                failure, ", ".join(specs), f"the registry has no wheel of it for Python {self.python.major}"
            )
        addresses = (each["download_info"]["url"] for each in json.loads(report.read_bytes())["install"])
        self.installation.note_origins(addresses, "https://files.pythonhosted.org/")
        self.finish()

    def install(self, wanted: Wanted, shared: Path | None) -> list[str]:
        """Install what `shared` does not satisfy, and list it."""
        folder = self.installation.folder
        request = _Resolver(self, wanted, folder)
        if shared:
            request.share(shared)
        request.fulfil()
        self.installation.replaced = request.replaced
        for info in folder.glob("*.dist-info"):
            if Distribution.at(info).metadata.get("Summary") == SHARED:
                remove(info)
        self.finish()
        installed = [
            each for each in distributions(path=[str(folder)]) if each.metadata.get("Summary") != OWN
        ]
        return sorted(f"{each.name}=={each.version}" for each in installed)

    def command(
        self, program: Sequence[str], target: Path, options: Sequence[str], specs: Sequence[str]
    ) -> list[str]:
        placing = ["--python-version", self.python.version, "--target", str(target)]
        return [sys.executable, "-P", *program, "install", *_OPTIONS, *options, *placing, "--", *specs]

    def finish(self) -> None:
        folder = self.installation.folder
        _make_portable(folder)
        # Sandboxes cannot save bytecode, so every run would otherwise be charged for compiling the packages.
        compileall = ["-I", "-S", "-m", "compileall", "-qq", "-f", "--invalidation-mode=checked-hash"]
        skipped = ["-x", rf"^{re.escape(str(folder))}/(bin|.+/tests)/"]
        self.installation.run([str(self.python.executable), *compileall, *skipped, str(folder)], folder, {})

    def build(
        self, package: str, files: Tree, base: Path | None = None, project: str = ""
    ) -> tuple[str, bytes]:
        """The wheel of the source in `files` or `base`. What the build needs is fetched between its steps."""
        log.info("Building %s from its source, in the sandbox.", printable(shown(package)))
        sandbox = self.installation.sandbox(self.python)
        needs: list[str] = []
        for step in ("ask", "build"):
            try:
                with sandbox.folder(files, base) as folder:
                    settings = decode(folder.read(posixpath.join(project, "pyproject.toml")) or b"")
                system = tomllib.loads(settings).get("build-system", {})
                environment = self.environment(package, system.get("requires", ["setuptools"]) + needs)
                ready = sandbox.with_dependencies(environment)
                with ready.folder(files, base) as folder:
                    script = folder.add_tool("build_wheel.py", (SCRIPTS / "build_wheel.py").read_bytes())
                    command = ["python", script, f"./{project}", json.dumps(system), step]
                    if failure := self.installation.build(ready, folder, command, {}):
                        raise build_failure(package, self.python, failure)
                    made = folder.tree(".built")
                if step == "ask":
                    needs = json.loads(made["needs.json"])
                else:
                    (wheel,) = [name for name in made if re.fullmatch(r"\w[\w.+!-]*\.whl", name)]
                    parse_wheel_filename(wheel)
            except MALFORMED:
                raise refusal(package, "its build is malformed, or gives no wheel") from None
        return wheel, made[wheel]

    def environment(self, package: str, needs: list[str]) -> Path | None:
        wanted = read_lines(needs, self.python.version)
        if wanted.problems or self.depth >= _DEEPEST_BUILD:
            raise refusal(package, "its build needs packages that cannot be had from the registry")
        if wanted.specs and (key := tuple(wanted.specs)) not in self.environments:
            target = Path(tempfile.mkdtemp(dir=self.installation.bench))
            self.depth += 1
            try:
                _Resolver(self, wanted, target).fulfil()
            except DeclarationError as error:
                cause = f"The dependency {shown(package)} cannot be built without another. {error.cause}"
                raise DeclarationError(cause, error.next_step) from None
            finally:
                self.depth -= 1
            _make_portable(target)
            self.environments[key] = target
        return self.environments.get(tuple(wanted.specs))


class _Resolver:
    """One set of requirements. pip is run on it again whenever an obstacle has been cleared."""

    def __init__(self, pip: Pip, wanted: Wanted, target: Path) -> None:
        self.pip, self.target = pip, target
        self.bench = Path(tempfile.mkdtemp(dir=pip.installation.bench)).resolve()
        self.vendored = [each for each in wanted.specs if each.startswith("./")]
        self.requirements = [Requirement(each) for each in wanted.specs if each not in self.vendored]
        self.constraints = list(map(Requirement, wanted.constraints))
        self.locked = wanted.locked
        self.preferred = _PREFERRED | wanted.locked
        self.built: set[str] = set()
        self.replaced: dict[str, str] = {}
        """By name, the pinned version that cannot be had here."""
        self.failed_builds: dict[str, InstallError] = {}
        self.seen: dict[str, dict[str, bool]] = {}
        """By name, the files that pip last found, and whether each is of use here."""
        self.may_be_satisfied = False
        write_tree(self.bench, wanted.vendored)
        (self.bench / "wheels").mkdir()

    def share(self, packages: Path) -> None:
        """Offer pip an empty wheel of each of the packet's packages, so that it judges which will do."""
        versions = {}
        for each in distributions(path=[str(packages)]):
            needs = [re.sub(r"@ *\S+://\S+", "", line) for line in each.requires or ()]
            headers = [f"Requires-Dist: {line}\n" for line in needs]
            headers += [f"Provides-Extra: {line}\n" for line in each.metadata.get_all("Provides-Extra") or ()]
            file, data = make_wheel(each.name, each.version, SHARED, "".join(headers), {})
            write_tree(self.bench / "wheels", {file: data})
            versions[str(canonicalize_name(each.name))] = Version(each.version)
        for name, version in versions.items():
            # The author chose a build such as `+cpu` for a reason, which a lock file knows nothing of.
            own, shared = self.locked.get(name, []), [f"=={version}"]
            self.preferred[name] = shared + own if version.local else own + shared
        if "torch" in versions:  # `pip freeze` lists what another build of it needed.
            self.requirements = [each for each in self.requirements if not _FOR_A_GPU.fullmatch(each.name)]
        self.may_be_satisfied = not self.locked and all(each.name in versions for each in self.requirements)

    def fulfil(self) -> None:
        if self.may_be_satisfied and not self.run("--no-index"):
            return
        while True:
            if failure := self.run():
                self.clear_obstacle(failure)
                continue
            # pip passes over a locked version that has no file for this Python, and takes the newest.
            installed = {
                canonicalize_name(each.name): each for each in distributions(path=[str(self.target)])
            }
            passed_over = [
                name
                for name, each in installed.items()
                if (pin := self.pin_of(name))
                and each.metadata.get("Summary") not in (SHARED, OWN)
                and name in self.seen
                and pin not in self.usable(name)
            ]
            if not [name for name in passed_over if self.replace(name)]:
                return
            remove(self.target)

    def clear_obstacle(self, failure: str) -> None:
        if (source := self.bench / "source.json").exists():
            self.build(json.loads(source.read_bytes()))
            return
        names = ", ".join(map(str, [*self.vendored, *self.requirements]))
        why = f"the registry has no release of it for Python {self.pip.python.major} on this system"
        error = explain(failure, names, why)
        missing = MISSING.search(failure) if isinstance(error, DeclarationError) else None
        name = canonicalize_name(re.split(r"[^\w.-]", missing[1] or "")[0]) if missing else ""
        exists = (pin := self.pin_of(name)) and pin in map(_version, self.seen.get(name, ()))
        asker = re.search(r"\(from ([\w.-]+)", missing[0]) if missing else None
        if not (
            self.leave_out(name, canonicalize_name(asker[1]) if asker else name)
            or (exists and self.replace(name))
        ):
            raise next(
                (first for each, first in self.failed_builds.items() if each in failure.lower()), error
            )

    def run(self, *options: str) -> str | None:
        for name in ("source", "source.json", "seen.json"):
            remove(self.bench / name)
        if not (specs := [*self.vendored, *map(str, self.requirements)]):
            return None
        # pip passes over a pre-release, however preferred, unless a range names one.
        early = [
            f"{name}>=0.dev0"
            for name, own in self.preferred.items()
            if re.match(r"==[^+]*\d(a|b|rc|\.dev)", own[0])
        ]
        constraints = "".join(f"{each}\n" for each in [*self.constraints, *early])
        asked = json.dumps({"python": self.pip.python.version, "preferred": self.preferred})
        write_tree(self.bench, {"constraints.txt": constraints, "asked.json": asked})
        options += ("--constraint=constraints.txt", "--find-links=wheels")
        options += tuple(f"--only-binary={name}" for name in self.replaced)
        command = self.pip.command([str(SCRIPTS / "guarded_pip.py")], self.target, options, specs)
        failure = self.pip.installation.run(command, self.bench, _OVERRIDES)
        if (seen := self.bench / "seen.json").exists():
            self.seen = json.loads(seen.read_bytes())
        return failure

    def build(self, source: str) -> None:
        name, version = next((name for name in self.seen if source in self.seen[name]), ""), _version(source)
        package = f"{name}=={version}" if name and version else source
        if source in self.built:
            raise refusal(package, "what it builds is not that package and version")
        self.built.add(source)
        if name and version and self.has_fixed_release(name, version) and self.replace(name):
            return
        try:
            file, data = self.pip.build(package, {}, self.bench / "source")
        except DeclarationError as error:
            if version != self.pin_of(name) or not self.replace(name):
                raise
            self.failed_builds[name] = error
            return
        write_tree(self.bench / "wheels", {file: data})
        self.vendored = [each.replace(f"./{source}", f"./wheels/{file}") for each in self.vendored]

    def has_fixed_release(self, name: str, version: Version) -> bool:
        """Whether a pin's wheels are for other Pythons, and a release of only fixes has one for this."""
        has_wheels = any(file.endswith(".whl") and _version(file) == version for file in self.seen[name])
        return (
            has_wheels
            and version == self.pin_of(name)
            and any(each > version and _is_same_series(each, version) for each in self.usable(name, ".whl"))
        )

    def leave_out(self, name: str, asker: str) -> bool:
        """Drop the requirement that leads to a package only for Windows or macOS, or to a part of Python."""
        kept = [each for each in self.requirements if each.name != asker]
        is_foreign = OF_OTHER_SYSTEMS.fullmatch(name) or (
            name in self.seen and all(map(_FOR_ANOTHER_SYSTEM.search, self.seen[name]))
        )
        if not (is_foreign or asker in sys.stdlib_module_names) or len(kept) == len(self.requirements):
            return False
        self.requirements = kept
        return True

    def ranges_of(self, name: str) -> list[Requirement]:
        return [each for each in [*self.requirements, *self.constraints] if each.name == name]

    def pin_of(self, name: str) -> Version | None:
        """The one version that a requirement names, or else a lock file that is not out of date."""
        ranges = [each.specifier for each in self.ranges_of(name)]
        pins = (
            each[2:]
            for each in [*map(str, ranges), *self.locked.get(name, ())]
            if re.fullmatch(r"==[^=,*+]+", each)
        )
        return next((Version(pin) for pin in pins if all(each.contains(pin, True) for each in ranges)), None)

    def usable(self, name: str, ending: str = "") -> list[Version]:
        files = (
            file for file, is_usable in self.seen.get(name, {}).items() if is_usable and file.endswith(ending)
        )
        return sorted({Version(version.public) for version in map(_version, files) if version})

    def replace(self, name: str) -> bool:
        """Let the next release with a wheel stand in for a pinned one that cannot be had here."""
        pin = self.pin_of(name)
        if not (
            later := [
                each for each in self.usable(name, ".whl") if pin and each > pin and not each.is_prerelease
            ]
        ):
            return False
        log.info("%s==%s cannot be had for this Python, so a later release is tried.", name, pin)
        for each in self.ranges_of(name):
            if str(each.specifier).startswith("=="):
                each.specifier = SpecifierSet()
        self.constraints.append(Requirement(f"{name}>{pin}"))
        self.preferred[name] = [f"=={each}" for each in later]
        self.replaced[name] = str(pin)
        return True


def _version(file: str) -> Version | None:
    with contextlib.suppress(ValueError):
        return (parse_wheel_filename(file) if file.endswith(".whl") else parse_sdist_filename(file))[1]
    return None


def _is_same_series(one: Version, other: Version) -> bool:
    return (one.major, one.minor) == (other.major, other.minor)


def _make_portable(folder: Path) -> None:
    """Remove what names this machine or tells how a package was asked for, so equal sets are equal."""
    for script in folder.glob("bin/*"):
        if script.is_file() and (shebang := _SHEBANG.match(data := script.read_bytes())):
            script.write_bytes(b"#!/usr/bin/env python3\n" + data[shebang.end() :])
    for record in folder.glob("*.dist-info/RECORD"):
        for name in ("REQUESTED", "direct_url.json"):
            remove(record.with_name(name))
        varying = rb"(?m)^(?:\.\./.*|.*\.dist-info/(?:REQUESTED|direct_url\.json),.*)\n"
        record.write_bytes(re.sub(varying, b"", record.read_bytes()))


def caveat_on(files: Tree, folder: Path, replaced: dict[str, str]) -> str:
    """A release that stands in for a pinned one, differs by more than fixes, and is imported by the work."""
    for each in distributions(path=[str(folder)]) if replaced else ():
        pinned = replaced.get(canonicalize_name(each.name))
        if not pinned or _is_same_series(Version(pinned), Version(each.version)):
            continue
        modules = {re.escape(path.parts[0].partition(".")[0]) for path in each.files or ()} - {""}
        imported = re.compile(rf"\b(?:from|import(?: [\w., ]+,)?) +(?:{'|'.join(modules)})\b")
        if any(
            imported.search(decode(data)) for name, data in files.items() if name.endswith((".py", ".ipynb"))
        ):
            return f"It imports {each.name}, and got {each.version} since {pinned} cannot be had here."
    return ""
