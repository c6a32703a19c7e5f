"""The stronger sandbox: new namespaces for files, processes and the network."""

import functools
import os
import subprocess
from contextlib import ExitStack
from pathlib import Path

from reviewkit.pins import find_programs
from reviewkit.sandbox.backend import Job
from reviewkit.sandbox.child import Launch
from reviewkit.sandbox.folder import make_real_folder
from reviewkit.sandbox.image import HOSTS, USER_ID
from reviewkit.sandbox.limits import Isolation
from reviewkit.sandbox.local import LocalBackend
from reviewkit.sandbox.mounts import Mounts, system_program
from reviewkit.sandbox.scratch import scratch_folder
from reviewkit.sandbox.seccomp import build_filter
from reviewkit.sandbox.shell import plain_sh
from reviewkit.sandbox.tasks import adopting_orphans

_INSIDE = "/.sandbox"  # No runtime is installed below this, so no mount point lies in a candidate's folder.
_ISOLATE = (
    f"--unshare-all --unshare-user --disable-userns --cap-drop ALL --uid {USER_ID} --gid {USER_ID} "
    "--hostname localhost --die-with-parent --new-session --clearenv"
)
_KERNEL_FOLDERS = f"--proc /proc --dev /dev --size {16 << 20} --tmpfs /dev/shm"
_LOCK = "--remount-ro /proc --remount-ro /dev"
MOST_CORES_SHOWN = 8
"""A program that starts a worker for each core would go over its limits on a large machine."""
_ETC = {
    "hosts": HOSTS,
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

        if job.folder.image:
            argv = [_bwrap(job.folder.is_overlay), *_ISOLATE.split(), *_image_root(job, cleanup)]
        else:
            argv = [_bwrap(), *_ISOLATE.split(), *_machine_root(job)]
            for name, content in _ETC.items():
                argv += ["--file", hand_over(content), f"/etc/{name}"]
            argv += ["--remount-ro", "/"]
        if (os.cpu_count() or 1) > MOST_CORES_SHOWN:
            argv += ["--ro-bind-data", hand_over(_with_fewer_cores()), "/proc/stat"]
        argv += [*_LOCK.split(), "--seccomp", hand_over(build_filter()), "--chdir", job.cwd]
        # The sandbox holds both ends of its gate, so that a grader which dies does not thereby open it.
        descriptors.append(held := os.open(f"/proc/self/fd/{gate}", os.O_WRONLY))
        cleanup.callback(os.close, held)
        argv += ["--json-status-fd", str(status), "--block-fd", str(gate), "--sync-fd", str(held)]
        argv += [word for name, value in job.env.items() for word in ("--setenv", name, value)]
        cleanup.enter_context(adopting_orphans())
        return Launch([*argv, "--", *job.argv], descriptors)


def _with_fewer_cores() -> bytes:
    """/proc/stat, by which Python and Node count the cores where there is no /sys."""
    lines = Path("/proc/stat").read_bytes().splitlines(keepends=True)
    return b"".join([*lines[: 1 + MOST_CORES_SHOWN], *(line for line in lines if line.startswith(b"btime"))])


def _machine_root(job: Job) -> list[str]:
    root, argv = job.folder.root, _KERNEL_FOLDERS.split()
    if any(str(path).startswith("/tmp/") for path in job.mounts.visible):
        argv += ["--size", str(job.folder.budget), "--tmpfs", "/tmp"]
    else:
        argv += ["--bind", str(root / "tmp"), "/tmp"]
    for name, kind in (("work", "--bind"), ("tmp", "--bind"), ("tools", "--ro-bind")):
        argv += [kind, str(root / name), f"{_INSIDE}/{name}"]
    if (modules := root / "node_modules").is_symlink():
        target = modules.readlink()
        argv += ["--ro-bind" if target.is_absolute() else "--symlink", str(target), f"{_INSIDE}/node_modules"]
    argv += _mounts(job.mounts)
    return [*argv, "--ro-bind", str(root / "tools/bin/sh"), str(sh)] if (sh := plain_sh()) else argv


def _image_root(job: Job, cleanup: ExitStack) -> list[str]:
    """The image under the folder's own changes. A link on the way to a mount would lead out, so it goes."""
    folder, argv = job.folder, []
    assert folder.image
    read_only = {f"{_INSIDE}/tools": folder.root / "tools"} | {str(path): path for path in job.mounts.visible}
    if not folder.is_overlay:
        read_only |= {f"/{name}": folder.image.root / name for name in folder.image.system_folders}
    folder.top.mkdir(exist_ok=True)
    for place in ("/proc", "/dev", folder.work, *read_only):
        is_in_work = Path(place).parent.is_relative_to(folder.work)
        top, start = (folder.root / "work", folder.work) if is_in_work else (folder.top, "/")
        make_real_folder(top, os.path.relpath(place, start))
    for place, changes in {"/": folder.top, folder.work: folder.root / "work"}.items():
        if folder.is_overlay:
            spare = cleanup.enter_context(scratch_folder())
            argv += ["--overlay-src", f"{folder.image.root}{place}"]
            argv += ["--overlay", str(changes), str(spare), place]
        else:
            argv += ["--bind", str(changes), place]
    argv += [word for place, path in read_only.items() for word in ("--ro-bind", str(path), place)]
    return [*argv, *_KERNEL_FOLDERS.split()]


@functools.cache
def _builds() -> list[str]:
    preferred = Path(system_program("bwrap", "bubblewrap"))
    return list(dict.fromkeys(os.path.realpath(each) for each in (preferred, *find_programs("bwrap"))))


@functools.cache
def _bwrap(with_overlays: bool = False) -> str:
    """The distribution's bubblewrap, unless it does not work here and another does."""
    first, *others = _builds()
    return next(filter(_has_overlays if with_overlays else _works, _builds()), first) if others else first


def has_overlays() -> bool:
    """Whether an image can be run without being copied. That needs bubblewrap 0.11 and Linux 5.11."""
    return any(map(_has_overlays, _builds()))


@functools.cache
def _has_overlays(bwrap: str) -> bool:
    with scratch_folder() as lower, scratch_folder() as upper, scratch_folder() as spare:
        return _works(bwrap, "--overlay-src", lower, "--overlay", upper, spare, lower)


def _works(bwrap: str, *options: str | Path) -> bool:
    argv = [bwrap, *_ISOLATE.split(), "--ro-bind", "/", "/", *options, "/bin/true"]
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
