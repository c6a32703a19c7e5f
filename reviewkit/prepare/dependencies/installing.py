"""Filling one folder with packages, within limits. They are fetched outside the sandbox, and built in it."""

import contextlib
import os
import re
import threading
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from reviewkit.bounded import Bounds
from reviewkit.errors import InputError, PinError, SandboxError, log
from reviewkit.files import partial_path, printable, remove
from reviewkit.pins import Runtime, find_program
from reviewkit.prepare.dependencies.wanted import FOREIGN, cannot_install, shown
from reviewkit.sandbox.folder import Folder
from reviewkit.sandbox.limits import BREACHES, Limits
from reviewkit.sandbox.sandbox import Sandbox
from reviewkit.sandbox.tools import find_tools

LIMITS = {"REVIEWKIT_INSTALL_MEGABYTES": 2000, "REVIEWKIT_INSTALL_SECONDS": 600}
"""For one set of packages, downloads and builds included. The variable of that name changes a limit."""

SCRIPTS = Path(__file__).parent / "scripts"
CORRECT_IT = "Ask for a corrected copy, or correct the declaration yourself and add it as a new attempt."
_CHECK_REGISTRY = "Check this machine's network and its settings for pip or npm, and try again."
_COMPILERS = ("cc", "gcc", "c++", "g++", "make")
_SECONDS_BETWEEN_NOTICES = 30
_UNREACHABLE = re.compile(r"Retrying \(|error code (?:ECONN|ENOTFOUND|EAI_|ETIMEDOUT|E40[13]|E5\d\d)")
MISSING = re.compile(
    r"No matching (?:distribution|version) found for (.+?)\.?$|'(\S+@.*)' (?:is|could) not", re.M
)


class InstallError(InputError):
    """Packages could not be installed, because of this machine or its limits."""


class DeclarationError(InstallError):
    """Packages could not be installed, because of what was asked for."""


class Installation:
    """The limits count everything that is fetched, built and installed for one folder."""

    def __init__(self, folder: Path, bench: Path, names: str) -> None:
        self.folder = folder
        self.bench = bench
        """Where the installers work, on the folder's own disk."""
        self.replaced: dict[str, str] = {}
        self.unfinished: list[str] = []
        """These two are stored as a `Resolution`'s."""
        megabytes, seconds = map(_limit, LIMITS)
        too_large, too_slow = (
            InstallError(f"Installing {shown(names)} takes over {limit}.", f"Raise {variable}.")
            for variable, limit in zip(LIMITS, (f"{megabytes} MB", f"{seconds} seconds"), strict=True)
        )
        self.bounds = Bounds(seconds, too_slow, megabytes << 20, too_large, [folder, bench])

    @property
    def is_public(self) -> bool:
        """Whether anyone could have fetched the same. Otherwise, the installers' guards leave this file."""
        return not (self.bench / "may-be-private").exists()

    def note_origins(self, addresses: Iterable[str], public: str) -> None:
        """For an installer that runs without a guard. `public` is how a public registry's addresses start."""
        if not all(address.startswith(public) for address in addresses):
            (self.bench / "may-be-private").touch()

    def run(self, command: Sequence[str], cwd: Path, environment: Mapping[str, str]) -> str | None:
        """Run an installer as this machine has it set up. Returns what it printed, if it failed."""
        (temporary := self.bench / "tmp").mkdir(exist_ok=True)
        done = self.bounds.run(command, cwd, {**os.environ, **environment, "TMPDIR": str(temporary)})
        return done.stdout or "no reason was given" if done.returncode else None

    def sandbox(self, runtime: Runtime) -> Sandbox:
        """One with room to compile, this machine's compilers, and the headers of the runtime."""
        try:
            sandbox = Sandbox.find(runtime).with_tools(find_tools(filter(find_program, _COMPILERS)))
        except (SandboxError, PinError) as error:
            raise InstallError(f"A dependency must be built. {error.cause}", error.next_step) from None
        limits = Limits(memory_mb=4096, processes=512, disk_mb=self.bounds.size >> 20)
        headers = tuple(each.executable.parent.parent / "include" for each in runtime.interpreters)
        return replace(sandbox.configured(limits, [self.folder.parent.parent]), shown=headers)

    def build(
        self, sandbox: Sandbox, folder: Folder, command: Sequence[str], env: Mapping[str, str]
    ) -> str | None:
        """Run a package's own code, with no network. Returns the end of what it printed, if it failed."""
        self.bounds.check()
        began = time.monotonic()
        run = sandbox.limited(run_seconds=max(1, self.bounds.seconds_left)).run(folder, command, env=env)
        self.bounds.seconds += time.monotonic() - began - run.seconds  # What other programs took of it.
        if run.succeeded:
            return None
        # What the machine or a limit cut short says nothing of the package, so no other version is tried.
        if run.breach in ("time", "disk"):
            raise self.bounds.too_slow if run.breach == "time" else self.bounds.too_large
        if run.disturbed and run.disturbed.cause != "time":  # A build has no timers that a delay could upset.
            raise InstallError("A dependency could not be built.", run.disturbed.sentence)
        return BREACHES[run.breach] if run.breach else run.output


