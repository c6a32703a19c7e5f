"""What an executed notebook adds to a report, made safe to send."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from markupsafe import Markup

from reviewkit.files import printable
from reviewkit.notebooks import COLOURS, picture_url, read_notebook
from reviewkit.reports.sanitising import from_markdown, team_html


def added_cells(notebook: str) -> list[Markup]:
    """The prose and outputs of a notebook, less its guide and the parts that a report remakes."""
    try:
        return [part for cell in read_notebook(notebook)["cells"] for part in _parts(cell)]
    except (ValueError, LookupError, TypeError):
        return [_plain("The saved notebook is damaged. Run `reviewkit grade --force`.")]


def adds_to_reports(template: Path) -> bool:
    """Whether a notebook has a cell whose prose or outputs a report would show."""
    cells = (cell for cell in read_notebook(template.read_bytes())["cells"] if cell["source"])
    return any({"not-in-report", "parameters"}.isdisjoint(cell["metadata"].get("tags", ())) for cell in cells)


def _parts(cell: dict[str, Any]) -> Iterator[Markup]:
    tags = cell["metadata"].get("tags", ())
    if "not-in-report" in tags or "papermill-error-cell-tag" in tags:
        return
    if cell["cell_type"] == "markdown":
        yield team_html(from_markdown(cell["source"]))
    for output in cell.get("outputs", ()):
        if output["output_type"] == "stream":
            yield _plain(output["text"])
        elif output["output_type"] == "error":
            yield _plain(f"{output['ename']}: {output['evalue']}")
        elif not output["metadata"].get("reviewkit"):
            yield _richest(output["data"])


def _richest(data: dict[str, str]) -> Markup:
    if "text/html" in data:
        return team_html(data["text/html"])
    if "text/markdown" in data:
        return team_html(from_markdown(data["text/markdown"]))
    if url := picture_url(data):
        return Markup('<img src="{}" alt="{}">').format(url, data.get("text/plain", ""))
    return _plain(data.get("text/plain", ""))


def _plain(text: str) -> Markup:
    return Markup("<pre>{}</pre>").format(printable(COLOURS.sub("", text)))
