"""Running a Jupyter server as a child process, apart from the user's own Jupyter set-up."""

import contextlib
import functools
import http.client
import json
import os
import secrets
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
import webbrowser
from collections.abc import Iterator
from pathlib import Path

from reviewkit.batch.lifetime import die_with
from reviewkit.errors import InputError, ReviewkitError
from reviewkit.files import write_tree

LOOPBACK = "127.0.0.1"
_SECONDS_TO_START = 180
_SECONDS_TO_STOP = 20


class Server:
    """A port, a token, and a private folder that holds every setting."""

    def __init__(self, folder: Path, port: int | None) -> None:
        self.folder, self.port, self.token = folder, _free_port(port or 0), secrets.token_hex(24)

    def run(self, module: str, page: str, settings: dict[str, str], browser: bool) -> None:
        """Serve until interrupted. `settings` are added to the environment of the server and its kernels."""
        argv = [sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}"]
        kernel = {"argv": argv, "display_name": "Python 3", "language": "python"}
        address = f"http://{LOOPBACK}:{self.port}/{page}?token={self.token}"
        # The browser is given a file, since any user of the machine can read a command line.
        redirect = f'<meta http-equiv="refresh" content="0;url={address}">'
        write_tree(self.folder, {"data/kernels/python3/kernel.json": json.dumps(kernel), "go.html": redirect})
        with (self.folder / "log").open("wb") as log:
            child = subprocess.Popen(
                [sys.executable, "-m", module],
                cwd=self.folder,
                env=self._environment() | settings,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,  # Ctrl-C reaches us alone, and we stop it in good order.
                preexec_fn=functools.partial(die_with, os.getpid()) if sys.platform == "linux" else None,
            )
        try:
            self._wait_for_answer(child)
            print(address, flush=True)
            print("Open that address, and keep it to yourself. Ctrl-C stops the server.", file=sys.stderr)
            if browser:
                page = (self.folder / "go.html").as_uri()
                threading.Thread(target=webbrowser.open, args=[page], daemon=True).start()
            while child.poll() is None:
                time.sleep(0.2)
            if child.returncode:
                raise self._failure("stopped")
        finally:
            child.terminate()
            try:
                child.wait(_SECONDS_TO_STOP)
            except (subprocess.TimeoutExpired, KeyboardInterrupt):
                child.kill()
                child.wait()

    def _environment(self) -> dict[str, str]:
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("JUPYTER")}
        folders = {
            "JUPYTER_CONFIG_DIR": "config",
            "JUPYTER_CONFIG_PATH": "config",
            "JUPYTER_DATA_DIR": "data",
            "JUPYTER_PATH": "data",
            "IPYTHONDIR": "ipython",
        }
        return inherited | {name: str(self.folder / folder) for name, folder in folders.items()}

    def _wait_for_answer(self, child: "subprocess.Popen[bytes]") -> None:
        deadline = time.monotonic() + _SECONDS_TO_START
        while child.poll() is None and time.monotonic() < deadline:
            connection = http.client.HTTPConnection(LOOPBACK, self.port, timeout=5)
            with contextlib.suppress(OSError, http.client.HTTPException), contextlib.closing(connection):
                connection.request("GET", "/api")
                connection.getresponse()
                return
            time.sleep(0.1)
        raise self._failure("did not start")

    def _failure(self, what: str) -> ReviewkitError:
        log = (self.folder / "log").read_text(encoding="utf-8", errors="replace").replace(self.token, "…")
        last_words = log.strip().rpartition("\n")[2]
        return ReviewkitError(
            f"The server {what}. {last_words}".strip(), "Run this again; nothing saved is lost."
        )


@contextlib.contextmanager
def private_server(port: int | None) -> Iterator[Server]:
    """Inside this, a request to terminate is taken as Ctrl-C is, and either ends the block quietly."""
    names = ("SIGINT", "SIGTERM", "SIGHUP") if threading.current_thread() is threading.main_thread() else ()
    numbers = [getattr(signal, name) for name in names if hasattr(signal, name)]
    earlier = {number: signal.signal(number, signal.default_int_handler) for number in numbers}
    try:
        with (
            contextlib.suppress(KeyboardInterrupt),
            tempfile.TemporaryDirectory(prefix="reviewkit-server-", ignore_cleanup_errors=True) as folder,
        ):
            yield Server(Path(folder), port)
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)


def _free_port(wanted: int) -> int:
    try:
        with socket.create_server((LOOPBACK, wanted)) as probe:
            return int(probe.getsockname()[1])
    except (OSError, OverflowError):
        cause = f"Port {wanted} is in use, or is not allowed."
        raise InputError(cause, "Choose another with --port, or leave it out.") from None
