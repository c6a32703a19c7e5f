"""What the forms that start from a case file have in common."""

import json
import textwrap
from collections.abc import Sequence
from typing import Any

from reviewkit.errors import InputError
from reviewkit.files import StrPath
from reviewkit.graders.cases import Case, read_cases
from reviewkit.packet.drawing import is_hidden, scored_cases

SELF_CHECK_CASES = "workspace/self-check-cases.jsonl"
"""What a new hand-out's self-check reads."""

RUNTIMES = {"python": {"language": "python", "min": "3.11"}, "node": {"language": "node", "min": "20"}}


def self_check_rows(cases: Sequence[Case]) -> str:
    rows = (
        (streams(case) if case.args is None else {"args": case.args, "expect": case.expect})
        | ({"tolerance": case.tolerance} if case.tolerance else {})
        for case in filter(is_shown, cases)
    )
    return "".join(json.dumps(row) + "\n" for row in rows)


def read_rows(path: StrPath, sample: int | None, example: str) -> list[Case]:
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


def manifest_for(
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


def examples_and_rubric(rows: Sequence[Case], examples: Sequence[str]) -> list[str]:
    tolerance = min((row.tolerance for row in rows if row.tolerance), default=0)
    return [
        *([f"A number that need not be exact passes within {tolerance:g}."] if tolerance else []),
        *(["## Examples", *(textwrap.indent(each, "    ") for each in examples)] if any(examples) else []),
        "## Rubric",
        "Each check is worth one point, and passes only if all of its cases do. Some cases are hidden.",
        "\n".join(f"- `{check}`" for check in dict.fromkeys(row.check for row in rows)),
    ]


def streams(case: Case) -> dict[str, str]:
    return {"stdin": case.data.get("stdin", ""), "stdout": case.expect}


def is_shown(case: Case) -> bool:
    return case.public and not case.spare
