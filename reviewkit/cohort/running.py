"""Running a cohort's submission: its pins, its sandbox and its stores."""

import base64
import contextlib
import threading
from collections.abc import Sequence
from dataclasses import replace
from multiprocessing.pool import ThreadPool
from pathlib import Path

from reviewkit.cohort.blanking import without_predictions
from reviewkit.cohort.candidates import Candidate
from reviewkit.cohort.cohort import Cohort
from reviewkit.cohort.sealed import RESTORE
from reviewkit.errors import InputError, PinError, SandboxError, log
from reviewkit.extensions import extension
from reviewkit.files import PARTIAL, Tree, decode, printable, remove
from reviewkit.graders.submission import Submission
from reviewkit.grading.outcome import Outcome
from reviewkit.grading.running import run_rows_alone
from reviewkit.leaks import find_credentials
from reviewkit.pins import Runtime, find_runtime
from reviewkit.prepare.dependencies.store import digest_packages
from reviewkit.prepare.entries import Located, locate
from reviewkit.prepare.images import ImageNotBuilt, NoBuilderError
from reviewkit.prepare.sandboxes import make_sandbox
from reviewkit.prepare.submission import CannotRunError, Stores, prepare, provide, run_setup
from reviewkit.records import Record
from reviewkit.sandbox.limits import usable_cores
from reviewkit.sandbox.sandbox import Sandbox

_MOST_INSTALLS = 6
_MOST_PREPARED_BYTES = 50 << 20


def check_files(cohort: Cohort, sealed: bool = False, packages: bool = True) -> None:
    """Check the pins of the packet, the packages and, if `sealed/` is there or is required, the cases."""
    cohort.check_public_half()
    if sealed or cohort.has_sealed:
        cohort.sealed.check_pins()
    pin = cohort.settings.packages_pin
    if packages and pin and pin != digest_packages(cohort.layout.packages):
        raise PinError("packages/ does not match its pin in cohort.toml.", RESTORE)


def runtime_for(cohort: Cohort) -> Runtime:
    """This machine's interpreter for the cohort. Another major is a broken pin."""
    settings = cohort.settings
    if settings.language is None:
        raise InputError("Only people judge this packet, so nothing is run.", "Read the submission instead.")
    runtime = find_runtime(settings.language)
    if runtime.major != settings.runtime_major:
        names = ["python", "node"] if settings.language == "any" else [settings.language]
        variables = " or ".join(f"REVIEWKIT_{name.upper()}" for name in names)
        raise PinError(
            f"This cohort is pinned to {settings.runtime}, and this machine has {runtime}.",
            f"Install {settings.runtime}, and set {variables} to its path.",
        )
    return runtime


def sandbox_for(cohort: Cohort) -> Sandbox:
    """A sandbox with the cohort's runtime, tools, limits and packages."""
    settings = cohort.settings
    runtime_for(cohort)
    sandbox = make_sandbox(
        cohort.packet, _packages(cohort), [cohort.path], settings.isolation, settings.quick_limits
    )
    for name, tool in sandbox.tools.items():
        if tool.version != settings.tools[name]:
            raise PinError(
                f"{name} is pinned to {settings.tools[name]}, and this machine has {tool.version}.",
                "Put that version on PATH. To move to this one, `reviewkit adopt` the same packet.",
            )
    return sandbox


def _packages(cohort: Cohort) -> Path | None:
    return cohort.layout.packages if cohort.settings.packages_pin else None


def _stores(cohort: Cohort) -> Stores:
    layout = cohort.layout
    return Stores(layout.dependencies, layout.images, fetch=False, packages_pin=cohort.settings.packages_pin)


def located(cohort: Cohort, candidate: Candidate) -> Located:
    """Where the work is in the attempt that counts, and how it starts."""
    files = cohort.files(candidate.id, candidate.digest)
    return locate(cohort.packet.manifest, cohort.handout, files, candidate.override)


def fetch_needs(cohort: Cohort, candidates: Sequence[Candidate]) -> dict[str, str]:
    """Install the dependencies or build the image of each. Gives, by id, why that failed, or else nothing."""
    stores, sandbox, builder = replace(_stores(cohort), fetch=True), sandbox_for(cohort), threading.Lock()
    for left in stores.dependencies.glob(f"{PARTIAL}*"):  # By a `grade` that was killed.
        remove(left)

    def fetch(number: int, each: Candidate) -> tuple[str, str]:
        work = located(cohort, each)
        try:
            with builder if work.start and work.start.is_image else contextlib.nullcontext():
                log.info("Getting what %s needs (%d of %d).", each.id, number, len(candidates))
                provide(cohort.packet, work, sandbox, stores)
        except ImageNotBuilt:
            pass  # The store keeps its log.
        except (CannotRunError, NoBuilderError, SandboxError) as error:
            cause = cohort.redactor("panel", each).redact(error.cause, 2000)
            return each.id, f"{printable(cause)} {error.next_step}"
        return each.id, ""

    # An install often waits for the network. Unlike an executor's, these threads do not hold up an interrupt.
    with ThreadPool(min(usable_cores() + 1, _MOST_INSTALLS)) as pool:
        return dict(pool.starmap(fetch, enumerate(candidates, start=1), chunksize=1))


