"""Which of a submission's files are logs. Every file is asked, so this looks only at how one starts."""

import codecs
import re
from typing import Literal

from reviewkit.files import UTF16_MARKS, Tree

Agent = Literal["Claude Code", "Codex CLI"]

FOLDER = "agent-logs"
"""Where the hand-out asks for logs, and where `bench` puts them. They are recognised anywhere."""

START = 2**20
"""The bytes of a file by which it is recognised."""
# JSON objects, but no notebook. A log whose start was cut off begins with the end of one.
_OBJECTS = re.compile(rb'\s*(?:\[\s*)?\{\s*"(?!cells")|[^\n]*\}\r?\n\{"')
# Each shape is some patterns that must all be found. In a JSON string the quotes would be escaped.
_SHAPES: list[tuple[Agent, tuple[bytes, ...]]] = [
    ("Codex CLI", (rb'"type": ?"(?:session_meta|response_item|event_msg)"', rb'"payload": ?\{')),
    ("Codex CLI", (rb'"record_type": ?"state"', rb'"instructions":')),
    (
        "Claude Code",
        (rb'"(?:parentUuid|sessionId)":', rb'"uuid":', rb'"type": ?"(?:user|assistant)"', rb'"message": ?\{'),
    ),
    ("Claude Code", (rb'\A\{"agentType":',)),  # A note beside a subagent's log.
    ("Claude Code", (rb'"parent_tool_use_id":', rb'"session_id":')),
    ("Claude Code", (rb'"parentUuid":', rb'"isSidechain":')),
    (
        "Claude Code",
        (
            rb'"type": ?"(?:summary|file-history-snapshot|queue-operation)"',
            rb'"(?:leafUuid|isSnapshotUpdate|sessionId)":',
        ),
    ),
]
_NAMED_LIKE_A_LOG = re.compile(
    rf"(?:^|/)(?:{FOLDER}/|(?:rollout-[^/]*|[0-9a-f]{{8}}-[0-9a-f-]{{27}})\.jsonl(?:\.\w+)?$)"
)
_PROSE = (".md", ".txt", ".rst", "ignore", ".gitattributes")


def as_utf8(data: bytes) -> bytes:
    """Both tools write UTF-8, but a copy made in PowerShell is UTF-16."""
    if data.startswith(UTF16_MARKS):
        return data.decode("utf-16", "replace").encode()
    return data.removeprefix(codecs.BOM_UTF8)


def agent_of(data: bytes) -> Agent | None:
    start = as_utf8(data[:START])
    if not _OBJECTS.match(start):
        return None
    return next((agent for agent, shape in _SHAPES if all(re.search(each, start) for each in shape)), None)


def is_log(data: bytes) -> bool:
    return agent_of(data) is not None


def logs_in(files: Tree, handout: Tree) -> Tree:
    """A log that came with the hand-out is the task's data."""
    return {name: data for name, data in files.items() if name not in handout and is_log(data)}


def beside_the_work(files: Tree, handout: Tree) -> set[str]:
    """The logs, what is named like one, and the files that Claude Code keeps with them."""
    logs = logs_in(files, handout)
    stems = {name.removesuffix(".jsonl") for name in logs}
    folders = tuple(f"{stem}/{folder}/" for stem in stems for folder in ("subagents", "tool-results"))
    return logs.keys() | {
        name
        for name in files.keys() - handout.keys()
        if is_named_like_a_log(name) or name.startswith(folders)
    }


def is_named_like_a_log(name: str) -> bool:
    return bool(_NAMED_LIKE_A_LOG.search(name))


def without_logs(files: Tree, handout: Tree) -> Tree:
    """What is graded. A log stays if the code names it or its folder, since it may be test data."""
    if not logs_in(files, handout):
        return files
    aside = beside_the_work(files, handout)
    code = b"\n".join(data for name, data in files.items() if name not in aside and not name.endswith(_PROSE))
    words = set(re.findall(rb"""(?<=["'/])[\w.-]+""", code))

    def is_named(path: str) -> bool:
        *folders, name = path.split("/")
        return FOLDER not in folders and any(each.encode() in words for each in [name, *folders[-1:]])

    return {name: data for name, data in files.items() if name not in aside or is_named(name)}
