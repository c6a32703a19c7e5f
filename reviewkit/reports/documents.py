"""A candidate's deliverable as it is meant to be read: Markdown, notebooks, pictures, tables and papers."""

import base64
import csv
import functools
import io
import posixpath
import re
from collections.abc import Mapping, Sequence
from pathlib import PurePosixPath
from urllib.parse import unquote

from markupsafe import Markup

from reviewkit.cohort.masking import SourceFile
from reviewkit.files import decode, to_bytes
from reviewkit.leaks import Seal, find_credentials
from reviewkit.notebooks import read_cells
from reviewkit.reports.quoting import without_leaks
from reviewkit.reports.rendering import View, render
from reviewkit.reports.sanitising import candidate_html, from_markdown

LARGEST_EMBEDDED = 20_000_000
"""Bytes of pictures and downloads in one view."""

_MOST_DOCUMENTS = 20
_MOST_TEXT = 600_000
_MOST_ROWS = 100
_MOST_COLUMNS = 40
_MARKDOWN = (".md", ".markdown")
_TABLES = (".csv", ".tsv")
_PICTURES = {
    **{f".{kind}": f"image/{kind}" for kind in ("png", "jpeg", "gif", "webp", "avif", "bmp")},
    ".jpg": "image/jpeg",
    ".svg": "image/svg+xml",
}
_DOWNLOADS = {
    ".pdf": "PDF",
    **dict.fromkeys((".docx", ".doc"), "Word file"),
    **dict.fromkeys((".odt", ".rtf"), "document"),
    **dict.fromkeys((".xlsx", ".xls", ".ods"), "spreadsheet"),
    **dict.fromkeys((".pptx", ".odp"), "presentation"),
}
_DATA_URL = re.compile(r"data:image/[\w+]+;base64,[A-Za-z0-9+/=]+")


def _suffix(file: SourceFile) -> str:
    return PurePosixPath(file.name).suffix.lower()


def is_opaque(file: SourceFile) -> bool:
    """Whether it is a picture or a download, which cannot be masked."""
    return _suffix(file) in _PICTURES or _suffix(file) in _DOWNLOADS


def is_data(file: SourceFile) -> bool:
    """Whether it is a table, a picture or a download, and so is not worth reading line by line."""
    return is_opaque(file) or _suffix(file) in _TABLES


def is_document(file: SourceFile) -> bool:
    """Whether there is a better way to show it than as source."""
    readable = file.text is not None and _suffix(file) in (*_MARKDOWN, *_TABLES)
    return readable or file.as_cells or is_opaque(file)


def render_document(file: SourceFile, files: Sequence[SourceFile] = (), hidden: Seal | None = None) -> View:
    """A file as it is meant to be read, or else as source. Its pictures are looked for among `files`."""
    return View(Reader(files, hidden or Seal()).read(file))


