"""A Dockerfile as a way to start: its image or, where none may be built, the command that it ends with."""

import io
import json
import posixpath
import re
import shlex
from collections.abc import Iterator

from reviewkit.graders.entry import Start
from reviewkit.prepare.starting.project import (
    MANIFESTS,
    Project,
    as_the_work,
    folders_above,
    in_turn,
    without_sample_input,
)

DOCKERFILE = r"(?i:(?:docker|container)file(?:\.(?!md$|dockerignore$)[\w-]+)*|[\w.-]+\.dockerfile)"

_RUNS_THE_REST = re.compile(
    r"^(?:exec |(?:poetry|pipenv|uv|pdm) run (?:--[\w-]+ )*"
    r"|(?:\S*/)?(?:tini|dumb-init) (?:-- )?)+"
)
_FOR_ITS_AUTHOR = re.compile(r"(?i)(?:^|[/.])(?:dev|development|local|tests?|ci|lint)(?:\.[^/]*)?$")
_OF_THE_IMAGE = {"PATH", "HOME", "VIRTUAL_ENV", "PYTHONHOME", "NODE_PATH", "TMPDIR", "LANG", "LC_ALL"}
_OWN_NAMES = r'"(?:name|bin)" *: *(?:".*?"|\{[^}]*\})'
_SCRIPT = re.compile(r"[\w./-]+\.(?:py|[cm]?[jt]s|sh|jar)")
_SETS_UP = re.compile(
    r"(?!.*(?:\btest|\bsetup\.py))(?:flask|alembic|(?:python|node) (\S+\.(?:py|[cm]?js)))(?: .*)?"
)
_APP = re.compile(r"(?!localhost:)([A-Za-z_][\w.]*):[A-Za-z_]\w*(?:\(.*\))?")


def dockerfiles(project: Project) -> Iterator[Start]:
    names = list(project.named(DOCKERFILE))
    plain = [name for name in names if "." not in posixpath.basename(name)]
    for name in plain or [name for name in names if not _FOR_ITS_AUTHOR.search(name)] or names:
        folder = posixpath.dirname(name)
        # One that lies in a folder such as docker/ is for the project above it.
        is_apart = posixpath.basename(folder).lower() in ("docker", "deploy", "deployment", "build", "infra")
        home = posixpath.dirname(folder) if is_apart else folder
        if project.builds_images:
            yield Start(source=name, folder=home, is_image=True)
        elif suggested := _suggestion(project, name, home):
            yield suggested


def _suggestion(project: Project, name: str, home: str) -> Start | None:
    """The last stage's command, from the first folder in which everything that it names exists."""
    from dockerfile_parse import DockerfileParser

    try:
        parser = DockerfileParser(fileobj=io.BytesIO(project.text(name).encode()))
        steps = [(each["instruction"], each["value"]) for each in parser.structure]
        variables = dict(parser.envs)
        last = steps[max(n for n, (instruction, _) in enumerate(steps) if instruction == "FROM") :]
        stage = dict(last)
        workdir = stage.get("WORKDIR", "").rstrip("/")
        command = _command_line(stage.get("ENTRYPOINT", ""), stage.get("CMD", ""))
        line = _as_run_here(without_sample_input(command), workdir)
        program = line.partition(" ")[0]
        if script := project.console_scripts(home).get(program):  # Only some packets install the project.
            line, variables["PYTHONPATH"] = script + line.removeprefix(program), ".:src"
        words = shlex.split(line)
    except ValueError:
        return None
    env = {key: _relative(value, workdir) for key, value in variables.items() if key not in _OF_THE_IMAGE}
    # These two would compile in every run, and their own rules build once.
    if not words or words[0] in ("go", "cargo") or not _is_here(project, words[0]):
        return None
    scripts = (value for instruction, value in last if instruction == "RUN")
    runs = [_as_run_here(step.strip(), workdir) for each in scripts for step in each.split("&&")]
    copied = [
        word for instruction, value in steps if instruction in ("COPY", "ADD") for word in value.split()[:-1]
    ]
    inner = [posixpath.normpath(posixpath.join(home, word)) for word in copied if word.strip("./")]
    for folder in [home, *folders_above(name), *(each for each in inner if each not in project.files)]:
        if project.has(folder, ".") and all(
            any(project.has(folder, path) for path in paths) for paths in _needs(project, words, env, folder)
        ):
            if words[:3] == ["npm", "run", "--silent"] and words[4:] == ["--"]:
                start = project.npm_start(name, folder, words[3], line)
            else:
                build = project.npm_build(folder, line) if words[0] in ("npm", "node") else ""
                start = Start(source=name, line=line, build=build, folder=folder)
            build = in_turn(start.build, *_set_up(project, folder, runs, line))
            return start.replace(build=build, env=start.env | env)
    return None


