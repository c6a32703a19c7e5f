"""Running pip and npm as this machine has them set up, within limits, and tidying what they leave."""

import contextlib
import json
import os
import re
import signal
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from reviewkit.errors import InputError
from reviewkit.files import partial_path, remove, walk, write_tree
from reviewkit.pins import Runtime, find_program
from reviewkit.prepare.dependencies.node import split_spec
from reviewkit.prepare.dependencies.wanted import FOREIGN, Wanted, cannot_install, shown

LIMITS = {"REVIEWKIT_INSTALL_MEGABYTES": 2000, "REVIEWKIT_INSTALL_SECONDS": 600}
"""For one set of packages, downloads included. The variable of that name changes a limit."""

CORRECT_IT = "Ask for a corrected copy, or correct the declaration yourself and add it as a new attempt."
_CHECK_REGISTRY = "Check this machine's network and its settings for pip or npm, and try again."
_SCRIPTS = Path(__file__).parent / "scripts"
# A machine's habits about where and how to install. Its choice of registry is left alone.
_PIP_OVERRIDES = {
    **dict.fromkeys(("PIP_USER", "PIP_REQUIRE_VIRTUALENV", "PIP_REQUIRE_VENV", "PIP_NO_DEPS"), "0"),
    **dict.fromkeys(("PIP_PREFIX", "PIP_ROOT", "PIP_PYTHON"), ""),
}
_PIP = ("--quiet", "--no-input", "--disable-pip-version-check", "--only-binary=:all:", "--no-compile")
_NPM = (
    *("--ignore-scripts", "--install-links", "--no-audit", "--no-fund", "--no-update-notifier"),
    *("--global=false", "--include=dev", "--include=optional", "--color=false"),
    *("--save", "--package-lock", "--lockfile-version=3"),
)
_SHEBANG = re.compile(rb"#!/bin/sh\n'''exec' .*\n' '''\n|#!.*python.*\n")
_UNREACHABLE = re.compile(r"Retrying \(|error code (?:ECONN|ENOTFOUND|EAI_|ETIMEDOUT|E40[13]|E5\d\d)")
_MISSING = re.compile(
    r"No matching (?:distribution|version) found for (.+?)\.?$|'(\S+@.*)' (?:is|could) not", re.M
)


class InstallError(InputError):
    """Packages could not be installed, because of this machine or its limits."""


class DeclarationError(InstallError):
    """Packages could not be installed, because of what was asked for."""


