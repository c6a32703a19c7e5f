"""Reading a list of candidates, as spreadsheets, forms and applicant trackers export it."""

import csv
import dataclasses
import io
import os
import re
import unicodedata
import warnings
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from reviewkit.errors import InputError
from reviewkit.files import StrPath, decode
from reviewkit.intake.sources import Source, is_url
from reviewkit.records import suggest

_FIELDS = ("name", "first", "last", "email", "source", "commit")
# Each pattern is matched against a header's letters and digits, in lower case.
_HEADERS = {
    "name": "(candidate|applicant|student|your)?(full)?name|candidate|applicant|student",
    "first": "(candidate)?(first|given|fore)(name)?",
    "last": "(candidate)?(last|family|sur)(name)?",
    "email": "(candidate|applicant|student|your)?e?mail(address)?",
    "source": "(student|git|github|gitlab)?(submission|source|repository|repo|folder|file|archive|zip)"
    "(path|url|link)?|path|url|link|filename|(git|github|gitlab|clone)(url|link)",
    "commit": "(git)?(commit|sha|revision|ref)(sha|hash|id)?",
    # GitHub Classroom leaves the name empty until a student sets one.
    "identifier": "(roster)?identifier",
    "username": "githubusername",
}
_NO_VALUE = {"-", "n/a", "#n/a", "na", "none", "null"}
_EMAIL = re.compile(r"(?:[^<>@]*<|mailto:)?([^\s@<>,;]+@[^\s@<>,;]+)>?")
_BARE_HOST = re.compile(r"(www\.)?(github\.com|gitlab\.com|bitbucket\.org|codeberg\.org)/")


@dataclass(frozen=True)
class Roster:
    sources: list[Source]
    problems: list[InputError]
    """One for each row that could not be taken."""


@dataclass(frozen=True)
class _Row:
    number: int
    cells: list[str]
    links: dict[int, str] = dataclasses.field(default_factory=dict)
    """Where a workbook's cells lead when clicked, by column."""
    unclosed: bool = False


def read_roster(path: StrPath, columns: Mapping[str, str] | None = None) -> Roster:
    """Read a CSV, TSV or xlsx file. `columns` maps name, first, last, email, source or commit to a header."""
    path, columns = Path(path), columns or {}
    for field in columns:
        if field not in _FIELDS:
            raise InputError(f"A roster has no field {field!r}.", suggest(field, _FIELDS))
    header, *rows = _read_table(path, columns)
    positions = _positions(header, columns)
    sources: dict[int, Source] = {}
    problems: dict[int, InputError] = {}
    for row in rows:
        if _positions(row, columns) == positions:
            continue  # The header again, where two exports were joined.
        try:
            sources[row.number] = _source(row, len(header.cells), positions, path.parent)
        except InputError as error:
            problems[row.number] = error
    if not sources and not problems:
        raise InputError(f"{path} lists nobody below its header.", "Add a row for each candidate.")
    problems.update(_clashes(sources))
    return Roster(
        list(dict.fromkeys(source for number, source in sources.items() if number not in problems)),
        [
            InputError(f"{path}, row {number}: {problem.cause}", problem.next_step)
            for number, problem in sorted(problems.items())
        ],
    )


def _read_table(path: Path, columns: Mapping[str, str]) -> list[_Row]:
    """The rows that are not blank, from the header down."""
    try:
        data = path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.", "Check the path.") from None
    if data.startswith(b"\xd0\xcf\x11\xe0"):
        raise InputError(f"{path} is an old or encrypted workbook.", "Save it as plain xlsx or as CSV.")
    is_workbook = data.startswith(b"PK\x03\x04")
    readings = _sheets(path, data) if is_workbook else _delimited(path, _text(data))
    readings = [[row for row in rows if any(row.cells)] for rows in readings]
    tables = [table for rows in readings if (table := _from_header(rows, columns))]
    if is_workbook and len(tables) > 1:
        raise InputError(f"{path} has a roster on more than one sheet.", "Save the right one by itself.")
    if not tables:
        raise _no_header(path, [row for rows in readings for row in rows], columns)
    return tables[0]


