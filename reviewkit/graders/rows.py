"""Function rows: call the candidate's function in a sandbox, many rows to a process."""

import json
import secrets
import time
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from reviewkit.files import Tree
from reviewkit.graders.cases import Case
from reviewkit.graders.findings import Failure, Note, Sentence
from reviewkit.sandbox.calls import Call
from reviewkit.sandbox.limits import BREACHES, Breach
from reviewkit.sandbox.process import Process
from reviewkit.sandbox.sandbox import Sandbox

NOT_REACHED = Sentence("The run was out of time before this case was reached.")
_NOT_LOADED = Sentence("The entry file could not be loaded.")
_EXITED = Sentence("The process ended without answering.")
_THREW = Sentence("The function threw an error.")
_UNSENDABLE = Sentence("The function returned something that is not JSON.")

_HARNESSES = {"python": "serve_rows.py", "node": "serve_rows.cjs"}
_SHORTEST_LOAD = 10
_LINGER = 0.25


@dataclass(repr=False)
class Rows:
    """What a function did with a list of rows."""

    answers: dict[str, Any] = field(default_factory=dict)
    """By case id: the value returned, or a `Failure`."""
    calls: list[Call] = field(default_factory=list)
    breaches: set[Breach] = field(default_factory=set)


def run_rows(
    sandbox: Sandbox,
    files: Tree,
    file: str,
    function: str,
    cases: Sequence[Case],
    watch: bool = False,
    getters: bool = False,
) -> Rows:
    """Give each case's `args` to the function. After a hang or an exit, a new process takes the rest.

    With `getters`, those of a returned JavaScript object count among its fields.
    """
    rows, waiting = Rows(), deque(cases)
    deadline = time.monotonic() + sandbox.limits.run_seconds
    harness = _HARNESSES[sandbox.runtime.language]
    source = (Path(__file__).parent / "scripts" / harness).read_bytes()
    rest = Failure(NOT_REACHED)
    while waiting and (left := deadline - time.monotonic()) > 0 and "calls" not in rows.breaches:
        with sandbox.folder(files) as folder:
            argv = [sandbox.runtime.language, folder.add_tool(harness, source), file, function]
            with sandbox.limited(run_seconds=left).start(folder, argv, watch=watch, channel=True) as process:
                unloaded = _serve(process, waiting, rows, sandbox, getters)
                # A watched process gets a moment to finish what it began, so that a late call is seen.
                process.close_channel()
                run = process.wait(_LINGER) if watch and not process.breach else process.stop()
        rows.calls += run.calls or ()
        if run.breach and (run.breach != "time" or _timed_out(rows, unloaded)):
            rows.breaches.add(run.breach)
        if unloaded and not (rows.answers and time.monotonic() >= deadline):
            rest = unloaded
            break
    rows.answers |= dict.fromkeys((case.id for case in waiting), rest)
    return rows


def _timed_out(rows: Rows, unloaded: Failure | None) -> bool:
    """Whether a row ran out of time, as opposed to a timer outliving the last row."""
    last = unloaded or next(reversed(rows.answers.values()), None)
    return isinstance(last, Failure) and last.reason == BREACHES["time"]


def _serve(
    process: Process, waiting: deque[Case], rows: Rows, sandbox: Sandbox, getters: bool
) -> Failure | None:
    """Answer rows while the process lasts. Returns the failure, if the function could not be loaded."""
    row_seconds = sandbox.limits.row_seconds
    loaded = _reply(process, "load", max(row_seconds, _SHORTEST_LOAD))
    if loaded is None or "threw" in loaded:
        if process.breach:
            return _ended(process)
        return Failure(
            _NOT_LOADED, got=Note(loaded["threw"] if loaded else "the process ended while loading")
        )
    while waiting:
        case, row = waiting.popleft(), secrets.token_hex(8)
        process.send(json.dumps({"row": row, "args": case.args, "getters": getters}).encode())
        reply = _reply(process, row, row_seconds, doubles=sandbox.runtime.language == "node")
        if reply is None:
            rows.answers[case.id] = _ended(process)
            break
        if "value" in reply:
            rows.answers[case.id] = reply["value"]
        else:
            detail = Note(reply.get("threw", reply.get("unsendable")))
            rows.answers[case.id] = Failure(_THREW if "threw" in reply else _UNSENDABLE, got=detail)
    return None


def _ended(process: Process) -> Failure:
    return Failure(Sentence(BREACHES[process.breach]) if process.breach else _EXITED)


def _as_double(digits: str) -> float:
    """JavaScript prints a large number as a whole one, with zeros for the digits that it does not have."""
    return int(digits) if abs(int(digits)) < 2**53 else float(digits)


def _reply(process: Process, row: str, seconds: float, doubles: bool = False) -> dict[str, Any] | None:
    """The reply to this row. Anything else that the candidate writes to the channel is passed over."""
    deadline = time.monotonic() + seconds
    while (line := process.receive(deadline)) is not None:
        if not line.startswith((b'{"row":"' + row.encode(), b'{"row": "' + row.encode())):
            continue
        try:
            return dict(json.loads(line, parse_int=_as_double if doubles else int))
        except (ValueError, RecursionError):
            return {"unsendable": "the value is too deep or too long to read"}
    return None
