"""The four forms of `packet new`: a function, a command, a file of predictions, and a document."""

import csv
import dataclasses
import io
import json
import keyword
import re
import shlex
import textwrap
from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from typing import Any

from reviewkit.errors import InputError
from reviewkit.files import StrPath, stays_inside
from reviewkit.graders import predictions
from reviewkit.graders.cases import Case, read_cases
from reviewkit.graders.metrics import Labels
from reviewkit.packet.drawing import is_hidden, scored_cases
from reviewkit.packet.packet import REFERENCE, Packet
from reviewkit.packet.scaffold import scaffold, template

SELF_CHECK_CASES = "workspace/self-check-cases.jsonl"
"""What a new hand-out's self-check reads."""

_RUNTIMES = {"python": {"language": "python", "min": "3.11"}, "node": {"language": "node", "min": "20"}}
_THROWS = '{\n  throw new Error("not written yet");\n}\n'
_FUNCTION_STUBS = {
    ".py": "def NAME(*args):\n    raise NotImplementedError\n",
    ".js": f"function NAME(...args) {_THROWS}\nmodule.exports = {{ NAME }};\n",
    ".mjs": f"export function NAME(...args) {_THROWS}",
    ".ts": f"export function NAME(...args: any[]): unknown {_THROWS}",
}
_PROGRAM_STUBS = {
    ".sh": "#!/bin/sh\n# Start your program here.\necho 'not written yet' >&2\nexit 1\n",
    ".py": 'raise SystemExit("not written yet")\n',
    ".js": 'throw new Error("not written yet");\n',
}
_TYPESCRIPT_ADVICE = (
    " With enums, imports without an ending, or a Node before 22.18, use `npx tsx` for `node`."
)
_IN_EVERY_SANDBOX = {"sh", "bash", "python", "python3", "node"}
_DOCUMENTS = [
    "pdf",
    "docx",
    "odt",
    "doc",
    "rtf",
    "pptx",
    "xlsx",
    "ipynb",
    "md",
    "html",
    "txt",
    "png",
    "jpg",
    "jpeg",
]
_CRITERIA = {
    "substance": "The work answers what was asked, and is right.",
    "reasoning": "Choices are explained, with their costs and the alternatives.",
    "clarity": "A colleague could follow it and act on it.",
}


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
    file, rows = Path(file).as_posix(), _read_rows(cases, sample, '{"args": [1, 2], "expect": 3}')
    if any(row.args is None for row in rows):
        raise InputError(f"{cases} has a row without args.", "For rows of stdin and stdout, use --command.")
    program, script = ("python", "self_check.py") if suffix == ".py" else ("node", "self-check.mjs")
    advice = _TYPESCRIPT_ADVICE if suffix == ".ts" else ""
    shown = [
        f"{function}({_json(row.args)[1:-1]})  ->  {_json(row.expect)}" for row in rows if _is_shown(row)
    ]
    return scaffold(
        folder,
        _manifest(rows, sample, "returns_expected", _RUNTIMES[program], {"file": file, "function": function}),
        [
            f"Write the function `{function}` in `{file}`, and send back this folder. "
            "Its arguments and its result are JSON values.",
            *_examples_and_rubric(rows, ["\n".join(shown)]),
        ],
        {
            **_note(f"`{program} {script}` tries your work on the public cases.{advice}"),
            f"workspace/{script}": template(
                f"function_self_check{Path(script).suffix}", file=file, function=function
            ),
            f"workspace/{file}": _FUNCTION_STUBS[suffix].replace("NAME", function),
            SELF_CHECK_CASES: _for_self_check(rows),
            "sealed/checks.py": template("function_checks.py"),
            "sealed/cases.jsonl": Path(cases).read_bytes(),
        },
    )


