"""podman or Docker, under the lead's own storage, isolation and mirror settings, and without their logins."""

import contextlib
import json
import os
import re
import secrets
import shutil
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, NamedTuple

import psutil

from reviewkit.bounded import Bounds, end_of
from reviewkit.errors import ReviewkitError
from reviewkit.files import Tree, write_tree
from reviewkit.pins import find_program
from reviewkit.sandbox.scratch import scratch_folder
from reviewkit.sandbox.sources import lay_out_source

LONGEST_BUILD_SECONDS = 20 * 60
_MOST_DISK, _LEAST_FREE = 20 << 30, 256 << 20
_LONGEST_LOG, _MOST_OUTPUT = 20_000, 256 << 20
# The builder's own settings. No other variable of the lead's reaches it.
_PASSED = re.compile(
    r"(CONTAINERS?|BUILDAH|STORAGE|XDG|DBUS|SSL_CERT)_\w+|DOCKER_(HOST|CONTEXT|BUILDKIT|TLS\w*|CERT_PATH)"
    r"|PATH|HOME|USER|TMPDIR|(?i:(https?|all|no)_proxy)"
)
# With one of these before its name, podman would take a base image from this machine's files.
_FILE_TRANSPORTS = (
    "dir",
    "oci",
    "oci-archive",
    "docker-archive",
    "docker-daemon",
    "ostree",
    "sif",
    "tarball",
)


class NoBuilderError(ReviewkitError):
    """Neither podman nor Docker works on this machine."""


class ImageNotBuilt(ReviewkitError):
    """A Dockerfile gave no image."""

    def __init__(self, log: str, next_step: str = "Read the end of its log.") -> None:
        super().__init__("The Dockerfile did not build.", next_step)
        self.args, self.log = (log, next_step), log


class BuiltImage(NamedTuple):
    settings: dict[str, Any]
    """The `Config` of the image."""
    archive: IO[bytes]
    """Its files, as a stream of tar."""
    log: str


@dataclass(frozen=True)
class Builder:
    program: Path
    info: dict[str, Any]

    @classmethod
    def find(cls) -> "Builder":
        """podman if it works, since it needs no root, or else Docker."""
        cause = "A Dockerfile needs podman or Docker, and neither is installed."
        for program in filter(None, map(find_program, ("podman", "docker"))):
            try:
                asked = [str(program), "info", "--format", "{{json .}}"]
                done = subprocess.run(asked, capture_output=True, text=True, timeout=60)
                if done.returncode == 0 and not (info := json.loads(done.stdout)).get("ServerErrors"):
                    return cls(program, info)
                said = (done.stderr.strip() or "its engine does not answer").splitlines()[-1]
            except (OSError, ValueError, subprocess.TimeoutExpired) as error:
                said = str(error)
            cause = (
                f"A Dockerfile needs podman or Docker, and {program.name} does not work: {said.rstrip('.')}."
            )
        raise NoBuilderError(cause, "Install podman, for example with: sudo apt install podman")

    @property
    def is_podman(self) -> bool:
        return "store" in self.info  # `docker` may be another name for it.

    def __str__(self) -> str:
        version = self.info["version"]["Version"] if self.is_podman else self.info.get("ServerVersion", "")
        return f"{self.program.name} {version}"

    @contextlib.contextmanager
    def built(self, dockerfile: str, context: Tree, handout: Tree) -> Iterator[BuiltImage]:
        """Build an image, and remove it from the builder's storage afterwards."""
        program, name = str(self.program), f"reviewkit-{secrets.token_hex(8)}"
        storage = self.info["store"]["graphRoot"] if self.is_podman else self.info.get("DockerRootDir", "/")
        with scratch_folder() as folder, (folder / "log").open("a+b") as log, contextlib.ExitStack() as stack:
            write_tree(folder, {"Dockerfile": dockerfile})
            lay_out_source(folder / "context", context, handout)
            env = {key: value for key, value in os.environ.items() if _PASSED.fullmatch(key)}
            options = _podman_options(folder, env, self.info) if self.is_podman else []
            _hide_docker_logins(folder, env)
            bounds = _BuildBounds(Path(storage), folder / "log")

            def call(*arguments: str) -> None:
                with bounds.start([program, *arguments], folder, env, log) as process:
                    if process.wait():
                        raise ImageNotBuilt("")

            @contextlib.contextmanager
            def reading(*arguments: str) -> Iterator[IO[bytes]]:
                with bounds.start([program, *arguments], folder, env) as process:
                    assert process.stdout
                    yield process.stdout
                    process.stdout.read()
                    if process.wait():
                        raise ImageNotBuilt(f"{self.program.name} could not hand over the image.")

            for removal in (["rmi", name], ["rm", "--volumes", name]):
                stack.callback(subprocess.run, [program, *removal], env=env, capture_output=True)
            try:
                call("build", *options, "--force-rm", "-t", name, "-f", str(folder / "Dockerfile"), "context")
                said = end_of(log, _LONGEST_LOG).strip()
                call("create", "--name", name, "--network", "none", name, "never-started")
                with reading("image", "inspect", name) as described:
                    settings = json.load(described)[0].get("Config") or {}
                with reading("export", name) as archive:
                    yield BuiltImage(settings, archive, said)
            except ImageNotBuilt as failure:
                raise ImageNotBuilt(f"{end_of(log, _LONGEST_LOG).strip()}\n\n{failure.log}".strip()) from None


