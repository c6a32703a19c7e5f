"""The error tree.

ReviewkitError            exit 1
├── InputError            exit 2: bad usage, or a file that cannot be taken
│   └── PacketError
├── PinError              something pinned has changed
├── SealError             a hidden value was about to leave sealed/
├── SandboxError          candidate code cannot be isolated here
└── EndpointError         a real endpoint failed
"""

import logging

log = logging.getLogger("reviewkit")
"""For notices, which stop nothing."""


class ReviewkitError(Exception):
    """Something went wrong for a known cause, and there is a next step."""

    exit_code = 1

    def __init__(self, cause: str, next_step: str) -> None:
        super().__init__(cause, next_step)
        self.cause = cause
        self.next_step = next_step

    def __str__(self) -> str:
        return f"{self.cause} {self.next_step}".rstrip(" ")

    def _render_traceback_(self) -> list[str]:
        # IPython shows this in place of a traceback, whose frames would quote sealed code.
        return [f"{type(self).__name__}: {self}"]


class InputError(ReviewkitError):
    """Bad usage, or a file that cannot be taken."""

    exit_code = 2


class PacketError(InputError):
    """A packet is malformed, or does not do what it says."""


class PinError(ReviewkitError):
    """Something pinned has changed."""


class SealError(ReviewkitError):
    """A hidden value was about to leave `sealed/`."""


class SandboxError(ReviewkitError):
    """Candidate code cannot be isolated on this machine."""


class EndpointError(ReviewkitError):
    """A real endpoint failed. Never a candidate's fault."""
