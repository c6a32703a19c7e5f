"""What people, and a model judge, have said. One file an event, so that copies merge by copying."""

from collections.abc import Callable, Sequence
from typing import Annotated, Any, Literal

from pydantic import AwareDatetime, Field

from reviewkit.files import printable
from reviewkit.graders.findings import Evidence
from reviewkit.packet.manifest import Check, Points
from reviewkit.records import Model, Record, Since, Usage, now

EventKind = Literal[
    "mark",
    "adjudication",
    "note",
    "recommendation",
    "decision",
    "proposal",
    "comment",
    "finding",
    "retraction",
]
CHOICES = ("advance", "hold", "decline")

AnchorUnit = Literal["line", "page", "step"]


class Anchor(Model):
    """What a comment is about: a file's lines, a PDF's pages or the steps of an agent's log.

    They count from 1, and both ends are included.
    """

    file: str
    """The name as it is shown."""
    index: int = Field(ge=0)
    """The file's place in the attempt, in path order."""
    first: int | None = Field(default=None, ge=1)
    """None for a comment on the whole file."""
    last: int | None = Field(default=None, ge=1)
    unit: Annotated[AnchorUnit, Since(3)] = "line"

    def __str__(self) -> str:
        if self.first is None:
            return self.file
        if self.first == self.last:
            return f"{self.file}, {self.unit} {self.first}"
        return f"{self.file}, {self.unit}s {self.first}\N{EN DASH}{self.last}"


class Event(Record):
    """One thing that one author said about one candidate."""

    NEWEST_FORMAT = 3

    kind: Annotated[EventKind, Since(2, ("comment", "finding", "retraction"))]
    candidate: str
    author: str
    time: AwareDatetime = Field(default_factory=now)
    submission: str
    """The attempt that the author was looking at."""
    check: str | None = None
    points: Points | None = None
    out_of: Points | None = None
    text: str = ""
    choice: str | None = None
    result: str | None = None
    """For a decision: the digest of the standing that it was made on."""
    quotes: tuple[str, ...] = ()
    judge: str | None = None
    """For a proposal: the digest of the judge's pin."""
    usage: Usage | None = None
    lines: Annotated[Anchor | None, Since(2)] = None
    for_candidate: Annotated[bool, Since(2)] = False
    """Whether a comment goes into the candidate's feedback."""
    evidence: Annotated[Evidence | None, Since(2)] = None
    """For a finding: the run that a reviewer saved."""
    retracts: Annotated[AwareDatetime | None, Since(2)] = None
    """The time of the author's own note, comment or finding that this takes back or rewrites."""

    @property
    def identity(self) -> tuple[object, ...]:
        """Equal for two copies of one event, even if a name in its text was masked in only one."""
        return self.candidate, self.time, person_key(self.author), self.kind, self.check

    def masked(self, words: Callable[[str], str], quoted: Callable[[str], str]) -> "Event":
        """With `words` applied to what its author wrote, and `quoted` to everything else."""
        run = self.evidence
        if run:
            table = [[words(cell) for cell in row] for row in run.table]
            run = run.replace(title=words(run.title), text=words(run.text), table=table)
        quotes = tuple(map(quoted, self.quotes))
        return self.replace(text=words(self.text), author=quoted(self.author), quotes=quotes, evidence=run)

    def _repr_pretty_(self, printer: Any, _cycle: bool) -> None:
        """What a notebook shows when a cell has saved one."""
        printer.text(printable(f"The {self.kind} of {self.author} on {self.candidate} is saved. {self.text}"))

    def is_by(self, author: str) -> bool:
        return person_key(self.author) == person_key(author)

    def applies_to(self, check: Check, digest: str) -> bool:
        """False for a stale mark: one on another attempt, or given when the check was worth other points."""
        return (self.check, self.submission) == (check.id, digest) and self.out_of in (None, check.points)


class Receipt(Record):
    """Says that someone was forgotten, and not who."""

    id_hash: str
    time: AwareDatetime = Field(default_factory=now)


def person_key(name: str) -> str:
    return " ".join(name.casefold().split())


def latest_by_author(events: Sequence[Event]) -> list[Event]:
    """Each author's last word. `events` are in time order."""
    return list({person_key(event.author): event for event in events}.values())
