"""Recording marks, notes, recommendations and decisions. All of it works without `sealed/`."""

import math
import re
import secrets
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any, TypedDict, Unpack

from reviewkit.cohort.cohort import Cohort, CohortLike, shown_files
from reviewkit.cohort.events import CHOICES, Anchor, AnchorUnit, Event, EventKind
from reviewkit.cohort.reviews.standings import standing
from reviewkit.errors import InputError
from reviewkit.files import encodable
from reviewkit.packet.manifest import tidy_points
from reviewkit.records import now, suggest

_MOST_PAGES_OR_STEPS = 100_000


class Saving(TypedDict, total=False):
    """What a page adds to anything that it records."""

    seen: str | None
    """The digest of the attempt that was read, which must still count."""
    save_id: str
    """Recording with an id that is already stored adds nothing, so a save can be sent again."""
    retracts: datetime | None
    """The time of the author's own event that this one rewrites."""


def mark(
    cohort: CohortLike,
    candidate: str,
    check: str,
    points: float,
    *,
    by: str,
    note: str = "",
    **saving: Unpack[Saving],
) -> Event:
    """Mark a manual check. The same points with another `note` change only the reason."""
    opened = Cohort.open(cohort)
    details = _points(opened, check, points)
    own = standing(opened, candidate).last_word(by, "mark", check)
    if own and own.points == details["points"] and own.text != note:
        saving["retracts"] = own.time
    return record(opened, "mark", candidate, by, text=note, **details, **saving)


def adjudicate(
    cohort: CohortLike,
    candidate: str,
    check: str,
    points: float,
    *,
    by: str,
    reason: str,
    **saving: Unpack[Saving],
) -> Event:
    """Settle differing marks. It stands until someone gives a different mark afterwards."""
    opened = Cohort.open(cohort)
    details = _points(opened, check, points)
    marking = standing(opened, candidate).markings[check]
    if not (marking.differing or marking.adjudication):
        raise InputError(
            f"No marks on {check} differ, so there is nothing to settle.", "Give a mark instead."
        )
    return record(opened, "adjudication", candidate, by, text=required(reason, "reason"), **details, **saving)


def note(cohort: CohortLike, candidate: str, text: str, *, by: str, **saving: Unpack[Saving]) -> Event:
    """Leave a note for the team. Candidates never see it."""
    return record(Cohort.open(cohort), "note", candidate, by, text=required(text, "note"), **saving)


def recommend(
    cohort: CohortLike, candidate: str, choice: str, *, by: str, note: str = "", **saving: Unpack[Saving]
) -> Event:
    """Give a reviewer's recommendation: advance, hold or decline."""
    opened = Cohort.open(cohort)
    return record(opened, "recommendation", candidate, by, choice=_choice(choice), text=note, **saving)


def decide(
    cohort: CohortLike,
    candidate: str,
    choice: str,
    *,
    by: str,
    reason: str,
    seen: str | None = None,
    save_id: str = "",
) -> Event:
    """Record the panel's decision beside the verdict. `seen` is the `Standing.digest` that it was made on."""
    opened = Cohort.open(cohort)
    current = standing(opened, candidate)
    if current.candidate.baseline:
        raise InputError(f"{candidate} is an agent's trial.", "Decide on people only.")
    if seen not in (None, current.digest):
        raise InputError(f"The result of {candidate} has changed since it was shown.", "Look at it again.")
    details = {"choice": _choice(choice), "text": required(reason, "reason"), "result": current.digest}
    return record(opened, "decision", candidate, by, save_id=save_id, **details)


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
    **saving: Unpack[Saving],
) -> Event:
    """Comment on the lines `first` to `last` of a file or, with None, on all of it.

    With `unit`, they are the pages of a PDF or the steps of an agent's log. The comment is private to the
    team unless it is `for_candidate`.
    """
    opened = Cohort.open(cohort)
    attempt = opened.candidate(candidate)
    files = shown_files(opened, attempt)
    names, real = [each.name for each in files], list(opened.files(candidate, attempt.digest))
    if file not in names and file not in real:
        raise InputError(f"{candidate} has no file {file!r}.", suggest(file, names))
    index = (real if file in real else names).index(file)
    lines, last = (files[index].text or "").removesuffix("\n").split("\n"), last or first
    if unit == "step" and not files[index].is_log:
        raise InputError(f"{names[index]} has no steps.", "Name a file that is a coding agent's log.")
    count = len(lines) if unit == "line" else _MOST_PAGES_OR_STEPS
    if last is not None and not 1 <= (first or 0) <= last <= count:
        raise InputError(f"{names[index]} has no {unit}s {first} to {last}.", f"Choose from 1 to {count}.")
    anchor = Anchor(file=names[index], index=index, first=first, last=last, unit=unit)
    details: dict[str, Any] = {"text": required(text, "comment"), "for_candidate": for_candidate}
    return record(opened, "comment", candidate, by, lines=anchor, **details, **saving)


def retract(cohort: CohortLike, event: Event, *, by: str) -> Event:
    """Take back a note, a comment or a finding of one's own. Its file stays, and pages no longer show it."""
    if event.kind not in ("note", "comment", "finding") or not event.is_by(by):
        raise InputError("Only your own note, comment or finding can be taken back.", "Leave a note instead.")
    return record(Cohort.open(cohort), "retraction", event.candidate, by, retracts=event.time)


def record(
    cohort: Cohort,
    kind: EventKind,
    candidate: str,
    by: str,
    seen: str | None = None,
    text: str = "",
    save_id: str = "",
    **details: Any,
) -> Event:
    """Append an event. Its file's name is its own, so no lock is needed and copies never collide."""
    digest = cohort.candidate(candidate).digest
    if save_id and (stored := saved_as(cohort, candidate, save_id)):
        return stored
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
        text=encodable(text),
        **details,
    )
    save(cohort, event := cohort.redacted(event), save_id)
    return event


def save(cohort: Cohort, event: Event, save_id: str = "") -> None:
    """A save's id is its file's name, so even two kernels that race leave one event."""
    event.save(
        _path(cohort, event.candidate, save_id or f"{event.time:%Y%m%dT%H%M%S}-{secrets.token_hex(6)}")
    )


def saved_as(cohort: Cohort, candidate: str, save_id: str) -> Event | None:
    """The event that a save stored, if it has landed."""
    return Event.load_if_whole(_path(cohort, candidate, save_id))


def _path(cohort: Cohort, candidate: str, tag: str) -> Path:
    if not re.fullmatch(r"[\w-]{1,60}", tag, re.ASCII):
        raise InputError(f"{tag!r} cannot be the id of a save.", "Give up to 60 letters and digits.")
    return cohort.layout.review(candidate, tag)


def required(text: str, what: str) -> str:
    if not text.strip():
        raise InputError(f"The {what} is empty.", "Give one, so that the record says who and why.")
    return encodable(text.strip())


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
