"""Grading one solution without a cohort, for a packet's author."""

import contextlib
import functools
from collections.abc import Iterator

from reviewkit.graders import suites
from reviewkit.graders.submission import Submission
from reviewkit.packet.packages import temporary_packages
from reviewkit.packet.packet import REFERENCE, Packet
from reviewkit.packet.running import new_submission
from reviewkit.sandbox.sandbox import Sandbox


@contextlib.contextmanager
def packet_sandbox(packet: Packet, quick: bool = False) -> Iterator[Sandbox]:
    """A sandbox with the packet's runtime, limits and packages."""
    sandbox = Sandbox.find(packet.runtime())
    with temporary_packages(packet) as packages:
        yield sandbox.configured(packet.limits(quick), (packet.path, packet.sealed_path), packages)


@contextlib.contextmanager
def reference_for_suites(packet: Packet, sandbox: Sandbox | None) -> Iterator[None]:
    """While cases are drawn, offer a suite the reference solution, or else the hand-out, to list tests on."""
    with contextlib.ExitStack() as cleanup:

        @functools.cache
        def reference() -> Submission:
            box = sandbox or cleanup.enter_context(packet_sandbox(packet))
            major, is_solved = box.runtime.major, REFERENCE in packet.solution_names()
            return new_submission(
                packet, box, packet.solution(REFERENCE, major) if is_solved else packet.handout(major)
            )

        cleanup.callback(suites.REFERENCE.reset, suites.REFERENCE.set(reference))
        yield
