"""Finding or making the candidate that a source belongs to, and freezing its files."""

import itertools
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Literal

from reviewkit.cohort.candidates import Attempt, Baseline, Candidate, DamagedCandidate, Person
from reviewkit.cohort.cohort import Cohort
from reviewkit.cohort.events import person_key
from reviewkit.errors import InputError
from reviewkit.files import partial_beside, read_tree, write_atomic, write_tree
from reviewkit.intake.sources import Source, Unpacked
from reviewkit.pins import digest_bytes, digest_tree


@dataclass(frozen=True)
class Added:
    id: str
    name: str
    digest: str
    change: Literal["new candidate", "new attempt", "unchanged", "restored"]
    warnings: list[str]
    start: str = ""
    """How new work starts, where the packet leaves that to it."""


class Register:
    """The people of a cohort. Use it under the cohort's lock."""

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
        stems = {PurePosixPath(each).stem.casefold() for each in cohort.packet.manifest.entry.patterns}
        is_anonymous = source.name.casefold() in stems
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
            person.save(cohort.layout.person(candidate))
            self._people[candidate] = person
        rewritten = self._freeze(candidate, digest, unpacked)
        warnings = list(unpacked.notes)

        attempt = Attempt(digest=digest, notes=unpacked.notes)
        if not cohort.layout.candidate(candidate).exists():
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
        cohort, old = self._cohort, self._cohort.layout.candidate(candidate).read_bytes()
        write_atomic(cohort.layout.history(candidate) / f"record-{digest_bytes(old)[:16]}.txt", old)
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
        folder = self._cohort.layout.attempt(candidate, digest)
        if folder.is_dir() and digest_tree(read_tree(folder)) == digest:
            return False
        with partial_beside(folder) as partial:
            write_tree(partial, unpacked.files, frozen=True)
            if folder.exists():
                history = self._cohort.layout.history(candidate)
                history.mkdir(parents=True, exist_ok=True)
                folder.rename(history / f"edited-{partial.name[-12:]}")
            partial.rename(folder)
        return True
