"""Reading a stranger's PDF or Word file in another process: in the sandbox, wherever there is one."""

import contextlib
import functools
import importlib.metadata
import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import TypeVar

from reviewkit.derived import derived
from reviewkit.errors import SandboxError
from reviewkit.files import Tree, read_tree, write_tree
from reviewkit.pins import this_python
from reviewkit.records import Model

M = TypeVar("M", bound=Model)
Painted = tuple[tuple[tuple[int, int], ...], ...]
"""For each page, the stretches of its text to paint over."""

LARGEST_DOCUMENT = 50_000_000

_SECONDS, _MEMORY_MB = 20, 1024
_SCRIPT = Path(__file__).parent / "scripts" / "read_document.py"
_LIBRARIES = ("pypdfium2", "pillow", "mammoth", "cobble")
_FONTS = Path("/usr/share/fonts")


class PdfText(Model):
    pages: list[str]
    """The first pages' text. It is empty for a page that has none that can be read."""
    rest: str = ""
    """The text of later pages."""
    count: int


class WordText(Model):
    html: str
    """Not sanitised."""
    lost_parts: bool
    """Whether it had equations, charts or other objects, which the HTML lacks."""


def pdf_text(data: bytes) -> PdfText | None:
    """None for a file that is damaged, locked, or over a limit."""
    return _parsed(PdfText, _convert("text", data).get("text.json"))


def pdf_pictures(data: bytes, painted: Painted) -> Tree:
    """`1.webp` is the first page. If that has pictures, `1-bare.webp` is the same without them."""
    return _convert("draw", data, json.dumps(painted))


def word_text(data: bytes) -> WordText | None:
    return _parsed(WordText, _convert("word", data).get("word.json"))


def _parsed(kind: type[M], data: bytes | None) -> M | None:
    with contextlib.suppress(ValueError):
        return kind.model_validate(json.loads(data or b""))
    return None


def _convert(task: str, data: bytes, painted: str = "") -> Tree:
    # Another version may number a page's characters differently, and so paint out the wrong ones.
    return derived([task, data, painted, *_library_versions()], lambda: _run_script(task, data, painted))


@functools.lru_cache(maxsize=8)
def _run_script(task: str, data: bytes, painted: str) -> Tree:
    """What the script wrote, or nothing if it did not finish."""
    if len(data) > LARGEST_DOCUMENT:
        return {}
    files, arguments = {"document": data, "painted.json": painted.encode()}, [task, str(_MEMORY_MB)]
    if sys.platform == "linux":
        with contextlib.suppress(SandboxError):
            return _in_sandbox(files, arguments)
    with tempfile.TemporaryDirectory() as folder, contextlib.suppress(subprocess.SubprocessError):
        write_tree(Path(folder), files)
        argv = [sys.executable, "-P", str(_SCRIPT), *arguments]
        subprocess.run(argv, cwd=folder, input=b"", capture_output=True, timeout=_SECONDS, check=True)
        return read_tree(Path(folder), files.__contains__)
    return {}


def _in_sandbox(files: Tree, arguments: list[str]) -> Tree:
    from reviewkit.sandbox.sandbox import Sandbox
    from reviewkit.sandbox.tools import Tool

    readers = Tool("readers", "", {}, (*_library_paths(), _FONTS))
    sandbox = Sandbox.find(this_python()).limited(run_seconds=_SECONDS, memory_mb=_MEMORY_MB)
    sandbox = sandbox.with_tools({readers.name: readers})
    with sandbox.folder(files) as folder:
        script = folder.add_tool(f"readers/{_SCRIPT.name}", _SCRIPT.read_bytes())
        for path in _library_paths():
            (folder.root / "tools/readers" / path.name).symlink_to(path)
        run = sandbox.run(folder, ["python", script, *arguments])
        return folder.tree(skip=files) if run.succeeded else {}


@functools.cache
def _library_versions() -> list[str]:
    return [*map(importlib.metadata.version, _LIBRARIES)]


@functools.cache
def _library_paths() -> set[Path]:
    """The installed folders of the libraries, which are all that the sandbox is shown of our packages."""
    return {
        Path(str(library.locate_file(top)))
        for library in map(importlib.metadata.distribution, _LIBRARIES)
        for top in {file.parts[0] for file in library.files or ()} - {".."}
    }
