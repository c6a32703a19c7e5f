"""Running git in an empty bare repository of our own, with none of anyone's settings, within limits."""

import contextlib
import os
import signal
import subprocess
import threading
import time
from collections.abc import Iterator
from pathlib import Path

from reviewkit.errors import InputError
from reviewkit.files import walk
from reviewkit.intake.members import IntakeLimits
from reviewkit.pins import find_program

TIMEOUT_SECONDS = 120
PROTOCOLS = ("https", "http", "ssh", "git")
LONGEST_OUTPUT = 64 * 2**20

_SETTINGS = (
    "core.hooksPath=/dev/null",
    "gc.auto=0",
    "maintenance.auto=false",
    "fetch.unpackLimit=1",
    "http.lowSpeedLimit=1",
    "http.lowSpeedTime=30",
)


class Git:
    """An empty bare repository in `folder`, and the only place where git is run."""

    def __init__(self, folder: Path, limits: IntakeLimits) -> None:
        program = find_program("git")
        if not program:
            raise InputError("git is not installed.", "Install git, or add a zip or a folder.")
        self.folder = folder
        self.limits = limits
        self.deadline = time.monotonic() + TIMEOUT_SECONDS
        self.refusal: InputError | None = None
        self.command = [str(program), *(word for setting in _SETTINGS for word in ("-c", setting))]
        inherited = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(("GIT_", "SSH_ASKPASS")) or name == "GIT_SSL_CAINFO"
        }
        self.environment = inherited | {
            "GIT_DIR": str(folder),
            "GIT_CONFIG_GLOBAL": os.devnull,
            "GIT_CONFIG_NOSYSTEM": "1",
            "GIT_ALLOW_PROTOCOL": ":".join(PROTOCOLS),
            "GIT_ALLOC_LIMIT": str(limits.scanned_size + LONGEST_OUTPUT),
            "GIT_TERMINAL_PROMPT": "0",
            "GIT_SSH_COMMAND": "ssh -o BatchMode=yes -o ConnectTimeout=30",
        }
        if self.run("init", "--bare", "--template=") is None:
            raise InputError("git cannot make a temporary repository.", "Check git and the free disk space.")

    @contextlib.contextmanager
    def start(self, *arguments: str) -> Iterator["subprocess.Popen[bytes]"]:
        """Run git, and stop it if it takes too long or fills the disk."""
        finished = threading.Event()
        process = subprocess.Popen(
            [*self.command, *arguments],
            cwd=self.folder,
            env=self.environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,  # It can quote credentials, and whatever a server says.
            start_new_session=True,
        )

        def watch() -> None:
            while not finished.wait(0.2) and not self.refusal:
                self.refusal = self._overrun()
            if process.returncode is None:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)

        watcher = threading.Thread(target=watch, daemon=True)
        with process:
            watcher.start()
            try:
                yield process
            finally:
                finished.set()
                watcher.join()
                if self.refusal:
                    raise self.refusal

    def _overrun(self) -> InputError | None:
        if time.monotonic() > self.deadline:
            return InputError(f"git took over {TIMEOUT_SECONDS} seconds.", "Try again, or ask for a zip.")
        with contextlib.suppress(FileNotFoundError):  # git renames files as it works.
            if sum(entry.stat().st_size for _, entry in walk(self.folder)) > self.limits.scanned_size:
                return self.limits.exceeded("megabytes")
        return None

    def run(self, *arguments: str) -> bytes | None:
        """What git printed, or None if it failed."""
        with self.start(*arguments) as process:
            assert process.stdout
            output = process.stdout.read(LONGEST_OUTPUT)
            if len(output) == LONGEST_OUTPUT:
                raise self.limits.exceeded("files")
            return None if process.wait() else output


@contextlib.contextmanager
def fresh_repository(limits: IntakeLimits) -> Iterator[Git]:
    if not Path("/proc/self").exists():
        raise InputError("reading git history needs Linux.", "Add a zip or a checked-out folder.")
    from reviewkit.sandbox.scratch import scratch_folder

    with scratch_folder() as folder:
        yield Git(folder, limits)
