"""Grade take-home submissions against sealed cases, one notebook a candidate."""

import importlib
from typing import TYPE_CHECKING

from reviewkit.version import __version__

if TYPE_CHECKING:
    from reviewkit.cohort.roster import read_roster
    from reviewkit.cohort.sources import IntakeLimits, Source, unpack
    from reviewkit.errors import (
        EndpointError,
        InputError,
        PacketError,
        PinError,
        ReviewkitError,
        SandboxError,
        SealError,
    )
    from reviewkit.files import read_tree, write_tree
    from reviewkit.graders.cases import Case, read_cases, same_json
    from reviewkit.graders.commands import CommandRun, Copy
    from reviewkit.graders.endpoints import Endpoint, Reply, Request
    from reviewkit.graders.findings import Evidence, Failure, Lead, Note, Unobserved, require
    from reviewkit.graders.submission import Submission
    from reviewkit.graders.versions import range_admits
    from reviewkit.packet.packet import Packet, builtin_packets
    from reviewkit.packet.proof import Proof, check_packet, try_solution
    from reviewkit.packet.scaffold import fork_packet, new_packet
    from reviewkit.pins import Runtime, digest_bytes, digest_tree, find_runtime
    from reviewkit.sandbox.limits import Limits
    from reviewkit.sandbox.sandbox import Sandbox
    from reviewkit.seal import Seal, find_credentials, find_markers, marker, planted_key

__all__ = [
    "Case",
    "CommandRun",
    "Copy",
    "Endpoint",
    "EndpointError",
    "Evidence",
    "Failure",
    "InputError",
    "IntakeLimits",
    "Lead",
    "Limits",
    "Note",
    "Packet",
    "PacketError",
    "PinError",
    "Proof",
    "Reply",
    "Request",
    "ReviewkitError",
    "Runtime",
    "Sandbox",
    "SandboxError",
    "Seal",
    "SealError",
    "Source",
    "Submission",
    "Unobserved",
    "__version__",
    "builtin_packets",
    "check_packet",
    "digest_bytes",
    "digest_tree",
    "find_credentials",
    "find_markers",
    "find_runtime",
    "fork_packet",
    "marker",
    "new_packet",
    "planted_key",
    "range_admits",
    "read_cases",
    "read_roster",
    "read_tree",
    "require",
    "same_json",
    "try_solution",
    "unpack",
    "write_tree",
]

# Names load on first use: a command should not wait for pandas, nor a reviewer's laptop need Linux.
_MODULES = {
    "cohort.roster": "read_roster",
    "cohort.sources": "IntakeLimits Source unpack",
    "errors": "EndpointError InputError PacketError PinError ReviewkitError SandboxError SealError",
    "files": "read_tree write_tree",
    "graders.cases": "Case read_cases same_json",
    "graders.commands": "CommandRun Copy",
    "graders.endpoints": "Endpoint Reply Request",
    "graders.findings": "Evidence Failure Lead Note Unobserved require",
    "graders.submission": "Submission",
    "graders.versions": "range_admits",
    "packet.packet": "Packet builtin_packets",
    "packet.proof": "Proof check_packet try_solution",
    "packet.scaffold": "fork_packet new_packet",
    "pins": "Runtime digest_bytes digest_tree find_runtime",
    "sandbox.limits": "Limits",
    "sandbox.sandbox": "Sandbox",
    "seal": "Seal find_credentials find_markers marker planted_key",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        for module, names in _MODULES.items():
            if name in names.split():
                return getattr(importlib.import_module(f"reviewkit.{module}"), name)
        raise AttributeError(f"module 'reviewkit' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
