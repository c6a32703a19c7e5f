"""Running git in an empty bare repository of our own, with none of anyone's settings, within limits."""

import contextlib
import os
import subprocess
from collections.abc import Iterator
from pathlib import Path

from reviewkit.bounded import Bounds
from reviewkit.errors import InputError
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
_OF_A_REPOSITORY = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY")


def _without_settings(folder: Path, limits: IntakeLimits) -> dict[str, str]:
    inherited = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("GIT_", "SSH_ASKPASS")) or name == "GIT_SSL_CAINFO"
    }
    return inherited | {
        "GIT_DIR": str(folder),
        "GIT_CONFIG_GLOBAL": os.devnull,
        "GIT_CONFIG_NOSYSTEM": "1",
        "GIT_DEFAULT_HASH": "sha1",
        "GIT_ALLOW_PROTOCOL": ":".join(PROTOCOLS),
        "GIT_ALLOC_LIMIT": str(limits.scanned_size + LONGEST_OUTPUT),
        "GIT_TERMINAL_PROMPT": "0",
        "GIT_SSH_COMMAND": "ssh -o BatchMode=yes -o ConnectTimeout=30",
    }


class Git:
    """git at work in one folder. This machine's settings apply only to a team's own repository."""

    def __init__(self, folder: Path, limits: IntakeLimits, is_trusted: bool = False) -> None:
        program = find_program("git")
        if not program:
            raise InputError("git is not installed.", "Install git, or add a zip or a folder.")
        self.folder = folder
        self.limits = limits
        seconds = TIMEOUT_SECONDS * (5 if is_trusted else 1)
        too_slow = InputError(
            f"git took over {seconds} seconds.", "Try again, or use a zip or a local clone."
        )
        self.bounds = Bounds(seconds, too_slow, limits.scanned_size, limits.exceeded("megabytes"), [folder])
        self.command = [str(program), *(word for setting in _SETTINGS for word in ("-c", setting))]
        self.environment = {name: value for name, value in os.environ.items() if name not in _OF_A_REPOSITORY}
        if not is_trusted:
            self.environment = _without_settings(folder, limits)

    def start(self, *arguments: str) -> contextlib.AbstractContextManager["subprocess.Popen[bytes]"]:
        """Its errors are dropped, since they can quote credentials, and whatever a server says."""
        return self.bounds.start([*self.command, *arguments], self.folder, self.environment)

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
        git = Git(folder, limits)
        if git.run("init", "--bare", "--template=") is None:
            raise InputError("git cannot make a temporary repository.", "Check git and the free disk space.")
        yield git
