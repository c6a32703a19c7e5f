"""The sandbox that a packet's work runs in."""

import contextlib
from collections.abc import Iterator, Sequence
from pathlib import Path

from reviewkit.errors import InputError
from reviewkit.extensions import extension
from reviewkit.packet.packet import Packet
from reviewkit.prepare.packages import temporary_packages
from reviewkit.sandbox.backend import Isolation
from reviewkit.sandbox.sandbox import Sandbox
from reviewkit.sandbox.tools import find_tools


def make_sandbox(
    packet: Packet,
    packages: Path | None,
    hidden: Sequence[Path] = (),
    isolation: Isolation | None = None,
    quick: bool = False,
) -> Sandbox:
    """A sandbox with the packet's runtime, tools and limits, and its installed `packages`."""
    sandbox = Sandbox.find(packet.runtime(), isolation).with_tools(find_tools(packet.manifest.runtime.tools))
    if packages and packet.manifest.runtime.models:
        sandbox = extension("weights").with_weights(sandbox, packages)
    if packet.manifest.model:
        sandbox = extension("models").with_passing_model(sandbox, packet)
    return sandbox.configured(packet.limits(quick), hidden or (packet.path, packet.sealed_path), packages)


@contextlib.contextmanager
def packet_sandbox(packet: Packet, quick: bool = False) -> Iterator[Sandbox]:
    """One for a packet that has no cohort. Its packages last until the block ends."""
    if not packet.manifest.runs_code:
        raise InputError(f"Only people judge {packet.manifest.name}.", "There is nothing to run.")
    with temporary_packages(packet) as packages:
        yield make_sandbox(packet, packages, quick=quick)
