"""The weaker sandbox, which needs nothing installed: Landlock, seccomp and no capabilities."""

import functools
import marshal
import mimetypes
import re
import sys
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

from reviewkit.errors import SandboxError
from reviewkit.sandbox.backend import Job
from reviewkit.sandbox.child import Launch
from reviewkit.sandbox.limits import Isolation
from reviewkit.sandbox.local import LocalBackend
from reviewkit.sandbox.mounts import Mounts, script
from reviewkit.sandbox.seccomp import build_filter, call_numbers

_DEVICES = ["/dev/null", "/dev/zero", "/dev/random", "/dev/urandom"]
# Programs take a file that they can see and not read for an error. These hold no secret.
_CONFIGURATION = ["/etc/hosts", "/etc/nsswitch.conf", "/etc/ssl/openssl.cnf", *mimetypes.knownfiles]
# Git's settings and the list of users may, so programs are told to do without them.
_ENVIRONMENT = {"GIT_CONFIG_NOSYSTEM": "1", "GIT_ATTR_NOSYSTEM": "1", "LOGNAME": "nobody"}

# What bubblewrap allows and Landlock does not. Whatever both refuse is the submission's own failure.
_REPORTS = {
    b"listen": "listen on a socket",
    b"/dev/shm": "use /dev/shm, which multiprocessing needs",
    b"/tmp": "write to /tmp by that name",
    b"kill": "signal its own processes as it meant to",
    b"metadata": "change a file's mode or times",
}
_DENIED = re.compile(r"EACCES|EPERM|[Pp]ermission denied|[Oo]peration not permitted")
_COMPLAINTS = {
    r"\blisten\b": _REPORTS[b"listen"],
    r"/dev/shm\b": _REPORTS[b"/dev/shm"],
    r"(?<![\w.])/tmp(/[^/\s]*)?(?![/\w.-])['\":\s]": _REPORTS[b"/tmp"],
    r"/proc/(?!\d)|/proc\b(?!/)|/dev/\w|/etc/(passwd|group)": "read a file in /proc, /dev or /etc",
    r"\[Errno 13\] Permission denied(?![:>])": "use a lock or a socket",  # Python names no path for these.
}


@functools.cache
def landlock_abi() -> int:
    """The kernel's version of Landlock, or 0 for none."""
    import ctypes

    return max(int(ctypes.CDLL(None).syscall(444, None, 0, 1)), 0)


class Landlock(LocalBackend):
    name: Isolation = "landlock"
    has_own_user = False
    # Its rules name ports and not addresses, so a server could open itself to the network.
    can_listen = False

    def inside(self, root: Path) -> str:
        return str(root)

    def confine(self, job: Job, status: int, gate: int, cleanup: ExitStack) -> Launch:
        abi = landlock_abi()
        if abi < (4 if job.services else 1):
            raise SandboxError(
                f"This kernel {'cannot limit ports with' if abi else 'has no'} Landlock.",
                "Use Linux 6.7 or later with Landlock enabled, or install bubblewrap.",
            )
        root = job.folder.root
        settings = {
            "abi": abi,
            # Python lists its library's folder, and the right to list a folder covers all below it.
            "list": [str(path.parent) for path in job.mounts.masked if path.name.endswith("-packages")],
            "read": [*_readable(job.mounts), str(root / "tools"), *_CONFIGURATION],
            "write": [str(root / "work"), str(root / "tmp"), *_DEVICES],
            "ports": [each.reservation.getsockname()[1] for each in job.services],
            "filter": build_filter(abi, network=bool(job.services)),
            "supervised_filter": build_filter(abi, bool(job.services), supervised=True, watched=job.watch),
            "numbers": call_numbers(),
            "own": (f"{root}/work/", f"{root}/tmp/"),
            "argv": list(job.argv),
            "env": _ENVIRONMENT | dict(job.env),
            "cwd": job.cwd,
            "status": status,
            "gate": gate,
        }
        (root / "landlock").write_bytes(marshal.dumps(settings))
        argv = [sys.executable, "-ISc", script("restrict.py"), str(root / "landlock")]
        return Launch(argv, refusal=_refusal)


def _refusal(complaints: list[str], status: bytes) -> str | None:
    """What the supervisor saw refused or, for what it cannot see, what the command complained of."""
    refused = [what for report, what in _REPORTS.items() if report in status.split()]
    denials = "\n".join(filter(_DENIED.search, complaints))
    refused += [what for sign, what in _COMPLAINTS.items() if re.search(sign, denials)]
    if not refused:
        return None
    return f"Landlock did not let the submission {refused[0]}. Grade it where bubblewrap works."


@functools.cache
def _readable(mounts: Mounts) -> list[str]:
    """Landlock can only allow, so a folder with something masked below it is allowed piece by piece."""

    def around(path: Path) -> Iterator[str]:
        if not any(path in masked.parents for masked in mounts.masked):
            yield str(path)
            return
        for child in path.iterdir():
            if child not in mounts.masked and not child.is_symlink():
                yield from around(child)

    tops = {path.resolve() for path in (*mounts.visible, *mounts.unmasked)}
    return [piece for path in tops for piece in around(path)]