class Reader:
    """Renders the files of one submission, with one allowance for all that they embed."""

    def __init__(self, files: Sequence[SourceFile], hidden: Seal) -> None:
        self._files, self._hidden = {file.name: file for file in files}, hidden
        self._room = LARGEST_EMBEDDED
        self._placed: set[str] = set()
        self._url = functools.cache(self._encode)

    def read_all(self, documents: Sequence[SourceFile]) -> tuple[list[tuple[SourceFile, Markup, bool]], int]:
        """As many as fit a page, each with whether it is opaque; and how many did not fit."""
        shown: list[tuple[SourceFile, Markup, bool]] = []
        left_out = length = 0
        # The first keeps its place. Pictures come last, since a document may show them in theirs.
        rest = sorted(documents[1:], key=lambda each: (_suffix(each) in _PICTURES, is_data(each)))
        for file in [*documents[:1], *rest]:
            if file.name in self._placed:
                continue
            if len(shown) == _MOST_DOCUMENTS or length > _MOST_TEXT:
                left_out += 1
                continue
            shown.append((file, self.read(file), is_opaque(file)))
            length += len(file.text or "")
        return shown, left_out

    def read(self, file: SourceFile) -> Markup:
        body = self._render(file)
        return body if is_opaque(file) else without_leaks(self._hidden, body)

    def _render(self, file: SourceFile) -> Markup:
        suffix, text = _suffix(file), file.text or ""
        if not is_document(file):
            return render("source.file", file)
        if suffix in _PICTURES:
            return self._picture(self._url(file, _PICTURES[suffix]), file.name)
        if suffix in _DOWNLOADS:
            url = self._url(file, "application/pdf" if suffix == ".pdf" else "application/octet-stream")
            return render("documents.download", file, _DOWNLOADS[suffix], self._if_room(url))
        if suffix in _TABLES:
            body = _table(text, file.cut)
        elif file.as_cells:
            body = self._notebook(file)
        else:
            body = self._html(from_markdown(text), file, {})
        return render("documents.document", body, file.cut and suffix not in _TABLES)

    def _notebook(self, file: SourceFile) -> Markup:
        cells = read_cells(file.name, file.data)
        assert cells
        lines, blocks = (file.text or "").split("\n"), []
        for kind, place in cells.blocks:
            text = "\n".join(lines[place])
            if kind in ("markdown", "html"):
                text = self._html(from_markdown(text) if kind == "markdown" else text, file, cells.pictures)
            if text:
                blocks.append((kind, text))
        return render("documents.notebook", blocks, cells.language)

    def _html(self, markup: str, file: SourceFile, pictures: Mapping[str, str]) -> Markup:
        def picture(address: str, description: str) -> Markup:
            path = posixpath.join(posixpath.dirname(file.name), unquote(address.partition("?")[0]))
            beside = self._files.get(posixpath.normpath(path).lstrip("/"))
            if beside and _suffix(beside) in _PICTURES:
                self._placed.add(beside.name)
                return self._picture(
                    self._url(beside, _PICTURES[_suffix(beside)]), description or beside.name
                )
            if _DATA_URL.fullmatch(url := pictures.get(address, address)):
                return self._picture(None if self._is_secret(_content_of(url)) else url, description)
            return render("documents.absent_picture", description)

        return candidate_html(markup, picture)

    def _picture(self, url: str | None, description: str) -> Markup:
        return render("documents.picture", self._if_room(url), description)

    def _encode(self, file: SourceFile, media_type: str) -> str | None:
        """None for a file that is too large, or that plainly holds a hidden value or a credential."""
        if file.size > self._room:
            return None
        # An SVG is text, so what was found in it can be masked.
        data = to_bytes(file.text) if "svg" in media_type and file.text and not file.cut else file.data
        return (
            None if self._is_secret(data) else f"data:{media_type};base64,{base64.b64encode(data).decode()}"
        )

    def _is_secret(self, data: bytes) -> bool:
        return self._hidden.holds(text := decode(data)) or bool(find_credentials(text))

    def _if_room(self, url: str | None) -> Markup | None:
        if url is None or (size := len(url) * 3 // 4) > self._room:
            return None
        self._room -= size
        # Base64 needs no escaping, but it can spell a hidden value such as a run of one letter.
        return None if self._hidden.holds(url) else Markup(url)


def _content_of(url: str) -> bytes:
    letters = url.partition(",")[2].replace("=", "")
    return base64.b64decode(f"{letters}A===" if len(letters) % 4 == 1 else f"{letters}===")


def _table(text: str, cut: bool) -> Markup:
    """The delimiter is the one that splits the first lines most."""
    start = "\n".join(text.split("\n", 5)[:5])
    delimiter = max("\t;,|", key=re.sub(r'"[^"]*"', "", start).count)
    try:
        rows = [row for row in csv.reader(io.StringIO(text, newline=""), delimiter=delimiter) if any(row)]
    except csv.Error:
        return render("parts.code", text)
    shown = [row[:_MOST_COLUMNS] for row in rows[: _MOST_ROWS + 1]]
    columns = max(map(len, rows), default=0)
    return render("documents.table", shown, len(rows) - 1, columns, cut, _MOST_COLUMNS)
