"""Third-party packages for a packet's runtime. This is the only step that uses a package registry."""

import contextlib
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from reviewkit.errors import PacketError
from reviewkit.files import remove, walk
from reviewkit.packet.packet import Packet
from reviewkit.pins import digest_bytes, digest_json, find_program
from reviewkit.sandbox.scratch import scratch_folder


def install_packages(packet: Packet, folder: Path) -> None:
    """Install into `folder`. No install script of a package is run, so Python packages need a wheel."""
    runtime, packages = packet.runtime(), packet.manifest.runtime.packages
    if option := next((each for each in packages if each.startswith("-")), None):
        raise PacketError(f"{option!r} in runtime.packages is an option.", "List only packages there.")
    folder.mkdir(exist_ok=True)
    if runtime.language == "python":
        pip = [sys.executable, "-m", "pip", "install", "--quiet", "--only-binary=:all:", "--no-compile"]
        command = [*pip, "--python-version", runtime.version, "--target", str(folder), *packages]
    else:
        npm = str(find_program("npm") or "npm")
        command = [npm, "install", "--ignore-scripts", "--no-audit", "--no-fund", "--no-package-lock"]
        command += ["--install-links", "--no-update-notifier", "--prefix", str(folder), *packages]
    try:
        done = subprocess.run(command, cwd=packet.path, capture_output=True, text=True, timeout=1800)
    except (OSError, subprocess.TimeoutExpired) as error:
        raise PacketError(f"The packages could not be installed: {error}.", "Install pip or npm.") from None
    if done.returncode:
        errors = [line for line in done.stderr.splitlines() if "error" in line.lower()] or [
            done.stderr.strip()
        ]
        raise PacketError(
            f"{', '.join(packages)} could not be installed: {' '.join(errors[:3])}",
            "Check runtime.packages in packet.toml, and this machine's network.",
        )
    remove(folder / "bin")  # Scripts that name this machine's interpreter.


def digest_packages(folder: Path) -> str:
    """A hash of every installed file, read one at a time since there may be gigabytes."""
    files = (
        each for each in (walk(folder) if folder.is_dir() else ()) if each[1].is_file(follow_symlinks=False)
    )
    return digest_json({name: digest_bytes(Path(entry).read_bytes()) for name, entry in files})


@contextlib.contextmanager
def temporary_packages(packet: Packet) -> Iterator[Path | None]:
    if not packet.manifest.runtime.packages:
        yield None
        return
    with scratch_folder() as folder:
        install_packages(packet, folder)
        yield folder
