"""Replaying a trace step by step in the sandbox, and holding each step to what it recorded."""

import errno
import os
import shlex
import time
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from reviewkit.extras.kits.traces import Fault, Step, Trace
from reviewkit.files import Tree, encodable
from reviewkit.graders.findings import Evidence, Sentence
from reviewkit.graders.submission import Submission
from reviewkit.graders.trees import (
    compare_trees,
    diff_trees,
    patch_size,
    with_folder_named,
    without_ignored,
    without_litter,
)
from reviewkit.leaks import Redactor
from reviewkit.pins import digest_bytes
from reviewkit.sandbox.folder import Folder
from reviewkit.sandbox.limits import BREACHES
from reviewkit.sandbox.process import Execution
from reviewkit.sandbox.sandbox import Sandbox

Problems = list[tuple[Sentence, str]]

_WRONG_COMMIT = Sentence("An entry does not carry the pinned commit.")
_ESCAPES = Sentence("A path leaves the tree.")
_IMPOSSIBLE = Sentence("A step cannot be carried out.")
_WRONG_EXIT = Sentence("A command did not exit as recorded.")
_FALSE_DIGEST = Sentence("A digest is not true at its step.")
_UNLISTED = Sentence("A step changed a file that it does not list.")

_LONGEST_PATH = 2048  # A longer one might not fit below another folder.
_MOST_ROWS, _MOST_DIFF_LINES, _WIDEST_CELL = 200, 2000, 160


@dataclass(repr=False)
class Replay:
    """What a trace really does to a tree."""

    trace: Trace
    pristine: Tree
    tree: Tree
    faults: list[Fault]
    """The loader's and the replay's, in order of line."""
    changed: dict[int, list[str]] = field(default_factory=dict)
    """By line, the paths that each step changed. Steps that were not reached are absent."""
    ended: float = 0
    """When the last step ended, by the clock that commands see."""
    folder: str = ""
    """Where commands saw the tree."""
    ignore: Sequence[str] = ()
    """Patterns of files that need not be listed, and that no digest or comparison covers."""

    def names_its_folder(self, path: str) -> bool:
        """Whether a command wrote the replay's folder into this file, which then differs on every machine."""
        return os.fsencode(self.folder) in self.tree.get(path, b"") and path in self._made_by_commands()

    def _made_by_commands(self) -> set[str]:
        return {path for step in self.trace.steps if step.argv for path in self.changed.get(step.line, ())}

    def first_divergence(self, differing: Collection[str] = ()) -> str:
        """The first step that departs from its record, or changes a path on which other replays differ."""
        found = [(fault.line, str(fault)) for fault in self.faults[:1]]
        for line, paths in self.changed.items():
            if unsteady := set(paths).intersection(differing):
                found.append((line, f"line {line}: {min(unsteady)!r} is not the same in every replay"))
        return _brief(min(found)[1]) if found else ""

    def evidence(self) -> list[Evidence]:
        """The steps as a table, and the patch as a diff."""
        faults = {fault.line: fault.detail for fault in reversed(self.faults)}
        calls = {step.line: f"{step.kind} {step.path or shlex.join(step.argv)}" for step in self.trace.steps}
        lines = sorted(calls.keys() | faults.keys())
        table = [["line", "call", "changed", "result"]]
        for line in lines[:_MOST_ROWS]:
            result = faults.get(line, "as recorded" if line in self.changed else "not reached")
            cells = [str(line), calls.get(line, ""), ", ".join(self.changed.get(line, [])), result]
            table.append([_brief(cell) for cell in cells])
        before, after = (without_ignored(tree, self.ignore) for tree in (self.pristine, self.tree))
        made = self._made_by_commands() & after.keys()
        after |= {path: with_folder_named(after[path], self.folder) for path in made}
        diff = diff_trees(before, after).split("\n")
        shown = diff if len(diff) <= _MOST_DIFF_LINES else [*diff[:_MOST_DIFF_LINES], "(cut short)"]
        size = patch_size(before, after)
        return [
            Evidence(title="The replay's steps", text=f"Entries in the trace: {len(lines)}.", table=table),
            Evidence(title=f"The patch: {size}", text="\n".join(shown), kind="diff"),
        ]


