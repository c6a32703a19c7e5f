"""`doctor`: what works on this machine, found by trying it."""

from dataclasses import dataclass

from reviewkit.errors import ReviewkitError
from reviewkit.pins import Language, Runtime, find_program, find_runtime
from reviewkit.sandbox.sandbox import BACKENDS, Sandbox, sandbox_fault, watch_fault


@dataclass(frozen=True)
class Finding:
    part: str
    works: bool
    detail: str
    """Its version or, if it does not work, the cause and the fix."""
    needed_for: str


def doctor() -> list[Finding]:
    """One finding for each part. The last says whether grading can run at all."""
    findings: list[Finding] = []

    def note(part: str, needed_for: str, found: object) -> None:
        findings.append(
            Finding(part, not isinstance(found, ReviewkitError), str(found or "works"), needed_for)
        )

    def runtime(language: Language) -> Runtime | ReviewkitError:
        try:
            return find_runtime(language)
        except ReviewkitError as error:
            return error

    python = find_runtime("python")
    note("python", "Python packets", python)
    note("node", "Node packets", runtime("node"))
    note(
        "git",
        "repositories and bundles",
        find_program("git") or ReviewkitError("git is not installed.", "Run: sudo apt install git"),
    )
    for backend, purpose in zip(
        BACKENDS.values(), ("the stronger sandbox", "the fallback sandbox"), strict=True
    ):
        note(backend.name, purpose, sandbox_fault(backend.name, python))
    try:
        isolation = Sandbox.find(python).isolation
    except ReviewkitError as error:
        note("grading", "running candidate code", error)
    else:
        note("strace", "checks that watch calls", watch_fault(isolation, python))
        note("grading", "running candidate code", f"will use {isolation}")
    return findings
