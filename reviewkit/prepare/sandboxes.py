"""The sandbox that a packet's work runs in."""

import contextlib
from collections.abc import Iterator, Sequence
from pathlib import Path

from reviewkit.errors import InputError, PinError
from reviewkit.extensions import extension
from reviewkit.packet.packet import Packet
from reviewkit.prepare.building import with_room_to_build
from reviewkit.prepare.packages import temporary_packages
from reviewkit.sandbox.limits import Isolation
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


def prove_tools(sandbox: Sandbox) -> None:
    """Start each tool in the sandbox. One that works only outside it would fail everyone who uses it."""
    for tool in sandbox.tools.values():
        with sandbox.folder({}) as folder:
            run = with_room_to_build(sandbox).run(folder, [tool.name, tool.version_option or "--version"])
        # One that states no version may refuse the option. These two codes say that it never ran.
        if not (run.succeeded if tool.version_option else run.exit_code not in (126, 127)):
            said = " ".join(run.output.split())[:300].rstrip(".") or run.last_words
            raise PinError(
                f"The tool {tool.name} does not start in the sandbox: {said}.",
                "Take it out of `tools` in packet.toml. For one that downloads as it builds, such as Maven "
                "or Gradle, set `dockerfile = true` under [runtime].",
            )


@contextlib.contextmanager
def packet_sandbox(packet: Packet, quick: bool = False) -> Iterator[Sandbox]:
    """One for a packet that has no cohort. Its packages last until the block ends."""
    if not packet.manifest.runs_code:
        raise InputError(f"Only people judge {packet.manifest.name}.", "There is nothing to run.")
    with temporary_packages(packet) as packages:
        sandbox = make_sandbox(packet, packages, quick=quick)
        prove_tools(sandbox)
        yield sandbox
