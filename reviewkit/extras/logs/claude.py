"""Claude Code's log: a tree of messages, in which a tool's result comes back as a message from the user."""

import re
from collections.abc import Hashable, Iterator
from typing import Any

from reviewkit.extras.logs.steps import (
    FileChange,
    Hunk,
    Line,
    LogStep,
    StepStatus,
    edit_step,
    text_of,
    tool_step,
)

# What the tool writes in the user's name.
_NOT_TYPED = re.compile(
    r"\s*(?:<(?:local-command-|task-notification|teammate-message|cross-session-|ide_|system-reminder|"
    r"bash-std|user-prompt-submit-hook)|\[Request interrupted|Caveat: The messages below|"
    r"This session is being continued from a previous)"
)
_ADDED_TAGS = ("system-reminder", "ide_selection", "ide_opened_file")
# These steer the tool, and ask nothing of the model.
_HOUSEKEEPING = re.compile(
    r"/(?:add-dir|agents|clear|compact|config|context|cost|doctor|effort|exit|export|fast|help|hooks|ide|"
    r"login|logout|mcp|memory|model|permissions|plugin|rename|resume|rewind|status|theme|usage)(?:\s|$)"
)
_REFUSED = re.compile(
    r"The user doesn't want|Permission (?:to|for) |<tool_use_error>|Claude requested permissions"
)
_WORDS_WITH_A_REFUSAL = re.compile(r"the user (?:said|provided the following reason[^:]*):\s*(.+)", re.DOTALL)
_SHELLS = ("Bash", "PowerShell")


class ClaudeReader:
    def __init__(self) -> None:
        self.steps: list[LogStep] = []
        self._calls: dict[str, LogStep] = {}
        self._prompt_above: dict[str, Hashable] = {}
        """For each line, the key of the nearest prompt among it and its ancestors."""
        self._is_linked = False

    def take(self, line: Line) -> None:
        uuid, parent = line.get("uuid"), line.get("parentUuid") or line.get("logicalParentUuid")
        if uuid in self._prompt_above:
            return
        session = text_of(line.get("sessionId") or line.get("session_id"))
        above = self._prompt_above.get(parent) if parent else ("start", session)
        if not parent and self.steps and not self._is_linked:
            above = None
        self._is_linked |= bool(parent)
        by_subagent = bool(line.get("isSidechain") or line.get("parent_tool_use_id"))
        if uuid:
            self._prompt_above[uuid] = above
        for place, step in enumerate(self._steps(line)):
            if by_subagent and step.kind in ("prompt", "reply"):
                continue
            step.key, step.session, step.by_subagent = uuid and (uuid, place), session, by_subagent
            step.time, step.folder = text_of(line.get("timestamp")), text_of(line.get("cwd"))
            step.is_interjection = step.kind == "prompt" and not _is_a_turn(line)
            if step.kind == "prompt" and uuid and not step.is_interjection:
                step.follows, self._prompt_above[uuid] = above, step.key
            self.steps.append(step)

    def _steps(self, line: Line) -> Iterator[LogStep]:
        kind = line.get("type")
        if kind == "attachment" and (queued := line["attachment"]).get("type") == "queued_command":
            if _is_from_the_person(queued) and queued.get("commandMode", "prompt") == "prompt":
                yield from self._typed(_blocks(queued["prompt"]))
        elif kind == "assistant" and line["message"].get("model") != "<synthetic>":
            for block in _blocks(line["message"]["content"]):
                if block.get("type") == "tool_use":
                    self._calls[block["id"]] = step = _call(block["name"], block["input"])
                    yield step
                elif block.get("type") == "text" and (words := text_of(block["text"]).strip()):
                    yield LogStep("reply", words)
        elif kind == "user":
            blocks = _blocks(line["message"]["content"])
            for result in filter(_is_result, blocks):
                yield from self._finish(result, line.get("toolUseResult"))
            if _is_from_the_person(line):
                yield from self._typed([each for each in blocks if not _is_result(each)])

    def _typed(self, blocks: list[Line]) -> Iterator[LogStep]:
        texts = [_without_additions(text_of([each])) for each in blocks]
        whole = "\n".join(texts).strip()
        words = "\n".join(each for each in texts if not _NOT_TYPED.match(each)).strip()
        if whole.startswith("<bash-input>"):  # The person's own command, after `!`.
            self._calls["!"] = step = LogStep("command", _inside("bash-input", whole), "unknown")
            yield step
        elif whole.startswith("<bash-std") and (own := self._calls.pop("!", None)):
            own.finish("unknown", f"{_inside('bash-stdout', whole)}\n{_inside('bash-stderr', whole)}")
        elif whole.startswith("<command-"):
            command = f"{_inside('command-name', whole)} {_inside('command-args', whole)}".strip()
            if command and not _HOUSEKEEPING.match(command):
                yield LogStep("prompt", command)
        elif words or any(each.get("type") == "image" for each in blocks):
            yield LogStep("prompt", words or "[a picture]")

    def _finish(self, result: Line, details: object) -> Iterator[LogStep]:
        if (step := self._calls.pop(result["tool_use_id"], None)) is None:
            return
        output, known = text_of(result.get("content")), details if isinstance(details, dict) else {}
        status: StepStatus = "unknown" if known.get("backgroundTaskId") or known.get("interrupted") else "ok"
        if result.get("is_error"):
            status = "refused" if _REFUSED.match(output) and step.kind == "command" else "failed"
        if result.get("is_error") and output.startswith("The user doesn't want"):
            step.finish("refused", "The person declined this.")
            if said := _WORDS_WITH_A_REFUSAL.search(output):
                yield LogStep("prompt", said[1].strip())
            return
        step.finish(status, re.sub(r"</?tool_use_error>", "", output))
        if step.changes and isinstance(
            found := known.get("originalFile", known.get("originalFileContents")), str
        ):
            step.changes[0].found = text_of(found) or None
        if step.text == "AskUserQuestion" and status == "ok":
            step.output = output


