"""Installing packages with npm, and running their install scripts in the sandbox afterwards."""

import itertools
import json
import os
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from reviewkit.errors import log
from reviewkit.files import printable, remove, walk, write_tree
from reviewkit.pins import find_program, find_runtime
from reviewkit.prepare.dependencies.installing import (
    SCRIPTS,
    DeclarationError,
    Installation,
    InstallError,
    build_failure,
    explain,
    refusal,
)
from reviewkit.prepare.dependencies.node import split_spec
from reviewkit.prepare.dependencies.wanted import Wanted, shown

_OPTIONS = (
    *("--ignore-scripts", "--install-links", "--no-audit", "--no-fund", "--no-update-notifier"),
    *("--global=false", "--include=dev", "--include=optional", "--color=false"),
    *("--save", "--package-lock", "--lockfile-version=3", "--omit-lockfile-registry-resolved=false"),
)
# Yarn, pnpm and `--legacy-peer-deps` accept peers that conflict, and a Mac accepts `fsevents`.
_CAN_BE_FORCED = ("code ERESOLVE", "code EBADPLATFORM")
_LEFT_BY_MAKE = ("obj", "obj.target", ".deps")


def install_trusted(installation: Installation, specs: Sequence[str]) -> None:
    """Install an author's packages, which may be paths or URLs."""
    packages = _install(installation, specs, {}, ", ".join(specs), {})
    addresses = [each.get("resolved", "") for each in packages.values() if not each.get("inBundle")]
    scoped = [each for each in specs if each.startswith("@")]  # npm's own registry has private ones of these.
    installation.note_origins([*addresses, *scoped], "https://registry.npmjs.org/")


def install(installation: Installation, wanted: Wanted) -> list[str]:
    """Install a submission's packages, and list them."""
    manifest: dict[str, dict[str, object]] = {"overrides": wanted.overrides}
    for name, versions in map(split_spec, wanted.specs):
        manifest.setdefault(wanted.groups.get(name, "dependencies"), {})[name] = versions
    write_tree(installation.bench, {**wanted.vendored, "locked.json": json.dumps(wanted.locked)})
    preload = json.dumps(str(SCRIPTS / "guard_npm.cjs"), ensure_ascii=False)
    guard = {"NODE_OPTIONS": f"{os.environ.get('NODE_OPTIONS', '')} --require {preload}"}
    packages = _install(installation, [], manifest, ", ".join(wanted.specs), guard)
    return sorted({_label(place, each) for place, each in packages.items()})


def is_satisfied(wanted: Wanted, shared: Path) -> bool:
    """Whether the packet's packages are all that is wanted. A part would not do: npm's find no others."""
    from semantic_version import NpmSpec, Version

    try:
        for name, versions in map(split_spec, wanted.specs):
            version = json.loads((shared / "node_modules" / name / "package.json").read_bytes())["version"]
            if Version(version) not in NpmSpec(versions) or wanted.locked.get(name, [version])[0] != version:
                return False
    except (OSError, ValueError, KeyError):
        return False
    return not wanted.overrides


def _install(
    installation: Installation,
    specs: Sequence[str],
    manifest: dict[str, dict[str, object]],
    names: str,
    guard: Mapping[str, str],
) -> dict[str, Any]:
    """What was installed, by its place."""
    if not (npm := find_program("npm")):
        raise InstallError(f"{names} cannot be installed: npm was not found.", "Install npm.")
    bench = installation.bench
    environment = {"PATH": f"{os.environ.get('PATH', '')}{os.pathsep}{npm.parent}", **guard}
    command = [str(npm), "install", *_OPTIONS]
    while True:
        (bench / "package.json").write_text(json.dumps(manifest))
        if not (failure := installation.run([*command, "--", *specs], bench, environment)):
            break
        error = explain(failure, names, "the registry does not have it")
        if "--force" not in command and any(code in failure for code in _CAN_BE_FORCED):
            command.append("--force")
        elif isinstance(error, DeclarationError) and (tools := manifest.pop("devDependencies", None)):
            # The work may run without the one that cannot be had. npm passes over such an optional one.
            manifest.setdefault("optionalDependencies", {}).update(tools)
        else:
            raise error
    locked = json.loads((bench / "package-lock.json").read_bytes())["packages"]
    packages = {place: each for place, each in locked.items() if place and (bench / place).is_dir()}
    if (modules := bench / "node_modules").is_dir():
        remove(modules / ".package-lock.json")  # It holds the registry's address.
        _run_scripts(installation, packages)
        modules.rename(installation.folder / "node_modules")
    return packages


def _run_scripts(installation: Installation, packages: Mapping[str, Any]) -> None:
    """A script may fail for want of a network. That stops nothing, unless a needed addon is left unbuilt."""
    bench = installation.bench
    needed = {
        place for place, each in packages.items() if not each.keys() & {"optional", "dev", "devOptional"}
    }
    addons = {place for place in packages if _must_compile(bench / place)}
    if not (due := sorted(addons | {place for place in needed if packages[place].get("hasInstallScript")})):
        return
    runtime = find_runtime("any")  # node-gyp is written in Python.
    node = runtime.interpreter("node") or find_runtime("node")
    sandbox = installation.sandbox(runtime)
    prefix = node.executable.parent.parent
    compiling = {
        "npm_config_nodedir": str(prefix),
        "CPATH": str(prefix / "include"),  # conda keeps the headers of libuv beside Node's.
        "npm_config_build_from_source": "true",
        "JOBS": "4",
        **dict.fromkeys(("CFLAGS", "CXXFLAGS"), "-O1"),  # SQLite takes minutes at node-gyp's own level.
    }
    # npm's own node-gyp suits this Node and Python, where an old one that a package brings may not.
    for link in list(bench.glob("node_modules/**/.bin/node-gyp")):
        link.unlink()
    with sandbox.folder({"package.json": (bench / "package.json").read_bytes()}) as folder:
        shutil.move(bench / "node_modules", folder.root / "work")
        for place in due:
            package = _label(place, packages[place])
            if place in addons:
                log.info("Building %s from its source, in the sandbox.", printable(package))
            command = ["npm", "rebuild", "--foreground-scripts", "--no-bin-links", f"./{place}"]
            failure = installation.build(sandbox, folder, command, compiling if place in addons else {})
            if failure and place in needed:
                if place in addons:
                    raise build_failure(package, node, failure)
                installation.unfinished.append(package)
        if not folder.keep(bench / "built"):
            raise installation.bounds.too_large
    if (modules := bench / "built/node_modules").is_symlink() or not modules.is_dir():
        raise refusal(package, "an install script removed the packages")
    _remove_outward_links(modules.rename(bench / "node_modules").resolve())
    for place, name in itertools.product(addons, _LEFT_BY_MAKE):
        for left in list((bench / place).glob(f"build*/Release/{name}")):
            remove(left)


def _must_compile(package: Path) -> bool:
    return (package / "binding.gyp").exists() and not any(package.rglob("*.node"))


def _remove_outward_links(modules: Path) -> None:
    for _, entry in list(walk(modules, lambda name: False)):
        if entry.is_symlink() and not Path(os.path.realpath(entry)).is_relative_to(modules):
            Path(entry).unlink()


def caveat_on(unfinished: Sequence[str]) -> str:
    return (
        f"The install script of {shown(unfinished[0])} failed, perhaps for want of a network."
        if unfinished
        else ""
    )


def _label(place: str, package: Mapping[str, str]) -> str:
    return f"{package.get('name') or place.rpartition('node_modules/')[2]}@{package.get('version', '')}"
