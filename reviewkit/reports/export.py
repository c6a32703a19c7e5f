"""A cohort as JSON, CSV or xlsx."""

import csv
import io
import json
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Literal, get_args

from reviewkit.cohort.cohort import Cohort, CohortLike
from reviewkit.cohort.events import Event
from reviewkit.cohort.reviews.standings import Standing, standings
from reviewkit.errors import InputError
from reviewkit.extensions import report_hooks
from reviewkit.files import printable, to_bytes
from reviewkit.graders.cases import Case
from reviewkit.packet.rubric import shown_points
from reviewkit.records import suggest
from reviewkit.reports import loaders
from reviewkit.reports.loaders import Fields, check_rows, kind_rows, review_rows

ExportFormat = Literal["json", "csv", "xlsx"]
Grid = list[list[object]]

_FORMULA_STARTS = ("=", "+", "-", "@")
_FOR_DISPLAY = {"shown_expected": True, "shown_got": True}
_LONGEST_CELL = 32_767


def export(cohort: CohortLike, format: ExportFormat = "json", *, names: bool = False) -> bytes:
    """Every candidate, ungraded ones too. Names and emails come from `sealed/`, and only if asked for."""
    if format not in get_args(ExportFormat):
        raise InputError(f"{format!r} is not a format.", suggest(format, get_args(ExportFormat)))
    opened = Cohort.open(cohort)
    ordered = standings(opened)
    rows, columns = loaders.score_rows(ordered), [*loaders.SCORES]
    if names:
        people, columns[2:2] = opened.sealed.people(), ["name", "email"]
        for row in rows:
            person = people.get(row["id"])
            row |= {"name": person and person.name, "email": person and person.email}
    if format == "json":
        cases = loaders.public_cases_by_id(opened)
        whole = [row | _nested(opened, each, cases) for row, each in zip(rows, ordered, strict=True)]
        return to_bytes(json.dumps(whole, indent=1, ensure_ascii=False) + "\n")
    scores = _score_sheet(opened, ordered, rows, columns)
    if format == "csv":
        return _csv(scores)

    def sheet(rows_of: Callable[[Standing], Iterable[Fields]], columns: loaders.Columns) -> Grid:
        rows = [{"candidate": each.id} | row for each in ordered for row in rows_of(each)]
        return _sheet(rows, dict.fromkeys(["candidate", *columns]))

    checks, kinds = sheet(check_rows, {**loaders.CHECKS, **loaders.MEASURES}), sheet(kind_rows, loaders.KINDS)
    reviews = sheet(review_rows, loaders.REVIEWS)
    return _xlsx(Scores=scores, Checks=checks, Reviews=reviews, **({"Kinds": kinds} if kinds[1:] else {}))


def _nested(cohort: Cohort, standing: Standing, cases: Mapping[str, Case]) -> Fields:
    """What only JSON has room for."""
    examples = loaders.failing_inputs(standing, cases)
    fields = {
        "checks": [*check_rows(standing)],
        "kinds": [*kind_rows(standing)],
        "examples": [each.model_dump(exclude={**_FOR_DISPLAY, "twin": _FOR_DISPLAY}) for each in examples],
        "reviews": [*review_rows(standing)],
        "leads": [lead.model_dump() for lead in standing.leads],
        "pins": standing.result and standing.result.pins.model_dump(),
    }
    for more in report_hooks("export_fields"):
        fields |= more(cohort, standing)
    return fields


def _sheet(rows: Sequence[Fields], columns: Collection[str]) -> Grid:
    return [[*columns], *([row.get(column) for column in columns] for row in rows)]


def _score_sheet(cohort: Cohort, ordered: Sequence[Standing], rows: list[Fields], columns: list[str]) -> Grid:
    """One row a candidate, with a column for each check: its points, or its status while they are open."""
    checks = cohort.packet.manifest.checks
    measures = {
        f"{check.id} {part}": (check.id, part)
        for check in checks
        if check.metric
        for part in loaders.MEASURES
    }
    later = ["notes", *measures, *loaders.DETAILS]
    titles = {each.id: f"check {each.id}" if each.id in (*columns, *later) else each.id for each in checks}
    for row, each in zip(rows, ordered, strict=True):
        row |= {name: row[name] and shown_points(row[name]) for name in ("score", "reachable")}
        lines = {line["id"]: line for line in check_rows(each)}
        for check, line in lines.items():
            has_points = line["status"] in ("pass", "fail") and line["possible"]
            row[titles[check]] = shown_points(line["points"]) if has_points else line["status"]
        row |= {title: lines[check][part] for title, (check, part) in measures.items() if lines}
        row["notes"] = "\n".join(_note(each, event) for event in each.events if event.text)
    return _sheet(rows, [*columns, *titles.values(), *later])


def _note(standing: Standing, event: Event) -> str:
    state = standing.state_of(event)
    place = f"{event.lines}: " if event.lines else ""
    return f"{place}{event.text} ({event.author}{'' if state == 'current' else f', {state}'})"


def _csv(table: Grid) -> bytes:
    def text_stays_text(cell: object) -> object:
        if not isinstance(cell, str):
            return cell
        return ("'" if cell.lstrip().startswith(_FORMULA_STARTS) else "") + printable(cell)

    out = io.StringIO()
    csv.writer(out).writerows([map(text_stays_text, row) for row in table])
    return to_bytes("\N{BOM}" + out.getvalue())  # Without the mark, Excel does not take it for UTF-8.


def _xlsx(**sheets: Grid) -> bytes:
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
