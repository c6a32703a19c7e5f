"""The two ways in which Codex CLI writes an edit: the patch that the model asks for, and a unified diff."""

import re
from typing import Any

from reviewkit.extras.logs.steps import FileChange, Hunk, text_of

_FILE = re.compile(r"^\*\*\* (Add|Update|Delete) File: (.+)\n?", re.MULTILINE)
_MOVE = re.compile(r"\*\*\* Move to: (.+)\n")


def requested_changes(patch: str) -> list[FileChange]:
    parts = _FILE.split(patch.partition("\n*** End Patch")[0] + "\n")
    changes = []
    for action, path, body in zip(parts[1::3], parts[2::3], parts[3::3], strict=True):
        change = FileChange(path.strip(), removes=action == "Delete", by_lines=True)
        if action == "Add":
            change.text = "".join(f"{line[1:]}\n" for line in body.split("\n") if line.startswith("+"))
        elif action == "Update":
            change.hunks = _hunks(body)
            change.moved_to = moved[1].strip() if (moved := _MOVE.match(body)) else None
        changes.append(change)
    return changes


def reported_changes(reported: dict[str, Any]) -> list[FileChange]:
    return [
        FileChange(
            path,
            text_of(each["content"]) if each["type"] == "add" else None,
            _hunks(text_of(each.get("unified_diff"))),
            by_lines=True,
            removes=each["type"] == "delete",
            moved_to=text_of(each.get("move_path")) or None,
        )
        for path, each in reported.items()
    ]


def _hunks(body: str) -> list[Hunk]:
    """A line that a patch names after `@@`, to find its place by, becomes a hunk that changes nothing."""
    hunks = []
    for part in re.split(r"^(?=@@)", body, flags=re.MULTILINE):
        lines = [line or " " for line in part.removesuffix("\n").split("\n")] if part else []
        if named := re.match(r"@@ (?!-\d)(.+\n)", part):
            hunks.append(Hunk(named[1], named[1]))
        old, new = ("".join(f"{line[1:]}\n" for line in lines if line[0] in signs) for signs in (" -", " +"))
        hunks += [Hunk(old, new)] if old or new else []
    return hunks
