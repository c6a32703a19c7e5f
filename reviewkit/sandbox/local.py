"""What the backends share that run a command as the grader's own child."""

import abc
import contextlib
import os
import socket
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace

from reviewkit.errors import SandboxError
from reviewkit.sandbox import calls
from reviewkit.sandbox.backend import Job
from reviewkit.sandbox.child import Child, Ends, Launch
from reviewkit.sandbox.network import Network
from reviewkit.sandbox.pipes import Inlet, Outlet
from reviewkit.sandbox.process import ListeningProcess
from reviewkit.sandbox.watchdog import impose, resource_limits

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

    can_listen: bool
    """Whether commands have a network of their own."""
    has_own_user: bool
    """Whether commands run in a user namespace, where the kernel can count their processes."""

    @abc.abstractmethod
    def confine(self, job: Job, status: int, gate: int, cleanup: ExitStack) -> Launch:
        """The wrapped command line.

        It writes to `status` the `"child-pid"` of the process that will start the command, which waits for a
        byte on `gate`. It writes `exit-code` once the command has run and ended.
        """

    @contextlib.contextmanager
    def start(self, job: Job) -> Iterator[ListeningProcess]:
        with ExitStack() as cleanup, ExitStack() as once_started:
            pipes = _Pipes(cleanup, once_started)
            most = job.limits.whole_output_bytes if job.is_compared else job.limits.output_kb << 10
            (stdin, their_stdin), (status, their_status) = pipes.outlet(), pipes.inlet(1 << 16)
            (stdout, their_stdout), (stderr, their_stderr) = pipes.inlet(most), pipes.inlet(most)
            ends, channel = Ends(stdin, stdout, stderr, status), []
            if job.channel:
                (ends.requests, reader), (ends.replies, writer) = pipes.outlet(), pipes.inlet(_LONGEST_REPLY)
                channel = [reader, writer]
            gate, their_gate = pipes.outlet()
            job = replace(job, argv=[*job.argv, *map(str, channel)])
            launch = self.confine(job, their_status, their_gate, cleanup)
            launch = replace(launch, descriptors=[*launch.descriptors, their_status, their_gate, *channel])
            if job.watch:
                # A named pipe, because a descriptor would be inherited by the command.
                log = job.folder.root / "calls"
                log.unlink(missing_ok=True)
                os.mkfifo(log)
                ends.log = Inlet(os.open(log, os.O_RDWR | os.O_NONBLOCK), calls.MOST_BYTES)
                cleanup.callback(ends.log.close)
                launch = replace(launch, argv=calls.tracer(log) + launch.argv)
            child = Child(job, launch, ends, (their_stdin, their_stdout, their_stderr))
            cleanup.callback(child.stop)
            once_started.close()
            if pid := child.await_pid():
                with contextlib.suppress(ProcessLookupError, FileNotFoundError):  # It failed, and says why.
                    child.is_capped = not impose(pid, resource_limits(job.limits, self.has_own_user))
                    self._serve(job, child, pid, cleanup)
                    gate.queue(b".", last=True)
            cleanup.callback(child.stop)  # An endpoint can only stop once its caller has.
            if job.listens:
                child.attend()
            yield child
            run = child.stop()
            if child.sandbox_died and not (run.disturbed and run.disturbed.certain):
                remedy = next((fix for sign, fix in _REMEDIES.items() if sign in run.stderr), _USUAL_REMEDY)
                raise SandboxError(f"The sandbox did not work: {run.last_words}.", remedy)

    def _serve(self, job: Job, child: Child, pid: int, cleanup: ExitStack) -> None:
        """Start the job's endpoints, in its own network if it has one."""
        services = [service for service in job.services if not service.closed]
        if self.can_listen and (services or job.listens):
            child.network = cleanup.enter_context(contextlib.closing(Network(pid)))
        for service in services:
            listener = service.reservation
            if self.can_listen:
                listener = cleanup.enter_context(child.network.bind(listener.getsockname()[1]))
            listener.listen(socket.SOMAXCONN)
            cleanup.callback(service.serve(listener))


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
