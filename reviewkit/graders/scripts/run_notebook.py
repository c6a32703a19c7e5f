"""Inside the sandbox: run a notebook's cells in IPython, as Jupyter's Run All would."""

import asyncio
import json
import os
import shutil
import sys
import tempfile
import traceback
from pathlib import Path
from typing import Any

NO_IPYTHON, FIRST_CELL_FAILED, MAGIC_REFUSED = 86, 87, 88
"""Exit codes."""

INSTALLERS = ("conda", "mamba", "micromamba", "uv")
FOR_THE_SCREEN = ("autosave", "clear", "connect_info", "less", "man", "more", "qtconsole")
"""Magics that a kernel adds to IPython's."""


def new_shell(home: str) -> Any:
    from IPython.core.interactiveshell import InteractiveShell
    from traitlets.config import Config

    class ScreenlessShell(InteractiveShell):
        has_exited = False
        system = InteractiveShell.system_raw  # The default needs a terminal.

        def enable_gui(self, gui: object = None) -> None:
            pass

        def enable_matplotlib(self, gui: object = None) -> tuple[None, str]:
            return None, "agg"

        def ask_exit(self) -> None:
            self.has_exited = True

        def _showtraceback(self, etype: object, evalue: object, stb: list[str]) -> None:
            print(*stb, sep="\n", file=sys.stderr)

    settings = Config()
    settings.HistoryManager.enabled = False
    settings.DisplayFormatter.active_types = ["text/plain"]
    shell: Any = ScreenlessShell.instance(
        config=settings, ipython_dir=home, colors="nocolor", xmode="Minimal", display_page=True
    )
    for name in (*INSTALLERS, *FOR_THE_SCREEN):  # Packages are installed beforehand, and nobody is watching.
        shell.register_magic_function(lambda line: None, "line", name)
    shell.extension_manager.load_extension("storemagic")
    return shell


async def run_cells(shell: Any, cells: list[dict[str, Any]]) -> int:
    """The exit code. As in a kernel, an event loop is running meanwhile."""
    for cell in cells:
        source = cell["source"]
        shell.compile.get_code_name = lambda *_, number=cell["number"]: f"cell {number}"
        try:
            code = shell.transform_cell(source)
        except Exception:
            code = ""  # Running the cell reports it.
        if shell.should_run_async(source, transformed_cell=code):
            result = await shell.run_cell_async(source, store_history=True, transformed_cell=code)
            shell.events.trigger("post_execute")
            shell.events.trigger("post_run_cell", result)
        else:
            result = shell.run_cell(source, store_history=True)
        error = result.error_before_exec or result.error_in_exec
        if shell.has_exited or (isinstance(error, SystemExit) and not error.code):
            break
        if error and not cell["may_raise"]:
            print_error(error)
            if is_from_a_magic(error):
                return MAGIC_REFUSED
            return FIRST_CELL_FAILED if cell is cells[0] else 1
    return 0


def is_from_a_magic(error: BaseException) -> bool:
    """Whether a magic is unknown or its extension does not load, as with those of hosted notebooks."""
    from IPython.core import extensions
    from IPython.core.error import UsageError

    files = {frame.filename for frame in traceback.extract_tb(error.__traceback__)}
    return isinstance(error, UsageError) or extensions.__file__ in files


def print_error(error: BaseException) -> None:
    """The traceback, without IPython's own frames."""
    report = traceback.TracebackException.from_exception(error)
    report.stack[:] = [frame for frame in report.stack if "/IPython/" not in frame.filename]
    print(*report.format(), sep="", end="", file=sys.stderr)


def main(cells_file: str, provided: str, provided_version: str) -> int:
    cells = json.loads(Path(cells_file).read_text(encoding="utf-8"))
    sys.argv, os.environ["SHELL"] = ["notebook"], shutil.which("bash") or "sh"
    # The candidate's packages must not break IPython, but another Python may need the packet's own.
    is_for_this_python = provided_version == "{}.{}".format(*sys.version_info)
    own = sys.path[1:]
    sys.path[:] = [provided, *own] if is_for_this_python else [*own, provided]
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home:
        try:
            shell = new_shell(home)
        except Exception:
            traceback.print_exc()
            return NO_IPYTHON
        # As in a kernel, the notebook's folder comes after the standard library and before packages.
        packages = next((at for at, folder in enumerate(own) if folder.endswith("site-packages")), 0)
        sys.path[:] = [*own[:packages], "", *own[packages:], provided]
        return asyncio.new_event_loop().run_until_complete(run_cells(shell, cells))


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
