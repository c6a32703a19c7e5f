"""What the backends share that run a command as the grader's own child."""

import abc
import contextlib
import os
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace

from reviewkit.errors import SandboxError
from reviewkit.sandbox import calls
from reviewkit.sandbox.backend import Job
from reviewkit.sandbox.child import Child, Ends, Launch
from reviewkit.sandbox.pipes import Inlet, Outlet
from reviewkit.sandbox.process import Process
from reviewkit.sandbox.programs import system_program
from reviewkit.sandbox.watchdog import resource_limits

_LONGEST_REPLY = 64 << 20
_REMEDIES = {
    "strace": "Allow ptrace, and use strace 5.3 or later.",
    "uid map": "Run: sudo apt install bubblewrap apparmor-profiles, and enable bwrap-userns-restrict.",
    "RTM_NEWADDR": "Run: sudo apt install bubblewrap apparmor-profiles, and enable bwrap-userns-restrict.",
    "Creating new namespace": "On WSL 1, run: wsl --set-version DISTRIBUTION 2",
    "Unknown option": "Install bubblewrap 0.8 or later.",
}
_USUAL_REMEDY = "In a container, allow user namespaces (Docker: --security-opt seccomp=unconfined)."


class LocalBackend(abc.ABC):
    """A backend that only has to wrap a command line."""

    has_own_user: bool
    """Whether commands run in a user namespace, where the kernel can count their processes."""

    @abc.abstractmethod
    def confine(self, job: Job, status: int, cleanup: ExitStack) -> Launch:
        """The wrapped command line. It writes `exit-code` to `status` once the command has run and ended."""

    @contextlib.contextmanager
    def start(self, job: Job) -> Iterator[Process]:
        launcher = system_program("prlimit", "util-linux")
        with ExitStack() as cleanup, ExitStack() as once_started:
            pipes = _Pipes(cleanup, once_started)
            most = job.limits.output_kb << 10
            (stdin, their_stdin), (status, their_status) = pipes.outlet(), pipes.inlet(1 << 16)
            (stdout, their_stdout), (stderr, their_stderr) = pipes.inlet(most), pipes.inlet(most)
            ends, channel = Ends(stdin, stdout, stderr, status), []
            if job.channel:
                (ends.requests, reader), (ends.replies, writer) = pipes.outlet(), pipes.inlet(_LONGEST_REPLY)
                channel = [reader, writer]
            limits = resource_limits(job.limits, self.has_own_user)
            argv = [launcher, *limits, "--", *job.argv, *map(str, channel)]
            launch = self.confine(replace(job, argv=argv), their_status, cleanup)
            launch = replace(launch, descriptors=[*launch.descriptors, their_status, *channel])
            if job.watch:
                # A named pipe, because a descriptor would be inherited by the command.
                log = job.folder.root / "calls"
                log.unlink(missing_ok=True)
                os.mkfifo(log)
                ends.log = Inlet(os.open(log, os.O_RDWR | os.O_NONBLOCK), calls.MOST_BYTES)
                cleanup.callback(ends.log.close)
                launch = replace(launch, argv=calls.tracer(log) + launch.argv)
            child = Child(job, launch, ends, (their_stdin, their_stdout, their_stderr), launcher)
            cleanup.callback(child.stop)
            once_started.close()
            open_services = [service for service in job.services if not service.closed]
            for service, listener in zip(open_services, child.await_network(), strict=False):
                cleanup.callback(service.serve(listener))
            cleanup.callback(child.stop)  # An endpoint can only stop once its caller has.
            yield child
            run = child.stop()
            if child.sandbox_died and not (run.disturbed and run.disturbed.certain):
                remedy = next((fix for sign, fix in _REMEDIES.items() if sign in run.stderr), _USUAL_REMEDY)
                raise SandboxError(f"The sandbox did not work: {run.last_words}.", remedy)


class _Pipes:
    """Makes pipes, and has each end closed when its time comes."""

    def __init__(self, ours: ExitStack, theirs: ExitStack) -> None:
        self._ours, self._theirs = ours, theirs

    def inlet(self, most: int) -> tuple[Inlet, int]:
        reader, writer = os.pipe()
        self._theirs.callback(os.close, writer)
        return self._ours.enter_context(contextlib.closing(Inlet(reader, most))), writer

    def outlet(self) -> tuple[Outlet, int]:
        reader, writer = os.pipe()
        self._theirs.callback(os.close, reader)
        return self._ours.enter_context(contextlib.closing(Outlet(writer))), reader