def new_command_packet(
    folder: StrPath,
    command: str,
    cases: StrPath,
    sample: int | None = None,
    *,
    build: str = "",
    tools: Sequence[str] = (),
) -> Packet:
    """Make a packet that runs a command on rows of `stdin` and `stdout`. Each check is worth a point."""
    argv, build_argv = _argv(command), _argv(build) if build else []
    rows = _read_rows(cases, sample, r'{"stdin": "1 2\n", "stdout": "3\n"}')
    if any(row.args is not None or not isinstance(row.expect, str) for row in rows):
        raise InputError(f"{cases} has a row without stdout.", "For rows of args and expect, use --entry.")
    programs = [each[0] for each in (build_argv, argv) if each and "/" not in each[0]]
    tools = list(dict.fromkeys([*(name for name in programs if name not in _IN_EVERY_SANDBOX), *tools]))
    runtime = _RUNTIMES.get(argv[0].removesuffix("3"), {"language": "any"}) | {"tools": tools}
    # What a build makes is not sent, so the entry file is then one that the build names.
    file = _file_named(build_argv or argv)
    stub = _PROGRAM_STUBS.get(PurePosixPath(file).suffix)
    shown = [
        "Input:\n{}\nOutput:\n{}".format(
            *(textwrap.indent(text.rstrip("\n"), "  ") for text in _streams(row).values())
        )
        for row in rows
        if _is_shown(row)
    ]
    return scaffold(
        folder,
        _manifest(
            rows, sample, "prints_expected", runtime, {"file": file, "command": argv, "build": build_argv}
        ),
        [
            f"Write a program that `{command}` starts, and send back this folder. It reads its standard "
            "input, prints its answer, and exits with 0. Spaces at the end of a line, and empty lines at the "
            "end, do not count.",
            *([f"Before that, we run `{build}` once."] if build else []),
            *_examples_and_rubric(rows, shown),
        ],
        {
            **_note("`python self_check.py` tries your program on the public cases."),
            "workspace/self_check.py": template(
                "command_self_check.py", build=shlex.join(build_argv), command=shlex.join(argv)
            ),
            **({f"workspace/{file}": stub} if stub else {}),
            SELF_CHECK_CASES: _for_self_check(rows),
            "sealed/checks.py": template("command_checks.py"),
            "sealed/cases.jsonl": Path(cases).read_bytes(),
        },
    )


def new_labels_packet(folder: StrPath, labels: StrPath, metric: str, positive: str | None = None) -> Packet:
    """Make a packet that scores predictions.csv against a CSV file of ids and labels, for one point."""
    truth = Labels(labels, metric, positive=positive)
    if positive is not None and truth.positive is None:
        raise InputError(f"{truth.metric} has no positive class.", "Leave out --positive.")
    columns, data = truth.columns, Path(labels).read_bytes()
    # An error has no natural worst value, so the scale starts at that of always predicting the mean.
    zero, full = (float(f"{truth.baseline():.3g}") or 1, 0) if columns.kind == "number" else (0, 1)
    values = {
        "number": "a number",
        "ranking": "a ranked list of items with spaces between them, the best first",
    }.get(columns.kind, "a class" + (f" ({', '.join(truth.classes)})" if len(truth.classes) <= 20 else ""))
    blanks = io.StringIO()
    csv.writer(blanks, lineterminator="\n").writerows(
        [(columns.id, columns.value), *((id, "") for id in truth.ids)]
    )
    self_check = template("labels_self_check.py", columns=json.dumps(dataclasses.asdict(columns)))
    return scaffold(
        folder,
        {
            "pass_mark": 0.5,
            "examples": True,
            "runtime": {"language": "python"},
            "entry": {"any_of": ["predictions.csv", "predictions.csv.gz"]},
            "check": [
                {
                    "id": truth.metric,
                    "points": 1,
                    "metric": {"zero": zero, "full": full},
                    "function": "measures",
                }
            ],
        },
        [
            f"Send back `predictions.csv`, with the columns `{columns.id}` and `{columns.value}`. It has one "
            "row for each id in `predictions-template.csv`, in any order.",
            f"Each `{columns.value}` is {values}.",
            "## Rubric",
            f"The metric is {truth.metric}, measured on hidden labels. {zero:g} earns nothing, {full} "
            "earns the whole point, and a value between them earns its share.",
            *([f"The positive class is `{truth.positive}`."] if truth.positive else []),
        ],
        {
            **_note(
                "`python self_check.py` says whether your file can be scored. It does not have the labels.",
                "We read only your predictions. Nothing is installed, and none of your code is run.",
            ),
            "workspace/predictions-template.csv": blanks.getvalue(),
            "workspace/self_check.py": self_check.replace(predictions.__name__, "predictions_format"),
            "workspace/predictions_format.py": Path(predictions.__file__).read_bytes(),
            "sealed/checks.py": template(
                "labels_checks.py",
                metric=truth.metric,
                id=columns.id,
                column=columns.value,
                positive=truth.positive,
            ),
            "sealed/labels.csv": data,
            f"sealed/solutions/{REFERENCE}/predictions.csv": data,
        },
    )


