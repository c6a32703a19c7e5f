"""Whose kernel this is, and their own copy of a notebook. A browser has no way to change the name."""

import os
import re
from pathlib import Path

from reviewkit.cohort.cohort import Cohort
from reviewkit.errors import InputError, log
from reviewkit.files import write_atomic
from reviewkit.notebooks import read_notebook

REVIEWER = "REVIEWKIT_REVIEWER"
MEMBER = "REVIEWKIT_PANEL_MEMBER"
SERVED = "REVIEWKIT_SERVED"


def served_as(role: str) -> str:
    """The name on the personal link that opened this page, if they have that role."""
    return os.environ.get(role, "") if os.environ.get(SERVED) else ""


def keep_notebook(cohort: Cohort, candidate: str, owner: str) -> Path:
    """Copy the executed notebook, unless `owner` has a copy already."""
    executed, scratch = cohort.layout.notebook(candidate), cohort.layout.scratch_notebook(candidate, owner)
    if not scratch.exists():
        if not executed.exists():
            raise InputError(f"{candidate} has no notebook yet.", "Grade them first.")
        write_atomic(scratch, executed.read_bytes())
    return scratch


def keep_what_was_run(executed: Path, scratch: Path) -> None:
    """Add this kernel's changed cells to the copy. It knows the cells that it ran, and no other edit."""
    import nbformat
    from IPython.core.getipython import get_ipython

    shell, running = get_ipython(), Path(os.environ.get("JPY_SESSION_NAME") or executed)
    if shell is None:
        return
    if running.name != executed.name or running.parent.name == scratch.parent.name:
        log.warning("%s is not changed by what you do here. Save this notebook to keep that.", scratch.name)
        return
    notebook = nbformat.from_dict(read_notebook(scratch.read_bytes()))
    known = {"", *(cell.source.strip() for cell in notebook.cells)}
    ran = dict.fromkeys(code.strip() for code in shell.user_ns.get("In", ()))
    own = [code for code in ran if code not in known and not re.fullmatch(r"\w+\.keep\(.*\)", code)]
    if own:
        notebook.cells += map(nbformat.v4.new_code_cell, own)
        write_atomic(scratch, nbformat.writes(notebook))
    log.warning(
        "The cells that you changed and ran are at the end of the copy (%d added). To keep text cells, "
        "and edits that you have not run, choose File > Save Notebook As, and save in %s/.",
        len(own),
        scratch.parent.name,
    )