def _text(data: bytes) -> str:
    if not data.startswith((b"\xff\xfe", b"\xfe\xff")) and b"\0" in data[:2]:
        return data.decode("utf-16-be" if data[0] == 0 else "utf-16-le", "replace")
    try:
        return decode(data, "strict")
    except UnicodeDecodeError:
        # Line by line, since Excel may have added rows to a file that began as UTF-8.
        return "".join(map(_line_text, data.splitlines(keepends=True)))


def _line_text(line: bytes) -> str:
    try:
        return line.decode("utf-8-sig")
    except UnicodeDecodeError:
        return line.decode("cp1252", "replace")


def _delimited(path: Path, text: str) -> list[list[_Row]]:
    """The text split at each usual delimiter. The right one is the one that reveals a header."""
    readings = []
    for delimiter in ",;\t|":
        # The added blank line is a row of its own, unless an open quote swallows it.
        lines = [*io.StringIO(text, newline=None), "\n"]
        try:
            records = list(csv.reader(lines, delimiter=delimiter, skipinitialspace=True))
        except csv.Error:
            continue
        rows = [_Row(number, list(map(_trim, cells))) for number, cells in enumerate(records, 1)]
        rows[-1] = dataclasses.replace(rows[-1], unclosed=bool(records[-1]))
        readings.append(rows)
    if not readings:
        raise InputError(f"{path} is not a table, or has an unclosed quote.", "Save it as CSV or xlsx.")
    return readings


def _sheets(path: Path, data: bytes) -> list[list[_Row]]:
    import openpyxl

    try:
        with warnings.catch_warnings(action="ignore"):  # They are about styles, which do not matter here.
            workbook = openpyxl.load_workbook(io.BytesIO(data), data_only=True)
    except Exception:  # Damaged bytes raise almost any type from inside the parsers.
        raise InputError(f"{path} is not a readable xlsx workbook.", "Save it as xlsx or CSV.") from None
    return [
        [
            _Row(
                number,
                ["" if cell.value is None else _trim(str(cell.value)) for cell in cells],
                {index: cell.hyperlink.target or "" for index, cell in enumerate(cells) if cell.hyperlink},
            )
            for number, cells in enumerate(sheet.iter_rows(), 1)
        ]
        for sheet in workbook.worksheets
        if sheet.sheet_state == "visible"
    ]


def _trim(cell: str) -> str:
    return re.sub("[\ufeff\u200b\x1a]", "", cell).strip()


def _key(header: str) -> str:
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", header).casefold())


def _positions(row: _Row, columns: Mapping[str, str]) -> dict[str, list[int]]:
    """The columns of each field, were this row the header."""
    chosen = {field: _key(header) or header for field, header in columns.items()}
    positions: dict[str, list[int]] = {}
    for index, cell in enumerate(row.cells):
        key = _key(cell) or cell
        fields = [field for field in chosen if key and chosen[field] == key] or [
            field
            for field, pattern in _HEADERS.items()
            if field not in chosen and re.fullmatch(pattern, _key(cell.partition("(")[0]))
        ]
        for field in fields:
            positions.setdefault(field, []).append(index)
    if "name" not in chosen and {"first", "last"} & chosen.keys():
        positions.pop("name", None)
    return positions


def _missing(row: _Row, columns: Mapping[str, str]) -> list[str]:
    """What keeps a row from being the header."""
    found = _positions(row, columns).keys()
    missing = [repr(header) for field, header in columns.items() if field not in found]
    if not found & {"name", "first", "last", "identifier", "username"}:
        missing.append("for the name")
    if "source" not in found:
        missing.append("for the submission's path or URL")
    return missing


def _from_header(rows: list[_Row], columns: Mapping[str, str]) -> list[_Row]:
    return next((rows[index:] for index, row in enumerate(rows) if not _missing(row, columns)), [])


def _no_header(path: Path, rows: list[_Row], columns: Mapping[str, str]) -> InputError:
    if not rows:
        return InputError(f"{path} is empty.", "Add a header and a row for each candidate.")
    nearest = max(rows, key=lambda row: len(_positions(row, columns)))
    return InputError(
        f"{path}, row {nearest.number}: the header has no column {_missing(nearest, columns)[0]}.",
        "Head the columns 'name' and 'submission', or map name and source to your own headers.",
    )


