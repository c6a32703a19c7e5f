"""`verify`: hashing everything again, and repeating the leak audit."""

import contextlib
import os
import stat
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from reviewkit.batch.publish import DAMAGED_COMPARISON, Compared
from reviewkit.cohort.candidates import DamagedCandidate
from reviewkit.cohort.cohort import Cohort, CohortLike
from reviewkit.cohort.layout import TEMPLATES, Trait, names_with
from reviewkit.cohort.results import AttemptMasks
from reviewkit.cohort.reviews.standings import damaged_review
from reviewkit.cohort.running import check_files
from reviewkit.cohort.templates import Template
from reviewkit.errors import InputError, PinError, SealError
from reviewkit.extensions import extension
from reviewkit.files import PARTIAL, decode, is_litter, walk
from reviewkit.leaks import Redactor, Seal
from reviewkit.prepare.dependencies.store import digest_packages
from reviewkit.prepare.images import ImageStore
from reviewkit.records import NewerFormatError


@dataclass(frozen=True)
class Verification:
    """What `verify` found."""

    candidates: int
    problems: list[str]
    complete: bool
    """False on a copy without `sealed/`, where signatures and the seal cannot be checked."""


def verify(cohort: CohortLike) -> Verification:
    """Name every edited, damaged, missing or foreign file, and every leak. It changes nothing."""
    with Cohort.open(cohort).at_rest() as opened:
        problems: list[str] = []

        @contextlib.contextmanager
        def noting() -> Iterator[None]:
            """A broken pin is met again at each step that rests on it, and is listed once."""
            try:
                yield
            except NewerFormatError:
                raise
            except (PinError, InputError, SealError) as error:
                problems.append(str(error))

        with noting():
            check_files(opened)
        ids = opened.ids()
        for candidate in ids:
            with noting():
                problems += _submission_problems(opened, candidate)
            with noting():
                problems += _result_problems(opened, candidate)
        for name in TEMPLATES:
            with noting():
                Template.load(opened.layout.template(name))
        problems += _derived_problems(opened, ids)
        problems += extension("models").reply_problems(opened) if opened.settings.model else []
        with noting():
            ImageStore(opened.layout.images).verify()
        with noting():
            problems += _stray_problems(opened, set(ids))
        with noting():
            problems += _seal_problems(opened) if opened.has_sealed else []
        return Verification(len(ids), list(dict.fromkeys(problems)), opened.has_sealed)


def _names_in(folder: Path) -> set[str]:
    found = {path.name for path in folder.iterdir()} if folder.is_dir() else set()
    return {name for name in found if not is_litter(name) and not name.startswith(PARTIAL)}


def _submission_problems(cohort: Cohort, candidate: str) -> Iterator[str]:
    record, layout = cohort.candidate(candidate), cohort.layout
    if isinstance(record, DamagedCandidate):
        yield str(record.error)
        return
    digests = {attempt.digest for attempt in record.attempts}
    for number, attempt in enumerate(record.attempts, start=1):
        try:
            cohort.files(candidate, attempt.digest)
        except PinError as error:
            fate = "was edited" if layout.attempt(candidate, attempt.digest).is_dir() else "is missing"
            yield f"{candidate}: attempt {number} {fate}. {error.next_step}"
    blanked = [] if cohort.has_sealed else [layout.blanked(candidate, digest).name for digest in digests]
    if _names_in(layout.submissions / candidate) - {*digests, *blanked, layout.candidate(candidate).name}:
        yield f"{candidate}: its folder holds files that are in no recorded attempt. Add or remove them."
    if cohort.has_sealed:
        person = cohort.sealed.person(candidate)
        if person is None and layout.person(candidate).exists():
            yield f"{candidate}: the record of their name is damaged. Add each of their sources again."
        elif person is None or not digests <= person.sources.keys():
            yield f"{candidate}: this submission is foreign: it was not added to this cohort. Remove it."
        elif digests != person.sources.keys():
            yield f"{candidate}: an attempt that was added is missing. Add its source again."


def _result_problems(cohort: Cohort, candidate: str) -> Iterator[str]:
    traces = [
        cohort.layout.notebook(candidate),
        *([cohort.layout.evidence(candidate)] if cohort.has_sealed else []),
    ]
    if cohort.result(candidate) is None and any(path.exists() for path in traces):
        yield f"The result of {candidate} is missing. Grade again."
    elif cohort.has_sealed and cohort.layout.evidence(candidate).exists():
        cohort.sealed.evidence(candidate)


def _derived_problems(cohort: Cohort, ids: list[str]) -> Iterator[str]:
    """Damage to what reviewkit made, and can make again."""
    layout = cohort.layout
    notebooks = {layout.notebook(each): f"Run `reviewkit grade {cohort.name} {each}`." for each in ids}
    for path, next_step in (notebooks | {layout.cohort_report: "Run `reviewkit report`."}).items():
        try:
            if path.exists():
                Template.load(path)
        except InputError:
            yield f"{layout.name_of(path)} is damaged. {next_step}"
    for path in map(layout.masks, ids):
        if path.exists() and not AttemptMasks.load_if_whole(path):
            yield f"{layout.name_of(path)} is damaged. Add that candidate's source again."
    if layout.compared.exists() and not Compared.load_if_whole(layout.compared):
        yield DAMAGED_COMPARISON
    for name in sorted(_names_in(layout.dependencies)):
        if (path := layout.dependencies / name).is_dir() and digest_packages(path) != name:
            yield f"{layout.name_of(path)} does not match its hash. Restore it, or delete it and grade again."


def _stray_problems(cohort: Cohort, ids: set[str]) -> Iterator[str]:
    def foreign(what: str, owner: str) -> str:
        if cohort.is_forgotten(owner):
            return f"{what} is back, though {owner} was forgotten. Run `reviewkit forget` again."
        return f"{what} is foreign: it belongs to no candidate here. Remove it."

    unfinished = cohort.unfinished_deletions()
    yield from unfinished.values()
    ids = ids | unfinished.keys()
    layout = cohort.layout
    expected = {layout.submissions: ids, layout.results: {layout.result(each).name for each in ids}}
    for folder, known in expected.items():
        for name in sorted(_names_in(folder) - known):
            yield foreign(layout.name_of(folder / name), name[:8])
    for candidate in sorted(cohort.sealed.people().keys() - ids if cohort.has_sealed else ()):
        yield f"{candidate}: the submission is missing. Add its source again, or forget them."
    for review in cohort.events():
        if isinstance(review, Path):
            yield damaged_review(review)
        elif review.candidate not in ids:
            yield foreign(f"A review of {review.candidate}", review.candidate)


def _seal_problems(cohort: Cohort) -> Iterator[str]:
    folder = cohort.layout.sealed
    if os.name == "posix" and folder.stat().st_mode & stat.S_IRWXO:
        yield f"sealed/ is open to every user of this machine. Run: chmod 700 {folder}"
    yield from _leaks(cohort, cohort.sealed.materials.seal)


def _leaks(cohort: Cohort, seal: Seal) -> Iterator[str]:
    tops = [path for path in cohort.path.iterdir() if path.name not in names_with(Trait.UNAUDITED)]
    below = (
        Path(entry)
        for top in tops
        if top.is_dir()
        for _, entry in walk(top, lambda name: name.startswith("edited-"))
    )
    for path in sorted(path for path in [*tops, *below] if path.is_file()):
        name = cohort.layout.name_of(path)
        if seal.leaks(name, decode(path.read_bytes())):
            yield f"{Redactor(seal).redact(name)} holds a hidden value. Remove it, and do not send it on."
