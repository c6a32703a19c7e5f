"""Letting Node load TypeScript. The compiler is one of the packet's packages, and runs in the sandbox."""

from collections.abc import Iterable
from pathlib import Path

from reviewkit.sandbox.folder import Folder

SUFFIXES = (".ts", ".mts", ".cts", ".tsx")
# Under a name of its own, so that a `typescript` among the candidate's dependencies does not replace it.
_ALIAS = "reviewkit-typescript"
COMPILER = f"npm:{_ALIAS}@npm:typescript@5.9.3"
"""What to install for a packet that has TypeScript."""


def has_typescript(names: Iterable[str]) -> bool:
    return any(name.endswith(SUFFIXES) and not name.endswith(".d.ts") for name in names)


def node_options(folder: Folder, files: Iterable[str]) -> list[str]:
    """Flags for `node` or NODE_OPTIONS that load TypeScript, if `files` and the packet both have some."""
    if not (has_typescript(files) and (folder.root / "tools/node_modules" / _ALIAS).is_dir()):
        return []
    loader = (Path(__file__).parent / "scripts" / "load_typescript.cjs").read_bytes()
    return [f"--require={folder.add_tool('load_typescript.cjs', loader)}"]
