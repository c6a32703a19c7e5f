"""A papermill engine that runs each notebook in a shell forked from a primed parent."""

import contextlib
import io
import json
import math
import multiprocessing.util
import os
import select
import signal
import threading
import time
from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import TYPE_CHECKING, Any, NoReturn

import nbformat
from papermill.engines import Engine

from reviewkit.batch.local import die_with
from reviewkit.cohort.templates import cells_to_run
from reviewkit.sandbox.clock import Budget, Clock
from reviewkit.sandbox.tasks import process_tree

if TYPE_CHECKING:
    from reviewkit.batch.engines.shell import Shell

_MOST_TEXT = 16 << 20
_SAMPLE_SECONDS = 0.1
_primed: list["Shell"] = []
_idle: list["_Fork"] = []
_forking = threading.Lock()


def prime() -> None:
    """Make the shell once, so that each fork starts warm. Only for a process that exists to run notebooks."""
    from reviewkit.batch.engines.shell import Shell

    with _forking:
        if not _primed:
            shell = Shell.create()
            shell.run_cells(["import IPython.display", "IPython.display.HTML('')"], io.BytesIO())
            _primed.append(shell)


class ForkEngine(Engine):  # type: ignore[misc]
    """Each notebook has a fork of its own, unless the last one went well and had `keeps_process`."""

    @classmethod
    def execute_managed_notebook(
        cls,
        nb_man: Any,
        kernel_name: str,
        execution_timeout: float | None = None,
        folder: str = ".",
        env: Mapping[str, str] | None = None,
        keeps_process: bool = False,
        **_: Any,
    ) -> None:
        cells = cells_to_run(nb_man.nb)
        with contextlib.ExitStack() as cleanup:
            fork = _idle.pop() if keeps_process and _idle else _Fork()
            cleanup.callback(fork.close)
            fork.begin([cell.source for cell in cells], folder, env or {})
            for count, cell in enumerate(cells, start=1):
                nb_man.cell_start(cell)
                # Left in place, papermill would read the time back with dateutil, which is slow.
                started = cell.metadata.papermill.pop("start_time")
                cell.execution_count = count
                if not (succeeded := fork.collect(cell.outputs, execution_timeout)):
                    nb_man.cell_exception(cell)
                nb_man.cell_complete(cell)
                seconds = (nb_man.now() - datetime.fromisoformat(started)).total_seconds()
                cell.metadata.papermill.update(start_time=started, duration=seconds)
                if not succeeded:
                    return
            if keeps_process:
                cleanup.pop_all()
                _idle.append(fork)


class _Fork:
    """A child that runs cells, and the parent's view of it."""

    def __init__(self) -> None:
        parent = os.getpid()
        # Under the lock, no sibling is forked while the writing ends are open here.
        with _forking:
            readers, writers = zip(*(os.pipe() for _ in range(3)), strict=True)
            orders, self._orders = os.pipe()
            self._pid = os.fork()
            if self._pid:
                for descriptor in (orders, *writers):
                    os.close(descriptor)
        if not self._pid:
            _run_child(parent, orders, *writers)
        self._readers = readers
        self.close = multiprocessing.util.Finalize(
            None, self._end, exitpriority=0
        )  # Or when the worker ends.
        self._clock, self._sampled = Clock(served=False), time.monotonic()
        self._budget = Budget(self._clock, math.inf)
        self._messages = self._read()

    def begin(self, sources: list[str], folder: str, env: Mapping[str, str]) -> None:
        self._displays: dict[str, Any] = {}
        self._room = _MOST_TEXT
        with contextlib.suppress(BrokenPipeError), open(self._orders, "w", closefd=False) as orders:
            print(json.dumps([sources, folder, dict(env)]), file=orders)

    def collect(self, outputs: list[Any], seconds: float | None) -> bool:
        """Gather one cell's outputs, and say whether it succeeded."""
        self._budget = Budget(self._clock, self._clock.seconds + (seconds or math.inf))
        for message in self._messages:
            if "done" in message:
                return bool(message["done"])
            if "clear" in message:
                outputs.clear()
            else:
                self._add(outputs, nbformat.from_dict(message["output"]), message)
        name, text = "DeadKernelError", "The cell's process died."
        if self._budget.spent:
            name, text = "CellTimeoutError", f"The cell was stopped after {seconds} seconds."
        outputs.append(
            nbformat.v4.new_output("error", ename=name, evalue=text, traceback=[f"{name}: {text}"])
        )
        return False

    def _add(self, outputs: list[Any], output: Any, message: dict[str, Any]) -> None:
        if message.get("update"):
            self._displays.get(message["display"], {}).update(output)
        elif output.output_type != "stream":
            outputs.append(
                self._displays.setdefault(message["display"], output) if message.get("display") else output
            )
        elif self._room > 0:
            self._room -= len(output.text)
            if outputs and outputs[-1].get("name") == output.name:
                outputs[-1].text += output.text
            else:
                outputs.append(output)

    def _read(self) -> Iterator[dict[str, Any]]:
        """Messages, until the child dies or the deadline passes. Raw writes to its streams count too."""
        channel, stdout, stderr = self._readers
        poller, pending = select.poll(), bytearray()
        for reader in (stdout, stderr, channel):
            poller.register(reader, select.POLLIN)
        while not self._budget.spent:
            ready = poller.poll(1000 * _SAMPLE_SECONDS)
            # A cell is charged the time that it had, as a candidate is, and not the machine's load.
            if time.monotonic() - self._sampled >= _SAMPLE_SECONDS:
                self._clock.sample(list(process_tree(self._pid)), awaited=True, talked=False)
                self._sampled = time.monotonic()
            # A process that the cell forked can hold the channel open after the cell's own has died.
            if not ready and os.waitid(os.P_PID, self._pid, os.WEXITED | os.WNOHANG | os.WNOWAIT):
                return
            for reader, _ in ready:
                chunk = os.read(reader, 1 << 16)
                if reader == channel and not chunk:
                    return
                if not chunk:
                    poller.unregister(reader)
                elif reader != channel:
                    name, text = "stdout" if reader == stdout else "stderr", chunk.decode("utf-8", "replace")
                    yield {"output": {"output_type": "stream", "name": name, "text": text}}
                else:
                    pending += chunk
                    if b"\n" in chunk:
                        *lines, pending = pending.split(b"\n")
                        yield from map(json.loads, lines)

    def _end(self) -> None:
        for kill in (os.kill, os.killpg):
            with contextlib.suppress(ProcessLookupError, PermissionError):
                kill(self._pid, signal.SIGKILL)
        os.waitpid(self._pid, 0)
        for descriptor in (self._orders, *self._readers):
            os.close(descriptor)


def _run_child(parent: int, orders: int, channel: int, stdout: int, stderr: int) -> NoReturn:
    try:
        from reviewkit.batch.engines.shell import Shell

        die_with(parent)
        os.setsid()
        for source, target in ((os.open(os.devnull, os.O_RDONLY), 0), (stdout, 1), (stderr, 2)):
            os.dup2(source, target)
        shell, messages = _primed.pop() if _primed else Shell.create(), os.fdopen(channel, "wb")
        for sources, folder, env in map(json.loads, os.fdopen(orders)):
            os.chdir(folder)
            os.environ.update({"MPLBACKEND": "module://matplotlib_inline.backend_inline", **env})
            shell.forget()
            shell.run_cells(sources, messages)
    finally:
        os._exit(0)
