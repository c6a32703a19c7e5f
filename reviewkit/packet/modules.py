"""Importing the Python files of a packet's sealed/ folder."""

import ast
import builtins
import importlib
import sys
from collections.abc import Iterator, Sequence
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import Any

from reviewkit.files import Tree
from reviewkit.pins import digest_json, digest_tree


class SealedModules:
    """Imports modules from the bytes that were hashed, never from disk.

    They live in a package of their own, so two packets may each have a `helpers.py`.
    """

    def __init__(self, folder: Path, files: Tree) -> None:
        self._folder, self._files = folder, files
        self._package = f"reviewkit_sealed_{digest_json([str(folder), digest_tree(files)])[:16]}"
        self.paths = {
            path.removesuffix(".py").removesuffix("/__init__").replace("/", "."): path
            for path in files
            if path.endswith(".py")
        }
        # As in Python, a folder without an __init__.py does not hide a library of its name.
        folders = {parent for name in self.paths for parent in _lineage(name)} - self.paths.keys()
        self._names = self.paths.keys() | (folders - {*sys.stdlib_module_names, "reviewkit"})
        self._builtins = vars(builtins) | {"__import__": self._import}
        for name in [name for name in sys.modules.copy() if name.startswith(self._package)]:
            del sys.modules[name]
        sys.meta_path[:] = [
            self,
            *(each for each in sys.meta_path if self._package != getattr(each, "_package", None)),
        ]

    def load(self, name: str) -> ModuleType:
        return importlib.import_module(f"{self._package}.{name}")

    def parse(self, name: str) -> ast.Module:
        """The syntax of a module. One that has no file is empty."""
        path = self.paths.get(name, "")
        return ast.parse(self._files.get(path, b""), str(self._folder / path))

    def imported_by(self, code: ast.AST, importer: str) -> dict[str, ast.Module]:
        """The sealed modules that some code of the module `importer` imports, and those that they import."""
        found: dict[str, ast.Module] = {}
        pending = [(code, importer)]
        while pending:
            for name in self._imports(*pending.pop()):
                if name not in found:
                    found[name] = self.parse(name)
                    pending.append((found[name], name))
        return found

    def _imports(self, code: ast.AST, importer: str) -> Iterator[str]:
        package = self.paths[importer].split("/")[:-1]
        for node in ast.walk(code):
            if isinstance(node, ast.Import | ast.ImportFrom):
                base = []
                if isinstance(node, ast.ImportFrom):
                    base = package[: len(package) + 1 - node.level] if node.level else []
                    base += [node.module] if node.module else []
                for alias in node.names:
                    yield from (
                        name for name in _lineage(".".join([*base, alias.name])) if name in self.paths
                    )

    def _import(
        self, name: str, globals: Any = None, locals: Any = None, fromlist: Sequence[str] = (), level: int = 0
    ) -> ModuleType:
        top = name.partition(".")[0]
        if level or top not in self._names:
            return __import__(name, globals, locals, fromlist, level)
        module = __import__(f"{self._package}.{name}", fromlist=fromlist)
        return module if fromlist else self.load(top)

    # The rest is the protocol of Python's finders and loaders.

    def find_spec(self, fullname: str, path: object = None, target: object = None) -> ModuleSpec | None:
        package, _, name = fullname.partition(".")
        if package != self._package or (name and name not in self._names):
            return None
        file = self.paths.get(name)
        is_package = file is None or file.endswith("/__init__.py")
        return ModuleSpec(fullname, self, is_package=is_package)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        name = module.__name__.partition(".")[2]
        if name in self.paths:
            file = str(self._folder / self.paths[name])
            vars(module).update(__file__=file, __builtins__=self._builtins)
            exec(compile(self.parse(name), file, "exec", dont_inherit=True), vars(module))


def _lineage(name: str) -> list[str]:
    """`a`, `a.b` and `a.b.c`, for `a.b.c`."""
    parts = name.split(".")
    return [".".join(parts[:end]) for end in range(1, len(parts) + 1)]
