"""A reviewer's own copy of a candidate's notebook."""

from pathlib import Path

from reviewkit.cohort.cohort import Cohort
from reviewkit.errors import InputError
from reviewkit.files import write_atomic


def keep_notebook(cohort: Cohort, candidate: str, owner: str) -> Path:
    """Copy the executed notebook, unless `owner` has a copy already."""
    executed, scratch = cohort.layout.notebook(candidate), cohort.layout.scratch_notebook(candidate, owner)
    if not scratch.exists():
        if not executed.exists():
            raise InputError(f"{candidate} has no notebook yet.", "Grade them first.")
        write_atomic(scratch, executed.read_bytes())
    return scratch
