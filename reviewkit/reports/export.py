"""A cohort as JSON, CSV or xlsx."""

import csv
import io
import json
from collections.abc import Callable, Iterable, Sequence
from typing import Literal

from reviewkit.cohort.cohort import Cohort, CohortLike
from reviewkit.cohort.reviews.standings import Standing, standings
from reviewkit.errors import InputError
from reviewkit.extensions import report_hooks
from reviewkit.files import printable, to_bytes
from reviewkit.records import suggest
from reviewkit.reports.loaders import (
    CHECK_COLUMNS,
    DETAIL_COLUMNS,
    KIND_COLUMNS,
    REVIEW_COLUMNS,
    SCORE_COLUMNS,
    Row,
    check_rows,
    example_rows,
    kind_rows,
    review_rows,
    score_rows,
)

Format = Literal["json", "csv", "xlsx"]
Table = list[list[object]]

_FORMULA_STARTS = ("=", "+", "-", "@")
_MEASURE_PARTS = ("value", "low", "high")
_LONGEST_CELL = 32_767


def export(cohort: CohortLike, format: Format = "json", *, names: bool = False) -> bytes:
    """Every candidate, ungraded ones too. Names and emails come from `sealed/`, and only if asked for."""
    opened = Cohort.open(cohort)
    ordered = standings(opened)
    rows = list(score_rows(ordered))
    if names:
        people = opened.sealed.people()
        for row in rows:
            person = people.get(row["id"])
            row |= {"name": person and person.name, "email": person and person.email}
    if format == "json":
        for row, each in zip(rows, ordered, strict=True):
            leads = [lead.model_dump() for lead in each.leads]
            pins = each.result and each.result.pins.model_dump()
            row |= {
                "checks": [*check_rows(each)],
                "kinds": [*kind_rows(each)],
                "examples": [*example_rows(each)],
                "reviews": [*review_rows(each)],
                "leads": leads,
                "pins": pins,
            }
            for fields in report_hooks("export_fields"):
                row |= fields(opened, each)
        return to_bytes(json.dumps(rows, indent=1, ensure_ascii=False) + "\n")
    columns = [*SCORE_COLUMNS[:2], *(["name", "email"] if names else []), *SCORE_COLUMNS[2:]]
    scores = _score_table(opened, ordered, rows, columns)
    if format == "csv":
        return _csv(scores)
    if format != "xlsx":
        raise InputError(f"{format!r} is not a format.", suggest(format, ["json", "csv", "xlsx"]))

    def sheet(rows_of: Callable[[Standing], Iterable[Row]], columns: list[str]) -> Table:
        return _table([{"candidate": each.id} | row for each in ordered for row in rows_of(each)], columns)

    sheets = {"Checks": sheet(check_rows, CHECK_COLUMNS), "Reviews": sheet(review_rows, REVIEW_COLUMNS)}
    kinds = sheet(kind_rows, KIND_COLUMNS)
    return _xlsx(Scores=scores, **sheets, **({"Kinds": kinds} if kinds[1:] else {}))


def _table(rows: Sequence[Row], columns: Sequence[str]) -> Table:
    return [[*columns], *([row.get(column) for column in columns] for row in rows)]


def _score_table(cohort: Cohort, ordered: Sequence[Standing], rows: list[Row], columns: list[str]) -> Table:
    """One row a candidate, with a column for each check: its points, or its status while they are open."""
    checks = cohort.packet.manifest.checks
    measures = {
        f"{check.id} {part}": (check.id, part) for check in checks if check.metric for part in _MEASURE_PARTS
    }
    later = ["notes", *measures, *DETAIL_COLUMNS]
    titles = {each.id: f"check {each.id}" if each.id in (*columns, *later) else each.id for each in checks}
    for row, each in zip(rows, ordered, strict=True):
        lines = {line["id"]: line for line in check_rows(each)}
        for check, line in lines.items():
            has_points = line["status"] in ("pass", "fail") and line["possible"]
            row[titles[check]] = line["points" if has_points else "status"]
        row |= {title: lines[check][part] for title, (check, part) in measures.items() if lines}
        row["notes"] = "\n".join(_note(review) for review in review_rows(each) if review["text"])
    return _table(rows, [*columns, *titles.values(), *later])


def _note(review: Row) -> str:
    place = f"{review['file']}:{review['first_line']}: " if review["file"] else ""
    state = f", {review['state']}" if review["stale"] else ""
    return f"{place}{review['text']} ({review['author']}{state})"


def _csv(table: Table) -> bytes:
    def text_stays_text(cell: object) -> object:
        if not isinstance(cell, str):
            return cell
        return ("'" if cell.lstrip().startswith(_FORMULA_STARTS) else "") + printable(cell)

    out = io.StringIO()
    csv.writer(out).writerows([map(text_stays_text, row) for row in table])
    return to_bytes("\N{BOM}" + out.getvalue())  # Without the mark, Excel does not take it for UTF-8.


def _xlsx(**sheets: Table) -> bytes:
    from openpyxl import Workbook
    from openpyxl.styles import Font
    from openpyxl.utils import get_column_letter

    book = Workbook()
    book.remove(book.worksheets[0])
    for title, table in sheets.items():
        sheet = book.create_sheet(title)
        for row, cells in enumerate(table, start=1):
            for column, value in enumerate(cells, start=1):
                cell = sheet.cell(
                    row, column, printable(value)[:_LONGEST_CELL] if isinstance(value, str) else value
                )
                if isinstance(value, str):
                    cell.data_type, cell.quotePrefix = "s", value.startswith(_FORMULA_STARTS)
        for column, cells in enumerate(map(list, zip(*table, strict=True)), start=1):
            sheet.cell(1, column).font = Font(bold=True)
            widest = max(len(str(value or "")) for value in cells)
            sheet.column_dimensions[get_column_letter(column)].width = min(widest, 48) + 4
        sheet.freeze_panes, sheet.auto_filter.ref = "A2", sheet.dimensions
    out = io.BytesIO()
    book.save(out)
    return out.getvalue()