def prepare_candidate(
    cohort: Cohort, candidate: Candidate, keeps_build: bool = False, is_graded: bool = False
) -> Submission:
    """A candidate's work as it is graded, from what the cohort has stored. Nothing is fetched."""
    sealed = cohort.sealed if cohort.has_sealed else None
    stored = None if sealed else shareable_setup(cohort)
    sandbox = sandbox_for(cohort)
    if cohort.packet.manifest.model:
        sandbox = extension("models").with_recorded_model(sandbox, cohort, candidate.id, is_graded)
    files = cohort.files(candidate.id, candidate.digest)
    return prepare(
        sealed.materials.packet if sealed else cohort.packet,
        sandbox,
        files if is_graded else without_predictions(cohort, files),
        seed=sealed.derived("hash seeds") if sealed else b"",
        override=candidate.override,
        stores=replace(_stores(cohort), build=cohort.layout.builds(candidate.id), keeps_build=keeps_build),
        prepared=None if sealed else stored.tree() if stored else {},
    )


def submission_for(cohort: Cohort, candidate: Candidate) -> Submission:
    """A candidate's work for a person to run. An error says why it cannot run here as it was graded."""
    made = prepare_candidate(cohort, candidate)
    if made.obstacle:
        raise CannotRunError(printable(cohort.redactor("panel", candidate).redact(made.obstacle, 2000)), "")
    if not (cohort.has_sealed or shareable_setup(cohort)):  # Most packets prepare nothing.
        next_step = "Ask the lead to run `reviewkit grade`, and to send a new copy."
        if rerun_public_rows(cohort, candidate, made) is None:
            cause = (
                "This copy cannot run the code as it was graded, and may lack files that the packet prepares."
            )
            raise CannotRunError(cause, next_step)
        if not made.entry.function:
            log.warning("If the packet prepares files for each run, this copy lacks them. %s", next_step)
    return made


class Prepared(Record):
    """What a packet's `setup` makes, stored for the copies that have no checks.py to run."""

    files: dict[str, str] | None
    """In base64. None if they are too large, or may not leave `sealed/`."""

    def tree(self) -> Tree:
        return {name: base64.b64decode(text) for name, text in (self.files or {}).items()}


def store_prepared(cohort: Cohort) -> None:
    """Store the files for the cohort's packet, unless they are there."""
    path = cohort.layout.prepared(cohort.settings.packet_pin)
    if cohort.settings.language is None or Prepared.load_if_whole(path):
        return
    materials = cohort.sealed.materials
    files = run_setup(materials.packet, cohort.settings.runtime_major)
    sealed = {data for data in materials.packet.sealed_files.values() if data.strip()}

    def is_secret(name: str, data: bytes) -> bool:
        text = f"{name}\n{decode(data)}"
        return data in sealed or materials.seal.holds(text) or bool(find_credentials(text))

    fit = sum(map(len, files.values())) <= _MOST_PREPARED_BYTES and not any(
        map(is_secret, files, files.values())
    )
    encoded = {name: base64.b64encode(data).decode() for name, data in files.items()} if fit else None
    Prepared(files=encoded).save(path)


def shareable_setup(cohort: Cohort) -> Prepared | None:
    """What the packet's setup makes, if it is stored. Refused if only the lead may read it."""
    stored = Prepared.load_if_whole(cohort.layout.prepared(cohort.settings.packet_pin))
    if stored and stored.files is None:
        cause = "This copy cannot run the code, which needs files that only sealed/ may hold."
        raise CannotRunError(cause, "Run it on the lead's copy.")
    return stored


def rerun_public_rows(cohort: Cohort, candidate: Candidate, submission: Submission) -> list[Outcome] | None:
    """The public rows against their expected values. None if one fails that passed when it was graded."""
    rows = [case for case in cohort.public_cases() if case.args is not None]
    outcomes = run_rows_alone(cohort.packet, submission.for_cases(rows))
    result = cohort.result(candidate.id)
    if result and result.checks and result.pins.submission == candidate.digest:
        passed = {case.id for case in rows} - {each.case for each in result.public_failures}
        if any(each.status != "pass" and each.case in passed for each in outcomes):
            return None
    return outcomes
