"""Which failures are proved. One counts once the work has been seen to run, and not before."""

import re
from collections.abc import Sequence
from pathlib import PurePosixPath

from reviewkit.graders.findings import Failure, NotStarted, Unproved
from reviewkit.graders.journal import Trail
from reviewkit.graders.submission import Submission
from reviewkit.graders.transcript import ModelStep, RequestStep
from reviewkit.grading.needs import (
    Needs,
    has_routes_apart,
    lacks_a_step,
    mentioned,
    names_another_model,
    other_services,
    wide_sources,
)
from reviewkit.grading.outcome import OpenQuestion
from reviewkit.grading.running import CheckRun
from reviewkit.packet.manifest import Manifest

_NEVER_STARTED = "The work never started, and reviewkit cannot tell whose fault that is."
_MAY_NOT_COUNT = "The work failed, and reviewkit cannot tell whose fault that is."
_COUNT_IT = "record that the failure is theirs with `reviewkit choose --count-failure`."
_WIDE = "A source file is saved as UTF-16, which its language cannot read. Ask for it as UTF-8, and add that."
_NO_NETWORK = (
    "It seems to download packages, and the sandbox has no network. "
    "Ask for work that vendors or declares them, or set `dockerfile = true` in packet.toml."
)
_NO_PROGRAM = (
    "The submission runs {}, which is not installed in the sandbox. "
    "Add it to `tools` or `packages` in packet.toml, or ask for work that does without it."
)
_NO_PACKAGE = (
    "The submission imports {}, which is not installed. "
    'Add it to `packages` in packet.toml, or set `dependencies` to "submission" and have it declared.'
)
_NO_IMAGE = "Its Dockerfile did not build. To build it again, give its id to `reviewkit grade`."
_OLD_COMPILER = "It seems to need a newer compiler than the one that is pinned. Install and adopt that."
_NO_COMPILER = "It seems to need a compiler, which is not installed. Add it to `tools` in packet.toml."
_TOOLCHAIN_HINTS = {
    r"go\.mod requires go >=|module requires Go|requires rustc \d"
    r"|feature `edition\d+` is required"
    r"|lock file version `?\d|UnsupportedClassVersionError|release version \d+ not supported"
    r"|invalid (?:source|target) release": _OLD_COMPILER,
    r"fatal error: (?:\S*/)?(?:c?(?:std[\w-]*|string|math)|iostream|vector)(?:\.h)?: "
    r"|Error loading java\.security file|cannot find GOROOT"
    r"|is not in (?:GOROOT|std) \(/usr/lib": _NO_COMPILER,
}
_DOWNLOAD = re.compile(
    r"no matching package named|module provid(?:es|ing) package|go: downloading"
    r"|No matching distribution found|code ENOTCACHED|disabled by GOPROXY"
    r"|No module named '?(?:pip|ensurepip)\b|ensurepip is not"
)
_MODEL_LIBRARIES = re.compile(r"transformers|fastembed|huggingface|langchain|llama_index|chromadb|tiktoken")
_NO_WEIGHTS = re.compile(
    r"huggingface\.co|HF_HUB_OFFLINE|LocalEntryNotFound|openaipublic|Could not load model"
)
_OTHER_MODEL = "It seems to download a pretrained model. Add that to `models` in packet.toml."
_OWN_MODEL = "It never called the model that it was offered, and its source names another model service."
_NOT_SET_UP = "It seems to need its tables, a folder or a .env made first. See `reviewkit choose --build`."
_NO_ROUTES = (
    "It knew no path that was asked for, and has routes in another file. See `reviewkit choose --start`."
)
_LONGEST = 30_000
_MOST_NAMED = 6