def new_manual_packet(folder: StrPath) -> Packet:
    """Make a packet for a document that only people judge, with a rubric to edit."""
    scale = {0: "Missing", 1: "Weak", 2: "Good", 3: "Excellent"}
    return scaffold(
        folder,
        {
            "pass_mark": 6,
            "questions": ["What would you ask the candidate about this work?"],
            "entry": {"any_of": [f"*.{ending}" for ending in _DOCUMENTS]},
            "check": [
                {"id": id, "points": 3, "manual": True, "claim": claim, "scale": scale}
                for id, claim in _CRITERIA.items()
            ],
        },
        [
            "Send back one document, such as a PDF, a Word file, a Markdown file or a notebook.",
            "## Rubric",
            "People mark each of these from 0 to 3.",
            "\n".join(f"- `{id}`: {claim}" for id, claim in _CRITERIA.items()),
        ],
        _note(
            "Read your document once more against the rubric in `prompt.md`, and leave your name out of it.",
            "People read your work. Nothing is installed, and nothing is run.",
        ),
    )


def _for_self_check(cases: Sequence[Case]) -> str:
    rows = (
        _streams(case)
        if case.args is None
        else {"args": case.args, "expect": case.expect, "tolerance": case.tolerance}
        for case in filter(_is_shown, cases)
    )
    return "".join(json.dumps(row) + "\n" for row in rows)


def _read_rows(path: StrPath, sample: int | None, example: str) -> list[Case]:
    rows = read_cases(path)
    if not rows:
        raise InputError(f"{path} has no cases.", f"Add lines like {example}.")
    if idle := {row.check for row in rows} - {row.check for row in rows if not row.spare}:
        raise InputError(f"Every row of {min(idle)!r} in {path} is spare.", "Add one that is scored.")
    hidden = sum(map(is_hidden, rows))
    if sample is not None and not 0 < sample <= hidden:
        raise InputError(
            f"A sample of {sample} cannot be drawn from the {hidden} hidden rows of {path}.",
            "Ask for at least one, and for no more than there are.",
        )
    scored_cases(rows, b"", sample)  # Refuses a sample that is too small for the checks.
    return rows


def _manifest(
    rows: Sequence[Case], sample: int | None, function: str, runtime: dict[str, Any], entry: dict[str, Any]
) -> dict[str, Any]:
    checks = [
        {"id": id, "points": 1, "function": function} for id in dict.fromkeys(row.check for row in rows)
    ]
    return {
        "pass_mark": len(checks),
        "examples": True,
        "sample": sample,
        "runtime": runtime,
        "entry": entry,
        "check": checks,
    }


def _examples_and_rubric(rows: Sequence[Case], examples: Sequence[str]) -> list[str]:
    return [
        *(["## Examples", *(textwrap.indent(each, "    ") for each in examples)] if any(examples) else []),
        "## Rubric",
        "Each check is worth one point, and passes only if all of its cases do. Some cases are hidden.",
        "\n".join(f"- `{check}`" for check in dict.fromkeys(row.check for row in rows)),
    ]


def _note(self_check: str, installed: str = "@INSTALLED@") -> dict[str, str]:
    """It is kept apart from the prompt, which the author will write anew."""
    sections = [
        "# How your work is graded",
        "## Self-check",
        self_check,
        "## What will be installed",
        installed,
    ]
    return {"workspace/GRADING.md": "\n\n".join(sections) + "\n"}


def _argv(command: str) -> list[str]:
    """A command's words. One that needs a shell, for a pipe or a variable, is given to one."""
    try:
        words = shlex.split(command)
    except ValueError as error:
        raise InputError(f"The command {command!r} cannot be read: {error}.", "Correct its quotes.") from None
    if not words:
        raise InputError("The command is empty.", 'Write it like "sh run.sh".')
    unquoted = re.sub(r"'[^']*'|\"[^\"$`]*\"", "", command)
    return ["sh", "-c", command] if re.search(r"[|&;<>$`*\n]|^\s*\w+=", unquoted) else words


def _file_named(argv: Sequence[str]) -> str:
    """The submitted file that a command starts from, if it plainly names one."""
    for before, word in zip(["", *argv], argv, strict=False):
        is_path = re.fullmatch(r"\./[\w./-]+|\w[\w./-]*\.[A-Za-z]{1,5}", word) and stays_inside(word)
        if is_path and before not in ("-o", "-m") and not word.endswith("..."):
            return PurePosixPath(word).as_posix()
    return ""


def _streams(case: Case) -> dict[str, str]:
    return {"stdin": case.data.get("stdin", ""), "stdout": case.expect}


def _is_shown(case: Case) -> bool:
    return case.public and not case.spare


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
