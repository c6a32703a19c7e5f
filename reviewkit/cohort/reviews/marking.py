"""From several reviewers' marks to the points of one manual check."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from reviewkit.cohort.events import Event, latest_by_author
from reviewkit.packet.manifest import Check, tidy_points


@dataclass(frozen=True)
class Marking:
    """Where a manual check stands."""

    marks: list[Event]
    """Each reviewer's latest, on the attempt that counts."""
    stale: list[Event]
    adjudication: Event | None
    proposal: Event | None
    needed: int
    median_applies: bool = False
    """Whether the cohort takes the median, and the marks are close enough for that."""

    @classmethod
    def of(
        cls,
        check: Check,
        events: Sequence[Event],
        digest: str,
        needed: int,
        judge: str | None,
        median: bool = False,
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
        # A mark that only rewrites its reason is no new opinion.
        given = latest_by_author([event for event in current if event.kind == "mark" and not event.retracts])
        if ruling and any(mark.time > ruling.time and mark.points != ruling.points for mark in given):
            ruling = None
        proposals = [event for event in current if event.kind == "proposal" and event.judge == judge]
        close = median and _within_a_step(check, [mark.points or 0 for mark in marks])
        return cls(marks, stale, ruling, proposals[-1] if proposals else None, needed, close)

    @property
    def differing(self) -> bool:
        return len({mark.points for mark in self.marks}) > 1

    @property
    def disputed(self) -> bool:
        """Whether someone must adjudicate."""
        return self.differing and self.adjudication is None and not self.median_applies

    @property
    def by_rule(self) -> bool:
        """Whether the points are the median of marks that differ."""
        return self.differing and self.adjudication is None and self.points is not None

    @property
    def points(self) -> float | None:
        """The points that count, or None while the check is pending."""
        if self.adjudication:
            return self.adjudication.points
        if len(self.marks) < self.needed or self.disputed:
            return None
        return tidy_points(statistics.median(mark.points or 0 for mark in self.marks))

    @property
    def summary(self) -> str:
        if self.adjudication:
            return f"Adjudicated by {self.adjudication.author}."
        if self.disputed:
            return "Reviewers disagree, so someone must adjudicate."
        if self.by_rule:
            given = ", ".join(f"{mark.points} from {mark.author}" for mark in self.marks)
            return f"The median, by this cohort's rule, of {given}."
        if self.points is not None:
            return f"Marked by {', '.join(mark.author for mark in self.marks)}."
        if self.marks:
            return f"Has {len(self.marks)} of the {self.needed} marks that it needs."
        return "Its marks are stale, so it waits for a reviewer." if self.stale else "Waits for a reviewer."


def _within_a_step(check: Check, points: Sequence[float]) -> bool:
    """A step goes from one level of the check's scale to the next. Without a scale, it is one point."""
    lowest, highest = min(points, default=0), max(points, default=0)
    if len(check.scale) > 1:
        return not any(lowest < level < highest for level in check.scale)
    return tidy_points(highest - lowest) <= 1
