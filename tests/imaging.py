"""A podman store of the tests' own, with a small base image. No registry is needed."""

import contextlib
import shutil
import subprocess

import pytest

import reviewkit as rk

BASE = "localhost/small-base"
_RECIPE = """FROM scratch
COPY busybox /bin/busybox
RUN ["/bin/busybox", "--install", "-s", "/bin"]
"""


@contextlib.contextmanager
def own_builder(folder):
    """Meanwhile, `FROM localhost/small-base` has busybox. Chroot isolation is only for our Dockerfiles."""
    storage = f'[storage]\ndriver = "vfs"\ngraphroot = "{folder}/graph"\nrunroot = "{folder}/run"\n'
    rk.write_tree(folder, {"storage.conf": storage, "base/Dockerfile": _RECIPE})
    shutil.copy(shutil.which("busybox"), folder / "base")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CONTAINERS_STORAGE_CONF", str(folder / "storage.conf"))
        patch.setenv("BUILDAH_ISOLATION", "chroot")
        subprocess.run(
            ["podman", "build", "-q", "-t", BASE, folder / "base"], check=True, capture_output=True
        )
        yield
