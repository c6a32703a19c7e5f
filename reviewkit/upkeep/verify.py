"""`verify`: hashing everything again, and repeating the leak audit."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from reviewkit.cohort.candidates import DamagedCandidate
from reviewkit.cohort.cohort import Cohort, CohortLike
from reviewkit.cohort.running import check_files
from reviewkit.errors import InputError, PinError, SealError
from reviewkit.files import PARTIAL, decode, is_litter, walk
from reviewkit.leaks import HiddenValues
from reviewkit.records import NewerFormatError

# What people sent or wrote is masked where it is shown, and the packet's public half is public.
_NOT_AUDITED = {"sealed", "submissions", "reviews", "packet", "packages", ".git"}


@dataclass(frozen=True)
class Verification:
    candidates: int
    problems: list[str]
    complete: bool
    """False on a copy without `sealed/`, where signatures and the seal cannot be checked."""


def verify(cohort: CohortLike) -> Verification:
    """Name every edited, missing or foreign submission, case file and result, and every leak."""
    with Cohort.open(cohort).locked() as opened:
        problems: list[str] = []

        @contextlib.contextmanager
        def noting(prefix: str = "") -> Iterator[None]:
            try:
                yield
            except NewerFormatError:
                raise
            except (PinError, InputError, SealError) as error:
                problems.append(f"{prefix}{error}")

        with noting():
            check_files(opened)
        ids = opened.ids()
        if not problems or "packet.toml" not in problems[0]:
            for candidate in ids:
                with noting(f"{candidate}: "):
                    problems += _submission_problems(opened, candidate)
                with noting():
                    problems += _result_problems(opened, candidate)
            problems += _stray_problems(opened, set(ids))
            with noting():
                problems += _leaks(opened, opened.sealed.materials.seal) if opened.has_sealed else []
        return Verification(len(ids), list(dict.fromkeys(problems)), opened.has_sealed)


def _names_in(folder: Path) -> set[str]:
    found = {path.name for path in folder.iterdir()} if folder.is_dir() else set()
    return {name for name in found if not is_litter(name) and not name.startswith(PARTIAL)}


def _submission_problems(cohort: Cohort, candidate: str) -> Iterator[str]:
    record = cohort.candidate(candidate)
    if isinstance(record, DamagedCandidate):
        yield str(record.error)
        return
    digests = {attempt.digest for attempt in record.attempts}
    for number, attempt in enumerate(record.attempts, start=1):
        try:
            cohort.files(candidate, attempt.digest)
        except PinError as error:
            fate = "was edited" if cohort.attempt_path(candidate, attempt.digest).is_dir() else "is missing"
            yield f"{candidate}: attempt {number} {fate}. {error.next_step}"
    if _names_in(cohort.candidate_path(candidate).parent) - {*digests, "candidate.json"}:
        yield f"{candidate}: its folder holds files that are in no recorded attempt. Add or remove them."
    if cohort.has_sealed:
        person = cohort.sealed.person(candidate)
        if person is None and cohort.sealed.person_path(candidate).exists():
            yield f"{candidate}: the record of their name is damaged. Add each of their sources again."
        elif person is None or not digests <= person.sources.keys():
            yield f"{candidate}: this submission is foreign: it was not added to this cohort. Remove it."
        elif digests != person.sources.keys():
            yield f"{candidate}: an attempt that was added is missing. Add its source again."


def _result_problems(cohort: Cohort, candidate: str) -> Iterator[str]:
    traces = [
        cohort.notebook_path(candidate),
        *([cohort.layout.evidence(candidate)] if cohort.has_sealed else []),
    ]
    if cohort.result(candidate) is None and any(path.exists() for path in traces):
        yield f"The result of {candidate} is missing. Grade again."
    elif cohort.has_sealed and cohort.layout.evidence(candidate).exists():
        cohort.sealed.evidence(candidate)


def _stray_problems(cohort: Cohort, ids: set[str]) -> Iterator[str]:
    def foreign(what: str, owner: str) -> str:
        if cohort.is_forgotten(owner):
            return f"{what} is back, though {owner} was forgotten. Run `reviewkit forget` again."
        return f"{what} is foreign: it belongs to no candidate here. Remove it."

    unfinished = cohort.unfinished_deletions()
    yield from unfinished.values()
    ids = ids | unfinished.keys()
    expected = {"submissions": ids, "results": {f"{each}.json" for each in ids}}
    for folder, known in expected.items():
        for name in sorted(_names_in(cohort.path / folder) - known):
            yield foreign(f"{folder}/{name}", name[:8])
    for candidate in sorted(cohort.sealed.people().keys() - ids if cohort.has_sealed else ()):
        yield f"{candidate}: the submission is missing. Add its source again, or forget them."
    for review in cohort.events():
        if isinstance(review, Path):
            yield f"reviews/{review.name} is damaged, and does not count. Copy it again from its reviewer."
        elif review.candidate not in ids:
            yield foreign(f"A review of {review.candidate}", review.candidate)


def _leaks(cohort: Cohort, seal: HiddenValues) -> Iterator[str]:
    tops = [path for path in cohort.path.iterdir() if path.name not in _NOT_AUDITED]
    below = (
        Path(entry)
        for top in tops
        if top.is_dir()
        for _, entry in walk(top, lambda name: name.startswith("edited-"))
    )
    for path in sorted(path for path in [*tops, *below] if path.is_file()):
        name = path.relative_to(cohort.path).as_posix()
        if seal.leaks(name, decode(path.read_bytes())):
            yield f"{cohort.masked(name)} holds a hidden value. Remove it, and do not send it on."
