"""`packet new --entry`: a function, called on rows of JSON."""

import json
import keyword
from pathlib import Path

from reviewkit.authoring.forms.rows import (
    RUNTIMES,
    SELF_CHECK_CASES,
    examples_and_rubric,
    is_shown,
    manifest_for,
    read_rows,
    self_check_rows,
)
from reviewkit.authoring.scaffold import grading_note, scaffold, self_check_files, template
from reviewkit.errors import InputError
from reviewkit.files import StrPath, stays_inside
from reviewkit.packet.packet import Packet

_THROWS = '{\n  throw new Error("not written yet");\n}\n'
_FUNCTION_STUBS = {
    ".py": "def NAME(*args):\n    raise NotImplementedError\n",
    ".js": f"function NAME(...args) {_THROWS}\nmodule.exports = {{ NAME }};\n",
    ".mjs": f"export function NAME(...args) {_THROWS}",
    ".ts": f"export function NAME(...args: any[]): unknown {_THROWS}",
}
_TYPESCRIPT_ADVICE = (
    " With enums, imports without an ending, or a Node before 22.18, use `npx tsx` for `node`."
)


def new_packet(folder: StrPath, entry: str, cases: StrPath, sample: int | None = None) -> Packet:
    """Make a packet that calls `FILE:FUNCTION` on a JSON Lines file of cases. Each check is worth a point.

    With `sample`, each cohort draws that many of the hidden rows.
    """
    file, _, function = entry.rpartition(":")
    suffix = Path(file).suffix
    if (
        suffix not in _FUNCTION_STUBS
        or not stays_inside(file)
        or not function.replace("$", "_").isidentifier()
    ):
        raise InputError(
            f"The entry {entry!r} is not FILE:FUNCTION with a relative .py, .js, .mjs or .ts FILE.",
            "Write it like solution.py:solve.",
        )
    if suffix == ".py" and not (function.isidentifier() and not keyword.iskeyword(function)):
        raise InputError(f"No Python function can be named {function!r}.", "Choose another name.")
    file, rows = Path(file).as_posix(), read_rows(cases, sample, '{"args": [1, 2], "expect": 3}')
    if any(row.args is None for row in rows):
        raise InputError(f"{cases} has a row without args.", "For rows of stdin and stdout, use --command.")
    if any(row.data for row in rows):
        raise InputError(f"{cases} has a row with data, which a function is not given.", "Put it in args.")
    program, script = ("python", "self_check.py") if suffix == ".py" else ("node", "self-check.mjs")
    self_check = template(f"function_self_check{Path(script).suffix}", file=file, function=function)
    advice = _TYPESCRIPT_ADVICE if suffix == ".ts" else ""
    shown = [f"{function}({_json(row.args)[1:-1]})  ->  {_json(row.expect)}" for row in rows if is_shown(row)]
    return scaffold(
        folder,
        manifest_for(
            rows, sample, "returns_expected", RUNTIMES[program], {"file": file, "function": function}
        ),
        [
            f"Write the function `{function}` in `{file}`, and send back this folder. "
            "Its arguments and its result are JSON values.",
            *examples_and_rubric(rows, ["\n".join(shown)]),
        ],
        {
            **grading_note(f"`{program} {script}` tries your work on the public cases.{advice}"),
            **self_check_files(script, self_check),
            f"workspace/{file}": _FUNCTION_STUBS[suffix].replace("NAME", function),
            SELF_CHECK_CASES: self_check_rows(rows),
            "sealed/checks.py": template("function_checks.py"),
            "sealed/cases.jsonl": Path(cases).read_bytes(),
        },
    )


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
