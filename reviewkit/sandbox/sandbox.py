"""Choosing a sandbox that works here, and starting commands in it."""

import contextlib
import functools
import hmac
import itertools
import os
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from reviewkit.errors import InputError, SandboxError
from reviewkit.files import to_bytes
from reviewkit.pins import Runtime
from reviewkit.sandbox import environment
from reviewkit.sandbox.backend import Backend, Job, Reachable
from reviewkit.sandbox.bubblewrap import Bubblewrap, has_overlays
from reviewkit.sandbox.folder import Folder, copy_folder
from reviewkit.sandbox.image import Image
from reviewkit.sandbox.landlock import Landlock
from reviewkit.sandbox.limits import Isolation, Limits
from reviewkit.sandbox.mounts import Mounts, mounts_for
from reviewkit.sandbox.process import Execution, ListeningProcess
from reviewkit.sandbox.scratch import scratch_folder
from reviewkit.sandbox.shell import command_here
from reviewkit.sandbox.tools import Tool, npm_of

BACKENDS: dict[str, Backend] = {"bubblewrap": Bubblewrap(), "landlock": Landlock()}

# Each sandbox has its own network. The port is below those that the kernel gives to endpoints and clients.
PORT = 18080
# A server is killed at the end, and would take a buffered log with it.
_OF_A_SERVER = {"PORT": str(PORT), "PYTHONUNBUFFERED": "1"}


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
    dependencies: Path | None = None
    """The submission's own packages, in a folder of the same kind. They come before `packages`."""
    image: Image | None = None
    """Whose files commands run in, in place of this machine's runtime, packages and tools."""
    tools: Mapping[str, Tool] = field(default_factory=dict, hash=False)
    variables: Mapping[str, str] = field(default_factory=dict, hash=False)
    """Set in every run."""
    offered: Callable[[], Reachable] | None = field(default=None, compare=False, repr=False)
    """Makes a service that each run can reach besides its own, such as the way to a model."""
    observers: tuple[Callable[[Execution], None], ...] = field(default=(), compare=False, repr=False)
    hash_seeds: Iterator[int] | None = field(default=None, compare=False, repr=False)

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

    @property
    def can_listen(self) -> bool:
        """Whether a command can be a server that only the grader reaches."""
        return BACKENDS[self.isolation].can_listen

    def configured(self, limits: Limits, hidden: Sequence[Path], packages: Path | None = None) -> "Sandbox":
        return replace(self, limits=limits, hidden=tuple(hidden), packages=packages)

    def limited(self, **limits: float) -> "Sandbox":
        return replace(self, limits=self.limits.replace(**limits))

    def with_tools(self, tools: Mapping[str, Tool]) -> "Sandbox":
        return replace(self, tools=tools)

    def with_dependencies(self, dependencies: Path | None) -> "Sandbox":
        return replace(self, dependencies=dependencies)

    def with_image(self, image: Image) -> "Sandbox":
        """A sandbox with the same limits, whose commands run in an image's files, variables and folder."""
        if self.isolation != "bubblewrap":
            raise SandboxError(f"An image cannot be run under {self.isolation}.", "Install bubblewrap.")
        return replace(self, image=image)

    def observed(self, observer: Callable[[Execution], None]) -> "Sandbox":
        """A sandbox that also tells `observer` of each run as it ends."""
        return replace(self, observers=(*self.observers, observer))

    def seeded(self, seed: bytes) -> "Sandbox":
        """A sandbox whose runs get a series of hash seeds. They come from `seed`, and do not reveal it."""
        seeds = map(functools.partial(_hash_seed, seed), itertools.count())
        return replace(self, hash_seeds=seeds)

    @contextlib.contextmanager
    def folder(self, files: Mapping[str, str | bytes | None], base: Path | None = None) -> Iterator[Folder]:
        """A new working folder that holds `files`, laid over a copy of `base`. It is removed afterwards."""
        with scratch_folder() as root:
            for name in ("work", "tmp", "tools", "tools/bin"):
                (root / name).mkdir()
            image, inside = self.image, BACKENDS[self.isolation].inside(root)
            size = copy_folder(base, root / "work") if base else 0
            size += sum(len(content or "") for content in files.values())
            budget = size + (self.limits.disk_mb << 20)
            folder = Folder(root, inside, budget, image, is_overlay=bool(image) and has_overlays())
            if not image:
                environment.furnish(folder, self.runtime, self._tools, self._package_folders, self.limits)
            elif not folder.is_overlay:
                folder = folder.with_copy_of_image(keep_work=bool(base))
            folder.write(files)
            yield folder

    def run(
        self,
        folder: Folder,
        argv: Sequence[str],
        *,
        env: Mapping[str, str] | None = None,
        cwd: str = ".",
        stdin: str | bytes = b"",
        services: Sequence[Reachable] = (),
        watch: bool = False,
    ) -> Execution:
        """Run a command to its end. `cwd` is relative to the folder, and `services` are all it can reach."""
        with self.start(
            folder, argv, env=env, cwd=cwd, stdin=stdin, services=services, watch=watch
        ) as process:
            return process.wait()

    @contextlib.contextmanager
    def start(
        self,
        folder: Folder,
        argv: Sequence[str],
        *,
        env: Mapping[str, str] | None = None,
        cwd: str = ".",
        stdin: str | bytes = b"",
        services: Sequence[Reachable] = (),
        watch: bool = False,
        channel: bool = False,
        listens: bool = False,
    ) -> Iterator[ListeningProcess]:
        """Start a command.

        With `channel`, two more arguments name the descriptors to read and to write. With `listens`, the
        command is a server, which is offered `$PORT`, and is looked after while the caller talks to it.
        """
        if listens and not self.can_listen:
            raise SandboxError(f"A command cannot listen under {self.isolation}.", "Install bubblewrap.")
        folder.reopen(cwd)
        if folder.image:
            variables = folder.image.variables(self.limits.memory_mb)
        else:
            variables = environment.variables(folder, self.runtime, self._tools, self._package_folders)
            program, *arguments = command_here(argv, folder, cwd)
            argv = [self._locate(program, folder), *arguments]
        if self.hash_seeds and (folder.image or self.runtime.interpreter("python")):
            variables["PYTHONHASHSEED"] = str(next(self.hash_seeds))
        services = [self.offered(), *services] if self.offered else services
        variables |= self.variables
        for service in services:
            variables |= service.variables
        if listens:  # An image that sets PORT may have been built for it.
            variables = _OF_A_SERVER | variables
        job = Job(
            argv=argv,
            env=variables | dict(env or {}),
            cwd=os.path.normpath(f"{folder.work}/{cwd}"),
            stdin=to_bytes(stdin),
            folder=folder,
            mounts=self.mounts(),
            limits=self.limits,
            services=services,
            watch=watch,
            channel=channel,
            listens=listens,
        )
        with BACKENDS[self.isolation].start(job) as process:
            try:
                yield process
            finally:
                for observer in self.observers:
                    observer(process.stop())

    def mounts(self) -> Mounts:
        """What a command may read of this machine."""
        if self.image:
            return Mounts(tuple(path for path in self.shown if path.exists()), ())
        of_tools = (path for tool in self._tools for path in tool.shown)
        shown = (*self.shown, *self._package_folders)
        executables = tuple(sorted({each.executable for each in self.runtime.interpreters}))
        return mounts_for(executables, shown, self.hidden, tuple(of_tools))

    @property
    def _tools(self) -> list[Tool]:
        """The packet's, after npm, which comes with Node."""
        node = self.runtime.interpreter("node")
        return [*(npm_of(node.executable) if node else ()), *self.tools.values()]

    @property
    def _package_folders(self) -> list[Path]:
        return [each.absolute() for each in (self.dependencies, self.packages) if each]

    def _locate(self, program: str, folder: Folder) -> str:
        """Name the runtime in full, so that starting it is one call and not a search."""
        return f"{folder.inside}/tools/bin/{program}" if self.runtime.interpreter(program) else program


