"""A submission's files, as the rules for starting it see them."""

import functools
import itertools
import json
import posixpath
import re
import shlex
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import PurePosixPath

from reviewkit.files import Tree, decode
from reviewkit.graders.entry import Start
from reviewkit.prepare.dependencies.projects import read_project
from reviewkit.prepare.dependencies.wanted import MALFORMED

MANIFESTS = (
    r"requirements[\w.-]*\.txt|pyproject\.toml|setup\.py|setup\.cfg|Pipfile"
    r"|package\.json|go\.mod|Cargo\.toml"
)

TEMPLATE = re.compile(r"""print\("Hello from [\w-]+!"\)|print_hi\('PyCharm'\)""")  # Of uv and PyCharm.

_BESIDE_THE_WORK = re.compile(
    r"(?:^|/)(?:\.[^/]+|(?:__)?tests?(?:__)?|e2e|examples?|docs?|migrations|alembic|vendor|benchmarks?)/",
    re.I,
)
_BUILDS = re.compile(
    r"(?:npm|yarn|pnpm) (?:run )?(?:build|compile|clean|lint|test|install|ci|i|link)\b"
    r"|(?:npx )?(?:tsc|tsup|webpack|babel|esbuild|rollup|rimraf|nest build|prisma generate)(?: |$)"
)
_COMPILES = re.compile(r"\b(?:tsc|tsup|swc|webpack|babel|esbuild|rollup|make|(?:build|compile)(?![\w/]))\b")
_RUN_BY_NODE = re.compile(
    r"(?:cross-env |\w+=\S* )*node (?:(?:-r|--require|--import|--loader) \S+ |-\S+ )*([\w./][\w./-]*)"
)


@dataclass(frozen=True)
class Project:
    files: Tree
    handout: Tree
    programs: Collection[str]
    """The interpreters and tools that the packet gives every run."""
    builds_images: bool
    installs_dependencies: bool

    @functools.cached_property
    def _names(self) -> list[str]:
        return [name for name in self.files if not _BESIDE_THE_WORK.search(name)]

    def named(self, pattern: str) -> Iterator[str]:
        """The files whose own name matches, but for those among tests, examples and the like."""
        return (name for name in self._names if re.fullmatch(pattern, posixpath.basename(name)))

    def text(self, name: str) -> str:
        return decode(self.files.get(name, b""))

    def is_untouched(self, name: str) -> bool:
        """Whether it is a file of the hand-out, which may have been unpacked into a folder."""
        stubs = (data for stub, data in self.handout.items() if f"/{name}".endswith(f"/{stub}"))
        return any(self.text(name).split() == decode(data).split() for data in stubs)

    def has(self, folder: str, path: str) -> bool:
        """Whether a file or a folder is there."""
        place = posixpath.normpath(posixpath.join(folder, path))
        return place in self.files or place == "." or any(name.startswith(f"{place}/") for name in self.files)

    def home_of(self, name: str) -> str | None:
        """The nearest folder above a file that declares a project."""
        homes = {posixpath.dirname(each) for each in self.named(MANIFESTS)}
        return next((folder for folder in folders_above(name) if folder in homes), None)

    def package(self, folder: str, key: str) -> dict[str, str]:
        """A table of a folder's package.json. A lone string is given under `key`."""
        try:
            value = json.loads(self.text(posixpath.join(folder, "package.json")))[key]
            table = {key: value} if isinstance(value, str) else value
            return {name: line for name, line in table.items() if isinstance(line, str)}
        except MALFORMED:
            return {}

    def scripts(self, folder: str) -> dict[str, str]:
        return self.package(folder, "scripts")

    def console_scripts(self, folder: str) -> dict[str, str]:
        """By name, a line that runs each command which a Python project makes of its own modules."""
        try:
            points = read_project(self.files, folder).entry_points
        except MALFORMED:
            return {}
        section = points.partition("[console_scripts]")[2].partition("\n[")[0]
        return {
            name: shlex.join(["python", "-c", f"from {module} import {call}; raise SystemExit({call}())"])
            for name, module, call in re.findall(r"([\w.-]+) *= *([\w.]+):(\w+) *$", section, re.MULTILINE)
            for path in [module.replace(".", "/")]
            if any(self.has(folder, root + path + end) for root in ("", "src/") for end in ("", ".py"))
            and not TEMPLATE.search(self.text(posixpath.join(folder, "src", path, "__init__.py")))
        }

    def npm_start(self, source: str, folder: str, script: str, line: str) -> Start:
        """`line` runs the script. What that builds first is done once, so no run has its time or output."""
        scripts = self.scripts(folder)
        build = self.npm_build(folder, scripts.get(script, ""))
        steps = [step.strip() for step in scripts.get(script, "").split("&&")]
        first = [*itertools.takewhile(_BUILDS.match, steps[:-1])]
        before = [f"npm run pre{script}"] * (f"pre{script}" in scripts) + first
        last, steps[-1] = steps[-1], without_sample_input(steps[-1])
        if before or last != steps[-1]:
            line = " && ".join(steps[len(first) :]) or line
            build = in_turn(build, *(each for each in before if each != "npm link"))
        # npm would print its own lines among a program's.
        return Start(
            source=source, line=line, build=build, folder=folder, env={"npm_config_loglevel": "silent"}
        )

    def npm_build(self, folder: str, line: str) -> str:
        """What has to come before `line`."""
        scripts = self.scripts(folder)
        if "build" in scripts:
            return "" if starts_a_container(scripts["build"]) else "npm run build"
        # Some leave the compiler to their Dockerfile.
        started = _RUN_BY_NODE.match(line) or _RUN_BY_NODE.match(scripts.get("start", ""))
        path = started[1] if started else "."
        path = self.package(folder, "main").get("main", path) if started and path == "." else path
        is_there = self.has(folder, path) or self.has(folder, f"{path}.js")
        is_needed = not is_there or self.runs_compiled_typescript(folder, line)
        return "npx tsc" * (self.has(folder, "tsconfig.json") and is_needed)

    def runs_compiled_typescript(self, folder: str, script: str) -> bool:
        """Whether a script needs JavaScript that it does not build, and the compiler will be installed."""
        scripts = self.scripts(folder)
        called = re.findall(r"\b(?:npm|yarn|pnpm) (?:run |--silent )*([\w:-]+)", script)
        text = "\n".join([script, *(scripts.get(each + name, "") for name in called for each in ("pre", ""))])
        declared = self.package(folder, "dependencies") | self.package(folder, "devDependencies")
        if _COMPILES.search(text) or not (self.installs_dependencies and "typescript" in declared):
            return False
        typed = {PurePosixPath(name).stem for name in self.named(r".*\.[cm]?tsx?")}
        paths = re.findall(r"(?<![\w./-])[\w./-]+\.[cm]?js\b", text)
        return any(PurePosixPath(path).stem in typed and not self.has(folder, path) for path in paths)

    def migration(self, folder: str) -> str:
        """What makes a Django project's tables, also where its migrations were not sent."""
        if "django" not in self.text(posixpath.join(folder, "manage.py")):
            return ""
        has_models = any("models.Model" in self.text(name) for name in self.named(r".*\.py"))
        or_none = "" if has_models else " || true"  # It may have no database at all.
        return f"(python manage.py makemigrations --noinput; python manage.py migrate --run-syncdb{or_none})"


