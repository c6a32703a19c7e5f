"""Who sent what: the public record of a candidate, and the sealed one."""

from datetime import datetime
from typing import Annotated

from pydantic import Field

from reviewkit.errors import PinError
from reviewkit.graders.entry import Override
from reviewkit.grading.outcome import OpenQuestion
from reviewkit.intake.commits import Commit
from reviewkit.pins import digest_json
from reviewkit.records import Model, Record, Since, Usage, now

ID_PATTERN = r"c-[0-9a-f]{6}"


class Attempt(Model):
    digest: str = Field(pattern=r"^[0-9a-f]{64}$")
    added: datetime = Field(default_factory=now)
    notes: tuple[str, ...] = ()
    commits: Annotated[tuple[Commit, ...], Since(2)] = ()
    """The newest first, with the subjects masked as they were when it was added."""


class Choice(Override):
    """A lead's say on which attempt counts, on how it starts, or on whose fault it is that it does not."""

    attempt: str
    counts_failure: Annotated[str, Since(3)] = ""
    """The digest of the question that it answers. It says nothing of another that arises later."""
    attempts_then: int
    author: str
    reason: str
    time: datetime = Field(default_factory=now)

    @property
    def is_of_a_start(self) -> bool:
        return bool(self.start or self.build or self.folder)

    @property
    def title(self) -> str:
        if self.counts_failure:
            return "Failure counted"
        return (
            "Start chosen"
            if self.is_of_a_start
            else f"{'Attempt' if self.entry is None else 'Entry file'} chosen"
        )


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
    def _last_override(self) -> Choice | None:
        own = (each for each in reversed(self.choices) if each.attempt == self.digest)
        return next((each for each in own if each.entry is not None or each.is_of_a_start), None)

    @property
    def override(self) -> Override:
        """A lead's last word on where the attempt that counts starts."""
        return self._last_override or Override()

    @property
    def start_pin(self) -> str | None:
        chosen = self._last_override
        return (
            digest_json([chosen.start, chosen.build, chosen.folder])
            if chosen and chosen.is_of_a_start
            else None
        )

    def failure_counted(self, question: OpenQuestion | None) -> Choice | None:
        """A lead's word that what is not proved is the candidate's failure. A later start takes it back."""
        last = self._last_override
        since = self.choices[self.choices.index(last) :] if last else self.choices
        wanted = self.digest, question and question.digest
        return next((each for each in reversed(since) if (each.attempt, each.counts_failure) == wanted), None)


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
