"""Codex CLI's log: what the model was sent and said, and events that tell much of it a second time."""

import contextlib
import json
import posixpath
import re
import shlex
from collections import Counter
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
    r"\s*(?:<(?:[a-z]+_[a-z_]+|skill|image)\b|</image>|# AGENTS\.md instructions|Warning: |"
    r"Another language model started to solve)"
)
_AFTER_EDITOR_CONTEXT = "## My request for Codex:"
_SHELLS = ("shell", "shell_command", "exec_command", "container.exec", "local_shell")
_EXIT_CODE = re.compile(r"^(?:Exit code:|Process exited with code) (-?\d{1,10})$", re.MULTILINE)
_STILL_RUNNING = re.compile(r"^Process running with session ID (\d+)$", re.MULTILINE)
_REFUSED = re.compile(r"(?:\w+ failed.{0,60}?|(?:patch|exec command) )?(?:rejected|aborted)\b", re.IGNORECASE)
_ENDS: dict[str, StepStatus] = {"completed": "ok", "failed": "failed", "declined": "refused"}
_FILE = re.compile(r"^\*\*\* (Add|Update|Delete) File: (.+)\n?", re.MULTILINE)
_MOVE = re.compile(r"\*\*\* Move to: (.+)\n")


class CodexReader:
    def __init__(self) -> None:
        self._steps: list[LogStep] = []
        self._calls: dict[str, LogStep] = {}
        self._running: dict[str, LogStep] = {}
        """Commands that outlasted their call, by the number with which the model asks after them."""
        self._from_events: dict[str, list[LogStep]] = {"prompt": [], "reply": []}
        self._sent: dict[str, list[LogStep]] = {"prompt": [], "reply": []}
        """The same words as the model has them, among text that the tool adds. Used if no event has them."""
        self._rollbacks: list[tuple[int, int]] = []
        self._repeats: Counter[tuple[str, str]] = Counter()
        self._time = self._folder = self._session = self._thread = ""
        self._by_subagent = self._reports_items = False

    @property
    def steps(self) -> list[LogStep]:
        unused = [
            self._sent["prompt"] if self._from_events["prompt"] else [],
            self._from_events["reply"] if self._sent["reply"] else [],
        ]
        twice = {id(step) for steps in unused for step in steps}
        rollbacks, turns, steps = dict(self._rollbacks), [], []
        for place, step in enumerate(self._steps, start=1):
            if id(step) not in twice:
                steps.append(step)
                turns += [step] if step.kind == "prompt" else []
            for _ in range(min(rollbacks.get(place, 0), len(turns))):
                turns.pop().rewound = True
        return steps

    def take(self, line: Line) -> None:
        self._time = text_of(line.get("timestamp")) or self._time
        payload = line.get("payload", line)  # The first releases wrote bare items.
        if line.get("type") == "session_meta":
            self._start(payload)
        elif line.get("type") == "turn_context":
            self._folder = text_of(payload.get("cwd")) or self._folder
        elif line.get("type") == "event_msg":
            self._event(payload.get("item", payload) if payload.get("type") == "item_completed" else payload)
        elif line.get("type") == "response_item" or payload is line:
            self._item(payload)

    def _start(self, meta: Line) -> None:
        """A fork has its own such line, and then its parent's, above the steps that it copies."""
        source = meta.get("source")
        if not self._thread:
            self._by_subagent = isinstance(source, dict) and "subagent" in source
        self._thread = text_of(meta.get("id"))
        self._session = text_of(meta.get("session_id")) or self._thread
        self._folder = text_of(meta.get("cwd")) or self._folder
        self._reports_items = meta.get("history_mode") == "paginated"

    def _add(self, step: LogStep, identity: str, folder: object = None) -> LogStep:
        self._repeats[self._thread, identity] += 1
        step.key = (self._thread or self._time, identity, self._repeats[self._thread, identity])
        step.time, step.session, step.by_subagent = self._time, self._session, self._by_subagent
        step.folder = _joined(self._folder, text_of(folder))
        for change in step.changes:
            change.path = _joined(step.folder, change.path)
            change.moved_to = change.moved_to and _joined(step.folder, change.moved_to)
        self._steps.append(step)
        return step

    def _words(self, among: dict[str, list[LogStep]], is_prompt: bool, words: str) -> None:
        words = (words.rpartition(_AFTER_EDITOR_CONTEXT)[2] if is_prompt else words).strip()
        if words and not self._by_subagent:
            step = LogStep("prompt" if is_prompt else "reply", words)
            among[step.kind].append(self._add(step, f"{among is self._from_events} {step.kind} {words}"))

    def _event(self, event: Line) -> None:
        kind, call = event.get("type"), text_of(event.get("call_id") or event.get("id"))
        if kind in ("user_message", "UserMessage"):
            words = text_of(event.get("message") or event.get("content"))
            if event.get("kind", "plain") == "plain" and not words.startswith(
                ("<environment_", "<user_instr")
            ):
                self._words(self._from_events, True, words or "[a picture]")
        elif kind in ("agent_message", "AgentMessage"):
            self._words(self._from_events, False, text_of(event.get("message") or event.get("content")))
        elif kind == "thread_rolled_back":
            self._rollbacks.append((len(self._steps), int(event["num_turns"])))
        elif kind in ("FileChange", "patch_apply_end"):
            step = self._calls.get(call) or self._add(edit_step(_reported_changes(event["changes"])), call)
            status = _ENDS.get(event.get("status", ""), "ok" if event.get("success") else "failed")
            step.finish(status, text_of(event.get("stderr")))
        elif kind in ("CommandExecution", "exec_command_end"):
            step = self._calls.get(call) or self._add(LogStep("command", _command(event["command"])), call)
            status = _ENDS.get(event.get("status", ""), "failed" if event.get("exit_code") else "ok")
            step.finish(status, text_of(event.get("aggregated_output")))

    def _item(self, item: Line) -> None:
        kind, call = item.get("type"), text_of(item.get("call_id"))
        if kind == "message" and item["role"] in ("user", "assistant"):
            is_prompt, content = item["role"] == "user", item["content"]
            texts = [content] if isinstance(content, str) else [text_of([each]) for each in content]
            if texts and texts[0].startswith("<environment_context>"):
                self._folder = texts[0].partition("<cwd>")[2].partition("</cwd>")[0] or self._folder
            own = (each for each in texts if not (is_prompt and _NOT_TYPED.match(each)))
            self._words(self._sent, is_prompt, "\n".join(own))
        elif kind in ("function_call", "custom_tool_call", "local_shell_call"):
            given = item.get("action") or _parsed(item.get("arguments")) or {"input": item.get("input")}
            self._call(call, text_of(item.get("name", "local_shell")).removeprefix("functions."), given)
        elif kind in ("function_call_output", "custom_tool_call_output") and (
            step := self._calls.pop(call, None)
        ):
            self._finish(step, item["output"])

    def _call(self, call: str, name: str, given: Line) -> None:
        text = text_of(given.get("input") or given.get("patch"))
        if name == "write_stdin":
            if step := self._running.pop(str(given.get("session_id")), None):
                self._calls[call] = step
            return
        if name in _SHELLS:
            text = _command(given.get("cmd") or given.get("command"))
        folder = given.get("workdir")
        if name == "apply_patch":
            step = edit_step(_requested_changes(text))
        elif name in _SHELLS and (patch := re.match(r"(?:cd (\S+) && )?apply_?patch\s", text)):
            step, folder = edit_step(_requested_changes(text)), _joined(text_of(folder), patch[1] or "")
        elif name in _SHELLS:
            step = LogStep("command", text, "unknown")
        elif name == "exec" and re.search(
            r"tools\.(?:exec_command|shell_command|apply_patch|write_stdin)", text
        ):
            # A script that calls tools. Events tell its edits, and in newer logs its commands too.
            if self._reports_items or not re.search(r"tools\.(?:exec|shell)_command", text):
                return
            step = LogStep("command", text, "unknown")
        else:
            step = tool_step(name, given)
        self._calls[call] = self._add(step, call, folder)

    def _finish(self, step: LogStep, result: object) -> None:
        if step.status != "unknown":  # An event has told the outcome.
            return
        said = text_of(result.get("content") if isinstance(result, dict) else result)
        heading, divider, output = said.partition("Output:\n")
        code = int(found[1]) if (found := _EXIT_CODE.search(heading[:500])) else None
        if isinstance(metadata := (wrapped := _parsed(said)).get("metadata"), dict):
            code, said, divider = metadata.get("exit_code"), text_of(wrapped.get("output")), ""
        status: StepStatus
        if code is not None:
            status = "failed" if code else "ok"
        elif _REFUSED.match(said):
            status = "refused"
        elif step.kind == "edit":
            status = "ok" if said.startswith("Success") else "failed"
        else:
            status = "unknown" if step.kind == "command" else "ok"
        if running := _STILL_RUNNING.search(heading[:500]):
            self._running[running[1]] = step
        earlier = f"{step.output}\n" if step.kind == "command" else ""
        step.finish(status, earlier + (output if divider and (found or running) else said))


def _parsed(text: object) -> Line:
    with contextlib.suppress(ValueError):
        if isinstance(text, str) and text.startswith("{"):
            return dict(json.loads(text))
    return text if isinstance(text, dict) else {}


def _command(given: Any) -> str:
    """Without the shell that carries it."""
    if not isinstance(given, list):
        return text_of(given)
    if len(given) >= 3 and given[-2] in ("-c", "-lc", "-Command", "/c"):
        return text_of(given[-1])
    return "\n".join(given) if given[:1] in (["apply_patch"], ["applypatch"]) else shlex.join(given)


def _joined(folder: str, path: str) -> str:
    """Either may come from Windows."""
    return path if re.match(r"[A-Za-z]:[\\/]", path) else posixpath.join(folder, path) if path else folder


def _requested_changes(patch: str) -> list[FileChange]:
    """From the patch that the model asks for."""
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


def _reported_changes(reported: dict[str, Any]) -> list[FileChange]:
    """From the unified diffs of an event."""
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