def open_question(
    manifest: Manifest, runs: Sequence[CheckRun], is_proof: bool = False
) -> OpenQuestion | None:
    """The failures of the public and the hidden run that wait for a person, if there are any.

    In a proof, or where the packet allows only the standard library, not starting needs a known cause.
    """
    submission = runs[0].submission
    failed = [
        (outcome, trail, run is runs[0])
        for run in runs
        for outcome in run.outcomes
        if (trail := run.failures.get(outcome.case))
    ]
    is_image = bool(submission.start and submission.start.is_image)
    only_standard = manifest.runtime.dependencies == "none" and not is_image
    causes, has_started = _Causes(submission, only_standard), True in submission.journal.starts
    other_model = _OWN_MODEL if failed and _looks_for_another_model(manifest, runs) else ""
    caveat = other_model or ("" if is_proof else submission.caveat or _NO_ROUTES * _missed_its_routes(runs))
    checks, hints, log = [], list[str](), ""
    for outcome, trail, is_public in failed:
        if isinstance(trail.error, Unproved):
            hint = outcome.reason
        elif isinstance(trail.error, NotStarted):
            hint = submission.obstacle or ("" if is_proof else submission.no_start)
        elif trail.needed_a_start:
            hint = causes.explain(trail, has_started, is_public) or caveat
        else:
            continue
        if hint or not (has_started or is_proof or only_standard):
            checks.append(outcome.check)
            hints.append(hint)
            is_quoted = is_public and not isinstance(trail.error, NotStarted)
            log = log or (_said_in(trail) or outcome.reason if is_quoted else "")
    if not checks:
        return None
    if submission.built and not submission.built.ok:
        log = submission.built.output
    if submission.obstacle:
        return OpenQuestion(cause=submission.obstacle, checks=sorted(set(checks)))
    never_started = submission.journal.starts == {False}
    can_be_started = (
        never_started and not manifest.entry.function and (manifest.entry.start or manifest.entry.command)
    )
    next_step = "Give a start command with `reviewkit choose --start`, or" if can_be_started else "You can"
    sentences = [
        _NEVER_STARTED if never_started else _MAY_NOT_COUNT,
        *[*dict.fromkeys(filter(None, hints))][:1],
    ]
    cause = " ".join([*sentences, next_step, _COUNT_IT])
    return OpenQuestion(cause=cause, checks=sorted(set(checks)), log=log)


def _looks_for_another_model(manifest: Manifest, runs: Sequence[CheckRun]) -> bool:
    """Such work may catch the error and answer something, which would say nothing of it."""
    talks = [step for run in runs for each in run.transcripts.values() for step in each.only(ModelStep)]
    was_called = any(step.turns for step in talks) or any(it.on_model for run in runs for it in run.outcomes)
    return bool(manifest.model or talks) and not was_called and names_another_model(runs[0].submission)


def _missed_its_routes(runs: Sequence[CheckRun]) -> bool:
    requests = (step for run in runs for each in run.transcripts.values() for step in each.only(RequestStep))
    return {step.status for step in requests} == {404} and has_routes_apart(runs[0].submission)


def _said_in(trail: Trail) -> str:
    got = trail.error.got if isinstance(trail.error, Failure) else None
    words = [each.strip()[-_LONGEST:] for each in trail.said]
    # A check may quote what a program said, and then once is enough.
    quoted = got[-_LONGEST:].strip() if isinstance(got, str) else ""
    return "\n".join(dict.fromkeys([*(each for each in words if each not in quoted), quoted])).strip()


class _Causes:
    """What the source and the sandbox confirm about a failure. What a run said only picks among those."""

    def __init__(self, submission: Submission, only_standard_library: bool) -> None:
        self._submission, self._only_standard_library = submission, only_standard_library
        self._needs, self._wide = Needs(submission), wide_sources(submission.files)
        self._services = other_services(submission.files)

    def explain(self, trail: Trail, has_started: bool, is_public: bool) -> str:
        said, built = _said_in(trail), self._submission.built
        is_build = bool(built and not built.ok)
        if self._wide and (not has_started or any(PurePosixPath(name).name in said for name in self._wide)):
            return _WIDE
        if self._only_standard_library and not is_build:
            return ""
        was_down = not all(each.shows_a_start for each in trail.transcript.only(RequestStep))
        if self._services and (was_down or not has_started):
            return f"Its compose file also has {_listed(self._services)}, and other services are not started."
        if (start := self._submission.start) and start.is_image:  # What it holds was the candidate's choice.
            return _NO_IMAGE if is_build else ""
        if lacks_a_step(self._submission.files, said):
            return _NOT_SET_UP
        downloads = _DOWNLOAD.search(said) and not self._only_standard_library
        if not (is_build and downloads) and (lack := self._lack(said, is_public or is_build)):
            return lack
        if _NO_WEIGHTS.search(said) and any(map(_MODEL_LIBRARIES.search, self._needs.wanted["python"])):
            return _OTHER_MODEL
        hints = (hint for sign, hint in _TOOLCHAIN_HINTS.items() if re.search(sign, said))
        return "" if has_started else next(hints, _NO_NETWORK if downloads else "")

    def _lack(self, said: str, may_quote: bool) -> str:
        for probe in ("program",) if self._only_standard_library else ("python", "node", "program"):
            if not mentioned(self._needs.wanted[probe], said):
                continue
            missing = self._needs.missing(probe)
            if met := mentioned(missing, said):
                # A hidden run could spell out its input by which of them it mentions.
                names = _listed(met if may_quote else missing)
                return (_NO_PROGRAM if probe == "program" else _NO_PACKAGE).format(names)
        return ""


def _listed(names: Sequence[str]) -> str:
    return ", ".join(name[:80] for name in names[:_MOST_NAMED]) + ", ..." * (len(names) > _MOST_NAMED)
