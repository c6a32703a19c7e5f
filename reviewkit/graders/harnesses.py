"""Putting the programs of scripts/ into a sandbox, with the loader for TypeScript where it is needed."""

import functools
import importlib.util
import marshal
from collections.abc import Iterable
from pathlib import Path

from reviewkit.pins import this_python
from reviewkit.sandbox.folder import Folder
from reviewkit.sandbox.sandbox import Sandbox

_SCRIPTS = Path(__file__).parent / "scripts"
_SUFFIXES = (".ts", ".mts", ".cts", ".tsx")
# Under a name of its own, so that a `typescript` among the candidate's dependencies does not replace it.
_ALIAS = "reviewkit-typescript"
COMPILER = f"npm:{_ALIAS}@npm:typescript@5.9.3"
"""What to install for a packet that has TypeScript."""


def add_script(folder: Folder, name: str) -> str:
    """Returns its path in the sandbox."""
    return folder.add_tool(name, (_SCRIPTS / name).read_bytes())


def runs_this_python(sandbox: Sandbox) -> bool:
    return not sandbox.image and sandbox.runtime.interpreter("python") == this_python()


@functools.cache
def compiled(name: str) -> bytes:
    """A script as this Python's `.pyc`, which saves a short function a tenth of its start."""
    code = compile((_SCRIPTS / name).read_bytes(), name, "exec", optimize=0)
    return importlib.util.MAGIC_NUMBER + bytes(12) + marshal.dumps(code)


def has_typescript(names: Iterable[str]) -> bool:
    return any(name.endswith(_SUFFIXES) and not name.endswith(".d.ts") for name in names)


def node_options(folder: Folder, files: Iterable[str]) -> list[str]:
    """Flags for `node` or NODE_OPTIONS that load TypeScript, if `files` and the packet both have some."""
    if not (has_typescript(files) and (folder.root / "tools/node_modules" / _ALIAS).is_dir()):
        return []
    return [f"--require={add_script(folder, 'load_typescript.cjs')}"]