class Installation:
    """Fills one folder. The limits count everything that is installed into it."""

    def __init__(self, folder: Path, bench: Path) -> None:
        self.folder = folder
        self.bench = bench
        """Where the installers work, on the folder's own disk."""
        self.megabytes, self.seconds = map(_limit, LIMITS)
        self.deadline = time.monotonic() + self.seconds

    def pip(
        self, specs: Sequence[str], python: Runtime, cwd: Path, guard: Sequence[str] | None = None
    ) -> None:
        """With `guard`, which holds more options, pip obeys no link that it finds in a package."""
        program = ["-m", "pip"] if guard is None else [str(_SCRIPTS / "guarded_pip.py"), python.version]
        options = [*_PIP, *(guard or ()), "--python-version", python.version, "--target", str(self.folder)]
        names = ", ".join(specs)
        command = [sys.executable, "-P", *program, "install", *options, "--", *specs]
        if failure := self._run(command, names, cwd, _PIP_OVERRIDES):
            raise _explain(failure, names, f"the registry has no wheel of it for Python {python.major}")
        self._make_portable()
        # Sandboxes cannot save bytecode, so every run would otherwise be charged for compiling the packages.
        compileall = ["-I", "-S", "-m", "compileall", "-qq", "-f", "--invalidation-mode=checked-hash"]
        skipped = ["-x", rf"^{re.escape(str(self.folder))}/(bin|.+/tests)/"]
        self._run([str(python.executable), *compileall, *skipped, str(self.folder)], names, self.bench, {})

    def npm(
        self, specs: Sequence[str], manifest: Mapping[str, object], names: str, guard: bool = False
    ) -> None:
        if not (npm := find_program("npm")):
            raise InstallError(f"{names} cannot be installed: npm was not found.", "Install npm.")
        (self.bench / "package.json").write_text(json.dumps(manifest))
        environment = {"PATH": f"{os.environ.get('PATH', '')}{os.pathsep}{npm.parent}"}
        if guard:
            preload = json.dumps(str(_SCRIPTS / "guard_npm.cjs"), ensure_ascii=False)
            environment["NODE_OPTIONS"] = f"{os.environ.get('NODE_OPTIONS', '')} --require {preload}"
        if failure := self._run([str(npm), "install", *_NPM, "--", *specs], names, self.bench, environment):
            raise _explain(failure, names, "the registry does not have it")
        if (modules := self.bench / "node_modules").is_dir():
            remove(modules / ".package-lock.json")  # It holds the registry's address.
            modules.rename(self.folder / "node_modules")

    def add_python(self, wanted: Wanted, python: Runtime) -> list[str]:
        """Install a submission's Python packages, and list them."""
        from importlib.metadata import distributions

        constraints = "".join(f"{name}{each}\n" for name, specs in wanted.locked.items() for each in specs)
        write_tree(self.bench, {**wanted.vendored, "constraints.txt": constraints})
        self.pip(wanted.specs, python, self.bench, guard=["--constraint", "constraints.txt"])
        return sorted(f"{each.name}=={each.version}" for each in distributions(path=[str(self.folder)]))

    def add_node(self, wanted: Wanted) -> list[str]:
        """Install a submission's npm packages, and list them."""
        manifest: dict[str, dict[str, object]] = {"overrides": wanted.overrides}
        for name, versions in map(split_spec, wanted.specs):
            manifest.setdefault(wanted.groups.get(name, "dependencies"), {})[name] = versions
        write_tree(self.bench, {**wanted.vendored, "locked.json": json.dumps(wanted.locked)})
        self.npm([], manifest, ", ".join(wanted.specs), guard=True)
        listing = set()
        for place, package in json.loads((self.bench / "package-lock.json").read_bytes())["packages"].items():
            name, path = place.rpartition("node_modules/")[2], self.folder / place
            if place and path.is_dir():
                if _needs_compiling(package, path):
                    raise _refusal(name, "its install script would have to compile it, and none is run")
                listing.add(f"{package.get('name', name)}@{package.get('version', '')}")
        return sorted(listing)

    def _make_portable(self) -> None:
        """Remove what names this machine or tells how a package was asked for, so equal sets are equal."""
        for script in self.folder.glob("bin/*"):
            if script.is_file() and (shebang := _SHEBANG.match(data := script.read_bytes())):
                script.write_bytes(b"#!/usr/bin/env python3\n" + data[shebang.end() :])
        for record in self.folder.glob("*.dist-info/RECORD"):
            for name in ("REQUESTED", "direct_url.json"):
                remove(record.with_name(name))
            varying = rb"(?m)^(?:\.\./.*|.*\.dist-info/(?:REQUESTED|direct_url\.json),.*)\n"
            record.write_bytes(re.sub(varying, b"", record.read_bytes()))

    def _run(self, command: list[str], names: str, cwd: Path, environment: Mapping[str, str]) -> str | None:
        """What the command printed, if it failed."""
        log, temporary = self.bench / "log", self.bench / "tmp"
        temporary.mkdir(exist_ok=True)
        variables = {**os.environ, **environment, "TMPDIR": str(temporary)}
        with (
            log.open("wb") as output,
            subprocess.Popen(
                command,
                cwd=cwd,
                env=variables,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            ) as process,
        ):
            try:
                while process.returncode is None:
                    with contextlib.suppress(subprocess.TimeoutExpired):
                        process.wait(1)
                    self._check_limits(names)
            finally:
                if process.returncode is None:
                    os.killpg(process.pid, signal.SIGKILL)
        return log.read_text(errors="replace") or "no reason was given" if process.returncode else None

    def _check_limits(self, names: str) -> None:
        size = 0
        with contextlib.suppress(FileNotFoundError):  # The installers move files as they work.
            for root in (self.folder, self.bench):
                for _, entry in walk(root, lambda name: False):
                    size += entry.stat(follow_symlinks=False).st_size
        overruns = {
            f"{self.megabytes} MB": size > self.megabytes << 20,
            f"{self.seconds} seconds": time.monotonic() > self.deadline,
        }
        for variable, (limit, exceeded) in zip(LIMITS, overruns.items(), strict=True):
            if exceeded:
                raise InstallError(f"Installing {shown(names)} takes over {limit}.", f"Raise {variable}.")


@contextlib.contextmanager
def installing(folder: Path) -> Iterator[Installation]:
    folder = folder.absolute()
    bench = partial_path(folder)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        bench.mkdir()
        yield Installation(folder, bench)
    finally:
        remove(bench)


def _limit(variable: str) -> int:
    value = os.environ.get(variable) or str(LIMITS[variable])
    if not value.isdecimal():
        raise InputError(f"{variable} is {value!r}.", "Set it to a whole number.")
    return int(value)


def _needs_compiling(package: Mapping[str, object], path: Path) -> bool:
    """A native addon that is needed, and brings no built copy in itself or in a package for this platform."""
    has_a_way_out = package.keys() & {"optional", "dev", "devOptional", "optionalDependencies"}
    return not has_a_way_out and (path / "binding.gyp").exists() and not any(path.rglob("*.node"))


def _refusal(package: str, why: str) -> InstallError:
    return DeclarationError(cannot_install(package, why), CORRECT_IT)


def _explain(output: str, names: str, missing: str) -> InstallError:
    """From an installer's output. Only the wording depends on it: every failure is treated alike."""
    if refused := re.search(r"Not from the registry: ([\w@][\w./-]*)", output):
        return _refusal(refused[1], f"another package asks for it, but {FOREIGN}")
    absent = _MISSING.search(output)
    package = (absent[1] or absent[2]) if absent else names
    if _UNREACHABLE.search(output):
        why = "the registry could not be reached, or refused this machine"
        return InstallError(cannot_install(package, why), _CHECK_REGISTRY)
    if absent:
        return _refusal(package, missing)
    lines = [re.sub(r"(?i)^(?:npm )?err(?:or|!):?", "", line).strip() for line in output.splitlines()]
    said = [line for line in lines if line and not re.match(r"(?i)warning|npm warn|a complete log", line)]
    told = said[-1:] if "Traceback" in output else said[:6]
    return _refusal(names, shown(" ".join(told)).rstrip("."))
