"""The rows of a CSV, TSV or xlsx file."""

import csv
import dataclasses
import io
import itertools
import json
import re
import warnings
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from reviewkit.errors import InputError

_MOST_MEGABYTES = 20
_MOST_COLUMNS = 256
_EXCEL_ROWS = 1_048_576


@dataclass(frozen=True)
class Row:
    number: int
    cells: list[str]
    links: dict[int, str] = dataclasses.field(default_factory=dict)
    """Where a workbook's cells lead when clicked, by column."""
    unclosed: bool = False


@dataclass(frozen=True)
class Readings:
    """Each way to read a file, without blank rows: a workbook's sheets, or text split at each delimiter."""

    tables: list[list[Row]]
    is_workbook: bool = False
    assumed_encoding: str | None = None
    """Set if the text is not Unicode, and no encoding was named."""


def read_tables(path: Path, encoding: str | None = None) -> Readings:
    try:
        with path.open("rb") as file:
            data = file.read((_MOST_MEGABYTES << 20) + 1)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.", "Check the path.") from None
    _check_size(path, len(data))
    if data.startswith(b"\xd0\xcf\x11\xe0"):
        raise InputError(f"{path} is an old or encrypted workbook.", "Save it as plain xlsx or as CSV.")
    if data.startswith(b"PK\x03\x04"):
        return Readings(_sheets(path, data), is_workbook=True)
    if encoding:
        return Readings(_delimited(path, _decode_as(path, data, encoding)))
    from bs4 import UnicodeDammit

    decoded = UnicodeDammit(data, user_encodings=[json.detect_encoding(data), "windows-1252"])
    used = decoded.original_encoding or "utf-8"
    return Readings(
        _delimited(path, decoded.unicode_markup or ""),
        assumed_encoding=None if used.startswith("utf") else used,
    )


def _check_size(path: Path, size: int) -> None:
    if size > _MOST_MEGABYTES << 20:
        raise InputError(f"{path} holds over {_MOST_MEGABYTES} MB.", "Save the list by itself, as CSV.")


def _decode_as(path: Path, data: bytes, encoding: str) -> str:
    try:
        return data.decode(encoding)
    except LookupError:
        raise InputError(f"{encoding!r} is not an encoding.", "Name one like windows-1251.") from None
    except UnicodeError:
        raise InputError(f"{path} is not in {encoding}.", "Name its encoding, or save it as UTF-8.") from None


def _trim(cell: str) -> str:
    return re.sub("[\ufeff\u200b\x1a]", "", cell).strip()


def _delimited(path: Path, text: str) -> list[list[Row]]:
    readings = []
    # The added blank line is a row of its own, unless an open quote swallows it.
    lines = [*io.StringIO(text.removeprefix("\ufeff"), newline=None), "\n"]
    for delimiter in ",;\t|":
        try:
            records = list(csv.reader(lines, delimiter=delimiter, skipinitialspace=True))
        except csv.Error:
            continue
        rows = [Row(number, list(map(_trim, cells))) for number, cells in enumerate(records, 1)]
        rows[-1] = dataclasses.replace(rows[-1], unclosed=bool(records[-1]))
        readings.append([row for row in rows if any(row.cells)])
    if not readings:
        raise InputError(f"{path} is not a table, or has an unclosed quote.", "Save it as CSV or xlsx.")
    return readings


def _sheets(path: Path, data: bytes) -> list[list[Row]]:
    import openpyxl

    try:
        # The warnings are about styles, which do not matter here.
        with warnings.catch_warnings(action="ignore"), zipfile.ZipFile(io.BytesIO(data)) as archive:
            _check_size(path, sum(each.file_size for each in archive.infolist() if ".xml" in each.filename))
            # Only when reading only does openpyxl make no object for each cell of a formatted or merged area.
            workbook = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)
            return [_sheet(each, archive) for each in workbook.worksheets if each.sheet_state == "visible"]
    except InputError:
        raise
    except Exception:  # Damaged bytes raise almost any type from inside the parsers.
        raise InputError(f"{path} is not a readable xlsx workbook.", "Save it as xlsx or CSV.") from None


def _sheet(sheet: Any, archive: zipfile.ZipFile) -> list[Row]:
    sheet.reset_dimensions()  # The stated ones reach as far as any formatting does.
    rows = {}
    for number, values in enumerate(itertools.islice(sheet.values, _EXCEL_ROWS), 1):
        if values and any(cells := ["" if x is None else _trim(str(x)) for x in values[:_MOST_COLUMNS]]):
            rows[number] = Row(number, cells)
    width = max((len(row.cells) for row in rows.values()), default=0)
    for row in rows.values():
        row.cells.extend([""] * (width - len(row.cells)))
    _add_links(rows, archive, sheet._worksheet_path)
    return list(rows.values())


def _add_links(rows: dict[int, Row], archive: zipfile.ZipFile, part: str) -> None:
    """openpyxl leaves them out when it only reads."""
    from openpyxl.packaging.relationship import get_dependents, get_rels_path
    from openpyxl.utils import range_boundaries
    from openpyxl.xml.constants import REL_NS
    from openpyxl.xml.functions import fromstring

    relations = get_rels_path(part)  # type: ignore[no-untyped-call]
    if relations not in archive.namelist():
        return
    targets = {each.id: each.Target for each in get_dependents(archive, relations)}
    for link in fromstring(archive.read(part)).iterfind("{*}hyperlinks/{*}hyperlink"):
        column, first, _, last = range_boundaries(link.attrib["ref"])
        if column and first and last and (target := targets.get(link.get(f"{{{REL_NS}}}id"))):
            for number in rows.keys() & [first] if first == last else [n for n in rows if first <= n <= last]:
                rows[number].links[column - 1] = target
