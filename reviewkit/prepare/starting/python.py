"""The evident app of a Python project."""

import ast
import functools
import posixpath
import re
import shlex
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from types import UnionType

from reviewkit.graders.entry import Start
from reviewkit.prepare.starting.project import TEMPLATE, Project, folders_above

_UVICORN = "python -m uvicorn {module}:{name}{factory} --port $PORT"
_SERVERS = {
    "Flask": "python -m flask --app {module}:{name} run --port $PORT",
    **dict.fromkeys(("FastAPI", "Starlette", "Litestar", "Quart"), _UVICORN),
}
_SERVING_CALL = re.compile(
    r"(?!subprocess\.|asyncio\.)(?:.*\.)?(?:run|serve|run_app|run_simple|serve_forever)"
)
_SERVES = re.compile(r"http|socket|wsgi|corn|bottle|tornado|cherrypy|waitress|sanic|falcon|connexion|server")
_OTHER_SOURCE = r"(?!\.|.*\.config\.).*\.(?:go|rs|c|cc|cpp|java|kt|scala|cs|rb|php|swift|hs|exs?|[cm]?[jt]s)"
_HELPERS = r"(?:^|/)(?:scripts?|tools?|utils?|hack|bench|data)(?:/|$)"
_PAGES = r"(?:^|/)(?:static|public|templates|assets|front-?end|client|ui|web|htmlcov)/"
_DATA_PATH = re.compile(r"""["']([\w./-]+\.(?!py\b)\w+)["']""")
_NOT_TESTS = r"(?!test_|tests?\.py|conftest\.py|setup\.py|.*_tests?\.py).*\.py"


@dataclass(frozen=True, eq=False)
class _Module:
    path: str
    tree: ast.Module

    @property
    def is_script(self) -> bool:
        return any(
            isinstance(node, ast.If) and "__main__" in ast.unparse(node.test) for node in self.tree.body
        )

    @property
    def acts(self) -> bool:
        """Whether running the file does more than define things."""
        doing = ast.Expr | ast.If | ast.For | ast.While | ast.With | ast.Try | ast.Raise
        assigned = (
            name for node in self.tree.body if isinstance(node, ast.Assign) for name in _calls_in(node)
        )
        reads = any(re.match(r"input$|sys\.stdin\.", name) for name in assigned)
        return reads or any(isinstance(node, doing) and _calls_in(node) for node in self.tree.body)

    @property
    def serves_itself(self) -> bool:
        """Whether running the file starts a server."""
        run = self.tree.body if self.is_script else [n for n in self.tree.body if isinstance(n, ast.Expr)]
        return any(_SERVING_CALL.fullmatch(name) for node in run for name in _calls_in(node))

    @functools.cached_property
    def imports(self) -> set[str]:
        """Dotted names. A relative one starts with a dot, and a server's "module:app" counts too."""
        names = set()
        for node in ast.walk(self.tree):
            if isinstance(node, ast.Import):
                names |= {each.name for each in node.names}
            elif isinstance(node, ast.ImportFrom):
                source = "." * node.level + (node.module or "")
                names |= {source, *(f"{source}.{each.name}" for each in node.names)}
            elif isinstance(node, ast.Constant) and re.fullmatch(r"[\w.]+:[a-z_]+", str(node.value)):
                names.add(str(node.value).partition(":")[0])
        return names

    def uses(self, other: "_Module") -> bool:
        return other is not self and other.is_among(self.imports)

    def is_among(self, imports: set[str]) -> bool:
        dotted = "." + self.path.removesuffix(".py").removesuffix("/__init__").replace("/", ".")
        return any(dotted.endswith("." + name.lstrip(".")) for name in imports)


def python_apps(project: Project) -> Iterator[Start]:
    """Those of the first kind that the project has."""
    modules = [_parse(project, name) for name in project.named(_NOT_TESTS)]
    kinds = (
        _django(project),
        _web_apps(project, modules),
        _console_scripts(project),
        _scripts(project, modules),
    )
    return iter(next(filter(None, map(list, kinds)), []))


def _scripts(project: Project, modules: list[_Module]) -> Iterator[Start]:
    texts = {each: project.text(each.path) for each in modules if not project.is_untouched(each.path)}
    own = [each for each, text in texts.items() if not TEMPLATE.search(text)]
    imported = {name for each in own for name in each.imports}
    unused = [each for each in own if not each.is_among(imported)]
    scripts = [each for each in own if each.is_script or (each in unused and each.acts)]
    mains = [each for each in modules if re.search(r"(^|/)(__)?main(__)?\.py$", each.path)]
    # A main.py gives way to a script if it is only a library, or a stub that leads nowhere.
    leading = [each for each in mains if each.acts and (each in own or any(map(each.uses, own)))]
    servers = [each for each in scripts if each.serves_itself and any(map(_SERVES.search, each.imports))]
    others = [name for name in project.named(_OTHER_SOURCE) if not re.search(f"{_HELPERS}|{_PAGES}", name)]
    mixed = {folder for name in others if not project.is_untouched(name) for folder in folders_above(name)}
    for each in leading or servers or scripts or mains or unused:
        # Beside work in another language, a script most likely makes inputs or draws a chart.
        if each in mains + servers or re.split(_HELPERS, posixpath.dirname(each.path))[0] not in mixed:
            yield _as_script(project, each)


