"""A candidate's deliverable as it is meant to be read: prose, notebooks, pictures, tables and papers."""

import base64
import functools
import posixpath
import re
import zlib
from collections.abc import Callable, Mapping, Sequence
from pathlib import PurePosixPath
from typing import NamedTuple
from urllib.parse import unquote

from markupsafe import Markup

from reviewkit.cohort.blanking import Blanker
from reviewkit.cohort.candidates import Candidate
from reviewkit.cohort.cohort import Cohort
from reviewkit.cohort.events import Event
from reviewkit.cohort.masking import SourceFile, keeps_document_back
from reviewkit.derived import derived, reusing
from reviewkit.errors import PinError
from reviewkit.files import Tree, decode, to_bytes
from reviewkit.intake.converting import pdf_pictures, pdf_text, word_text
from reviewkit.leaks import Span, mask
from reviewkit.notebooks import NEEDS_A_SCRIPT, SCRIPT_OR_STYLE, read_cells
from reviewkit.reports.document_masks import DocumentRedactor
from reviewkit.reports.embedding import PICTURES, Embedder
from reviewkit.reports.rendering import render, without_leaks
from reviewkit.reports.sanitising import candidate_html, from_markdown, html_text, masked_html, with_pictures
from reviewkit.tables import BadTable, read_table

_MOST_DOCUMENTS = 20
_MOST_TEXT = 600_000
_MOST_PAGES = 100
_MOST_ROWS = 100
_MOST_COLUMNS = 40
_MARKDOWN = (".md", ".markdown")
_TABLES = (".csv", ".tsv")
_PAPERS = (".pdf", ".docx")
_DOWNLOADS = {
    ".pdf": "PDF",
    **dict.fromkeys((".docx", ".doc"), "Word file"),
    **dict.fromkeys((".odt", ".rtf"), "document"),
    **dict.fromkeys((".xlsx", ".xls", ".ods"), "spreadsheet"),
    **dict.fromkeys((".pptx", ".odp"), "presentation"),
}
_SUFFIXES = {media_type: suffix for suffix, media_type in PICTURES.items()}
_DATA_URL = re.compile(r"data:([\w/+.-]{1,60});base64,([\w+/=%\s]*)", re.ASCII)
_TOOLS_FOLDER = re.compile(
    r"(?:^|/)(?:\.(?!github/)[^/]+|node_modules|site-packages|site_libs|[^/]+_files/libs)/"
)
_WHOLE_PAGE = re.compile(r"<(?:!doctype|html|body)\b", re.IGNORECASE)


class PdfPage(NamedTuple):
    text: str
    """Masked. It is empty for a page that has none."""
    picture: str | None
    bare: str | None
    """For a page that has pictures: the same page without them."""


def _suffix(file: SourceFile) -> str:
    return PurePosixPath(file.name).suffix.lower()


def is_paper(name: str) -> bool:
    """Whether it is a PDF or a Word file, which another process has to read."""
    return name.lower().endswith(_PAPERS)


def is_generated(file: SourceFile) -> bool:
    """Whether it lies where a tool keeps its libraries or its cache, and so is unlikely to be their work."""
    return bool(_TOOLS_FOLDER.search(file.name))


def is_opaque(file: SourceFile) -> bool:
    """Whether it is a picture or a paper, which has no lines to show."""
    return _suffix(file) in PICTURES or _suffix(file) in _DOWNLOADS


def is_data(file: SourceFile) -> bool:
    """Whether it is a table, a picture or a paper, and so is not worth reading line by line."""
    return is_opaque(file) or _suffix(file) in _TABLES


def _is_web_page(file: SourceFile) -> bool:
    """Whether it is HTML to read, and not a template or a component of a program."""
    if _suffix(file) not in (".html", ".htm") or file.text is None:
        return False
    return "/" not in file.name or bool(_WHOLE_PAGE.search(file.text[:2000]))


def is_document(file: SourceFile) -> bool:
    """Whether there is a better way to show it than as source."""
    readable = file.text is not None and _suffix(file) in (*_MARKDOWN, *_TABLES)
    return readable or file.as_cells or is_opaque(file) or _is_web_page(file)


def reading_order(file: SourceFile) -> int:
    """Prose first, then tables and other downloads, and last pictures, which the prose may have shown."""
    suffix = _suffix(file)
    return 3 if suffix in PICTURES else 2 if is_data(file) and suffix not in _PAPERS else _is_web_page(file)