def _source(row: _Row, width: int, positions: Mapping[str, list[int]], folder: Path) -> Source:
    def value(field: str) -> str:
        cells = {row.cells[index] for index in positions.get(field, ()) if index < len(row.cells)} - {""}
        if field in ("email", "source", "commit"):
            cells = {cell for cell in cells if cell.lower() not in _NO_VALUE}
        if len(cells) > 1:
            raise InputError(f"two columns give different values for the {field}.", "Keep or map just one.")
        return cells.pop() if cells else ""

    if row.unclosed:
        raise InputError("a quote is never closed, so the rows below were not read.", "Close or remove it.")
    if any(row.cells[width:]):
        raise InputError("it has more cells than the header.", "Put quotes around a value with a comma.")
    name = _name(value, positions.keys())
    email = _EMAIL.fullmatch(value("email"))
    if value("email") and not email:
        raise InputError("the email is not one address.", "Correct it, or leave it empty.")
    link = next((row.links[index] for index in positions["source"] if index in row.links), "")
    source = _locate(value("source"), link, folder)
    if source.commit and value("commit") not in ("", source.commit):
        raise InputError("the location and the commit column give different commits.", "Keep just one.")
    return Source(
        source.location,
        name,
        email[1].lower() if email else "",
        source.commit or value("commit") or None,
    )


def _name(value: Callable[[str], str], fields: Collection[str]) -> str:
    first, whole, last = value("first"), value("name"), value("last")
    if not whole:
        whole = f"{first} {last}".strip() or value("identifier") or value("username")
    elif ("first" in fields) != ("last" in fields) and (first or last) not in whole:
        whole = f"{first} {whole} {last}"  # Beside "Surname" alone, "Name" is the other half.
    name = " ".join(whole.split())
    if not name:
        raise InputError("the name is empty.", "Fill it in, or remove the row.")
    if re.search(r"[\ufffd\x00-\x1f\x7f]", name):
        raise InputError("the name has characters that cannot be read.", "Save the file as CSV UTF-8.")
    return unicodedata.normalize("NFC", name)


def _locate(text: str, link: str, folder: Path) -> Source:
    if not text:
        raise InputError("the submission's path or URL is empty.", "Fill it in, or remove the row.")
    if re.search("[\x00\n]", text):
        raise InputError("the submission is not one line of text.", "Look for a quote that is never closed.")
    if is_url(text):
        return Source.at(text)
    path = os.path.expanduser(text.strip('"'))  # noqa: PTH111  (Path.expanduser raises for unknown users.)
    for spelling in (path, path.replace("\\", "/")):
        # A Mac may have decomposed the accents of either the cell or the file's name.
        for form in (spelling, *(unicodedata.normalize(form, spelling) for form in ("NFC", "NFD"))):
            source = Source.at(folder / form)
            if os.path.lexists(source.location):
                return source
    if is_url(link):
        return Source.at(link)
    if _BARE_HOST.match(text):
        return Source.at(f"https://{text}")
    # With an @ it could be a mistyped URL that holds a password.
    shown = "the path given" if "@" in text else repr(text)
    raise InputError(f"nothing exists at {shown}.", "Give a git URL, or a path relative to the roster.")


def _clashes(sources: Mapping[int, Source]) -> Iterator[tuple[int, InputError]]:
    """Rows with one name and different submissions, unless their emails tell the people apart."""
    namesakes: dict[str, dict[int, Source]] = {}
    for number, source in sources.items():
        namesakes.setdefault(source.name.casefold(), {})[number] = source
    for number, source in sources.items():
        for other_number, other in namesakes[source.name.casefold()].items():
            told_apart = source.email and other.email and source.email != other.email
            if other != source and not told_apart:
                cause = f"row {other_number} has the same name, and no email tells them apart."
                yield number, InputError(cause, "Keep one row, or give each person their own email.")
                break