def replay_trace(
    submission: Submission,
    trace: Trace,
    pristine: Tree,
    commit: str,
    *,
    env: Mapping[str, str] | None = None,
    ignore: Sequence[str] = (),
) -> Replay:
    """Replay over a copy of `pristine`, within the time of one run. No other fault stops it.

    Commands get the variables in `env`. Files that `ignore` matches need no listing and no true digest.
    """
    left = submission.sandbox.limits.run_seconds
    with submission.sandbox.folder(pristine) as folder:
        faults = list(trace.faults)
        replay = Replay(trace, pristine, without_litter(pristine), faults, folder=folder.work, ignore=ignore)
        for step in trace.steps:
            if left <= 0:
                faults.append(Fault(step.line, Sentence(BREACHES["time"]), "no time was left for it"))
                break
            problems, seconds = _take(step, replay, submission.sandbox.limited(run_seconds=left), folder, env)
            problems += _untrue_records(step, replay, folder)
            if step.commit != commit:
                problems.append((_WRONG_COMMIT, f"its commit is not {commit}"))
            faults += [Fault(step.line, reason, detail) for reason, detail in problems]
            left -= seconds
    faults.sort(key=lambda fault: fault.line)
    replay.ended = time.time()
    return replay


def _take(
    step: Step, replay: Replay, sandbox: Sandbox, folder: Folder, env: Mapping[str, str] | None
) -> tuple[Problems, float]:
    """Carry out a step, and note what it changed. Returns what went wrong, and the time that it had."""
    before, started, seconds = replay.tree, time.thread_time(), 0.0
    problems: Problems = []
    try:
        if step.argv:
            run = sandbox.run(folder, step.argv, env=env)
            problems, seconds = _wrong_ending(step, run), run.seconds
            started = time.thread_time()
            replay.tree = without_litter({p: d for p, d in folder.tree().items() if len(p) <= _LONGEST_PATH})
        elif (path := _resolve(folder, step.path)) is None:
            problems.append((_ESCAPES, f"{step.path!r} is outside the tree"))
        elif step.kind == "write":
            _write(folder, path, step.content.encode())
            replay.tree = before | without_litter({path: step.content.encode()})
    except OSError as error:
        if error.errno not in (errno.E2BIG, errno.ENAMETOOLONG, errno.EISDIR, errno.EACCES):
            raise  # A full disk is not the candidate's fault.
        problems.append((_IMPOSSIBLE, f"it cannot be carried out: {error.strerror}"))
    is_same = replay.tree is before
    replay.changed[step.line] = (
        [] if is_same else compare_trees(before, replay.tree, ignore=replay.ignore).differing
    )
    # Our own CPU time counts too, or a trace of a million writes would never end.
    return problems, seconds + time.thread_time() - started


def _untrue_records(step: Step, replay: Replay, folder: Folder) -> Problems:
    problems, listed = [], set()
    for name, recorded in step.files.items():
        path = _resolve(folder, name)
        listed |= {os.path.normpath(name), path}
        if path is None:
            problems.append((_ESCAPES, f"{name!r} is outside the tree"))
        elif without_ignored(without_litter({path: b""}), replay.ignore):
            true = digest_bytes(replay.tree[path])[:16] if path in replay.tree else None
            if recorded != true and not (recorded and replay.names_its_folder(path)):
                problems.append((_FALSE_DIGEST, f"{name!r} does not have the recorded digest"))
    unlisted = (path for path in replay.changed[step.line] if path not in listed)
    return problems + [(_UNLISTED, f"{path!r} changed, and is not listed") for path in unlisted]


def _wrong_ending(step: Step, run: Execution) -> Problems:
    if run.breach:
        return [(Sentence(BREACHES[run.breach]), f"it went over the {run.breach} limit")]
    # Python records death by signal N as -N, and a sandbox reports it as 128 + N.
    if run.exit_code == step.exit or (step.exit < 0 and run.exit_code == 128 - step.exit):
        return []
    return [(_WRONG_EXIT, f"it exited {run.exit_code}, not {step.exit}")]


def _resolve(folder: Folder, name: str) -> str | None:
    """The path that a name stands for, through any links, or None if that is outside the tree."""
    top = Path(os.path.realpath(folder.root / "work"))
    if os.path.normpath(name).partition("/")[0] in ("", "..") or len(name) > _LONGEST_PATH:
        return None
    path = Path(os.path.realpath(top / name))
    return path.relative_to(top).as_posix() if path.is_relative_to(top) else None


def _write(folder: Folder, path: str, content: bytes) -> None:
    """Unlike `Folder.write`, refuse to put a file in place of a folder, or below a file."""
    target = folder.root / "work" / path
    if target.is_dir() or any(parent.is_file() for parent in target.parents):
        raise OSError(errno.EISDIR, "a file or folder is in the way")
    folder.write({path: content})


def _brief(text: str) -> str:
    """One short line. Keys are masked first, since a key that is cut in two is no longer recognised."""
    line = encodable(" ".join(Redactor().redact(text).split()))
    return line if len(line) <= _WIDEST_CELL else line[:_WIDEST_CELL] + "..."
