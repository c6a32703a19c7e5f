"""Recording marks, notes, recommendations and decisions. All of it works without `sealed/`."""

import math
import secrets
from datetime import timedelta
from typing import Any

from reviewkit.cohort.cohort import Cohort, CohortLike
from reviewkit.cohort.events import CHOICES, Anchor, AnchorUnit, Event, EventKind
from reviewkit.cohort.reviews.standings import Standing, standing
from reviewkit.cohort.showing import shown_files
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
    after: Standing | None = None,
) -> Event:
    """Settle differing marks. It stands until someone gives a different mark afterwards.

    `after` is the standing that its author was shown. An adjudication that it lacks refuses this one.
    """
    opened = Cohort.open(cohort)
    details = _points(opened, check, points)
    current = standing(opened, candidate)
    _refuse_unseen(current, after, "adjudication", check)
    marking = current.markings[check]
    if not (marking.differing or marking.adjudication):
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
    cohort: CohortLike,
    candidate: str,
    choice: str,
    *,
    by: str,
    reason: str,
    seen: str | None = None,
    after: Standing | None = None,
) -> Event:
    """Record the panel's decision beside the verdict. `seen` is the `Standing.digest` that it was made on.

    `after` is the standing that its author was shown. A decision that it lacks refuses this one.
    """
    opened = Cohort.open(cohort)
    current = standing(opened, candidate)
    if current.candidate.baseline:
        raise InputError(f"{candidate} is an agent's trial.", "Decide on people only.")
    if seen not in (None, current.digest):
        raise InputError(f"The result of {candidate} has changed since it was shown.", "Look at it again.")
    _refuse_unseen(current, after, "decision", None)
    details = {"choice": _choice(choice), "text": required(reason, "reason"), "result": current.digest}
    return record(opened, "decision", candidate, by, None, **details)


def _refuse_unseen(current: Standing, shown: Standing | None, kind: EventKind, check: str | None) -> None:
    newest = next(
        (each for each in reversed(current.events) if (each.kind, each.check) == (kind, check)), None
    )
    if shown and newest and all(each.identity != newest.identity for each in shown.events):
        raise InputError(
            f"{newest.author} has recorded another {kind} since this was shown.",
            "Read it, and record yours again if it should replace theirs.",
        )


def comment(
    cohort: CohortLike,
    candidate: str,
    file: str,
    first: int | None,
    last: int | None,
    text: str,
    *,
    by: str,
    for_candidate: bool = False,
    unit: AnchorUnit = "line",
    seen: str | None = None,
) -> Event:
    """Comment on the lines `first` to `last` of a file or, with None, on all of it.

    The comment is private to the team unless it is `for_candidate`.
    """
    opened = Cohort.open(cohort)
    attempt = opened.candidate(candidate)
    files = shown_files(opened, attempt)
    names, real = [each.name for each in files], list(opened.files(candidate, attempt.digest))
    if file not in names and file not in real:
        raise InputError(f"{candidate} has no file {file!r}.", suggest(file, names))
    index = (names if file in names else real).index(file)
    count, last = len((files[index].text or "").removesuffix("\n").split("\n")), last or first
    if unit != "line":
        count = 100_000
    if last is not None and not 1 <= (first or 0) <= last <= count:
        raise InputError(f"{names[index]} has no lines {first} to {last}.", f"Choose from 1 to {count}.")
    lines = Anchor(file=names[index], index=index, first=first, last=last, unit=unit)
    details: dict[str, Any] = {
        "text": required(text, "comment"),
        "lines": lines,
        "for_candidate": for_candidate,
    }
    return record(opened, "comment", candidate, by, seen, **details)


def retract(cohort: CohortLike, event: Event, *, by: str) -> Event:
    """Take back a comment or a finding of one's own. Its file stays, and pages no longer show it."""
    if event.kind not in ("comment", "finding") or not event.is_by(by):
        raise InputError("Only your own comment or finding can be taken back.", "Leave a note instead.")
    return record(Cohort.open(cohort), "retraction", event.candidate, by, None, retracts=event.time)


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
        author=required(by, "name"),
        time=max([now(), *earlier]),
        submission=digest,
        text=to_bytes(text).decode(),
        **details,
    ).masked(cohort.redactor("panel").redact, cohort.redactor("team").redact)
    save(cohort, event)
    return event


def save(cohort: Cohort, event: Event) -> None:
    event.save(cohort.layout.review(event.candidate, f"{event.time:%Y%m%dT%H%M%S}-{secrets.token_hex(6)}"))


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
