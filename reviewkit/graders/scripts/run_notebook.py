"""Runs a notebook's cells in the sandbox, without Jupyter. Its magics have been turned into calls."""

from __future__ import annotations

import ast
import asyncio
import builtins
import contextlib
import importlib.util
import json
import linecache
import os
import re
import runpy
import shlex
import subprocess
import sys
import traceback
import types
from pathlib import Path
from typing import Any

UNKNOWN_MAGIC = 86
INSTALLS = re.compile(r"\b(?:pip3?|conda|mamba|uv|apt|apt-get)\b.*\binstall\b")


class Shell:
    """What `get_ipython()` gives: the magics that can change what a notebook computes."""

    def __init__(self, namespace: dict[str, Any]) -> None:
        self.namespace, self.loop = namespace, asyncio.new_event_loop()

    def run(self, code: str, name: str) -> None:
        linecache.cache[name] = (len(code), None, code.splitlines(keepends=True), name)
        compiled = compile(code, name, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)
        if (waiting := eval(compiled, self.namespace)) is not None:
            self.loop.run_until_complete(waiting)

    def system(self, line: str) -> None:
        print(*self.getoutput(line), sep="\n")

    def getoutput(self, line: str) -> list[str]:
        # There is no network, and the packages are there already.
        steps = ["true " if INSTALLS.search(step) else step for step in re.split(r"(&&|;)", line)]
        return subprocess.getoutput("".join(steps)).splitlines()

    def run_line_magic(self, name: str, line: str) -> Any:
        if name == "time":
            try:
                expression = compile(line, "%time", "eval")
            except SyntaxError:
                return self.run(line, "%time")
            return eval(expression, self.namespace)
        if name == "cd":
            os.chdir(line.strip("'\""))
        elif name == "env" and (setting := re.fullmatch(r"(\w+)[= ]\s*(.*)", line)):
            os.environ[setting[1]] = setting[2]
        elif name == "run":
            sys.argv = shlex.split(line)
            if sys.argv[0].startswith("-") or sys.argv[0].endswith(".ipynb"):
                sys.exit(UNKNOWN_MAGIC)
            with contextlib.suppress(SystemExit):  # It ends the script, and not the notebook.
                self.namespace.update(runpy.run_path(sys.argv[0], run_name="__main__"))
        elif name in ("mkdir", "cp", "mv", "rm"):
            self.system(f"{name} {line}")
        return None  # The rest, such as %matplotlib and %pip, change only what is shown or installed.

    def run_cell_magic(self, name: str, line: str, body: str) -> None:
        if name == "writefile":
            *options, path = shlex.split(line)
            with Path(path).open("a" if options else "w", encoding="utf-8") as file:
                file.write(body)
        elif name in ("bash", "sh"):
            subprocess.run([name, "-c", body], check=not INSTALLS.search(body))
        elif name not in ("html", "markdown", "latex", "javascript", "js", "svg"):
            sys.exit(UNKNOWN_MAGIC)


class Unshown(types.ModuleType):
    """Stands in for IPython.display, since nobody is watching."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return lambda *args, **kwargs: None


def main() -> None:
    cells = json.loads(Path(sys.argv[1]).read_text(encoding="utf-8"))
    module = types.ModuleType("__main__")
    sys.modules["run_notebook"], sys.modules["__main__"] = sys.modules["__main__"], module
    sys.argv, sys.path[0] = ["notebook"], ""
    shell, display = Shell(vars(module)), Unshown("IPython.display")
    vars(module)["get_ipython"] = lambda: shell
    vars(builtins)["display"] = display.display
    if importlib.util.find_spec("IPython") is None:
        sys.modules["IPython.display"] = display
    for number, code in cells.items():
        try:
            shell.run(code, f"cell {number}")
        except Exception as error:
            frames = error.__traceback__
            while frames and frames.tb_frame.f_globals is globals():
                frames = frames.tb_next
            traceback.print_exception(type(error), error, frames)
            sys.exit(1)


if __name__ == "__main__":
    main()