def _is_a_turn(line: Line) -> bool:
    return line["type"] == "user" and not any(map(_is_result, _blocks(line["message"]["content"])))


def _is_result(block: Line) -> bool:
    return block.get("type") == "tool_result"


def _is_from_the_person(line: Line) -> bool:
    origin = line.get("origin")
    is_human = not isinstance(origin, dict) or origin.get("kind", "human") == "human"
    return is_human and not (line.get("isMeta") or line.get("isCompactSummary") or line.get("isSynthetic"))


def _blocks(content: Any) -> list[Line]:
    blocks = [content] if isinstance(content, str) else content
    return [{"type": "text", "text": each} if isinstance(each, str) else each for each in blocks]


def _inside(tag: str, text: str) -> str:
    return text.partition(f"<{tag}>")[2].partition(f"</{tag}>")[0].strip()


def _without_additions(text: str) -> str:
    for tag in _ADDED_TAGS:
        first, *rest = text.split(f"<{tag}>")
        text = first + "".join(each.partition(f"</{tag}>")[2] for each in rest)
    return text


def _call(name: str, given: Line) -> LogStep:
    path = text_of(given.get("file_path") or given.get("notebook_path"))
    if name in _SHELLS:
        return LogStep("command", text_of(given.get("command")), "unknown")
    if name == "Write":
        return edit_step([FileChange(path, text_of(given.get("content")))])
    if name in ("Edit", "MultiEdit"):
        hunks = [
            Hunk(
                text_of(each.get("old_string")),
                text_of(each.get("new_string")),
                bool(each.get("replace_all")),
            )
            for each in given.get("edits", [given])
        ]
        return edit_step([FileChange(path, hunks=hunks)])
    if name == "NotebookEdit":
        return edit_step([FileChange(path, hunks=[Hunk("", text_of(given.get("new_source")) + "\n")])])
    return tool_step(text_of(name), given)