@contextlib.contextmanager
def installing(folder: Path, names: Sequence[str]) -> Iterator[Installation]:
    """`names` say what is installed, in notices and errors."""
    folder = folder.absolute()
    bench = partial_path(folder)
    listed, brief = _first(names, 6), printable(_first(names, 1))
    installation, finished = Installation(folder, bench, listed), threading.Event()

    def report() -> None:
        began = time.monotonic()
        while not finished.wait(_SECONDS_BETWEEN_NOTICES):
            log.info("Still installing %s, after %d seconds.", brief, time.monotonic() - began)

    log.info("Installing %s.", printable(listed))
    reporter = threading.Thread(target=report, daemon=True)
    reporter.start()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        bench.mkdir()
        yield installation
    finally:
        finished.set()
        reporter.join()
        remove(bench)


def _first(names: Sequence[str], most: int) -> str:
    return shown(", ".join(names[:most])) + (f" and {len(names) - most} more" if names[most:] else "")


def _limit(variable: str) -> int:
    value = os.environ.get(variable) or str(LIMITS[variable])
    if not value.isdecimal():
        raise InputError(f"{variable} is {value!r}.", "Set it to a whole number.")
    return int(value)


def refusal(package: str, why: str) -> InstallError:
    return DeclarationError(cannot_install(package, why), CORRECT_IT)


def build_failure(package: str, runtime: Runtime, output: str) -> InstallError:
    lines = [line.strip() for line in output.splitlines() if line.strip()] or ["nothing"]
    errors = (line for line in lines if re.search(r"(?i)\berror:|^\w+Error\b|not found", line))
    said = shown(next(errors, lines[-1]))
    why = f"it does not compile or build here for {runtime.language} {runtime.major}, and says {said!r}"
    if lacking := [name for name in ("cc", "c++", "make") if not find_program(name)]:
        return InstallError(cannot_install(package, why), f"Install {', '.join(lacking)}, and try again.")
    next_step = "Install what it needs, or ask for a version that comes built."
    return DeclarationError(cannot_install(package, why), next_step)


def explain(output: str, names: str, missing: str) -> InstallError:
    """From an installer's output. Only the wording depends on it: every failure is treated alike."""
    if refused := re.search(r"Not from the registry: ([\w@][\w./-]*)", output):
        return refusal(refused[1], f"another package asks for it, but {FOREIGN}")
    absent = MISSING.search(output)
    package = (absent[1] or absent[2]) if absent else names
    if _UNREACHABLE.search(output):
        why = "the registry could not be reached, or refused this machine"
        return InstallError(cannot_install(package, why), _CHECK_REGISTRY)
    if absent:
        return refusal(package, missing)
    lines = [re.sub(r"(?i)^(?:npm )?err(?:or|!):?", "", line).strip() for line in output.splitlines()]
    said = [line for line in lines if line and not re.match(r"(?i)warning|npm warn|a complete log", line)]
    gist = said[-1:] if "Traceback" in output else said[:6]
    return refusal(names, shown(" ".join(gist)).rstrip("."))
