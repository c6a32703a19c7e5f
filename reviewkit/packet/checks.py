"""A packet's sealed/checks.py, loaded."""

import ast
import functools
import inspect
import threading
import traceback
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from reviewkit.errors import PacketError, ReviewkitError
from reviewkit.files import Tree
from reviewkit.graders.findings import Sentence
from reviewkit.packet.modules import SealedModules


@dataclass(frozen=True)
class Code:
    """The part of the author's code that one check runs."""

    statements: list[str]
    """Without comments and layout."""
    literals: frozenset[str]
    finds_own_folder: bool
    """Whether it uses `__file__`, and so may read any sealed file."""


class ChecksFile:
    """The author's functions: one for each automatic check, `draw`, and perhaps `setup` and `live`."""

    def __init__(self, folder: Path, files: Tree) -> None:
        self.path = folder / "checks.py"
        self._modules = SealedModules(folder, {"checks.py": b""} | files)
        try:
            self._tree = self._modules.parse("checks")
            beside = self._modules.imported_by(self._tree, "checks")
            self._module = self._modules.load("checks")
        except Exception as error:
            raise self.blame(error, "could not be loaded") from None
        self.literals = _literals([self._tree, *beside.values()])
        self.imported_files = {self._modules.paths[name] for name in ["checks", *beside]}

    def function(self, name: str) -> Callable[..., Any] | None:
        found = getattr(self._module, name, None)
        return found if callable(found) else None

    def globals(self) -> list[object]:
        return list(vars(self._module).values())

    def claim(self, name: str) -> str:
        """The first paragraph of a function's docstring."""
        found = self.function(name)
        return " ".join(((found and inspect.getdoc(found)) or "").split("\n\n")[0].split())

    def is_fixed(self, reason: object) -> bool:
        """Whether a reason was written out beforehand, and so cannot carry anything from a run."""
        return isinstance(reason, Sentence) or (isinstance(reason, str) and reason in self.literals)

    def code_of(self, name: str) -> Code:
        """A function and `setup`, all that they use in checks.py, and the sealed modules that they use."""
        binders: dict[str, list[ast.stmt]] = {}
        for statement in self._tree.body:
            for bound in _names_bound(statement):
                binders.setdefault(bound, []).append(statement)
        used: list[ast.AST] = []
        modules: dict[str, ast.Module] = {}
        pending = [name, "setup", "*"]
        while pending:
            for statement in binders.pop(pending.pop(), []):
                modules |= self._modules.imported_by(statement, "checks")
                if not isinstance(statement, ast.Import | ast.ImportFrom):
                    used.append(statement)
                    pending += _names(statement)
        used += modules.values()
        finds_own_folder = any("__file__" in _names(each) for each in used)
        return Code(sorted(map(ast.unparse, used)), _literals(used), finds_own_folder)

    def place_of(self, error: BaseException) -> str:
        """Where in the author's code an error arose, as `checks.py, line 7`."""
        places = [(frame.filename, frame.lineno) for frame in traceback.extract_tb(error.__traceback__)]
        if isinstance(error, SyntaxError):
            places.append((error.filename or "", error.lineno))
        folder = self.path.parent
        for file, line in reversed(places):
            if Path(file).is_relative_to(folder):
                return f"{Path(file).relative_to(folder).as_posix()}, line {line}"
        return self.path.name

    def blame(self, error: Exception, what: str) -> ReviewkitError:
        """An error for the packet's author."""
        if isinstance(error, ReviewkitError):
            return error
        cause = f"{self.path.parent / self.place_of(error)}, {what}: {type(error).__name__}: {error}."
        return PacketError(cause, "Correct it and try again.")


_loading = threading.RLock()


def load_checks_file(folder: Path, files: Tree) -> ChecksFile:
    """Loaded once a process, and again when any sealed file changes, since loading may read it."""
    with _loading:  # A second load would take the modules away from the first.
        return _load_once(folder, tuple(files.items()))


def unload_checks_files() -> None:
    """Let nothing that the checks kept in their modules reach the next candidate."""
    _load_once.cache_clear()


@functools.lru_cache(maxsize=16)
def _load_once(folder: Path, files: tuple[tuple[str, bytes], ...]) -> ChecksFile:
    return ChecksFile(folder, dict(files))


def _literals(trees: Iterable[ast.AST]) -> frozenset[str]:
    constants = (node.value for tree in trees for node in ast.walk(tree) if isinstance(node, ast.Constant))
    return frozenset(value for value in constants if isinstance(value, str))


def _names(tree: ast.AST) -> list[str]:
    return [node.id for node in ast.walk(tree) if isinstance(node, ast.Name)]


def _names_bound(statement: ast.stmt) -> list[str]:
    if isinstance(statement, ast.FunctionDef | ast.ClassDef):
        return [statement.name]
    return [
        node.id if isinstance(node, ast.Name) else node.asname or node.name.partition(".")[0]
        for node in ast.walk(statement)
        if isinstance(node, ast.alias) or (isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store))
    ]
