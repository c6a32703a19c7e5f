"""The sheets of an xlsx workbook."""

import io
import itertools
import warnings
import zipfile
from typing import Any, NamedTuple

from reviewkit.tables import UNREADABLE, BadTable, IsHeader, Table, cleaned

_MOST_MEGABYTES = 20
_MOST_COLUMNS = 256
_EXCEL_ROWS = 1_048_576

Links = dict[tuple[int, int], str]
"""Where cells lead when they are clicked, by their row's number and their column's index."""


class Sheet(NamedTuple):
    rows: dict[int, list[str]]
    """By number, without the empty ones."""
    links: Links

    def table(self, is_header: IsHeader) -> Table | None:
        """The table under the first row that `is_header`, if one is."""
        if above := next((number for number, cells in self.rows.items() if is_header(cells)), None):
            return Table(
                self.rows[above], {number: self.rows[number] for number in self.rows if number > above}
            )
        return None


def read_sheets(data: bytes) -> list[Sheet]:
    """The visible sheets. There are none if the file is no workbook."""
    if data.startswith(b"\xd0\xcf\x11\xe0"):
        raise BadTable(UNREADABLE, "It is an old or encrypted workbook.")
    if not data.startswith(b"PK\x03\x04"):
        return []
    import openpyxl

    try:
        # The warnings are about styles, which do not matter here.
        with warnings.catch_warnings(action="ignore"), zipfile.ZipFile(io.BytesIO(data)) as archive:
            size = sum(each.file_size for each in archive.infolist() if ".xml" in each.filename)
            if size > _MOST_MEGABYTES << 20:
                raise BadTable(UNREADABLE, f"It holds over {_MOST_MEGABYTES} MB.")
            # Only when reading only does openpyxl make no object for each cell of a formatted or merged area.
            workbook = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)
            return [_sheet(each, archive) for each in workbook.worksheets if each.sheet_state == "visible"]
    except BadTable:
        raise
    except Exception:  # Damaged bytes raise almost any type from inside the parsers.
        raise BadTable(UNREADABLE, "It is not a readable xlsx workbook.") from None


def _sheet(sheet: Any, archive: zipfile.ZipFile) -> Sheet:
    sheet.reset_dimensions()  # The stated ones reach as far as any formatting does.
    rows = {}
    for number, values in enumerate(itertools.islice(sheet.values, _EXCEL_ROWS), 1):
        cells = ["" if value is None else cleaned(str(value)).strip() for value in values[:_MOST_COLUMNS]]
        if any(cells):
            rows[number] = cells
    width = max(map(len, rows.values()), default=0)
    for cells in rows.values():
        cells.extend([""] * (width - len(cells)))
    return Sheet(rows, _links(rows, archive, sheet._worksheet_path))


def _links(rows: dict[int, list[str]], archive: zipfile.ZipFile, part: str) -> Links:
    """openpyxl leaves them out when it only reads."""
    from openpyxl.packaging.relationship import get_dependents, get_rels_path
    from openpyxl.utils import range_boundaries
    from openpyxl.xml.constants import REL_NS
    from openpyxl.xml.functions import fromstring

    relations = get_rels_path(part)  # type: ignore[no-untyped-call]
    if relations not in archive.namelist():
        return {}
    links = {}
    targets = {each.id: each.Target for each in get_dependents(archive, relations)}
    for link in fromstring(archive.read(part)).iterfind("{*}hyperlinks/{*}hyperlink"):
        column, first, _, last = range_boundaries(link.attrib["ref"])
        if column and first and last and (target := targets.get(link.get(f"{{{REL_NS}}}id"))):
            for number in rows.keys() & [first] if first == last else [n for n in rows if first <= n <= last]:
                links[number, column - 1] = target
    return links
