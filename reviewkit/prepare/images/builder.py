"""podman or Docker, under the lead's own storage, isolation and mirror settings, and without their logins."""

import contextlib
import json
import os
import re
import secrets
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, NamedTuple

import psutil

from reviewkit.errors import ReviewkitError
from reviewkit.files import Tree, write_tree
from reviewkit.pins import digest_json, find_program
from reviewkit.sandbox.scratch import scratch_folder
from reviewkit.sandbox.sources import lay_out_source

LONGEST_BUILD_SECONDS = 20 * 60
_MOST_DISK, _LEAST_FREE = 20 << 30, 256 << 20
_LONGEST_LOG, _MOST_OUTPUT = 20_000, 256 << 20
_STAGE = re.compile(r"(?im)^ *FROM +(--\S+ +)?[^\s\\]+( +AS +[^\s\\]+)? *$")
_SETTINGS = re.compile(r"(CONTAINERS?|BUILDAH|STORAGE)_\w+|DOCKER_(HOST|CONTEXT|BUILDKIT|TLS\w*|CERT_PATH)")
_ALSO_PASSED = re.compile(r"PATH|HOME|USER|TMPDIR|(XDG|DBUS|SSL_CERT)_\w+|(?i:(https?|all|no)_proxy)")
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


def builder_settings() -> str:
    """A hash that changes when the lead sets up the builder in another way."""
    named = {name: value for name, value in os.environ.items() if _SETTINGS.fullmatch(name)}
    return digest_json([named, str(find_program("podman")), str(find_program("docker"))])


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
    def built(self, dockerfile: str, context: Tree) -> Iterator[BuiltImage]:
        """Build an image, and remove it from the builder's storage afterwards."""
        name = f"reviewkit-{secrets.token_hex(8)}"
        with scratch_folder() as folder, contextlib.ExitStack() as cleanup:
            write_tree(folder, {"Dockerfile": _STAGE.sub(rf"\g<0>\nLABEL {name}=stage", dockerfile)})
            lay_out_source(folder / "context", context, will_build=True)
            env = {key: value for key, value in os.environ.items() if _is_passed(key)}
            options = _podman_options(folder, env, self.info) if self.is_podman else []
            _hide_docker_logins(folder, env)

            def call(*arguments: str, check: bool = True) -> bytes:
                done = subprocess.run([self.program, *arguments], env=env, capture_output=True)
                if check and done.returncode:
                    raise ImageNotBuilt(done.stderr.decode(errors="replace"))
                return done.stdout

            cleanup.callback(call, "image", "prune", "--force", "--filter", f"label={name}", check=False)
            cleanup.callback(call, "rmi", name, check=False)
            log = self._build(
                folder, [*options, "--force-rm", "-t", name, "-f", "Dockerfile", "context"], env
            )
            settings = json.loads(call("image", "inspect", name))[0].get("Config") or {}
            cleanup.callback(call, "rm", "--volumes", name, check=False)
            call("create", "--name", name, "--network", "none", name, "never-started")
            export = [str(self.program), "export", name]
            process = subprocess.Popen(export, env=env, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
            cleanup.enter_context(process)
            cleanup.callback(process.terminate)
            assert process.stdout
            yield BuiltImage(settings, process.stdout, log)
            process.stdout.read()
            if process.wait():
                raise ImageNotBuilt(f"{log}\n\n{self.program.name} could not export the image.")

    def _build(self, folder: Path, arguments: list[str], env: dict[str, str]) -> str:
        storage = Path(
            self.info["store"]["graphRoot"] if self.is_podman else self.info.get("DockerRootDir", "/")
        )
        disk = next(each for each in (storage, *storage.parents) if os.access(each, os.X_OK))
        began, least_free = time.monotonic(), max(shutil.disk_usage(disk).free - _MOST_DISK, _LEAST_FREE)
        with tempfile.TemporaryFile() as log:

            def overrun() -> str | None:
                if time.monotonic() - began > LONGEST_BUILD_SECONDS:
                    return f"The build was stopped after {LONGEST_BUILD_SECONDS} seconds."
                if shutil.disk_usage(disk).free < least_free or os.fstat(log.fileno()).st_size > _MOST_OUTPUT:
                    return "The build was stopped, because it took 20 GB, filled the disk or printed 256 MB."
                return None

            command = [str(self.program), "build", *arguments]
            process = psutil.Popen(
                command, cwd=folder, env=env, stdin=subprocess.DEVNULL, stdout=log, stderr=log, umask=0o022
            )
            try:
                while process.poll() is None and not (ending := overrun()):
                    time.sleep(0.05)
                ending = ending if process.returncode is None else ""
            finally:
                _stop(process)
            log.seek(max(log.seek(0, os.SEEK_END) - _LONGEST_LOG, 0))
            said = f"{log.read().decode(errors='replace').strip()}\n\n{ending}".strip()
        if ending or process.returncode:
            raise ImageNotBuilt(said)
        return said


def _is_passed(variable: str) -> bool:
    return bool(_SETTINGS.fullmatch(variable) or _ALSO_PASSED.fullmatch(variable))


def _stop(build: psutil.Popen) -> None:
    """End the step that is running first, so that the builder clears away what it has made."""
    if build.poll() is None:
        with contextlib.suppress(psutil.Error):
            steps = build.children(recursive=True)
            for step in reversed(steps):
                with contextlib.suppress(psutil.Error):
                    step.kill()
            build.wait(30 if steps else 0)
        with contextlib.suppress(psutil.Error):
            build.kill()
    build.wait()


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
