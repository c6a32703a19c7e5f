"""The rules for `start = "any"`, in their order."""

import posixpath
import re
import shlex
import tomllib
from collections.abc import Callable, Iterator
from dataclasses import replace

from reviewkit.graders.entry import Start
from reviewkit.prepare.dependencies.wanted import MALFORMED
from reviewkit.prepare.starting.dockerfile import DOCKERFILE, dockerfiles
from reviewkit.prepare.starting.project import (
    MANIFESTS,
    Project,
    folders_above,
    in_turn,
    starts_a_container,
    without_sample_input,
)
from reviewkit.prepare.starting.python import python_apps

_MOST_LISTED = 8
# These serve a page for a browser. Graded as the service, one would answer everything wrongly.
_FRONT_END = re.compile(
    r"\b(?:react-scripts|ng serve|vue-cli-service|webpack[ -](?:serve|dev)|vite(?![\w-]))"
    r"|^(?:npx )?(?:serve|(?:http|live|lite)-server|parcel)\b"
)
_GO_MAIN = re.compile(r"(?ms)^package main\b.*func main\(")


def _run_scripts(project: Project) -> Iterator[Start]:
    for name in project.named(r"run\.sh"):
        folder = posixpath.dirname(name)
        is_a_helper = posixpath.basename(folder) in ("scripts", "bin")
        if not (is_a_helper or project.is_untouched(name) or starts_a_container(project.text(name))):
            has_build = project.has(folder, "build.sh")
            has_build &= not starts_a_container(project.text(posixpath.join(folder, "build.sh")))
            is_compiled = project.runs_compiled_typescript(folder, script := project.text(name))
            build = "sh build.sh" if has_build else project.npm_build(folder, script) * is_compiled
            yield Start(source=name, line="sh run.sh", build=build, folder=folder)


def _procfiles(project: Project) -> Iterator[Start]:
    for name in project.named("Procfile"):
        folder = posixpath.dirname(name)
        lines = dict(re.findall(r"^([\w-]+): *(\S.*?)\s*$", project.text(name), re.MULTILINE))
        release = lines.pop("release", "") or project.migration(folder)
        for line in [lines["web"]] if "web" in lines else lines.values():
            build = in_turn(project.npm_build(folder, line), release)
            yield Start(source=name, line=without_sample_input(line), build=build, folder=folder)


def _node_packages(project: Project) -> Iterator[Start]:
    for name in project.named(r"package\.json"):
        folder = posixpath.dirname(name)
        script = project.scripts(folder).get("start", "node server.js" * project.has(folder, "server.js"))
        has_page = any(_holds(folder, page) for page in project.named(r"index\.html"))
        if script and not ((has_page and _FRONT_END.search(script)) or starts_a_container(script)):
            yield project.npm_start(name, folder, "start", "npm start --silent --")


def _node_programs(project: Project) -> Iterator[Start]:
    """`npm init` names a `main` for every project, so that has to be seen to serve or read its input."""
    for name in project.named(r"package\.json"):
        folder = posixpath.dirname(name)
        main = posixpath.normpath(project.package(folder, "main").get("main", "index.js"))
        acts = re.search(r"\.listen\(|\bstdin\b|readFileSync\(0", project.text(posixpath.join(folder, main)))
        for path in project.package(folder, "bin").values() or [main] * bool(acts):
            line = shlex.join(["node", posixpath.normpath(path)])
            yield Start(source=name, line=line, build=project.npm_build(folder, line), folder=folder)


