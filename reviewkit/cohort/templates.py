"""A cohort's own notebooks, and bringing the unedited ones up to date."""

import functools
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from reviewkit.cohort.cohort import Cohort, CohortLike
from reviewkit.cohort.layout import GIT_FILES, TEMPLATES, Layout
from reviewkit.errors import InputError
from reviewkit.files import bundled, read_text, write_atomic
from reviewkit.notebooks import read_notebook
from reviewkit.pins import digest_json
from reviewkit.records import Record

Refreshed = Literal["updated", "current", "edited"]

SKIPPED = "skip-execution"
"""The tag that nbclient knows. JupyterLab runs such a cell as any other."""

# The first release kept no record of what it installed, so the digests of its notebooks stand here.
_FIRST_RELEASE = {
    "grade_candidate": "8c36c2afbd7187e03865885fcc82a13a23f0d0cf1702b4148b6b60f006337931",
    "cohort_report": "0a4c4b6516a71563b1dab0c3dd0f3982312824ba5f06137de47b5f89bc5aa98c",
    "workbench": "c0a8ce7b7c5947188f3dd446937d35bc0e5cc8c896b362ae98247327da8c2034",
    "panel": "2523b8c34e091aef4b08eda979ee2f1d90ca389ce33b75a6ddd40309b31beaa8",
}


@dataclass(frozen=True)
class Template:
    """A notebook to run, by its cells alone: saving it with outputs or an empty cell changes nothing."""

    path: Path
    digest: str

    @classmethod
    def load(cls, path: Path) -> "Template":
        try:
            parts = [
                (cell["cell_type"], cell["source"], cell["metadata"].get("tags", []))
                for cell in read_notebook(read_text(path))["cells"]
                if cell["source"]
            ]
        except (ValueError, LookupError, TypeError, AttributeError, InputError):
            next_step = "Repair it, or remove it and run `reviewkit refresh`."
            raise InputError(f"{path} is missing, or is not a notebook.", next_step) from None
        return cls(path, digest_json(parts))

    @functools.cached_property
    def is_shipped(self) -> bool:
        """Whether its cells are this release's own, unedited."""
        return self.digest == Template.load(bundled("notebooks") / self.path.name).digest


def cells_to_run(notebook: Any) -> list[Any]:
    code = (cell for cell in notebook.cells if cell.cell_type == "code" and cell.source.strip())
    return [cell for cell in code if SKIPPED not in cell.metadata.tags]


class _Installed(Record):
    """The digest of each notebook as reviewkit wrote it, by which an edited one is known."""

    digests: dict[str, str]


def install_templates(layout: Layout) -> dict[str, Refreshed]:
    """Write this release's notebooks, but over none that the team has edited, and git's files if absent."""
    record = _Installed.load_if_whole(layout.installed_templates)
    digests = dict(record.digests) if record else {}
    outcomes: dict[str, Refreshed] = {}
    for name in TEMPLATES:
        path, newest = layout.template(name), Template.load(bundled("notebooks") / f"{name}.ipynb")
        found = Template.load(path).digest if path.exists() else None
        if found not in (None, newest.digest, digests.get(name), _FIRST_RELEASE[name]):
            outcomes[path.name] = "edited"
            continue
        if found != newest.digest:
            write_atomic(path, newest.path.read_bytes())
        digests[name] = newest.digest
        outcomes[path.name] = "current" if found == newest.digest else "updated"
    _Installed(digests=digests).save(layout.installed_templates)
    for file, text in GIT_FILES.items():
        if not (layout.root / file).exists():
            write_atomic(layout.root / file, text)
    return outcomes


def refresh(cohort: CohortLike) -> dict[str, Refreshed]:
    """Bring a cohort's unedited notebooks up to this release, and say what became of each."""
    with Cohort.open(cohort).locked() as opened:
        return install_templates(opened.layout)


def without_outputs(path: Path) -> str:
    """A notebook's text, less whatever it showed when it was saved."""
    try:
        notebook = read_notebook(read_text(path))
        notebook["metadata"].pop("widgets", None)
        for cell in (cell for cell in notebook["cells"] if cell["cell_type"] == "code"):
            cell.update(outputs=[], execution_count=None)
    except (ValueError, LookupError, TypeError, AttributeError):
        raise InputError(f"{path} is not a notebook.", "Repair it, or copy it from a new cohort.") from None
    return json.dumps(notebook, indent=1, ensure_ascii=False)