class _BuildBounds(Bounds):
    """A builder's storage may be closed to us, so what a build takes is told by the room left on its disk."""

    def __init__(self, storage: Path, log: Path) -> None:
        self._disk = next(each for each in (storage, *storage.parents) if os.access(each, os.X_OK))
        self._free = shutil.disk_usage(self._disk).free
        too_slow = ImageNotBuilt(f"The build was stopped after {LONGEST_BUILD_SECONDS} seconds.")
        too_large = ImageNotBuilt(
            "The build was stopped, because it took 20 GB, filled the disk or printed 256 MB."
        )
        most = min(_MOST_DISK, self._free - _LEAST_FREE)
        super().__init__(LONGEST_BUILD_SECONDS, too_slow, most, too_large, [])
        self._log = log

    def used(self) -> int:
        if self._log.stat().st_size > _MOST_OUTPUT:
            raise self.too_large
        return self._free - shutil.disk_usage(self._disk).free

    def stop(self, process: "subprocess.Popen[bytes]") -> None:
        """End the step that is running first, so that the builder clears away what it has made."""
        with contextlib.suppress(psutil.Error, subprocess.TimeoutExpired):
            steps = psutil.Process(process.pid).children(recursive=True) if process.poll() is None else []
            for step in reversed(steps):
                with contextlib.suppress(psutil.Error):
                    step.kill()
            process.wait(30 if steps else 0)
        super().stop(process)


def _link_all(source: Path, target: Path, but: str) -> None:
    target.mkdir(parents=True)
    for path in source.iterdir() if source.is_dir() else ():
        if path.name != but:
            (target / path.name).symlink_to(path)


def _first_text(*paths: Path | str | None) -> str:
    return next((Path(each).read_text() for each in paths if each and Path(each).is_file()), "")


def _hide_docker_logins(folder: Path, env: dict[str, str]) -> None:
    """Give the builder Docker's settings without its logins and proxies. podman reads those too."""
    own = Path(os.environ.get("DOCKER_CONFIG") or Path.home() / ".docker").absolute()
    _link_all(own, folder / "docker", but="config.json")
    settings = json.loads(_first_text(own / "config.json").strip() or "{}")
    kept = {name: settings[name] for name in ("currentContext", "cliPluginsExtraDirs") if name in settings}
    # With no login at all, Docker would ask the system's keychain.
    write_tree(folder, {"docker/config.json": json.dumps(kept | {"auths": {"none.invalid": {}}})})
    env["DOCKER_CONFIG"] = str(folder / "docker")


def _podman_options(folder: Path, env: dict[str, str], info: dict[str, Any]) -> list[str]:
    own = Path(env.get("XDG_CONFIG_HOME") or Path.home() / ".config", "containers").absolute()
    _link_all(own, folder / "config/containers", but="auth.json")
    env["XDG_CONFIG_HOME"] = str(folder / "config")
    policy = json.loads(_first_text(own / "policy.json", "/etc/containers/policy.json") or "{}")
    policy.setdefault("transports", {}).update(
        {name: {"": [{"type": "reject"}]} for name in _FILE_TRANSPORTS}
    )
    write_tree(folder, {"auth.json": "{}", "policy.json": json.dumps(policy), "mounts.conf": ""})
    if not (info.get("registries") or {}).get("search"):  # To Docker, `FROM golang` means Docker Hub's.
        places = (
            env.get("CONTAINERS_REGISTRIES_CONF"),
            own / "registries.conf",
            "/etc/containers/registries.conf",
        )
        if not re.search(r"(?m)^\s*(unqualified-search|\[registries\.)", registries := _first_text(*places)):
            write_tree(
                folder, {"registries.conf": f'unqualified-search-registries = ["docker.io"]\n{registries}'}
            )
            env["CONTAINERS_REGISTRIES_CONF"] = str(folder / "registries.conf")
    has_password = any("@" in value for name, value in env.items() if name.lower().endswith("_proxy"))
    return [
        *("--authfile", str(folder / "auth.json"), "--signature-policy", str(folder / "policy.json")),
        *("--default-mounts-file", str(folder / "mounts.conf"), f"--http-proxy={not has_password}"),
        *("--format", "docker", "--layers=false"),
    ]
