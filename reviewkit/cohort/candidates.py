"""Who sent what: the public record of a candidate, and the sealed one."""

from datetime import datetime
from typing import Annotated

from pydantic import Field

from reviewkit.errors import PinError
from reviewkit.intake.commits import Commit
from reviewkit.records import Model, Record, Since, Usage, now

ID_PATTERN = r"c-[0-9a-f]{6}"


class Attempt(Model):
    digest: str = Field(pattern=r"^[0-9a-f]{64}$")
    added: datetime = Field(default_factory=now)
    notes: tuple[str, ...] = ()
    commits: Annotated[tuple[Commit, ...], Since(2)] = ()
    """The newest first, with the subjects masked as they were when it was added."""


class Choice(Model):
    """A lead's say on which attempt counts, or on where its entry file is."""

    attempt: str
    entry: int | None = None
    """The entry file's place in path order. Its name might hold the candidate's own."""
    attempts_then: int
    author: str
    reason: str
    time: datetime = Field(default_factory=now)


class Baseline(Model):
    """Marks a candidate as one trial of an agent."""

    subject: str
    trial: int
    usage: Usage = Field(default_factory=Usage)


class Candidate(Record):
    NEWEST_FORMAT = 3

    id: str = Field(pattern=f"^{ID_PATTERN}$")
    attempts: list[Attempt] = Field(min_length=1)
    choices: list[Choice] = Field(default_factory=list)
    baseline: Baseline | None = None
    signature: str = ""

    @property
    def number(self) -> int:
        """Which attempt counts, from 1: the newest, unless a lead has chosen another since it came."""
        digests = [attempt.digest for attempt in self.attempts]
        current = [choice.attempt for choice in self.choices if choice.attempts_then == len(digests)]
        return digests.index(current[-1]) + 1 if current and current[-1] in digests else len(digests)

    @property
    def attempt(self) -> Attempt:
        return self.attempts[self.number - 1]

    @property
    def digest(self) -> str:
        return self.attempt.digest

    @property
    def previous(self) -> Attempt | None:
        return self.attempts[self.number - 2] if self.number > 1 else None

    @property
    def entry(self) -> int | None:
        """The recorded override of the entry file, for the attempt that counts."""
        chosen = [
            each.entry for each in self.choices if each.attempt == self.digest and each.entry is not None
        ]
        return chosen[-1] if chosen else None


class DamagedCandidate(Candidate):
    """Stands in for a record that cannot be trusted, so that one bad file leaves the cohort readable."""

    @property
    def error(self) -> PinError:
        cause = f"The record of {self.id} is damaged, was edited, or is not this cohort's."
        return PinError(cause, "Add their source again to rebuild it.")


class Person(Record):
    """Sealed: who a pseudonym stands for."""

    name: str
    email: str = ""
    sources: dict[str, str] = Field(default_factory=dict)
    """Where each attempt came from, by its digest."""
