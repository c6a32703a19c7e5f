"""What it takes to run a cohort's submission: its pins, its sandbox, its dependencies and its build."""

from collections.abc import Sequence

from reviewkit.cohort.candidates import Candidate
from reviewkit.cohort.cohort import Cohort, log
from reviewkit.cohort.entries import locate_entry
from reviewkit.cohort.prepared import Prepared
from reviewkit.cohort.sealed import RESTORE
from reviewkit.errors import InputError, PinError, ReviewkitError
from reviewkit.files import Tree, printable, remove
from reviewkit.graders.cases import Case
from reviewkit.graders.commands import Build
from reviewkit.graders.entry import Entry
from reviewkit.graders.submission import Submission
from reviewkit.grading.outcome import Outcome
from reviewkit.grading.running import new_submission, run_rows_alone
from reviewkit.pins import Runtime, digest_json, find_runtime
from reviewkit.prepare.building import build
from reviewkit.prepare.dependencies.store import Dependencies, digest_packages, resolve_dependencies
from reviewkit.records import Record
from reviewkit.sandbox.sandbox import Sandbox
from reviewkit.sandbox.tools import find_tools


class CannotRunError(ReviewkitError):
    """A submission cannot be run here, for a reason that says nothing of its quality."""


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
    settings, runtime = cohort.settings, runtime_for(cohort)
    tools = find_tools(settings.tools)
    for name, tool in tools.items():
        if tool.version != settings.tools[name]:
            raise PinError(
                f"{name} is pinned to {settings.tools[name]}, and this machine has {tool.version}.",
                "Put that version on PATH. To move to this one, `reviewkit adopt` the same packet.",
            )
    packages = cohort.layout.packages if settings.packages_pin else None
    limits = cohort.packet.limits(settings.quick_limits)
    sandbox = Sandbox.find(runtime, settings.isolation)
    return sandbox.configured(limits, [cohort.path], packages).with_tools(tools)


def dependencies_of(cohort: Cohort, candidate: Candidate, fetch: bool = False) -> Dependencies:
    """The candidate's own installed dependencies, if the packet allows any."""
    if cohort.packet.manifest.runtime.dependencies != "submission":
        return Dependencies()
    files, entry = locate_entry(cohort, candidate, cohort.files(candidate.id, candidate.digest))
    store, runtime = cohort.layout.dependencies, runtime_for(cohort)
    found = resolve_dependencies(files, runtime, store, entry=entry.file or None, fetch=fetch)
    if found.cause:
        cause = cohort.redactor("panel", candidate).redact(found.cause, 2000)
        raise CannotRunError(printable(cause), found.next_step)
    return found


def fetch_dependencies(cohort: Cohort, candidate: Candidate) -> str | None:
    """Install what the candidate declares, unless that set is stored. Returns why it could not be."""
    try:
        dependencies_of(cohort, candidate, fetch=True)
    except CannotRunError as error:
        return str(error)
    return None


def submission_for(
    cohort: Cohort, candidate: Candidate, cases: Sequence[Case] = (), *, keep_build: bool = False
) -> Submission:
    """A candidate's work, ready to run as it is graded. An error says why it cannot run here."""
    files, entry = locate_entry(cohort, candidate, cohort.files(candidate.id, candidate.digest))
    sandbox = sandbox_for(cohort).with_dependencies(dependencies_of(cohort, candidate).path)
    built = _built(cohort, candidate, sandbox, files, entry, keep_build) if entry.build else None
    if cohort.has_sealed:
        packet, seed = cohort.sealed.materials.packet, cohort.sealed.derived("hash seeds")
        return new_submission(packet, sandbox, files, cases=cases, entry=entry, built=built, seed=seed)

    stored = shareable_setup(cohort)
    prepared = stored.tree() if stored else {}
    made = new_submission(
        cohort.packet, sandbox, files, cases=cases, entry=entry, prepared=prepared, built=built
    )
    if stored is None:  # The cohort is from before these files were stored, and most packets have none.
        next_step = "Ask the lead to run `reviewkit grade`, and to send a new copy."
        if rerun_public_rows(cohort, candidate, made) is None:
            cause = (
                "This copy cannot run the code as it was graded, and may lack files that the packet prepares."
            )
            raise CannotRunError(cause, next_step)
        if not entry.function:
            log.warning("If the packet prepares files for each run, this copy lacks them. %s", next_step)
    return made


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


class _KeptBuild(Record):
    inputs: str
    digest: str
    """Of what the build left, so that a damaged one is made again."""
    output: str


def _built(
    cohort: Cohort, candidate: Candidate, sandbox: Sandbox, files: Tree, entry: Entry, keep: bool
) -> Build:
    """The stored build, if it is of these inputs. A failed one is not kept, so it is tried afresh."""
    folder, settings = cohort.layout.builds(candidate.id), cohort.settings
    work, record = folder / "work", folder / "build.json"
    inputs = digest_json(
        [
            [candidate.digest, candidate.entry, entry.build, sandbox.limits.model_dump()],
            [str(sandbox.runtime), sandbox.isolation, settings.tools, settings.packages_pin],
            sandbox.dependencies and sandbox.dependencies.name,
        ]
    )
    kept = _KeptBuild.load_if_whole(record)
    if kept and kept.inputs == inputs and kept.digest == digest_packages(work):
        return Build(True, kept.output, work)
    if not keep:
        return build(sandbox, files, entry)
    remove(folder)
    built = build(sandbox, files, entry, work)
    if built.ok:
        _KeptBuild(inputs=inputs, digest=digest_packages(work), output=built.output).save(record)
    return built