def _hash_seed(seed: bytes, number: int) -> int:
    return int.from_bytes(hmac.digest(seed, b"hash seed %d" % number, "sha256")[:4])


def platform_fault() -> SandboxError | None:
    """Why no sandbox can work on this operating system."""
    if sys.platform != "linux":
        remedy = (
            "Reviewing, and packets whose checks are all manual, work here. Grade code on Linux or WSL 2."
        )
        return SandboxError("Running candidate code needs Linux.", remedy)
    if not Path("/proc/thread-self/children").exists():
        return SandboxError("/proc does not list children, so no limit would hold.", "Use another kernel.")
    return None


def _probe(isolation: Isolation, runtime: Runtime, watch: bool) -> SandboxError | None:
    if fault := platform_fault():
        return fault
    sandbox = Sandbox(runtime, isolation)
    for interpreter in runtime.interpreters:
        argv = [interpreter.language, "-e" if interpreter.language == "node" else "-Sc", "0"]
        try:
            with sandbox.folder({}) as folder:
                run = sandbox.run(folder, argv, watch=watch)
                # One stray signal must not put a whole cohort in the weaker sandbox.
                if run.disturbed and not run.succeeded:
                    run = sandbox.run(folder, argv, watch=watch)
        except SandboxError as error:
            return error
        if not run.succeeded or (watch and not run.calls):
            cause = f"{interpreter} does not start in {isolation}: {run.last_words}."
            remedy = f"Set REVIEWKIT_{interpreter.language.upper()} to another build."
            return SandboxError(cause, run.disturbed.sentence if run.disturbed else remedy)
    return None


@functools.cache
def sandbox_fault(isolation: Isolation, runtime: Runtime) -> SandboxError | None:
    """Why this kind of sandbox cannot run this runtime here, found by trying."""
    return _probe(isolation, runtime, watch=False)


@functools.cache
def watch_fault(isolation: Isolation, runtime: Runtime) -> SandboxError | None:
    """Why calls cannot be watched here, found by trying."""
    return _probe(isolation, runtime, watch=True)