def _go_packages(project: Project) -> Iterator[Start]:
    """Of several, those that a Dockerfile builds."""
    texts = {name: project.text(name) for name in project.named(r".*(?<!_test)\.go")}
    mains = [name for name, text in texts.items() if _GO_MAIN.search(text) and "go:build ignore" not in text]
    recipes = "\n".join(map(project.text, project.named(DOCKERFILE))).replace("\\\n", " ")
    builds = " ".join(re.findall(r"\bgo\W+(?:build|install|run)\b[^&;\n]*", recipes))
    named = set(map(posixpath.normpath, re.findall(r"[\w./-]+", re.sub(r" -o +\S+", "", builds))))
    for name in [name for name in mains if named & {name, posixpath.dirname(name) or "."}] or mains:
        module = next((each for each in folders_above(name) if project.has(each, "go.mod")), None)
        folder = posixpath.dirname(name) if module is None else module
        package = "./" + posixpath.dirname(name).removeprefix(folder).strip("/")
        build = f"{'GO111MODULE=off ' * (module is None)}go build -o .main {shlex.quote(package)}"
        yield Start(source=name, line="./.main", build=build, folder=folder)


def _cargo_packages(project: Project) -> Iterator[Start]:
    for name in project.named(r"Cargo\.toml"):
        folder = posixpath.dirname(name)
        inside = "\n".join(posixpath.relpath(each, folder or ".") for each in project.named(r".*\.rs"))
        try:
            crate = tomllib.loads(project.text(name))
            package, listed = crate["package"], crate.get("bin", [])
            is_renamed = any("./src/main.rs".endswith(each.get("path", "?")) for each in listed)
            own = [package] * (project.has(folder, "src/main.rs") and not is_renamed)
            binaries = [str(each["name"]) for each in own + listed]
            binaries = [str(package["default-run"])] if "default-run" in package else binaries
            binaries = binaries or re.findall(r"(?m)^src/bin/([\w-]+)(?:/main)?\.rs$", inside)
        except MALFORMED:
            continue
        for binary in binaries:
            line, build = shlex.quote(f"target/release/{binary}"), "cargo build --release --target-dir target"
            yield Start(source=name, line=line, build=build, folder=folder)


RULES: tuple[Callable[[Project], Iterator[Start]], ...] = (
    _run_scripts,
    dockerfiles,
    _procfiles,
    _node_packages,
    python_apps,
    _go_packages,
    _cargo_packages,
)


def find_start(project: Project, within: str = "") -> Start | str:
    """How the work starts or, if that is not evident, what was found. `within` leaves other folders out."""
    if within:
        project = replace(project, files={n: data for n, data in project.files.items() if _holds(within, n)})
    answers = [found for rule in RULES if (found := list(dict.fromkeys(rule(project))))]
    if not answers and (last_resort := list(dict.fromkeys(_node_programs(project)))):
        answers = [last_resort]
    if not answers:
        clues = [*project.named(rf"{MANIFESTS}|{DOCKERFILE}|Makefile|pom\.xml|build\.gradle.*|.*\.csproj")]
        scripts = [*project.scripts(min(map(posixpath.dirname, clues), key=len, default=""))]
        also = f" Its scripts are {_listed(scripts)}." if scripts else ""
        return f"Nothing says how it starts. It has {_listed(clues or list(project.files))}.{also}"
    everything = [start for found in answers for start in found]
    # Folders side by side may be a service and its front end, and only a person can tell which is which.
    top = min(map(_home, everything), key=len)
    if all(_holds(top, _home(start)) for start in everything):
        first = next(found for found in answers if any(_home(start) == top for start in found))
        everything = [start for start in first if _home(start) == top]
        if len(everything) == 1:
            return everything[0]
    return f"It could start in several ways: {_listed(list(map(str, everything)), '; ')}."


def _home(start: Start) -> str:
    """The project that a start speaks for. A Dockerfile at the top may run a folder further down."""
    return min(start.folder, posixpath.dirname(start.source), key=len)


def _holds(folder: str, path: str) -> bool:
    return not folder or f"{path}/".startswith(f"{folder}/")


def _listed(things: list[str], separator: str = ", ") -> str:
    return separator.join([*things[:_MOST_LISTED], *["and more"] * (len(things) > _MOST_LISTED)])
