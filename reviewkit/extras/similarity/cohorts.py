"""Comparing a cohort's submissions, with their fingerprints kept between gradings."""

from collections.abc import Iterator, Mapping

import pygments

from reviewkit.cohort.candidates import Candidate, DamagedCandidate
from reviewkit.cohort.cohort import Cohort
from reviewkit.cohort.masking import SHOWN
from reviewkit.cohort.similar import Resemblances, load_resemblances
from reviewkit.derived import reusing
from reviewkit.errors import PinError
from reviewkit.extras.logs.recognising import beside_the_work
from reviewkit.extras.similarity.fingerprints import Fingerprint, fingerprint
from reviewkit.extras.similarity.pairs import compare
from reviewkit.files import Tree
from reviewkit.notebooks import typed_text
from reviewkit.packet.packet import REFERENCE
from reviewkit.pins import digest_json
from reviewkit.records import Record
from reviewkit.version import __version__

_VERSIONS = (__version__, pygments.__version__)
"""Fingerprints can be compared only if the same code made them."""


class _Stored(Record):
    inputs: str
    fingerprint: Fingerprint


def _fingerprint(files: Tree, handout: Tree) -> Fingerprint:
    def texts(tree: Tree) -> list[tuple[str, str]]:
        logs = beside_the_work(tree, {})
        code = {name: typed_text(name, data, ["code"]) for name, data in tree.items() if name not in logs}
        return [(name, code.get(name, "")[:SHOWN]) for name in tree]

    return fingerprint(texts(files), texts(handout))


def fingerprint_of(cohort: Cohort, candidate: Candidate) -> Fingerprint:
    """Kept under `sealed/`, so that one new submission does not mean reading them all again."""
    path = cohort.layout.fingerprint(candidate.id)
    inputs = digest_json([candidate.digest, cohort.settings.public_pin, *_VERSIONS])
    if (stored := _Stored.load_if_whole(path)) and stored.inputs == inputs:
        return stored.fingerprint
    with reusing(cohort.layout.derived(candidate.id), saves=True):
        made = _fingerprint(cohort.files(candidate.id, candidate.digest), cohort.handout)
    _Stored(inputs=inputs, fingerprint=made).save(path)
    return made


class _Fingerprints(Mapping[str, Fingerprint]):
    """Loaded when asked for, since thousands need not be in memory at once."""

    def __init__(self, cohort: Cohort, people: Mapping[str, Candidate]) -> None:
        self._cohort, self._people = cohort, people
        self._names = [*people, *([REFERENCE] if REFERENCE in cohort.packet.solution_names() else [])]
        self.is_complete = True

    def __getitem__(self, name: str) -> Fingerprint:
        cohort = self._cohort
        if name == REFERENCE:
            return _fingerprint(
                cohort.packet.solution(REFERENCE, cohort.settings.runtime_major), cohort.handout
            )
        try:
            return fingerprint_of(cohort, self._people[name])
        except PinError:  # Their files are missing or edited, which must not stop the others.
            self.is_complete = False
            return fingerprint([])

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)


def update_resemblances(cohort: Cohort) -> None:
    """Compare every person's attempt with the others and the reference, if any has changed."""
    sound = (each for each in map(cohort.candidate, cohort.ids()) if not isinstance(each, DamagedCandidate))
    people = {each.id: each for each in sound if each.baseline is None}
    inputs = digest_json(
        [[each.digest for each in people.values()], [*people], cohort.settings.packet_pin, *_VERSIONS]
    )
    if load_resemblances(cohort).inputs == inputs:
        return
    found = compare(prints := _Fingerprints(cohort, people))
    named = sorted({name for match in found.matches for name in (match.one, match.other)} - {REFERENCE})
    Resemblances(
        inputs=inputs if prints.is_complete else "",
        baseline=found.baseline,
        matches=tuple(found.matches),
        attempts={name: people[name].digest for name in named},
    ).save(cohort.layout.similarity)
