"""The stronger sandbox: new namespaces for files, processes and the network."""

import functools
import os
import subprocess
from contextlib import ExitStack
from pathlib import Path

from reviewkit.pins import find_programs
from reviewkit.sandbox.backend import Isolation, Job
from reviewkit.sandbox.child import Launch
from reviewkit.sandbox.local import LocalBackend
from reviewkit.sandbox.mounts import Mounts
from reviewkit.sandbox.programs import system_program
from reviewkit.sandbox.seccomp import build_filter
from reviewkit.sandbox.tasks import adopting_orphans

_INSIDE = "/.sandbox"  # No runtime is installed below this, so no mount point lies in a candidate's folder.
_ISOLATE = (
    "--unshare-all --unshare-user --disable-userns --cap-drop ALL --uid 65534 --gid 65534 "
    "--hostname localhost --die-with-parent --new-session --clearenv"
)
_KERNEL_FOLDERS = f"--proc /proc --dev /dev --size {16 << 20} --tmpfs /dev/shm"
_LOCK = "--remount-ro /proc --remount-ro /dev --remount-ro /"
_ETC = {
    "hosts": b"127.0.0.1 localhost\n",
    "passwd": b"nobody:x:65534:65534::/tmp:/bin/sh\n",
    "group": b"nogroup:x:65534:\n",
}


class Bubblewrap(LocalBackend):
    name: Isolation = "bubblewrap"
    can_listen = has_own_user = True

    def inside(self, root: Path) -> str:
        return _INSIDE

    def confine(self, job: Job, status: int, gate: int, cleanup: ExitStack) -> Launch:
        descriptors = []

        def hand_over(data: bytes) -> str:
            reader, writer = os.pipe()
            cleanup.callback(os.close, reader)
            os.write(writer, data)
            os.close(writer)
            descriptors.append(reader)
            return str(reader)

        root = job.folder.root
        argv = [_bwrap(), *_ISOLATE.split(), *_KERNEL_FOLDERS.split()]
        if any(Path("/tmp") in path.parents for path in job.mounts.visible):
            argv += ["--size", str(job.folder.budget), "--tmpfs", "/tmp"]
        else:
            argv += ["--bind", str(root / "tmp"), "/tmp"]
        for name, kind in (("work", "--bind"), ("tmp", "--bind"), ("tools", "--ro-bind")):
            argv += [kind, str(root / name), f"{_INSIDE}/{name}"]
        if (modules := root / "node_modules").is_symlink():
            argv += ["--symlink", str(modules.readlink()), f"{_INSIDE}/node_modules"]
        argv += _mounts(job.mounts)
        for name, content in _ETC.items():
            argv += ["--file", hand_over(content), f"/etc/{name}"]
        argv += [*_LOCK.split(), "--seccomp", hand_over(build_filter()), "--chdir", job.cwd]
        # The sandbox holds both ends of its gate, so that a grader which dies does not thereby open it.
        descriptors.append(held := os.open(f"/proc/self/fd/{gate}", os.O_WRONLY))
        cleanup.callback(os.close, held)
        argv += ["--json-status-fd", str(status), "--block-fd", str(gate), "--sync-fd", str(held)]
        argv += [word for name, value in job.env.items() for word in ("--setenv", name, value)]
        cleanup.enter_context(adopting_orphans())
        return Launch([*argv, "--", *job.argv], descriptors)


@functools.cache
def _bwrap() -> str:
    """The distribution's bubblewrap, unless it does not work here and another does."""
    preferred = system_program("bwrap", "bubblewrap")
    builds = dict.fromkeys(os.path.realpath(each) for each in (Path(preferred), *find_programs("bwrap")))
    return next(filter(_works, builds), preferred) if len(builds) > 1 else preferred


def _works(bwrap: str) -> bool:
    argv = [bwrap, *_ISOLATE.split(), "--ro-bind", "/", "/", "/bin/true"]
    try:
        return subprocess.run(argv, env={}, stdin=subprocess.DEVNULL, capture_output=True).returncode == 0
    except OSError:
        return False


@functools.cache
def _mounts(mounts: Mounts) -> list[str]:
    argv = []
    for path in mounts.visible:
        linked = path.is_symlink() and path.resolve() in mounts.visible
        argv += (
            ["--symlink", str(path.resolve()), str(path)] if linked else ["--ro-bind", str(path), str(path)]
        )
    argv += [word for path in mounts.masked for word in ("--tmpfs", str(path))]
    argv += [word for path in mounts.unmasked for word in ("--ro-bind", str(path), str(path))]
    argv += [word for path in mounts.masked for word in ("--remount-ro", str(path))]
    return argv
