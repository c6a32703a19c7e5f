"""Running a submitted Jupyter notebook in the sandbox, in the IPython that reviewkit itself uses."""

import functools
import json
import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Any

from reviewkit.files import decode
from reviewkit.graders.commands import CommandRun
from reviewkit.graders.entry import Entry
from reviewkit.graders.findings import (
    Failure,
    Note,
    OverLimit,
    Sentence,
    Undecided,
    Unobserved,
    Unproved,
    require,
)
from reviewkit.graders.harnesses import add_script
from reviewkit.graders.submission import Submission
from reviewkit.notebooks import read_notebook
from reviewkit.pins import this_python
from reviewkit.sandbox.tools import Tool

MOST_CODE = 500_000
"""Characters, over all of a notebook's cells."""

_NO_NOTEBOOK = Sentence("The notebook is missing.")
_UNREADABLE = Sentence("The notebook is not a Jupyter notebook that can be read.")
_TOO_LONG = Sentence(f"The notebook has more than {MOST_CODE:,} characters of code.")
_STOPPED = Sentence("A cell of the notebook raised an error.")
_NOT_PYTHON = Sentence("The notebook needs a kernel that is not Python's.")
_NO_IPYTHON = Sentence(
    "IPython does not start in the pinned Python. Add ipython to `packages` in packet.toml."
)
_UNKNOWN_MAGIC = Sentence("The notebook uses a magic or an extension that does not work here.")
_NO_IPYTHON_CODE, _FIRST_CELL_CODE, _MAGIC_CODE = 86, 87, 88
"""The exit codes of run_notebook.py."""
_PROVIDED = ("ipython", "ipywidgets", "nbformat")
"""They come with Jupyter, so nobody declares them. Progress bars and charts need the last two."""


def run_notebook(
    submission: Submission, name: str | None = None, *, without: Iterable[str] = ()
) -> CommandRun:
    """Run a Python notebook from top to bottom, in a copy that lacks the files `without`.

    By default it is the candidate's own notebook that writes one of those files, or else their nearest to the
    top. An error fails the case.
    """
    own = [path for path, data in submission.files.items() if data != submission.handout.get(path)]
    any_notebook = Entry(any_of=["*.ipynb"])
    without = list(without)
    notebooks = (path for path in own if path.lower().endswith(".ipynb"))
    writers = [path for path in notebooks if any(_writes(submission.files[path], each) for each in without)]
    name = name or any_notebook.find(writers) or any_notebook.find(own) or any_notebook.find(submission.files)
    if name is None or name not in submission.files:
        raise Failure(_NO_NOTEBOOK, expected=name or "a file that ends in .ipynb")
    submission.journal.note_start(False)  # Until a cell is seen to run.
    cells = _code_cells(submission.files[name])
    try:
        run = _run_cells(submission, cells, str(PurePosixPath(name).parent), without)
    except OverLimit:
        submission.journal.note_start(True)
        raise
    if run.exit_code == _NO_IPYTHON_CODE:
        raise Undecided(_NO_IPYTHON, got=Note(run.stderr[-4000:]))
    submission.journal.note_start(run.exit_code != _FIRST_CELL_CODE)
    if run.exit_code == _MAGIC_CODE:
        raise Unproved(_UNKNOWN_MAGIC, got=Note(run.stderr[-4000:]))
    require(run.succeeded, _STOPPED, got=Note(run.stderr[-4000:]))
    # A notebook goes on after a `!` command or a `%run` has failed, perhaps for want of a package.
    submission.journal.trail.said.append(run.stderr[-4000:])
    return run


def _run_cells(
    submission: Submission, cells: list[dict[str, Any]], cwd: str, without: list[str]
) -> CommandRun:
    ipython, sandbox = _ipython(), submission.sandbox
    submission = replace(submission, sandbox=sandbox.with_tools({**sandbox.tools, "provided": ipython}))
    # Few candidates send back the data that they were given.
    given = {path: data for path, data in submission.handout.items() if path not in submission.files}
    with submission.copy({**given, **submission.prepared, **dict.fromkeys(without)}) as copy:
        folder = copy.folder
        (folder.root / "tools/provided").mkdir()
        for path in ipython.shown:
            (folder.root / "tools/provided" / path.name).symlink_to(path)
        return copy.run(
            "python",
            add_script(folder, "run_notebook.py"),
            folder.add_tool("cells.json", json.dumps(cells)),
            f"{folder.inside}/tools/provided",
            this_python().major,
            cwd=cwd,
            env={"MPLBACKEND": "Agg"},
        )


@functools.cache
def _ipython() -> Tool:
    """The installed files of the provided packages, and of all that they require."""
    from importlib.metadata import distribution, version

    from packaging.requirements import Requirement

    paths, seen, waiting = dict[str, Path](), set(), list(_PROVIDED)
    while waiting:
        package = distribution(waiting.pop())
        if package.name in seen:
            continue
        seen.add(package.name)
        tops = {file.parts[0] for file in package.files or ()} - {"..", "__pycache__"}
        paths |= {top: Path(str(package.locate_file(top))).resolve() for top in tops}
        required = map(Requirement, package.requires or ())
        waiting += (each.name for each in required if not each.marker or each.marker.evaluate({"extra": ""}))
    return Tool("ipython", version("ipython"), {}, tuple(sorted(filter(Path.exists, paths.values()))))


def _writes(notebook: bytes, path: str) -> bool:
    leaf = re.escape(PurePosixPath(path).name)
    return bool(
        re.search(rf"\b(?:to_|save|write)\w*\([^()\n]{{0,200}}{leaf}|{leaf}\W{{1,8}}w", decode(notebook))
    )


def _code_cells(data: bytes) -> list[dict[str, Any]]:
    """The cells to run, each with its place in the notebook. Tags mean what they do to nbconvert."""
    cells = []
    try:
        notebook = read_notebook(data)
        language = notebook["metadata"].get("kernelspec", {}).get("language", "python").lower()
        for number, cell in enumerate(notebook["cells"], start=1):
            source, tags = cell["source"], cell["metadata"].get("tags", ())
            if cell["cell_type"] == "code" and source.strip() and "skip-execution" not in tags:
                cells.append({"number": number, "source": source, "may_raise": "raises-exception" in tags})
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise Failure(_UNREADABLE, got=Note(error)) from None
    require(sum(len(cell["source"]) for cell in cells) <= MOST_CODE, _TOO_LONG)
    if not language.startswith("python"):
        raise Unobserved(_NOT_PYTHON)
    return cells