def _parse(project: Project, name: str) -> _Module:
    with warnings.catch_warnings(action="ignore"):
        try:
            return _Module(name, ast.parse(project.text(name)))
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            return _Module(
                name, ast.parse("fail()")
            )  # It may be the app, and running it will show the error.


def _calls_in(node: ast.AST) -> list[str]:
    return [ast.unparse(each.func) for each in ast.walk(node) if isinstance(each, ast.Call)]


def _django(project: Project) -> Iterator[Start]:
    for name in project.named(r"manage\.py"):
        if build := project.migration(posixpath.dirname(name)):
            line = "python manage.py runserver --noreload $PORT"
            yield Start(source=name, line=line, build=build, folder=posixpath.dirname(name))


def _web_apps(project: Project, modules: list[_Module]) -> Iterator[Start]:
    """The modules that make or serve an app, less those that another of them builds on."""

    def server_of(node: ast.AST, makers: dict[str, str]) -> str | None:
        called = (name.rpartition(".")[2] for name in _calls_in(node))
        return next((makers[name] for name in called if name in makers), None)

    def made(kinds: type | UnionType, makers: dict[str, str]) -> dict[_Module, tuple[str, str]]:
        """A usual name wins over a later one, which may be a mounted app or one for tests."""
        found = [
            (each, (getattr(node, "name", "") or re.split("[ :]", ast.unparse(node))[0], server))
            for each in modules
            for node in each.tree.body
            if isinstance(node, kinds) and (server := server_of(node, makers))
        ]
        return dict(sorted(found, key=lambda each: each[1][0] in ("app", "application", "create_app")))

    factories = made(ast.FunctionDef, _SERVERS)
    objects = made(ast.Assign | ast.AnnAssign, _SERVERS | dict(factories.values()))
    apps = factories | objects
    found = [
        each
        for each in modules
        if each in apps or (each.serves_itself and any(each.uses(app) for app in apps))
    ]
    outermost = [each for each in found if not any(other.uses(each) for other in found)] or found
    # A run.py and a wsgi.py are two doors to one app.
    is_one_app = sum(bool(server_of(each.tree, _SERVERS)) for each in outermost) <= 1
    for each in [each for each in outermost if is_one_app and each.serves_itself] or outermost:
        if each.serves_itself:
            yield _as_script(project, each)
        else:
            name, server = apps[each]
            yield _start(project, each, server, name=name, factory=" --factory" * (each not in objects))


def _console_scripts(project: Project) -> Iterator[Start]:
    manifests = {posixpath.dirname(name): name for name in project.named(r"pyproject\.toml|setup\.py")}
    for folder, name in manifests.items():
        for line in project.console_scripts(folder).values():
            yield Start(source=name, line=line, folder=folder, env={"PYTHONPATH": ".:src"})


def _as_script(project: Project, module: _Module) -> Start:
    beside = _import_root(project, module) == posixpath.dirname(module.path)
    return _start(project, module, "python {path}" if beside else "python -m {module}")


def _start(project: Project, module: _Module, line: str, **words: str) -> Start:
    root = _import_root(project, module)
    home = project.home_of(module.path)
    is_run_in_root = home is None or len(root) < len(home) or _opens_files_from(project, root, home)
    folder = root if is_run_in_root else home or ""
    dotted = posixpath.relpath(module.path, root or ".").removesuffix(".py").removesuffix("/__init__")
    path = posixpath.relpath(module.path, folder or ".")
    line = line.format(module=shlex.quote(dotted.replace("/", ".")), path=shlex.quote(path), **words)
    search_path = dict.fromkeys([posixpath.relpath(root or ".", folder or "."), "."])
    return Start(source=module.path, line=line, folder=folder, env={"PYTHONPATH": ":".join(search_path)})


def _opens_files_from(project: Project, folder: str, other: str) -> bool:
    """Whether the code names data by paths that lead to it from one folder, and none from the other."""
    texts = (text for text in map(project.text, project.named(_NOT_TESTS)) if "__file__" not in text)
    paths = {path for text in texts for path in _DATA_PATH.findall(text)}
    here, there = (
        {each for each in paths if posixpath.normpath(posixpath.join(top, each)) in project.files}
        for top in (folder, other)
    )
    return there < here


def _import_root(project: Project, module: _Module) -> str:
    """The folder that its author ran it from, going by what it imports."""
    folders, imports = folders_above(module.path), module.imports
    if module.path.endswith("/__init__.py") or any(name.startswith(".") for name in imports):
        folders = folders[1:] or folders

    def found_from(folder: str) -> int:
        paths = {name.replace(".", "/") for name in imports if not name.startswith(".")}
        return sum(project.has(folder, f"{path}.py") or project.has(folder, f"{path}/") for path in paths)

    return max(folders, key=found_from)
