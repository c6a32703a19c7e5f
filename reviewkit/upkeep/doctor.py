"""`doctor`: what works on this machine, found by trying it."""

from dataclasses import dataclass

from reviewkit.errors import ReviewkitError
from reviewkit.pins import Language, Runtime, find_program, find_runtime, this_python
from reviewkit.prepare.images.builder import Builder
from reviewkit.sandbox.bubblewrap import has_overlays
from reviewkit.sandbox.sandbox import BACKENDS, Sandbox, platform_fault, sandbox_fault, watch_fault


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

    python = runtime("python")
    note("python", "Python packets", python)
    note("node", "Node packets", runtime("node"))
    no_git = ReviewkitError("git is not installed.", "Install it, for example with: sudo apt install git")
    note("git", "repositories and bundles", find_program("git") or no_git)
    if fault := platform_fault():
        note("grading", "running candidate code", fault)
        return findings
    try:
        speed = "" if has_overlays() else "; with bubblewrap 0.11, an image would not be copied for each run"
        note("builder", "packets that build Dockerfiles", f"{Builder.find()}{speed}")
    except ReviewkitError as error:
        note("builder", "packets that build Dockerfiles", error)
    # The sandboxes can still be tried with this Python when REVIEWKIT_PYTHON names none that works.
    probe = python if isinstance(python, Runtime) else this_python()
    for backend, purpose in zip(
        BACKENDS.values(), ("the stronger sandbox, services and images", "the fallback sandbox"), strict=True
    ):
        note(backend.name, purpose, sandbox_fault(backend.name, probe))
    try:
        isolation = Sandbox.find(probe).isolation
    except ReviewkitError as error:
        note("grading", "running candidate code", error)
    else:
        note("strace", "checks that watch calls", watch_fault(isolation, probe))
        note("grading", "running candidate code", f"will use {isolation}" if python is probe else python)
    return findings
