"""An IPython shell that reports what a Jupyter kernel would, without being one."""

import base64
import builtins
import io
import json
import sys
import threading
from collections.abc import Sequence
from typing import Any, BinaryIO

from IPython.core.displayhook import DisplayHook
from IPython.core.displaypub import DisplayPublisher
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config


class _Results(DisplayHook):
    shell: Any

    def write_output_prompt(self) -> None:
        pass

    def write_format_data(self, format_dict: Any, md_dict: Any = None) -> None:
        count = self.shell.cell_number
        self.shell.output("execute_result", data=format_dict, metadata=md_dict or {}, execution_count=count)

    def finish_displayhook(self) -> None:
        self._is_active = False


class _Displays(DisplayPublisher):
    shell: "Shell"

    def publish(self, data: Any, metadata: Any = None, *_: Any, **options: Any) -> None:
        output = {"output_type": "display_data", "data": data, "metadata": metadata or {}}
        display = (options.get("transient") or {}).get("display_id")
        self.shell.send({"output": output, "display": display, "update": options.get("update")})

    def clear_output(self, wait: bool = False) -> None:
        self.shell.send({"clear": True})


class _Stream(io.TextIOBase):
    encoding = "utf-8"

    def __init__(self, shell: "Shell", name: str, descriptor: int) -> None:
        self._shell, self._name, self._descriptor = shell, name, descriptor

    def fileno(self) -> int:
        return self._descriptor

    def write(self, text: str) -> int:
        if text:
            self._shell.output("stream", name=self._name, text=text)
        return len(text)


class Shell(InteractiveShell):
    """Sends each output to `channel` as a line of JSON."""

    kernel = None  # Libraries look for this to tell a notebook from a terminal.
    channel: BinaryIO
    cell_number = 0
    _sending = threading.RLock()

    @classmethod
    def create(cls) -> "Shell":
        """Take the place of any shell that this process already has."""
        if InteractiveShell.initialized():
            type(InteractiveShell.instance()).clear_instance()
        config = Config({"HistoryManager": {"enabled": False}})
        shell: Shell = cls.instance(config=config, displayhook_class=_Results, display_pub_class=_Displays)
        return shell

    def forget(self) -> None:
        """Drop what earlier cells defined and returned. `reset` would also collect all garbage, slowly."""
        hook: Any = self.displayhook
        hook._ = hook.__ = hook.___ = ""
        self.history_manager.reset(new_session=False)  # type: ignore[union-attr]
        self.user_ns.clear()
        self.user_ns.update(__name__="__main__", __builtins__=builtins)
        self.init_user_ns()  # type: ignore[no-untyped-call]

    def run_cells(self, sources: Sequence[str], channel: BinaryIO) -> None:
        """Run cells in order, until one raises."""
        self.channel, self.execution_count = channel, 1
        streams = sys.stdout, sys.stderr
        sys.stdout, sys.stderr = _Stream(self, "stdout", 1), _Stream(self, "stderr", 2)
        try:
            for self.cell_number, source in enumerate(sources, start=1):
                succeeded = self.run_cell(source, store_history=True).success  # type: ignore[no-untyped-call]
                self.send({"done": succeeded})
                if not succeeded:
                    break
        finally:
            sys.stdout, sys.stderr = streams

    def output(self, kind: str, **fields: Any) -> None:
        self.send({"output": {"output_type": kind, **fields}})

    def send(self, message: dict[str, Any]) -> None:
        with self._sending:
            self.channel.write(json.dumps(message, default=_encode).encode() + b"\n")
            self.channel.flush()

    def _showtraceback(self, etype: Any, evalue: Any, stb: list[str]) -> None:
        self.output("error", ename=etype.__name__, evalue=str(evalue), traceback=stb)

    def enable_gui(self, gui: Any = None) -> None:
        """There is no event loop, and inline plots need none."""

    def init_completer(self) -> None:
        """Nobody types here."""

    def init_virtualenv(self) -> None:
        """A kernel does not change its import path for VIRTUAL_ENV either."""


def _encode(value: object) -> str:
    return base64.b64encode(value).decode() if isinstance(value, bytes) else str(value)
