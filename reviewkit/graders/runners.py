"""Running a test runner in the sandbox, for a result for each test."""

import json
import secrets
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from reviewkit.files import Tree, encodable
from reviewkit.graders.findings import Note, Sentence, Undecided
from reviewkit.graders.harnesses import add_script, node_options
from reviewkit.graders.submission import Submission
from reviewkit.sandbox.folder import Folder
from reviewkit.sandbox.limits import Breach

Runner = Literal["pytest", "unittest", "node", "jest", "vitest"]
PYTHON_RUNNERS = ("pytest", "unittest")

_BEST_FIRST = ("passed", "skipped", "failed")
_NO_RUNNER = Sentence(
    "The packet's test runner did not start. Check the hand-out's configuration, "
    "and that pytest, jest or vitest is among the packages in packet.toml."
)
_LONGEST_DETAIL = 8000


@dataclass(repr=False)
class SuiteRun:
    """What became of each test, by names such as `tests/test_a.py::Class::test_b`."""

    statuses: dict[str, str] = field(default_factory=dict)
    """`passed`, `skipped`, `failed`, or `missing` if unfinished. A file that cannot load is here too."""
    details: dict[str, str] = field(default_factory=dict)
    breach: Breach | None = None
    excused: set[str] = field(default_factory=set)
    """The skipped tests that the suite itself marks as skipped, to do, or expected to fail."""
    has_started: bool = False
    """Whether the code under test was seen to load."""

    def having(self, *statuses: str) -> list[str]:
        return [name for name, status in self.statuses.items() if status in statuses]

    def _note(self, name: str, status: str, detail: str) -> None:
        known = self.statuses.get(name, "missing")
        if status == "excused":
            status = "skipped"
            self.excused.add(name)
        if status == "loaded":
            if known == "missing":
                self.statuses.pop(name, None)
        elif known == "missing" or status in _BEST_FIRST[_BEST_FIRST.index(known) + 1 :]:
            self.statuses[name], self.details[name] = status, detail


def run_tests(
    submission: Submission, runner: Runner, files: Tree, tests: Sequence[str], cwd: str = "."
) -> SuiteRun:
    """Run test files in a folder of `files`. `tests` start from `cwd`, which is on the import path."""
    with submission.sandbox.folder(files) as folder:
        return run_in_folder(submission, runner, folder, files, tests, cwd=cwd)


def run_in_folder(
    submission: Submission,
    runner: Runner,
    folder: Folder,
    files: Tree,
    tests: Sequence[str],
    *,
    cwd: str = ".",
    only: Sequence[str] = (),
    discover: bool = False,
    suite: Sequence[str] = (),
) -> SuiteRun:
    """Run test files in a folder that holds `files`, or `only` some of their tests.

    With `discover`, the runner decides which of the files hold tests. The assertions of the files in `suite`
    are guarded against all other code.
    """
    sandbox, run, token = submission.sandbox, SuiteRun(), secrets.token_hex(8)
    if not tests:
        return run
    request = {"token": token, "runner": runner, "discover": discover}
    paths = {"files": tests, "only": only, "suite": suite}
    places = {"packages": sandbox.packages, "dependencies": sandbox.dependencies}
    ready = False
    with sandbox.start(folder, _command(runner, folder, files), cwd=cwd, channel=True) as process:
        process.send(json.dumps(request | paths | places, default=str).encode())
        while (line := process.receive()) is not None:
            name, status, detail = _parse(line, token.encode())
            if status in ("ready", "unusable"):
                ready = status == "ready"
            elif status == "started":
                run.has_started = True
            elif status in ("missing", "loaded", "excused", *_BEST_FIRST):
                run._note(name, status, _shortened(detail.replace(f"{folder.work}/", "")))
        ended = process.stop()
    run.breach = ended.breach
    # Tests may also start the work as a program. What was stopped at a limit was running.
    run.has_started |= bool(run.breach or run.having("passed"))
    if not (ready or ended.breach or ended.disturbed):
        said = ended.stderr.strip().replace(f"{folder.work}/", "")
        raise Undecided(_NO_RUNNER, got=Note(f"{runner}: {_shortened(said)}"))
    return run


def _command(runner: Runner, folder: Folder, files: Tree) -> list[str]:
    suffix = ".py" if runner in PYTHON_RUNNERS else ".cjs"
    add_script(folder, f"guard_tests{suffix}")
    script = add_script(folder, f"run_tests{suffix}")
    if runner in PYTHON_RUNNERS:
        return ["python", script]
    if runner == "node":
        return ["node", *node_options(folder, files), script]
    # Jest runs ES modules natively only under this flag, which a project names in its test script.
    flag = "--experimental-vm-modules"
    return ["node", *([flag] if flag.encode() in files.get("package.json", b"") else []), script]


def _shortened(detail: str) -> str:
    half = _LONGEST_DETAIL // 2
    return detail if len(detail) <= _LONGEST_DETAIL else f"{detail[:half]}\n...\n{detail[-half:]}"


def _parse(line: bytes, token: bytes) -> list[str]:
    """A report from the runner. Whatever else is written to the channel reads as blank."""
    try:
        name, status, detail = json.loads(line.removeprefix(token) if line.startswith(token) else b"")
    except (ValueError, TypeError, RecursionError):
        name = status = detail = ""
    return [encodable(str(each)) for each in (name, status, detail)]
