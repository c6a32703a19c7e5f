"""A packet's sealed/checks.py, loaded."""

import ast
import functools
import inspect
import sys
import traceback
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

from reviewkit.errors import PacketError, ReviewkitError
from reviewkit.graders.findings import Sentence
from reviewkit.pins import digest_bytes


class ChecksFile:
    """The author's functions: one for each automatic check, `draw`, and perhaps `setup` and `live`."""

    def __init__(self, path: Path, source: bytes) -> None:
        self.path = path
        self._module = ModuleType(f"reviewkit_checks_{digest_bytes(source)[:12]}")
        self._module.__file__ = str(path)
        sys.modules[self._module.__name__] = self._module  # Dataclasses look their module up.
        try:
            self._tree = ast.parse(source, str(path))
            exec(compile(self._tree, str(path), "exec", dont_inherit=True), vars(self._module))
        except Exception as error:
            raise self.blame(error, "could not be loaded") from None
        constants = (node.value for node in ast.walk(self._tree) if isinstance(node, ast.Constant))
        self.literals = frozenset(value for value in constants if isinstance(value, str))

    def function(self, name: str) -> Callable[..., Any] | None:
        found = getattr(self._module, name, None)
        return found if callable(found) else None

    def claim(self, name: str) -> str:
        """The first paragraph of a function's docstring."""
        found = self.function(name)
        return " ".join(((found and inspect.getdoc(found)) or "").split("\n\n")[0].split())

    def is_fixed(self, reason: object) -> bool:
        """Whether a reason was written out beforehand, and so cannot carry anything from a run."""
        return isinstance(reason, Sentence) or (isinstance(reason, str) and reason in self.literals)

    def definition(self, name: str) -> list[str]:
        """The code of a function and of everything in the file that it uses, less comments and layout."""
        statements: dict[str, list[ast.stmt]] = {}
        for statement in self._tree.body:
            if isinstance(statement, ast.FunctionDef | ast.ClassDef):
                statements.setdefault(statement.name, []).append(statement)
            else:
                for node in ast.walk(statement):
                    if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
                        statements.setdefault(node.id, []).append(statement)
        code, pending = [], [name, "setup"]
        while pending:
            for statement in statements.pop(pending.pop(), []):
                code.append(ast.unparse(statement))
                pending += [node.id for node in ast.walk(statement) if isinstance(node, ast.Name)]
        return sorted(code)

    def line_of(self, error: BaseException) -> int | None:
        frames = [
            frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(self.path)
        ]
        return frames[-1].lineno if frames else getattr(error, "lineno", None)

    def blame(self, error: Exception, what: str) -> ReviewkitError:
        """An error for the packet's author."""
        if isinstance(error, ReviewkitError):
            return error
        cause = f"{self.path}, line {self.line_of(error)}, {what}: {type(error).__name__}: {error}."
        return PacketError(cause, "Correct it and try again.")


cached_checks_file = functools.lru_cache(maxsize=16)(ChecksFile)
