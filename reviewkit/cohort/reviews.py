"""Recording marks, notes, recommendations and decisions. All of it works without `sealed/`."""

import math
import secrets
from datetime import timedelta
from typing import Any

from reviewkit.cohort.cohort import Cohort, CohortLike
from reviewkit.cohort.events import CHOICES, Event, EventKind
from reviewkit.cohort.standings import marking_of, standing
from reviewkit.errors import InputError
from reviewkit.files import to_bytes
from reviewkit.packet.manifest import tidy_points
from reviewkit.records import now, suggest


def mark(
    cohort: CohortLike,
    candidate: str,
    check: str,
    points: float,
    *,
    by: str,
    note: str = "",
    seen: str | None = None,
) -> Event:
    """Mark a manual check. `seen` is the digest of the attempt that was read, which must still count."""
    opened = Cohort.open(cohort)
    return record(opened, "mark", candidate, by, seen, text=note, **_points(opened, check, points))


def adjudicate(
    cohort: CohortLike,
    candidate: str,
    check: str,
    points: float,
    *,
    by: str,
    reason: str,
    seen: str | None = None,
) -> Event:
    """Settle differing marks. It stands until someone gives a different mark afterwards."""
    opened = Cohort.open(cohort)
    details = _points(opened, check, points)
    current = standing(opened, candidate)
    (manual,) = (each for each in opened.packet.manifest.checks if each.id == check)
    marking = marking_of(opened, manual, current.candidate, current.events)
    if not (marking.disputed or marking.adjudication):
        raise InputError(
            f"No marks on {check} differ, so there is nothing to settle.", "Give a mark instead."
        )
    return record(opened, "adjudication", candidate, by, seen, text=required(reason, "reason"), **details)


def note(cohort: CohortLike, candidate: str, text: str, *, by: str, seen: str | None = None) -> Event:
    """Leave a note for the team. Candidates never see it."""
    return record(Cohort.open(cohort), "note", candidate, by, seen, text=required(text, "note"))


def recommend(
    cohort: CohortLike, candidate: str, choice: str, *, by: str, note: str = "", seen: str | None = None
) -> Event:
    """Give a reviewer's recommendation: advance, hold or decline."""
    return record(
        Cohort.open(cohort), "recommendation", candidate, by, seen, choice=_choice(choice), text=note
    )


def decide(
    cohort: CohortLike, candidate: str, choice: str, *, by: str, reason: str, seen: str | None = None
) -> Event:
    """Record the panel's decision beside the verdict. `seen` is the `Standing.digest` that it was made on."""
    opened = Cohort.open(cohort)
    current = standing(opened, candidate)
    if current.candidate.baseline:
        raise InputError(f"{candidate} is an agent's trial.", "Decide on people only.")
    if seen not in (None, current.digest):
        raise InputError(f"The result of {candidate} has changed since it was shown.", "Look at it again.")
    details = {"choice": _choice(choice), "text": required(reason, "reason"), "result": current.digest}
    return record(opened, "decision", candidate, by, None, **details)


def record(
    cohort: Cohort, kind: EventKind, candidate: str, by: str, seen: str | None, text: str = "", **details: Any
) -> Event:
    """Append an event. Its file's name is its own, so no lock is needed and copies never collide."""
    digest = cohort.candidate(candidate).digest
    if seen not in (None, digest):
        raise InputError(f"Another attempt of {candidate} counts now.", "Read that one, and try again.")
    # Later than everything that its author could have seen, even if this machine's clock is behind.
    earlier = (
        each.time + timedelta(microseconds=1) for each in cohort.events(candidate) if isinstance(each, Event)
    )
    event = Event(
        kind=kind,
        candidate=candidate,
        author=cohort.masked(required(by, "name")),
        time=max([now(), *earlier]),
        submission=digest,
        text=cohort.blind(to_bytes(text).decode()),
        **details,
    )
    event.save(
        cohort.path / "reviews" / f"{candidate}-{event.time:%Y%m%dT%H%M%S}-{secrets.token_hex(6)}.json"
    )
    return event


def required(text: str, what: str) -> str:
    if not text.strip():
        raise InputError(f"The {what} is empty.", "Give one, so that the record says who and why.")
    return to_bytes(text.strip()).decode()


def _choice(choice: str) -> str:
    if choice not in CHOICES:
        raise InputError(f"{choice!r} is not a choice.", suggest(choice, CHOICES))
    return choice


def _points(cohort: Cohort, check: str, points: float) -> dict[str, Any]:
    checks = {each.id: each for each in cohort.packet.manifest.checks}
    manual = [each.id for each in checks.values() if each.manual]
    instead = suggest(check, manual) if manual else "This packet has no manual check; leave a note instead."
    if check not in checks:
        raise InputError(f"The packet has no check {check!r}.", instead)
    if not checks[check].manual:
        raise InputError(
            f"{check} is {'a gate' if checks[check].gate else 'automatic'}, and takes no mark.", instead
        )
    if not (math.isfinite(points) and 0 <= points <= checks[check].points):
        raise InputError(
            f"{points:g} is out of range for {check}.", f"Give from 0 to {checks[check].points} points."
        )
    return {"check": check, "points": tidy_points(points), "out_of": checks[check].points}
