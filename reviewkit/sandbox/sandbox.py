"""Choosing a sandbox that works here, and starting commands in it."""

import contextlib
import errno
import functools
import os
import shutil
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from reviewkit.errors import InputError, SandboxError
from reviewkit.pins import Runtime, find_runtime
from reviewkit.sandbox.backend import Backend, Isolation, Job, Service, system_program
from reviewkit.sandbox.bubblewrap import Bubblewrap
from reviewkit.sandbox.folder import Folder
from reviewkit.sandbox.landlock import Landlock
from reviewkit.sandbox.limits import Limits
from reviewkit.sandbox.mounts import Mounts, mounts_for
from reviewkit.sandbox.process import Channel, Process, Run
from reviewkit.sandbox.scratch import scratch_folder
from reviewkit.sandbox.watchdog import resource_limits

BACKENDS: dict[str, Backend] = {"bubblewrap": Bubblewrap(), "landlock": Landlock()}

_REMEDIES = {
    "strace": "Allow ptrace, and use strace 5.3 or later.",
    "uid map": "Run: sudo apt install bubblewrap apparmor-profiles, and enable bwrap-userns-restrict.",
    "RTM_NEWADDR": "Run: sudo apt install bubblewrap apparmor-profiles, and enable bwrap-userns-restrict.",
    "Creating new namespace": "On WSL 1, run: wsl --set-version DISTRIBUTION 2",
    "Unknown option": "Install bubblewrap 0.8 or later.",
}


@dataclass(frozen=True)
class Sandbox:
    """Runs commands with one runtime, no network, a clean environment and limits."""

    runtime: Runtime
    isolation: Isolation
    limits: Limits = field(default_factory=Limits)
    hidden: tuple[Path, ...] = ()
    """Folders to keep out of sight even if they lie among the system's or the runtime's files."""
    shown: tuple[Path, ...] = ()
    """More paths to show, read-only."""
    packages: Path | None = None
    """A folder of third-party packages: a `pip --target`, or the parent of a `node_modules`."""

    @classmethod
    def find(cls, runtime: Runtime, insist: Isolation | None = None) -> "Sandbox":
        """The strongest sandbox that works here. There is no running without one."""
        forced = os.environ.get("REVIEWKIT_SANDBOX") or None
        if forced and forced not in BACKENDS:
            raise InputError(f"REVIEWKIT_SANDBOX is {forced!r}.", "Set it to bubblewrap or landlock.")
        if forced and insist and forced != insist:
            raise SandboxError(f"This cohort insists on {insist}.", "Unset REVIEWKIT_SANDBOX.")
        chosen = insist or forced
        faults = []
        for name in [chosen] if chosen else BACKENDS:
            if (fault := sandbox_fault(BACKENDS[name].name, runtime)) is None:
                return cls(runtime, BACKENDS[name].name)
            faults.append(fault)
        causes = " ".join(dict.fromkeys(fault.cause for fault in faults))
        raise SandboxError(f"Candidate code cannot be isolated here. {causes}", faults[0].next_step)

    @property
    def can_watch(self) -> bool:
        """Whether file and program calls can be seen here."""
        return watch_fault(self.isolation, self.runtime) is None

    def configured(self, limits: Limits, hidden: Sequence[Path], packages: Path | None = None) -> "Sandbox":
        return replace(self, limits=limits, hidden=tuple(hidden), packages=packages)

    def limited(self, **limits: float) -> "Sandbox":
        return replace(self, limits=self.limits.replace(**limits))

    @contextlib.contextmanager
    def folder(self, files: Mapping[str, str | bytes | None]) -> Iterator[Folder]:
        """A new working folder that holds `files`, and is removed afterwards."""
        with scratch_folder() as root:
            for name in ("work", "tmp", "tools", "tools/bin"):
                (root / name).mkdir()
            for name in ("python", "python3") if self.runtime.language == "python" else ("node",):
                (root / "tools/bin" / name).symlink_to(self.runtime.executable)
            if self.packages and self.runtime.language == "node":
                (root / "node_modules").symlink_to(self.packages / "node_modules")
            size = sum(len(content or "") for content in files.values())
            folder = Folder(root, BACKENDS[self.isolation].inside(root), size + (self.limits.disk_mb << 20))
            folder.write(files)
            yield folder

    def run(
        self,
        folder: Folder,
        argv: Sequence[str],
        *,
        env: Mapping[str, str] | None = None,
        cwd: str = ".",
        services: Sequence[Service] = (),
        watch: bool = False,
    ) -> Run:
        """Run a command to its end. `cwd` is relative to the folder, and `services` are all it can reach."""
        with self.start(folder, argv, env=env, cwd=cwd, services=services, watch=watch) as process:
            return process.wait()

    @contextlib.contextmanager
    def start(
        self,
        folder: Folder,
        argv: Sequence[str],
        *,
        env: Mapping[str, str] | None = None,
        cwd: str = ".",
        services: Sequence[Service] = (),
        watch: bool = False,
        channel: bool = False,
    ) -> Iterator[Process]:
        """Start a command. With `channel`, two more arguments name the descriptors to read and to write."""
        backend = BACKENDS[self.isolation]
        prlimit = system_program("prlimit", "util-linux")
        with contextlib.ExitStack() as cleanup, contextlib.ExitStack() as once_started:
            ends, theirs = _open_channel(cleanup, once_started) if channel else (None, [])
            limits = resource_limits(self.limits, own_namespace=self.isolation == "bubblewrap")
            status, their_status = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
            cleanup.callback(os.close, status)
            cleanup.callback(os.close, their_status)
            folder.reopen(cwd)
            job = Job(
                argv=[prlimit, *limits, "--", self._locate(argv[0], folder), *argv[1:], *map(str, theirs)],
                env=self._environment(folder) | dict(env or {}),
                cwd=os.path.normpath(f"{folder.work}/{cwd}"),
                folder=folder,
                mounts=self.mounts(with_services=bool(services)),
                services=services,
                status=their_status,
            )
            launch = backend.confine(job, cleanup)
            launch = replace(launch, descriptors=launch.descriptors + theirs)
            process = Process(launch, folder.root, self.limits, prlimit, watch, ends)
            cleanup.callback(process.stop)
            once_started.close()
            if launch.ready is not None:
                process.wait_for(launch.ready)
            open_services = [service for service in services if not service.closed]
            for service, listener in zip(open_services, launch.listeners(), strict=False):
                cleanup.callback(service.serve(listener))
            yield process
            _refuse_own_faults(process.stop(), status, folder)

    def mounts(self, with_services: bool = False) -> Mounts:
        """What a command may read of this machine. Endpoints are set up by a Python inside."""
        executables = {
            self.runtime.executable,
            *([find_runtime("python").executable] if with_services else []),
        }
        prlimit = Path(system_program("prlimit", "util-linux"))
        shown = (*self.shown, *([self.packages] if self.packages else []), prlimit)
        return mounts_for(tuple(sorted(executables)), shown, self.hidden)

    def _locate(self, program: str, folder: Folder) -> str:
        """Name the runtime in full, so that starting it is one call and not a search."""
        return f"{folder.inside}/tools/bin/{program}" if program == self.runtime.language else program

    def _environment(self, folder: Folder) -> dict[str, str]:
        temporary = f"{folder.inside}/tmp"
        packages = {"PYTHONPATH": str(self.packages)} if self.packages else {}
        return {
            "PATH": f"{folder.inside}/tools/bin:/usr/bin:/bin",
            "HOME": temporary,
            "TMPDIR": temporary,
            "LANG": "C.UTF-8",
            **({"PYTHONDONTWRITEBYTECODE": "1", **packages} if self.runtime.language == "python" else {}),
        }


