"""Adding submissions, and choosing among a candidate's attempts."""

import itertools
import os
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Literal

from reviewkit.cohort.candidates import Attempt, Baseline, Candidate, Choice, DamagedCandidate, Person
from reviewkit.cohort.cohort import Cohort, CohortLike
from reviewkit.cohort.events import person_key
from reviewkit.cohort.reviews import required
from reviewkit.cohort.running import work_beside_stub
from reviewkit.errors import InputError
from reviewkit.files import StrPath, Tree, decode, partial_path, read_tree, remove, write_atomic, write_tree
from reviewkit.intake.sources import IntakeLimits, Source, Unpacked, unpack
from reviewkit.leaks import find_credentials
from reviewkit.pins import digest_bytes, digest_tree
from reviewkit.records import suggest


@dataclass(frozen=True)
class Added:
    id: str
    name: str
    digest: str
    change: Literal["new candidate", "new attempt", "unchanged", "restored"]
    warnings: list[str]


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
        entry = [opened.packet.manifest.entry.file]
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
            except InputError as refusal:
                intake.refused.append(refusal)
    return intake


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


class Register:
    """Finds or makes the candidate that a source belongs to. Use it under the cohort's lock."""

    def __init__(self, cohort: Cohort) -> None:
        self._cohort = cohort
        self._people = {
            each: person for each, person in cohort.sealed.people().items() if not cohort.is_forgotten(each)
        }
        self._by_name: dict[str, list[str]] = {}
        for candidate, person in self._people.items():
            self._by_name.setdefault(person_key(person.name), []).append(candidate)

    def store(
        self, source: Source, unpacked: Unpacked, baseline: Baseline | None = None, shared_name: bool = False
    ) -> Added:
        """Three writes, in an order that adding again completes: the name, the files, the record."""
        cohort, digest = self._cohort, digest_tree(unpacked.files)
        candidate = self._identify(source, digest, shared_name)
        known = self._people[candidate]
        # A lone solution.py says nothing of who sent it, so a second one is likely someone else's.
        is_anonymous = source.name.casefold() == Path(cohort.packet.manifest.entry.file).stem.casefold()
        if (
            is_anonymous
            and known.sources
            and digest not in known.sources
            and source.shown not in known.sources.values()
        ):
            raise InputError(
                f"{source.shown} would count as a new attempt of another file named {source.name!r}.",
                "Add the folder that it is in, or rename it after its sender.",
            )
        person = known.replace(
            email=known.email or source.email,
            sources=known.sources | {digest: known.sources.get(digest, source.shown)},
        )
        if person != known:
            person.save(cohort.sealed.person_path(candidate))
            self._people[candidate] = person
        rewritten = self._freeze(candidate, digest, unpacked)
        warnings = [*unpacked.notes, *self._warnings(unpacked)]

        attempt = Attempt(digest=digest, notes=unpacked.notes)
        if not cohort.candidate_path(candidate).exists():
            cohort.save_candidate(Candidate(id=candidate, attempts=[attempt], baseline=baseline))
            return Added(candidate, person.name, digest, "new candidate", warnings + self._twins(person))
        record = cohort.candidate(candidate)
        if isinstance(record, DamagedCandidate):
            record, rewritten = self._rebuild(candidate, person, attempt), True
        if all(each.digest != digest for each in record.attempts):
            cohort.save_candidate(record.replace(attempts=[*record.attempts, attempt]))
            return Added(candidate, person.name, digest, "new attempt", warnings)
        earlier = ["This is an attempt that does not count. To make it count, use `reviewkit choose`."]
        change: Literal["restored", "unchanged"] = "restored" if rewritten else "unchanged"
        return Added(candidate, person.name, digest, change, earlier if record.digest != digest else [])

    def _rebuild(self, candidate: str, person: Person, added: Attempt) -> Candidate:
        """From the sealed list of what was added. The old record, with any choices, goes to the history."""
        cohort, old = self._cohort, self._cohort.candidate_path(candidate).read_bytes()
        write_atomic(cohort.history_path(candidate) / f"record-{digest_bytes(old)[:16]}.txt", old)
        attempts = [added if digest == added.digest else Attempt(digest=digest) for digest in person.sources]
        cohort.save_candidate(record := Candidate(id=candidate, attempts=attempts))
        return record

    def _twins(self, person: Person) -> list[str]:
        email = person.email.casefold()
        others = (each for each, other in self._people.items() if other is not person) if email else ()
        same = [each for each in others if self._people[each].email.casefold() == email]
        namesakes = (
            each for each in self._by_name[person_key(person.name)] if self._people[each] is not person
        )
        unsure = [each for each in namesakes if not (email and self._people[each].email)]
        return [
            f"{each} has the same {what}. Forget one if they are one person."
            for what, twins in (("email under another name", same), ("name, and may be someone else", unsure))
            for each in twins
        ]

    def _identify(self, source: Source, digest: str, shared_name: bool) -> str:
        namesakes = self._by_name.setdefault(person_key(source.name), [])
        emails = {candidate: self._people[candidate].email.casefold() for candidate in namesakes}
        same = [candidate for candidate in namesakes if emails[candidate] == source.email.casefold()]
        possible = same or [candidate for candidate in namesakes if not (emails[candidate] and source.email)]
        if shared_name and not same:  # Several people in this call bear the name, so only the files can tell.
            possible = [candidate for candidate in possible if digest in self._people[candidate].sources]
        if len(possible) > 1:
            raise InputError(
                f"{source.shown} could belong to any of {len(possible)} people named {source.name!r}.",
                "Add it with a roster that gives the email.",
            )
        if possible:
            return possible[0]
        person = Person(name=source.name, email=source.email)
        ids = (self._cohort.sealed.pseudonym(person, salt) for salt in itertools.count())
        candidate = next(
            each for each in ids if each not in self._people and not self._cohort.is_forgotten(each)
        )
        self._people[candidate] = person
        namesakes.append(candidate)
        return candidate

    def _freeze(self, candidate: str, digest: str, unpacked: Unpacked) -> bool:
        """Write the files unless they are there, whole. Says whether it did."""
        folder = self._cohort.attempt_path(candidate, digest)
        if folder.is_dir() and digest_tree(read_tree(folder)) == digest:
            return False
        partial = partial_path(folder)
        try:
            write_tree(partial, unpacked.files, frozen=True)
            if folder.exists():
                history = self._cohort.history_path(candidate)
                history.mkdir(parents=True, exist_ok=True)
                folder.rename(history / f"edited-{partial.name[-12:]}")
            partial.rename(folder)
        finally:
            remove(partial)
        return True

    def _warnings(self, unpacked: Unpacked) -> Iterable[str]:
        entry = self._cohort.packet.manifest.entry
        if entry.file not in unpacked.files or work_beside_stub(entry, unpacked.files, self._cohort.handout):
            yield f"It has no {entry.file} of its own, and will be ungraded."
        for name, data in unpacked.files.items():
            if spans := find_credentials(text := decode(data)):
                line = text.count("\n", 0, spans[0].start) + 1
                place = f"{self._cohort.masked(name)}, line {line}"
                yield f"{place}, holds a credential. Ask its owner to revoke it."


