"""Running a submitted Jupyter notebook in the sandbox."""

import json
import re
from collections.abc import Iterable
from pathlib import Path, PurePosixPath

from reviewkit.files import decode
from reviewkit.graders.commands import CommandRun
from reviewkit.graders.entry import Entry
from reviewkit.graders.findings import Failure, Note, Sentence, Unobserved, require
from reviewkit.graders.submission import Submission

MOST_CODE = 500_000
"""Characters, over all of a notebook's cells."""

_NO_NOTEBOOK = Sentence("The notebook is missing.")
_UNREADABLE = Sentence("The notebook is not a Jupyter notebook that can be read.")
_TOO_LONG = Sentence(f"The notebook has more than {MOST_CODE:,} characters of code.")
_STOPPED = Sentence("A cell of the notebook raised an error.")
_NEEDS_JUPYTER = Sentence("The notebook needs a kernel or a cell magic that reviewkit does not have.")
_WRAPPING_MAGIC = re.compile(r"\A\s*(?:%%(?:time|timeit|capture|prun)\b.*\n)+")
_UNKNOWN_MAGIC = 86
"""The exit code with which run_notebook.py says so."""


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
    cells = _code_cells(submission.files[name])
    # Few candidates send back the data that they were given.
    given = {path: data for path, data in submission.handout.items() if path not in submission.files}
    with submission.copy({**given, **submission.prepared, **dict.fromkeys(without)}) as copy:
        script = (Path(__file__).parent / "scripts" / "run_notebook.py").read_bytes()
        run = copy.run(
            "python",
            copy.folder.add_tool("run_notebook.py", script),
            copy.folder.add_tool("cells.json", json.dumps(cells).encode()),
            cwd=str(PurePosixPath(name).parent),
            env={"MPLBACKEND": "Agg"},
        )
    if run.exit_code == _UNKNOWN_MAGIC:
        raise Unobserved(_NEEDS_JUPYTER)
    require(run.succeeded, _STOPPED, got=Note(run.stderr[-4000:]))
    return run


def _writes(notebook: bytes, path: str) -> bool:
    leaf = re.escape(PurePosixPath(path).name)
    return bool(
        re.search(rf"\b(?:to_|save|write)\w*\([^()\n]{{0,200}}{leaf}|{leaf}\W{{1,8}}w", decode(notebook))
    )


def _code_cells(data: bytes) -> dict[int, str]:
    """Plain Python for each code cell, by its place in the notebook."""
    from IPython.core.inputtransformer2 import TransformerManager

    try:
        notebook = json.loads(decode(data))
        language = notebook.get("metadata", {}).get("kernelspec", {}).get("language", "python")
        cells = enumerate(notebook["cells"], start=1)
        code = {number: "".join(cell["source"]) for number, cell in cells if cell["cell_type"] == "code"}
        require(sum(map(len, code.values())) <= MOST_CODE, _TOO_LONG)
        if not language.lower().startswith("python"):
            raise Unobserved(_NEEDS_JUPYTER)
        transform = TransformerManager().transform_cell
        return {number: transform(_WRAPPING_MAGIC.sub("", source)) for number, source in code.items()}
    except (ValueError, KeyError, TypeError, AttributeError, RuntimeError) as error:
        raise Failure(_UNREADABLE, got=Note(f"{type(error).__name__}: {error}")) from None