def _refuse_own_faults(run: Run, status: int, folder: Folder) -> None:
    """What went wrong on our side must never pass for the command's own failure."""
    if shutil.disk_usage(folder.root).free < 1 << 20:
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(folder.root.parent))
    try:
        said = os.read(status, 4096)
    except BlockingIOError:
        said = b""
    if run.exit_code is not None and b"exit-code" not in said:
        default = "In a container, allow user namespaces (Docker: --security-opt seccomp=unconfined)."
        remedy = next((remedy for sign, remedy in _REMEDIES.items() if sign in run.stderr), default)
        raise SandboxError(f"The sandbox did not work: {_last_line(run)}.", remedy)


def _open_channel(ours: contextlib.ExitStack, theirs: contextlib.ExitStack) -> tuple[Channel, list[int]]:
    (their_reader, requests), (replies, their_writer) = os.pipe(), os.pipe()
    os.set_blocking(requests, False)
    theirs.callback(os.close, their_reader)
    theirs.callback(os.close, their_writer)
    ends = ours.enter_context(os.fdopen(requests, "wb", 0)), ours.enter_context(os.fdopen(replies, "rb", 0))
    return Channel(*ends), [their_reader, their_writer]


def _last_line(run: Run) -> str:
    return (run.stderr.strip().splitlines() or [repr(run)])[-1].rstrip(".")


def _probe(isolation: Isolation, runtime: Runtime, watch: bool) -> SandboxError | None:
    if sys.platform != "linux":
        return SandboxError(
            "Running candidate code needs Linux.", "Grade on Linux or WSL 2; review anywhere."
        )
    if not Path("/proc/thread-self/children").exists():
        return SandboxError("/proc does not list children, so no limit would hold.", "Use another kernel.")
    sandbox, nothing = Sandbox(runtime, isolation), "-e" if runtime.language == "node" else "-Sc"
    try:
        with sandbox.folder({}) as folder:
            run = sandbox.run(folder, [runtime.language, nothing, "0"], watch=watch)
    except SandboxError as error:
        return error
    if not run.succeeded or (watch and not run.calls):
        cause = f"{runtime} does not start in {isolation}: {_last_line(run)}."
        return SandboxError(cause, f"Set REVIEWKIT_{runtime.language.upper()} to another build.")
    return None


@functools.cache
def sandbox_fault(isolation: Isolation, runtime: Runtime) -> SandboxError | None:
    """Why this kind of sandbox cannot run this runtime here, found by trying."""
    return _probe(isolation, runtime, watch=False)


@functools.cache
def watch_fault(isolation: Isolation, runtime: Runtime) -> SandboxError | None:
    """Why calls cannot be watched here, found by trying."""
    return _probe(isolation, runtime, watch=True)
