"""Running pytest, unittest or `node --test` in the sandbox, for a result for each test."""

import json
import secrets
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from reviewkit.errors import PacketError
from reviewkit.files import Tree
from reviewkit.graders.submission import Submission
from reviewkit.sandbox.limits import Breach

Runner = Literal["pytest", "unittest", "node"]

_BEST_FIRST = ("passed", "skipped", "failed")


@dataclass(repr=False)
class SuiteRun:
    """What became of each test, by names such as `tests/test_a.py::Class::test_b`."""

    statuses: dict[str, str] = field(default_factory=dict)
    """`passed`, `skipped`, `failed`, or `missing` if unfinished. A file that cannot load is here too."""
    details: dict[str, str] = field(default_factory=dict)
    breach: Breach | None = None

    def having(self, *statuses: str) -> list[str]:
        return [name for name, status in self.statuses.items() if status in statuses]

    def _note(self, name: str, status: str, detail: str) -> None:
        known = self.statuses.get(name, "missing")
        if status == "loaded":
            self.statuses.pop(name, None)
        elif known == "missing" or status in _BEST_FIRST[_BEST_FIRST.index(known) + 1 :]:
            self.statuses[name], self.details[name] = status, detail


def run_tests(
    submission: Submission, runner: Runner, files: Tree, tests: Sequence[str], cwd: str = "."
) -> SuiteRun:
    """Run test files in a folder of `files`. `tests` start from `cwd`, which is on the import path."""
    sandbox, run, token = submission.sandbox, SuiteRun(), secrets.token_hex(8).encode()
    if not tests:
        return run
    language, script = ("node", "run_tests.cjs") if runner == "node" else ("python", "run_tests.py")
    deadline, ready = time.monotonic() + sandbox.limits.run_seconds, False
    with sandbox.folder(files) as folder:
        (folder.root / "work" / cwd).mkdir(parents=True, exist_ok=True)
        tool = folder.add_tool(script, (Path(__file__).parent / "scripts" / script).read_bytes())
        with sandbox.start(folder, [language, tool, runner, *tests], cwd=cwd, channel=True) as process:
            process.send(token)
            while (line := process.receive(deadline)) is not None:
                name, status, detail = _parse(line, token)
                ready = ready or status == "ready"
                if status in ("missing", "loaded", *_BEST_FIRST):
                    run._note(name, status, detail.replace(f"{folder.work}/", ""))
            run.breach = process.stop().breach
    if run.breach:
        submission.breaches.add(run.breach)
    elif not ready:
        raise PacketError(
            f"The {runner} runner did not start.",
            'Check [runtime] in packet.toml: pytest needs packages = ["pytest"], and node its own language.',
        )
    return run


def _parse(line: bytes, token: bytes) -> list[str]:
    """A report from the runner. Whatever else is written to the channel reads as blank."""
    try:
        name, status, detail = json.loads(line.removeprefix(token) if line.startswith(token) else b"")
    except (ValueError, TypeError, RecursionError):
        name = status = detail = ""
    return [str(each).encode("utf-8", "backslashreplace").decode() for each in (name, status, detail)]
