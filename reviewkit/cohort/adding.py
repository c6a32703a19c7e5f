"""Adding submissions."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import PurePosixPath

from reviewkit.cohort.candidates import Candidate
from reviewkit.cohort.cohort import Cohort, CohortLike
from reviewkit.cohort.events import person_key
from reviewkit.cohort.latecomers import mask_latecomers
from reviewkit.cohort.register import Added, Register
from reviewkit.cohort.running import located
from reviewkit.errors import InputError
from reviewkit.files import StrPath, Tree, decode
from reviewkit.grading.needs import wide_sources
from reviewkit.intake.commits import Commit
from reviewkit.intake.sources import IntakeLimits, Source, unpack
from reviewkit.leaks import find_credentials
from reviewkit.prepare.dependencies.store import declared_dependencies, installed_names
from reviewkit.prepare.entries import Located

_LONGEST_SUBJECT = 200


@dataclass(frozen=True)
class Intake:
    """What `add` took, and what it refused. One bad source never stops the others."""

    added: list[Added] = field(default_factory=list)
    refused: list[InputError] = field(default_factory=list)


def add(
    cohort: CohortLike, sources: Iterable[StrPath | Source] | StrPath, limits: IntakeLimits | None = None
) -> Intake:
    """Freeze each source as a submission. A name seen before makes a new attempt."""
    given = [sources] if isinstance(sources, str | os.PathLike) else sources
    by_person: dict[tuple[str, str], list[Source]] = {}
    for source in (each if isinstance(each, Source) else Source.at(each) for each in given):
        by_person.setdefault((person_key(source.name), source.email.casefold()), []).append(source)
    intake, bearers = Intake(), Counter(name for name, _ in by_person)
    with Cohort.open(cohort).locked() as opened:
        register = Register(opened)
        entry = opened.packet.manifest.entry.patterns
        logs = []
        for (name, _), (first, *others) in by_person.items():
            try:
                unpacked = unpack(first, limits or IntakeLimits(), entry)
                _refuse_answers(opened, first, unpacked.files)
                for other in others:
                    if unpack(other, limits or IntakeLimits(), entry).files != unpacked.files:
                        raise InputError(
                            f"{first.shown} and {other.shown} differ, but are both named {first.name!r}.",
                            "Rename one, or add them one after the other as two attempts.",
                        )
                intake.added.append(register.store(first, unpacked, shared_name=bearers[name] > 1))
                logs.append(unpacked.commits)
            except InputError as refusal:
                intake.refused.append(refusal)
        # What is masked comes last, when everyone's name is known.
        for place, (added, commits) in enumerate(zip(intake.added, logs, strict=True)):
            _keep_log(opened, added, commits)
            opened.store_masks(added.id)
            if added.change in ("new candidate", "new attempt"):
                record = opened.candidate(added.id)
                work = located(opened, record)
                added.warnings.extend(_warnings(opened, record, work))
                start = opened.redactor("panel", record).redact(str(work.start or ""))
                intake.added[place] = replace(added, start=start)
        mask_latecomers(opened, [added.id for added in intake.added])
    return intake


def _keep_log(cohort: Cohort, added: Added, commits: tuple[Commit, ...]) -> None:
    """An attempt keeps the first log that came with it."""
    record = cohort.candidate(added.id)
    attempt = next(each for each in record.attempts if each.digest == added.digest)
    if commits and not attempt.commits:
        redact = cohort.redactor("panel", record).redact
        log = tuple(each.replace(subject=redact(each.subject, _LONGEST_SUBJECT)) for each in commits)
        attempts = [each.replace(commits=log) if each is attempt else each for each in record.attempts]
        cohort.save_candidate(record.replace(attempts=attempts))


def _warnings(cohort: Cohort, candidate: Candidate, work: Located) -> Iterator[str]:
    """What the lead can still ask the candidate to put right."""
    files, manifest = work.files, cohort.packet.manifest
    masked = cohort.redactor("panel", candidate).redact
    if work.missing:
        yield f"It will be ungraded. {masked(work.missing)}"
    if work.no_start:
        yield f"It will be ungraded. {masked(work.no_start)} Give a command with `reviewkit choose --start`."
    for name in wide_sources(files) if manifest.runs_code else ():
        yield f"{masked(name)} is saved as UTF-16, which cannot be run. Ask for it in UTF-8."
    if missing := _missing_packages(cohort, work):
        names = masked(", ".join(missing[:20]) + (", ..." if len(missing) > 20 else ""))
        outcome = "fail" if manifest.runtime.dependencies == "none" else "leave it ungraded"
        yield f"It declares {names}, which this packet does not install. Importing one will {outcome}."
    for name, data in files.items():
        if spans := find_credentials(text := decode(data)):
            line = text.count("\n", 0, spans[0].start) + 1
            yield f"{masked(name)}, line {line}, holds a credential. Ask its owner to revoke it."


def _missing_packages(cohort: Cohort, work: Located) -> list[str]:
    manifest = cohort.packet.manifest
    if (
        not manifest.runs_code
        or manifest.runtime.dependencies == "submission"
        or (work.start and work.start.is_image)
    ):
        return []
    provided = installed_names(cohort.layout.packages)
    declared = declared_dependencies(
        work.files, manifest.runtime.language, work.entry.file, work.start.folder if work.start else ""
    )
    return [name for name in declared if name not in provided]


def _refuse_answers(cohort: Cohort, source: Source, files: Tree) -> None:
    """`add spring *` must not copy a cohort or a packet to where reviewers and the panel can read it."""
    ours = cohort.packet.sealed_files.get("checks.py")
    manifests = (name for name in files if PurePosixPath(name).name == "packet.toml")
    if ours in files.values() or any(
        f"{name.removesuffix('packet.toml')}sealed/checks.py" in files for name in manifests
    ):
        raise InputError(
            f"Cannot take {source.shown}: it holds the sealed half of a packet or a cohort.",
            "Add only submissions. If this is one, ask how the answers got into it.",
        )