def choose(
    cohort: CohortLike,
    candidate: str,
    *,
    by: str,
    reason: str,
    attempt: int | None = None,
    entry: str | None = None,
) -> Candidate:
    """Record which attempt counts (from 1), or which file is its entry. A later attempt counts again."""
    if attempt is None and entry is None:
        raise InputError("There is nothing to choose.", "Give an attempt, an entry file, or both.")
    with Cohort.open(cohort).locked() as opened:
        record = opened.candidate(candidate)
        count = len(record.attempts)
        if attempt is not None and not 1 <= attempt <= count:
            raise InputError(f"{candidate} has no attempt {attempt}.", f"Choose from 1 to {count}.")
        digest = record.attempts[(attempt or record.number) - 1].digest
        names = list(opened.files(candidate, digest))
        if entry is not None and entry not in names:  # A suggestion shows the file's name masked.
            entry = {opened.sealed.masker.masked(name, candidate): name for name in names}.get(entry, entry)
        if entry is not None and entry not in names:
            raise InputError(f"That attempt has no file {entry!r}.", suggest(entry, names))
        choice = Choice(
            attempt=digest,
            entry=None if entry is None else names.index(entry),
            attempts_then=count,
            author=opened.masked(required(by, "name")),
            reason=opened.blind(required(reason, "reason")),
        )
        record = record.replace(choices=[*record.choices, choice])
        opened.save_candidate(record)
        return record
