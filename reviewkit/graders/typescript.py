"""Letting Node load TypeScript. The compiler runs in the sandbox, and is the same for every Node."""

import importlib.metadata
from collections.abc import Iterable
from pathlib import Path

from reviewkit.sandbox.folder import Folder

SUFFIXES = (".ts", ".mts", ".cts", ".tsx")


def node_options(folder: Folder, files: Iterable[str]) -> list[str]:
    """Flags for `node` or NODE_OPTIONS that load TypeScript in `folder`. None if `files` has no such file."""
    if not any(name.endswith(SUFFIXES) and not name.endswith(".d.ts") for name in files):
        return []
    compiler = importlib.metadata.distribution("dukpy").locate_file("dukpy/jsmodules/typescriptServices.js")
    folder.add_tool("typescript.cjs", compiler.read_bytes())
    loader = (Path(__file__).parent / "scripts" / "load_typescript.cjs").read_bytes()
    return [f"--require={folder.add_tool('load_typescript.cjs', loader)}"]
