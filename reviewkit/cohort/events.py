"""What people, and a model judge, have said. One file an event, so that copies merge by copying."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from pydantic import AwareDatetime, Field

from reviewkit.packet.manifest import Check, Points
from reviewkit.records import Record, Usage, now

EventKind = Literal["mark", "adjudication", "note", "recommendation", "decision", "proposal"]
CHOICES = ("advance", "hold", "decline")


class Event(Record):
    kind: EventKind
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

    def is_by(self, author: str) -> bool:
        return person_key(self.author) == person_key(author)

    def applies_to(self, check: Check, digest: str) -> bool:
        """A corrected packet may have changed what the check is worth, and so what an old mark means."""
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


@dataclass(frozen=True)
class Marking:
    """Where a manual check stands."""

    marks: list[Event]
    """Each reviewer's latest, on the attempt that counts."""
    stale: list[Event]
    adjudication: Event | None
    proposal: Event | None
    needed: int

    @classmethod
    def of(
        cls, check: Check, events: Sequence[Event], digest: str, needed: int, judge: str | None
    ) -> "Marking":
        own = [event for event in events if event.check == check.id]
        current = [event for event in own if event.applies_to(check, digest)]
        marks = latest_by_author([event for event in current if event.kind == "mark"])
        stale = [
            event
            for event in latest_by_author([event for event in own if event.kind == "mark"])
            if not any(mark.is_by(event.author) for mark in marks)
        ]
        ruling = next((event for event in reversed(current) if event.kind == "adjudication"), None)
        if ruling and any(mark.time > ruling.time and mark.points != ruling.points for mark in marks):
            ruling = None
        proposals = [event for event in current if event.kind == "proposal" and event.judge == judge]
        return cls(marks, stale, ruling, proposals[-1] if proposals else None, needed)

    @property
    def disputed(self) -> bool:
        return self.adjudication is None and len({mark.points for mark in self.marks}) > 1

    @property
    def points(self) -> float | None:
        """The points that count, or None while the check is pending. Marks are never averaged."""
        if self.adjudication:
            return self.adjudication.points
        return self.marks[0].points if len(self.marks) >= self.needed and not self.disputed else None

    @property
    def summary(self) -> str:
        if self.adjudication:
            return f"Adjudicated by {self.adjudication.author}."
        if self.disputed:
            return "Reviewers disagree, so someone must adjudicate."
        if self.points is not None:
            return f"Marked by {', '.join(mark.author for mark in self.marks)}."
        if self.marks:
            return f"Has {len(self.marks)} of the {self.needed} marks that it needs."
        return "Its marks are stale, so it waits for a reviewer." if self.stale else "Waits for a reviewer."