class Reader:
    """Renders the files of one submission for one view. `folder` is where a page may keep large parts."""

    def __init__(
        self, cohort: Cohort, candidate: Candidate, files: Sequence[SourceFile], folder: str | None = None
    ) -> None:
        self.embedder = Embedder(cohort.seal, folder)
        self.rendered: set[int] = set()
        """The places, among the files, of those that `read_all` showed."""
        self._cohort, self._candidate, self._files = cohort, candidate, files
        self._places = {file.name: index for index, file in enumerate(files)}
        self._placed: set[str] = set()
        self._pages = 0
        self._redactor: DocumentRedactor | None = None

    def save_masks(self) -> None:
        """Store what was hidden in the documents that were read, for a copy without `sealed/`."""
        if self._redactor:
            self._redactor.save()

    def read(self, file: SourceFile) -> Markup:
        return self.embedder.fill(render("documents.with_switch", self._read(file)))

    def read_all(self, documents: Sequence[SourceFile], comments: Sequence[Event]) -> Markup:
        """A section with as many as fit a page."""
        shown: list[tuple[int, SourceFile, Markup, bool]] = []
        left_out = length = 0
        for file in documents:
            if file.name in self._placed:
                continue
            is_full = len(shown) == _MOST_DOCUMENTS or length > _MOST_TEXT or self._pages > _MOST_PAGES
            if is_full or is_generated(file):
                left_out += 1
                continue
            index = self._places[file.name]
            own = [each for each in comments if each.lines and each.lines.index == index]
            has_frame = not is_opaque(file) or is_paper(file.name)
            shown.append((index, file, self._read(file, own), has_frame))
            length += len(file.text or "")
        self.rendered = {index for index, *_ in shown}
        return self.embedder.fill(render("documents.deliverable", shown, left_out))

    def _read(self, file: SourceFile, comments: Sequence[Event] = ()) -> Markup:
        with reusing(self._cohort.layout.derived(self._candidate.id)):
            return without_leaks(self._cohort.seal, self._render(file, comments))

    def _render(self, file: SourceFile, comments: Sequence[Event]) -> Markup:
        suffix, text = _suffix(file), file.text or ""
        if file.withheld:
            return render("parts.notice", text)
        if not is_document(file):
            return render("source.file", file)
        if suffix in PICTURES:
            return render("documents.picture", self._embed_picture(file), file.name)
        if suffix in _DOWNLOADS:
            return self._paper(file, comments)
        if suffix in _TABLES:
            return render("documents.document", _table(text, file.cut))
        if _is_web_page(file):
            return self._converted(file, SCRIPT_OR_STYLE.sub("", decode(file.data)))[0]
        body = self._notebook(file) if file.as_cells else self._html(from_markdown(text), file, {})
        return render("documents.document", body, file.cut)

    def _paper(self, file: SourceFile, comments: Sequence[Event]) -> Markup:
        """What can be shown of it masked, and then the file itself, unless it was seen to hold a secret."""
        suffix, spans = _suffix(file), list[Span]()
        if suffix == ".pdf":
            body, spans = self._pdf(file, comments)
        elif suffix == ".docx" and (word := word_text(file.data)):
            body, spans = self._converted(file, word.html, word.lost_parts)
        else:
            body = render("documents.unreadable") if suffix == ".docx" else Markup()
        has_secret = any(map(keeps_document_back, spans)) or self._has_secret_in_a_part(file)
        address = None if has_secret else self.embedder.add(file.data, suffix)
        return body + render("documents.download", file, _DOWNLOADS[suffix], address)

    def _has_secret_in_a_part(self, file: SourceFile) -> bool:
        """In what is not shown: a PDF's later pages, or an office file's comments, slides and sheets."""
        if _suffix(file) == ".pdf":
            found = pdf_text(file.data)
            return bool(found and found.rest and any(map(keeps_document_back, self._spans(found.rest)[0])))

        def search() -> Tree:
            files = self._cohort.files(self._candidate.id, self._candidate.digest)
            stand_in = Blanker(self._cohort, files).stand_in(file.name, file.data)
            return {"why": to_bytes(stand_in.why if stand_in else "")}

        settings = self._cohort.settings
        try:
            pins = [self._candidate.digest, settings.packet_pin, settings.case_file_pin]
            return bool(derived(["secrets", file.data, *pins], search)["why"])
        except PinError:
            return True

    def _pdf(self, file: SourceFile, comments: Sequence[Event]) -> tuple[Markup, list[Span]]:
        if not (found := pdf_text(file.data)):
            return render("documents.unreadable"), []
        # Searched as one text, since a name can be split between two pages.
        spans, is_sure = self._spans("\n".join(found.pages))
        by_page, start = [], 0
        for text in found.pages:
            inside = (each for each in spans if each.start < start + len(text) and each.end > start)
            by_page.append(
                [Span(max(a - start, 0), min(b - start, len(text)), kind) for a, b, kind in inside]
            )
            start += len(text) + 1
        drawn = pdf_pictures(file.data, tuple(tuple(span[:2] for span in own) for own in by_page))
        if not drawn:
            return render("documents.unreadable"), spans

        def embedded(name: str) -> str | None:
            return self.embedder.add(drawn[name], ".webp") if name in drawn else None

        pages = [
            PdfPage(_tidy(mask(text, own)), embedded(f"{number}.webp"), embedded(f"{number}-bare.webp"))
            for number, (text, own) in enumerate(zip(found.pages, by_page, strict=True), start=1)
        ]
        self._pages += len(pages)
        return render(
            "documents.unless_unsure", render("documents.pdf", pages, found.count, comments), is_sure
        ), spans

    def _converted(
        self, file: SourceFile, markup: str, lost_parts: bool = False
    ) -> tuple[Markup, list[Span]]:
        """HTML that the stored masks do not cover, so it is masked by the text that it shows."""
        pictures: dict[str, str] = {}

        def set_aside(picture: re.Match[str]) -> str:
            pictures[address := f"#{len(pictures) + 1}"] = picture[0]
            return address

        markup = _DATA_URL.sub(set_aside, markup)
        # The cut comes after a tag, so that it leaves no half of a secret.
        cut = markup.rfind(">", 0, _MOST_TEXT) + 1 if len(markup) > _MOST_TEXT else None
        cleaned = candidate_html(markup[:cut], *self._links(file))
        spans, is_sure = self._spans(html_text(cleaned))
        body = with_pictures(masked_html(cleaned, spans), functools.partial(self._picture, file, pictures))
        document = render("documents.document", body, cut is not None, lost_parts)
        return render("documents.unless_unsure", document, is_sure), spans

    def _spans(self, text: str) -> tuple[list[Span], bool]:
        self._redactor = self._redactor or DocumentRedactor(self._cohort, self._candidate)
        return self._redactor.spans(text)

    def _notebook(self, file: SourceFile) -> Markup:
        cells = read_cells(file.name, file.data)
        assert cells
        lines, blocks = (file.text or "").split("\n"), []
        for kind, place in cells.blocks:
            text = "\n".join(lines[place])
            if text and kind in ("markdown", "html"):
                markup = from_markdown(text, in_notebook=True) if kind == "markdown" else text
                text = self._html(markup, file, cells.pictures)
                if kind == "html" and not html_text(text).strip():
                    kind, text = "output", NEEDS_A_SCRIPT
            if text:
                blocks.append((kind, text))
        return render("documents.notebook", blocks, cells.language)

    def _html(self, markup: str, file: SourceFile, pictures: Mapping[str, str]) -> Markup:
        cleaned = candidate_html(markup, *self._links(file))
        return with_pictures(cleaned, functools.partial(self._picture, file, pictures))

    def _links(self, file: SourceFile) -> tuple[Callable[[str], str], Callable[[str], str | None]]:
        """What an id in a file becomes, and where a relative link in it leads."""

        def anchor(name: str) -> str:
            # Hashed, since it can spell a name. Jupyter's anchors keep their capitals, and GitHub's do not.
            letters = re.sub(r"\W", "", unquote(name)).lower()
            return f"d{self._places[file.name]}-{zlib.crc32(to_bytes(letters)):x}"

        def link(address: str) -> str | None:
            if address.startswith("#"):
                return f"#{anchor(address)}"
            beside = self._beside(file, address)
            return f"#f{self._places[beside.name]}" if beside else None

        return anchor, link

    def _beside(self, file: SourceFile, address: str) -> SourceFile | None:
        path = posixpath.join(posixpath.dirname(file.name), unquote(re.split("[?#]", address)[0]))
        path = posixpath.normpath(path).lstrip("/")
        index = self._places.get(path, self._places.get(f"{path}/README.md"))
        return None if index is None else self._files[index]

    def _picture(self, file: SourceFile, inline: Mapping[str, str], address: str, description: str) -> Markup:
        if (url := _DATA_URL.fullmatch(inline.get(address, address))) and url[1] in _SUFFIXES:
            try:
                embedded = self.embedder.add(base64.b64decode(unquote(url[2]) + "=="), _SUFFIXES[url[1]])
            except ValueError:
                embedded = None
            return render("documents.picture", embedded, description)
        if not url and (beside := self._beside(file, address)) and _suffix(beside) in PICTURES:
            self._placed.add(beside.name)
            return render("documents.picture", self._embed_picture(beside), description or beside.name)
        return render("documents.absent_picture", description, bool(url))

    def _embed_picture(self, file: SourceFile) -> str | None:
        # An SVG is text, so what was found in it can be masked.
        is_masked = _suffix(file) == ".svg" and file.text and not file.cut
        return self.embedder.add(to_bytes(file.text or "") if is_masked else file.data, _suffix(file))


def _tidy(text: str) -> str:
    """A page's text without PDFium's marks for line ends and hyphens."""
    return re.sub("[\x00-\x08\x0b-\x1f\ufffe]", "", text)


def _table(text: str, cut: bool) -> Markup:
    try:
        table = read_table(text) or read_table(text, is_header=any)
    except BadTable:
        table = None
    if table is None:
        return render("parts.code", text)
    rows = [table.header, *table.rows.values()]
    shown = [row[:_MOST_COLUMNS] for row in rows[: _MOST_ROWS + 1]]
    columns = max(map(len, rows), default=0)
    return render("documents.table", shown, len(rows) - 1, columns, cut, _MOST_COLUMNS)
