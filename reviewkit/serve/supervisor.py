"""Running a Jupyter server as a child process, apart from the user's own Jupyter set-up."""

import contextlib
import functools
import http.client
import json
import os
import re
import signal
import subprocess
import sys
import tempfile
import threading
import time
import webbrowser
from collections.abc import Iterator
from pathlib import Path

from reviewkit.batch.local import die_with
from reviewkit.errors import ReviewkitError
from reviewkit.files import printable, write_tree
from reviewkit.serve.addresses import LOOPBACK, Address

_SECONDS_TO_START = 180
_SECONDS_TO_STOP = 20


class Server:
    """An address, and a private folder that holds every setting."""

    def __init__(self, folder: Path, address: Address) -> None:
        self.folder, self.address = folder, address

    def run(
        self,
        module: str,
        links: dict[str, str],
        settings: dict[str, str] | None = None,
        browser: bool = False,
    ) -> None:
        """Serve until interrupted, and print `links`, which are by person, once the server answers.

        `settings` are added to the environment of the server and its kernels.
        """
        argv = [sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}"]
        kernel = {"argv": argv, "display_name": "Python 3", "language": "python"}
        write_tree(self.folder, {"data/kernels/python3/kernel.json": json.dumps(kernel)})
        with (self.folder / "log").open("wb") as log:
            child = subprocess.Popen(
                [sys.executable, "-m", module],
                cwd=self.folder,
                env=self._environment() | (settings or {}),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,  # Ctrl-C reaches us alone, and we stop it in good order.
                preexec_fn=functools.partial(die_with, os.getpid()) if sys.platform == "linux" else None,
            )
        try:
            self._wait_for_answer(child)
            self._announce(links)
            if browser:
                self._open(*links.values())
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

    def _announce(self, links: dict[str, str]) -> None:
        print("\n".join(f"{printable(name)} {link}".strip() for name, link in links.items()), flush=True)
        advice = "Send each person their own link" if any(links) else "Open that address"
        print(f"{advice}, and keep it from others. Ctrl-C stops the server.", file=sys.stderr)
        if self.address.public != self.address.local:
            print(f"Have the proxy pass {self.address.public} to {self.address.local}", file=sys.stderr)

    def _open(self, link: str) -> None:
        # The browser is given a file, since any user of the machine can read a command line.
        write_tree(self.folder, {"go.html": f'<meta http-equiv="refresh" content="0;url={link}">'})
        threading.Thread(
            target=webbrowser.open, args=[(self.folder / "go.html").as_uri()], daemon=True
        ).start()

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
            connection = http.client.HTTPConnection(LOOPBACK, self.address.port, timeout=5)
            with contextlib.suppress(OSError, http.client.HTTPException), contextlib.closing(connection):
                connection.request("GET", f"{self.address.prefix}api")
                connection.getresponse()
                return
            time.sleep(0.1)
        raise self._failure("did not start")

    def _failure(self, what: str) -> ReviewkitError:
        log = (self.folder / "log").read_text(encoding="utf-8", errors="replace")
        last_words = re.sub("[0-9a-f]{48}", "…", log.strip().rpartition("\n")[2])  # Never a token.
        return ReviewkitError(
            f"The server {what}. {last_words}".strip(), "Run this again; nothing saved is lost."
        )


@contextlib.contextmanager
def private_server(address: Address) -> Iterator[Server]:
    """Inside this, a request to terminate is taken as Ctrl-C is, and either ends the block quietly."""
    names = ("SIGINT", "SIGTERM", "SIGHUP") if threading.current_thread() is threading.main_thread() else ()
    numbers = [getattr(signal, name) for name in names if hasattr(signal, name)]
    earlier = {number: signal.signal(number, signal.default_int_handler) for number in numbers}
    try:
        with (
            contextlib.suppress(KeyboardInterrupt),
            tempfile.TemporaryDirectory(prefix="reviewkit-server-", ignore_cleanup_errors=True) as folder,
        ):
            yield Server(Path(folder), address)
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)
