"""Reading .ipynb files, and a submitted one as text that can be masked, compared and commented on.

Stored masks and comments point into that text, so it must stay the same from one release to the next.
"""

import base64
import functools
import json
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from reviewkit.files import as_text, decode, encodable, to_bytes

Notebook = dict[str, Any]
BlockKind = Literal["markdown", "code", "output", "error", "html"]

NEEDS_A_SCRIPT = "[an output that needs a script]"

_MOST_OUTPUT_LINES = 100
_LONGEST_OUTPUT_LINE = 5000
_LONGEST_HTML = 30_000
_PICTURE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp", "image/svg+xml")
_INLINE_PICTURE = re.compile(r"data:image/[\w+]+;base64,[A-Za-z0-9+/=]+")
SCRIPT_OR_STYLE = re.compile(r"<(script|style)\b.*?(?:</\1>|\Z)", re.IGNORECASE | re.DOTALL)
COLOURS = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")


class Block(NamedTuple):
    """A cell or one of its outputs."""

    kind: BlockKind
    lines: slice
    """Where it is among the lines of the text. Masking keeps line numbers true."""


@dataclass(frozen=True)
class Cells:
    text: str
    blocks: list[Block]
    pictures: dict[str, str]
    """Each picture's data URL, by the address that stands for it in the text."""
    language: str


def read_notebook(content: str | bytes) -> Notebook:
    """A notebook in nbformat's version 4, with each text as one string. ValueError if it is none.

    It need not pass the schema, as many that Jupyter opens do not.
    """
    try:
        notebook: Notebook = json.loads(decode(content) if isinstance(content, bytes) else content)
        if "cells" not in notebook:
            import nbformat  # Only an older version needs it, and it is slow to load.

            notebook = nbformat.convert(nbformat.versions[notebook["nbformat"]].to_notebook_json(notebook), 4)
        notebook.setdefault("metadata", {})
        for cell in notebook["cells"]:
            cell["source"], cell["metadata"] = "".join(cell["source"]), cell.get("metadata") or {}
            for output in cell.get("outputs", ()):
                _join_lines(output, ["text"])
                _join_lines(
                    bundle := output.get("data") or {}, [kind for kind in bundle if "json" not in kind]
                )
    except Exception as error:  # nbformat's errors have no class in common with those of a wrong shape.
        raise ValueError(f"{type(error).__name__}: {error}") from None
    return notebook


def _join_lines(fields: dict[str, Any], keys: list[str]) -> None:
    for key in keys:
        if isinstance(lines := fields.get(key), list) and all(isinstance(each, str) for each in lines):
            fields[key] = "".join(lines)


def read_cells(name: str, data: bytes) -> Cells | None:
    """None unless the file is a notebook that can be read."""
    return _as_cells(data) if name.lower().endswith(".ipynb") else None


def typed_text(name: str, data: bytes, kinds: Collection[BlockKind] = ("code", "markdown")) -> str:
    """Any file, with lines numbered as views show them. Of a notebook, only cells of those kinds are kept."""
    if not (cells := read_cells(name, data)):
        return as_text(data) or ""
    lines, typed = cells.text.split("\n"), [""] * (cells.text.count("\n") + 1)
    for block in (each for each in cells.blocks if each.kind in kinds):
        typed[block.lines] = lines[block.lines]
    return "\n".join(typed)


@functools.lru_cache(maxsize=4)  # Masks, leads, the fingerprint and the page each ask for it.
def _as_cells(data: bytes) -> Cells | None:
    pictures: dict[str, str] = {}

    def set_aside(picture: re.Match[str]) -> str:
        pictures[address := f"#{len(pictures) + 1}"] = picture[0]
        return address

    lines: list[str] = []
    blocks = []
    try:
        notebook = read_notebook(data)
        language = str(notebook["metadata"].get("language_info", {}).get("name", "python"))
        for kind, text in (part for cell in notebook["cells"] for part in _parts(cell)):
            if kind in ("markdown", "html"):
                text = _INLINE_PICTURE.sub(set_aside, text)
            own = encodable(text).replace("\r\n", "\n").rstrip("\n").split("\n")
            if any(own):
                blocks.append(Block(kind, slice(len(lines) + 1, len(lines) + 1 + len(own))))
                lines += [f"# %% [{kind}]", *own, ""]
    except (ValueError, LookupError, TypeError, AttributeError):
        return None
    return Cells("\n".join(lines), blocks, pictures, language)


def _parts(cell: dict[str, Any]) -> Iterator[tuple[BlockKind, str]]:
    source = cell["source"]
    for name, bundle in (cell.get("attachments") or {}).items():
        source = source.replace(f"attachment:{name}", picture_url(bundle) or "", 1)
    yield "markdown" if cell["cell_type"] == "markdown" else "code", source
    for output in cell.get("outputs", ()):
        if output["output_type"] == "stream":
            yield "output", _shortened(output["text"])
        elif output["output_type"] == "error":
            yield "error", _shortened(f"{output['ename']}: {output['evalue']}")
        else:
            yield _richest(output["data"])


def _richest(bundle: dict[str, Any]) -> tuple[BlockKind, str]:
    if picture := picture_url(bundle):
        return "html", f'<img src="{picture}">'
    html = SCRIPT_OR_STYLE.sub("", bundle.get("text/html", "")).strip()
    if html and len(_INLINE_PICTURE.sub("", html)) <= _LONGEST_HTML:
        return "html", html
    if "text/markdown" in bundle:
        return "markdown", bundle["text/markdown"]
    return "output", _shortened(bundle.get("text/plain", NEEDS_A_SCRIPT))


def picture_url(bundle: dict[str, Any]) -> str | None:
    for kind in (kind for kind in _PICTURE_TYPES if kind in bundle):
        content = "".join(bundle[kind])
        encoded = base64.b64encode(to_bytes(content)).decode() if "svg" in kind else "".join(content.split())
        return f"data:{kind};base64,{encoded}"
    return None


def _shortened(output: str) -> str:
    """As a terminal would leave it. Only whole lines are dropped, since half a secret cannot be masked."""
    shown = (line.rstrip("\r").rpartition("\r")[2] for line in COLOURS.sub("", output).split("\n"))
    lines = [
        line if len(line) <= _LONGEST_OUTPUT_LINE else f"[a line of {len(line)} characters]" for line in shown
    ]
    if len(lines) > _MOST_OUTPUT_LINES:
        half = _MOST_OUTPUT_LINES // 2
        lines[half:-half] = [f"[{len(lines) - 2 * half} more lines]"]
    return "\n".join(lines)
