"""Reading a list of candidates, as spreadsheets, forms and applicant trackers export it."""

import os
import re
import unicodedata
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from reviewkit.errors import InputError
from reviewkit.files import StrPath, guess_encoding, read_given
from reviewkit.intake.links import is_url, with_scheme
from reviewkit.intake.sources import Source
from reviewkit.records import suggest
from reviewkit.tables import BadTable, Table, first_rows, read_table
from reviewkit.workbooks import Links, Sheet, read_sheets

_MOST_MEGABYTES = 20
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


@dataclass(frozen=True)
class Roster:
    sources: list[Source]
    problems: list[InputError]
    """One for each row that could not be taken."""
    notices: tuple[str, ...] = ()
    """What was assumed about the file, for whoever can tell whether it is right."""


def read_roster(
    path: StrPath, columns: Mapping[str, str] | None = None, encoding: str | None = None
) -> Roster:
    """Read a CSV, TSV or xlsx file. `columns` maps name, first, last, email, source or commit to a header."""
    path, columns = Path(path), columns or {}
    for field in columns:
        if field not in _FIELDS:
            raise InputError(f"A roster has no field {field!r}.", suggest(field, _FIELDS))
    data, notices = _read(path), list[str]()
    try:
        sheets = read_sheets(data)
        text = "" if sheets else _decode(path, data, encoding, notices)
        table, links = _find_table(path, text, sheets, columns)
    except BadTable as fault:
        raise InputError(f"{path}: {fault}", "Save the list by itself, as CSV or plain xlsx.") from None
    except InputError as error:
        raise InputError(error.cause, " ".join([error.next_step, *notices])) from None
    positions = _positions(table.header, columns)
    sources: dict[int, Source] = {}
    problems: dict[int, InputError] = {}
    for number, row in table.rows.items():
        if _positions(row, columns) == positions:
            continue  # The header again, where two exports were joined.
        link = next((links[number, index] for index in positions["source"] if (number, index) in links), "")
        try:
            _check_shape(table, number)
            sources[number] = _source(row, link, positions, path.parent)
        except InputError as error:
            problems[number] = error
    if not sources and not problems:
        raise InputError(f"{path} lists nobody below its header.", "Add a row for each candidate.")
    problems.update(_clashes(sources))
    return Roster(
        list(dict.fromkeys(source for number, source in sources.items() if number not in problems)),
        [
            InputError(f"{path}, row {number}: {problem.cause}", problem.next_step)
            for number, problem in sorted(problems.items())
        ],
        tuple(notices),
    )


def _read(path: Path) -> bytes:
    data = read_given(path, (_MOST_MEGABYTES << 20) + 1)
    if len(data) > _MOST_MEGABYTES << 20:
        raise InputError(f"{path} holds over {_MOST_MEGABYTES} MB.", "Save the list by itself, as CSV.")
    return data


def _decode(path: Path, data: bytes, named: str | None, notices: list[str]) -> str:
    encoding = named or guess_encoding(data)
    if not (named or encoding.startswith("utf") or data.isascii()):
        notices.append(
            f"{path} is not Unicode, so it was read as {encoding}. "
            "If it is in another encoding, its names are garbled: name the right one with --encoding."
        )
    try:
        return data.decode(encoding)
    except LookupError:
        raise InputError(f"{encoding!r} is not an encoding.", "Name one like windows-1251.") from None
    except UnicodeError:
        raise InputError(f"{path} is not in {encoding}.", "Name its encoding, or save it as UTF-8.") from None


def _find_table(
    path: Path, text: str, sheets: list[Sheet], columns: Mapping[str, str]
) -> tuple[Table, Links]:
    """The right sheet or delimiter is the one that reveals a header."""

    def is_header(row: list[str]) -> bool:
        return not _missing(row, columns)

    if table := read_table(text, is_header):
        return table, {}
    tables = [(table, sheet.links) for sheet in sheets if (table := sheet.table(is_header))]
    if len(tables) > 1:
        raise InputError(f"{path} has a roster on more than one sheet.", "Save the right one by itself.")
    if tables:
        return tables[0]
    rows = [row for each in (*first_rows(text).values(), *(s.rows.items() for s in sheets)) for row in each]
    if not rows:
        raise InputError(f"{path} is empty.", "Add a header and a row for each candidate.")
    number, nearest = max(rows, key=lambda row: len(_positions(row[1], columns)))
    raise InputError(
        f"{path}, row {number}: the header has no column {_missing(nearest, columns)[0]}.",
        "Head the columns 'name' and 'submission', or map name and source to your own headers.",
    )


def _key(header: str) -> str:
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", header).casefold())


def _positions(row: list[str], columns: Mapping[str, str]) -> dict[str, list[int]]:
    """The columns of each field, were this row the header."""
    chosen = {field: _key(header) or header for field, header in columns.items()}
    positions: dict[str, list[int]] = {}
    for index, cell in enumerate(row):
        if not cell:
            continue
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


def _missing(row: list[str], columns: Mapping[str, str]) -> list[str]:
    """What keeps a row from being the header."""
    found = _positions(row, columns).keys()
    missing = [repr(header) for field, header in columns.items() if field not in found]
    if not found & {"name", "first", "last", "identifier", "username"}:
        missing.append("for the name")
    if "source" not in found:
        missing.append("for the submission's path or URL")
    return missing


def _check_shape(table: Table, number: int) -> None:
    if number == table.unclosed:
        raise InputError("a quote is never closed, so the rows below were not read.", "Close or remove it.")
    if any(table.rows[number][len(table.header) :]):
        raise InputError("it has more cells than the header.", "Put quotes around a value with a comma.")


def _source(row: list[str], link: str, positions: Mapping[str, list[int]], folder: Path) -> Source:
    def value(field: str) -> str:
        cells = {row[index] for index in positions.get(field, ()) if index < len(row)} - {""}
        if field in ("email", "source", "commit"):
            cells = {cell for cell in cells if cell.lower() not in _NO_VALUE}
        if len(cells) > 1:
            raise InputError(f"two columns give different values for the {field}.", "Keep or map just one.")
        return cells.pop() if cells else ""

    name = _name(value, positions.keys())
    email = _EMAIL.fullmatch(value("email"))
    if value("email") and not email:
        raise InputError("the email is not one address.", "Correct it, or leave it empty.")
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
    return name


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
    if is_url(with_scheme(text)):
        return Source.at(text)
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
