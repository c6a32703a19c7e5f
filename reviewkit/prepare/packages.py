"""A packet's own third-party packages. Its author is trusted to name a path or a URL."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from reviewkit.errors import PacketError
from reviewkit.extensions import extension
from reviewkit.graders.harnesses import COMPILER, has_typescript
from reviewkit.packet.packet import Packet
from reviewkit.pins import find_runtime
from reviewkit.prepare.dependencies import npm
from reviewkit.prepare.dependencies.installing import DeclarationError, InstallError, installing
from reviewkit.prepare.dependencies.pip import Pip
from reviewkit.sandbox.scratch import scratch_folder

ALL_PUBLIC = ".all-public"
"""The name of an empty file among packages that anyone could have fetched."""


def packages_of(packet: Packet) -> list[str]:
    """What the packet lists, and the compiler if its entry or its files are TypeScript."""
    manifest = packet.manifest
    names = [manifest.entry.file, *packet.public_files, *packet.sealed_files]
    compiles = manifest.runs_code and manifest.runtime.language != "python" and has_typescript(names)
    return [*manifest.runtime.packages, *([COMPILER] if compiles else [])]


def install_packages(packet: Packet, folder: Path) -> None:
    """Install into `folder`. Python packages need a wheel."""
    runtime, packages = packet.runtime(), packages_of(packet)
    if option := next((each for each in packages if each.startswith("-")), None):
        raise PacketError(f"{option!r} in runtime.packages is an option.", "List only packages there.")
    # With both runtimes at hand, the prefix is what tells the registries apart.
    for_npm = [each for each in packages if runtime.language == "node" or each.startswith("npm:")]
    for_pip = [each for each in packages if each not in for_npm]
    try:
        with installing(folder, [*packages, *packet.manifest.runtime.models]) as installation:
            if for_pip:
                python = runtime if runtime.language == "python" else find_runtime("python")
                Pip(installation, python).install_trusted(for_pip, packet.path)
            if for_npm:
                npm.install_trusted(installation, [_npm_spec(each, packet) for each in for_npm])
            if installation.is_public:
                (folder / ALL_PUBLIC).touch()
    except DeclarationError as error:
        raise PacketError(error.cause, "Check runtime.packages in packet.toml.") from None
    except InstallError as error:
        raise PacketError(error.cause, error.next_step) from None
    if models := packet.manifest.runtime.models:
        extension("weights").fetch_weights(models, folder)


def _npm_spec(package: str, packet: Packet) -> str:
    """npm works in a folder of its own, so a path is given from the packet's."""
    spec = package.removeprefix("npm:")
    is_path = spec.startswith((".", "file:")) or (
        "@" not in spec and "/" in spec and (packet.path / spec).exists()
    )
    return str((packet.path / spec.removeprefix("file:")).absolute()) if is_path else spec


@contextlib.contextmanager
def temporary_packages(packet: Packet) -> Iterator[Path | None]:
    if not (packages_of(packet) or packet.manifest.runtime.models):
        yield None
        return
    with scratch_folder() as folder:
        install_packages(packet, folder / "packages")
        yield folder / "packages"