def in_turn(*lines: str) -> str:
    return " && ".join(dict.fromkeys(filter(None, lines)))


def folders_above(name: str) -> list[str]:
    """From the nearest to the root, which is the empty string."""
    return [str(folder) if folder.parts else "" for folder in PurePosixPath(name).parents]


def as_the_work(line: str) -> str:
    """A Dockerfile's command, less a request for help. Nothing, if it only opens a prompt or runs tests."""
    idle = r"(?:\S*/)?(?:(?:ba|a|z)?sh|python[\d.]*|node|irb|jshell|(?:tail -f|sleep) .*)"
    tests = r"(?:\S+ ){0,3}(?:\S*/)?(?:pytest|unittest|jest|vitest|mocha|tox|rspec)(?: .*)?"
    tasks = r"(?:\S*/)?(?:npm|yarn|pnpm|go|cargo|make|mvnw?|gradlew?|lein|dotnet|deno)(?: run)? test\b.*"
    wrapper = r"(?:\S*entrypoint\S* |(?:/bin/)?(?:ba)?sh -c ')?"
    is_other = re.fullmatch(f"{wrapper}(?:{idle}|{tests}|{tasks})", line.removesuffix("'"))
    return "" if is_other and not re.search("[&;]", line) else re.sub(r" (?:--help|-h)(?='?$)", "", line)


def without_sample_input(line: str) -> str:
    """One command, less the file that it is fed. Its author's sample would hide the input of every case."""
    command, file = r"([^&;|<]*[^&;|< ])", r"[\w./-]+"
    if in_shell := re.fullmatch(r"(\S*sh -c) '([^']*)'", line):
        return f"{in_shell[1]} '{without_sample_input(in_shell[2])}'"
    found = re.fullmatch(rf"{command} +< *{file}", line) or re.fullmatch(rf"cat {file} *\| *+{command}", line)
    return found[1] if found else line


def starts_a_container(script: str) -> bool:
    """Such a script can never work in a sandbox, and only points to the Dockerfile."""
    command = r"(?:docker|podman)(?:-compose +| +(?=build|run|compose))"
    return bool(re.search(rf"(?:^|[;&|(]) *(?:sudo +|exec +)?{command}", script, re.MULTILINE))