def _set_up(project: Project, folder: str, runs: list[str], line: str) -> list[str]:
    """The steps that run the work's own code. Without them, a service may answer but lack its tables."""
    found = filter(None, map(_SETS_UP.fullmatch, runs))
    own = [each[0] for each in found if project.has(folder, each[1] or ".")]
    made = (word for step in runs if step.startswith("mkdir ") for word in step.split()[1:])
    own[:0] = [f"mkdir -p {word}" for word in made if re.fullmatch(r"(?:\./)?\w[\w./-]*", word)]
    return own if "migrate" in in_turn(line, *own) else [project.migration(folder), *own]


def _command_line(entrypoint: str, command: str) -> str:
    """As Docker joins them: an entry point in shell form takes no command."""
    first, rest = _words(entrypoint), _words(command)
    if first is None:
        return entrypoint
    if rest is None and not first:
        return command
    words = [*first, *(["sh", "-c", command] if rest is None else rest)]
    is_shell = len(words) == 3 and words[1] == "-c" and posixpath.basename(words[0]) in ("sh", "bash")
    return words[2] if is_shell else shlex.join(words)


def _words(value: str) -> list[str] | None:
    """None for the shell form."""
    try:
        words = json.loads(value or "[]")
    except ValueError:
        return None
    return list(map(str, words)) if isinstance(words, list) else None


def _as_run_here(line: str, workdir: str) -> str:
    line = as_the_work(_RUNS_THE_REST.sub("", _relative(line, workdir)))
    line = re.sub(r"^(?:\S*/bin/)?python[\d.]*(?= )", "python", line)
    line = re.sub(r"^(?:/\S*|\S*venv)/bin/(?=\w)", "", line)
    return re.sub(r"^(?:npm|yarn|pnpm) (?:run )?([\w:-]+)$", r"npm run --silent \1 --", line)


def _relative(text: str, workdir: str) -> str:
    return (
        re.sub(rf"(?<![\w./]){re.escape(workdir)}(?![\w.-])", ".", text) if workdir.startswith("/") else text
    )


def _is_here(project: Project, program: str) -> bool:
    """Whether the packet has a program, or the work declares it or holds it."""
    lists = (name for name in project.named(MANIFESTS) if not name.endswith(("go.mod", "Cargo.toml")))
    declared = re.sub(_OWN_NAMES, "", " ".join(map(project.text, lists)).lower())
    package = re.escape(program.lower().removesuffix("-serve"))
    is_declared = re.search(rf"(?<![\w/.-]){package}(?![\w/-])", declared)
    return program in project.programs or program.startswith("./") or bool(is_declared)


def _needs(project: Project, words: list[str], env: dict[str, str], folder: str) -> Iterator[list[str]]:
    """For each thing that a command names, the paths of which one must exist."""

    def module(dotted: str) -> list[str]:
        path = posixpath.join(*dotted.removesuffix(".py").split("."))
        roots = ["", *env.get("PYTHONPATH", "").split(":")]
        return [posixpath.join(root, path + suffix) for root in roots for suffix in (".py", "/")]

    if words[:3] == ["npm", "run", "--silent"] and words[3] not in project.scripts(folder):
        yield []
    if "flask" in words[:3] and not any(word.startswith(("--app", "-A")) for word in words):
        named = env.get("FLASK_APP", "").partition(":")[0]
        yield [named, *module(named)] if named else ["app.py", "app/", "wsgi.py", ".flaskenv"]
    is_compiled = project.has(folder, "tsconfig.json") and "start" not in project.scripts(folder)
    for before, word in zip(["", *words], words, strict=False):
        if before == "node" and is_compiled:
            continue
        if _SCRIPT.fullmatch(word) or word.startswith("./"):
            yield [word]
        elif before == "node" and not word.startswith("-"):
            yield [word, f"{word}.js"]
        elif (app := _APP.fullmatch(word)) and words[0] != "npm" and not {"--app-dir", "--chdir"} & {*words}:
            yield module(app[1])
        elif before == "-m" and not _is_here(project, word):
            yield module(word)
