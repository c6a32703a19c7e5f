"""Which submissions resemble each other, as found at grading time. A lead, and never a score."""

from collections.abc import Mapping

from reviewkit.cohort.cohort import Cohort
from reviewkit.packet.packet import REFERENCE
from reviewkit.records import Model, Record


class Passage(Model):
    """Lines of one submission, and the lines of the other that match them. Lines count from 1."""

    file: int
    first: int
    last: int
    other_file: int
    other_first: int
    other_last: int


class Match(Model):
    one: str
    other: str
    share: float
    """How much of the smaller submission is in the larger, from 0 to 1."""
    flagged: bool
    passages: list[Passage]


class Resemblances(Record):
    inputs: str = ""
    baseline: float = 0
    matches: tuple[Match, ...] = ()
    attempts: dict[str, str] = {}  # noqa: RUF012 (pydantic copies defaults)
    """The digest of each attempt that a match is about."""

    def current(self, digests: Mapping[str, str]) -> list[Match]:
        """The matches whose attempts still count."""
        live = {REFERENCE, *(each for each, digest in self.attempts.items() if digests.get(each) == digest)}
        return [match for match in self.matches if {match.one, match.other} <= live]


def load_resemblances(cohort: Cohort) -> Resemblances:
    """Empty if the file is missing or damaged: the next grading writes it again."""
    return Resemblances.load_if_whole(cohort.layout.similarity) or Resemblances()
