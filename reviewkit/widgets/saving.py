"""From a page's drafts to stored events. A draft's key is `cohort/candidate/kind/detail`."""

import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import get_args

from reviewkit.batch.publish import publish_soon
from reviewkit.cohort.candidates import ID_PATTERN
from reviewkit.cohort.cohort import Cohort, shown_files
from reviewkit.cohort.events import AnchorUnit, Event
from reviewkit.cohort.reviews import recording
from reviewkit.cohort.reviews.standings import Standing, standing
from reviewkit.errors import InputError
from reviewkit.files import printable
from reviewkit.widgets.screen import FormDraft, Press, ScreenAnswer, tag_of

# A recommendation can unblind, so it is saved after all that a reviewer gives.
_ORDER = ("mark", "adjudication", "comment", "finding", "note", "recommendation", "decision")
_KEY = re.compile(rf"(\w+)/({ID_PATTERN})/({'|'.join(_ORDER)})/(.*)")
_RANGE = re.compile(r"(\d{1,9})(?:\s*[-\N{EN DASH}]\s*(\d{1,9}))?")


@dataclass(frozen=True)
class Unsaved:
    """A draft, and what its key says it is."""

    key: str
    candidate: str
    kind: str
    detail: str
    draft: FormDraft

    def typed(self, name: str) -> str:
        return self.draft.values.get(name, "")


def subject_of(cohort: Cohort, candidate: str) -> str:
    return f"{tag_of(cohort.path)}/{candidate}"


def candidate_in(cohort: Cohort, press: Press) -> str:
    """Whom the page was showing, who need not be the one that the kernel has drawn since."""
    tag, _, candidate = press.subject.partition("/")
    if tag != tag_of(cohort.path) or not re.fullmatch(ID_PATTERN, candidate):
        raise InputError("The page has moved on.", "Open the candidate, and try again.")
    return candidate


def _unsaved_in(cohort: Cohort, press: Press) -> Iterator[Unsaved]:
    for key, draft in press.drafts.items():
        if (parts := _KEY.fullmatch(key)) and parts[1] == tag_of(cohort.path):
            yield Unsaved(key, parts[2], parts[3], parts[4], draft)


def still_unsaved(cohort: Cohort, press: Press, answer: ScreenAnswer) -> list[Unsaved]:
    """The page's drafts that the cohort lacks. `answer` is told of the others, however they got there."""
    left = []
    for each in _unsaved_in(cohort, press):
        if cohort.is_forgotten(each.candidate):
            answer.stored.append(each.draft.id)
        elif recording.saved_as(cohort, each.candidate, each.draft.id):
            answer.stored.append(each.draft.id)
            if not answer.message:
                answer.say(f"Saved. What you sent earlier for {each.candidate} has arrived.", "pass")
        else:
            left.append(each)
    return left


def _latest(whole: Standing, by: str, kind: str, detail: str) -> Event | None:
    """The event that saving such a form would replace."""
    if kind not in ("mark", "recommendation", "adjudication", "decision"):
        return None
    same = (each for each in reversed(whole.events) if (each.kind, each.check or "") == (kind, detail))
    return next((each for each in same if kind in ("adjudication", "decision") or each.is_by(by)), None)


def basis(whole: Standing, by: str, kind: str, detail: str = "") -> str:
    """What a form rests on: the attempt, the result if it is a decision, and the event that it replaces."""
    latest = _latest(whole, by, kind, detail)
    result = whole.digest if kind == "decision" else ""
    return " ".join([whole.candidate.digest[:16], result[:16], latest.time.isoformat() if latest else ""])


@dataclass
class Saver:
    """Saves one person's drafts. `save_finding` stores the run that a note in Try it is about."""

    cohort: Cohort
    by: str
    kinds: Collection[str]
    """What this screen may save."""
    save_finding: Callable[[str, str, recording.Saving], Event] | None = None

    def save(self, press: Press, answer: ScreenAnswer) -> bool:
        """Save the form that was pressed, or else all of the candidate's. Returns whether there was any."""
        cohort, candidate = self.cohort, candidate_in(self.cohort, press)
        whole = standing(cohort, candidate)
        wanted = [
            each
            for each in _unsaved_in(cohort, press)
            if each.candidate == candidate and each.kind in self.kinds and press.on in ("", each.key)
        ]
        # A browser keeps drafts in no order.
        rubric = {check.id: place for place, check in enumerate(cohort.packet.manifest.checks)}
        wanted.sort(key=lambda each: (_ORDER.index(each.kind), rubric.get(each.detail, 0), each.detail))
        stored = {each.key: recording.saved_as(cohort, candidate, each.draft.id) for each in wanted}
        changes = {each.key: (each, self._change(whole, each)) for each in wanted if not stored[each.key]}
        if refused := [(each, change) for each, change in changes.values() if change]:
            answer.rebased = {each.key: basis(whole, self.by, each.kind, each.detail) for each, _ in refused}
            raise InputError(
                " ".join(dict.fromkeys(change for _, change in refused)),
                "Look at it, and save again if yours still holds.",
            )
        try:
            events = [stored[each.key] or self._record(whole, each) for each in wanted]
        finally:
            if changes:
                publish_soon(cohort)
        if events:
            done = "Recorded" if events[-1].kind == "decision" else "Saved"
            answer.say(f"{done}. {candidate}: {', '.join(map(_described, events))}.", "pass")
        return bool(events)

    def take_back(self, press: Press, answer: ScreenAnswer) -> None:
        whole = standing(self.cohort, candidate_in(self.cohort, press))
        if event := self._own(whole, press.on):  # Otherwise it was taken back already.
            recording.retract(self.cohort, event, by=self.by)
            publish_soon(self.cohort)
            answer.say(f"Your {event.kind} on {whole.id} is taken back.", "pass")

    def _own(self, whole: Standing, time: str) -> Event | None:
        said = (*whole.notes, *whole.comments, *whole.findings)
        return next((each for each in said if each.time.isoformat() == time and each.is_by(self.by)), None)

    def _landed(self, each: Unsaved) -> list[Event]:
        """What is stored of this draft from before its last change."""
        found = (recording.saved_as(self.cohort, each.candidate, sent) for sent in each.draft.earlier)
        return [event for event in found if event]

    def _change(self, whole: Standing, each: Unsaved) -> str:
        """What has happened since the draft was begun that its author must see first, if anything."""
        then, now = each.draft.basis.split(" "), basis(whole, self.by, each.kind, each.detail).split(" ")
        if then[:1] != now[:1]:
            return f"Another attempt of {whole.id} counts now."
        if then[1:2] != now[1:2]:
            return f"The result of {whole.id} has changed since it was shown."
        latest = _latest(whole, self.by, each.kind, each.detail)
        if then == now or not latest or latest.time in (event.time for event in self._landed(each)):
            return ""
        if latest.is_by(self.by):
            return f"You have saved {_described(latest)} elsewhere since this was shown."
        return f"{latest.author} has recorded another {each.kind} since this was shown."

    def _rewritten(self, whole: Standing, each: Unsaved) -> datetime | None:
        """A comment that is being edited, or the start of this text if a slow save has stored that."""
        for event in reversed(self._landed(each)):
            if each.kind == "comment" or each.typed("text").strip().startswith(event.text):
                return event.time
        edited = self._own(whole, each.detail) if each.kind == "comment" else None
        return edited.time if edited else None

    def _record(self, whole: Standing, each: Unsaved) -> Event:
        cohort, candidate, by, text = self.cohort, whole.id, self.by, each.typed("text")
        saving = recording.Saving(seen=whole.candidate.digest, save_id=each.draft.id)
        if each.kind in ("note", "comment", "finding"):
            saving["retracts"] = self._rewritten(whole, each)
        match each.kind:
            case "mark":
                return recording.mark(
                    cohort, candidate, each.detail, _points(each), by=by, note=text, **saving
                )
            case "adjudication":
                return recording.adjudicate(
                    cohort, candidate, each.detail, _points(each), by=by, reason=text, **saving
                )
            case "comment":
                return self._comment(whole, each, saving)
            case "finding":
                assert self.save_finding
                return self.save_finding(candidate, text, saving)
            case "note":
                return recording.note(cohort, candidate, text, by=by, **saving)
            case "recommendation":
                return recording.recommend(cohort, candidate, _choice(each), by=by, **saving)
        return recording.decide(
            cohort, candidate, _choice(each), by=by, reason=text, seen=whole.digest, save_id=each.draft.id
        )

    def _comment(self, whole: Standing, each: Unsaved, saving: recording.Saving) -> Event:
        # Two files can be shown under one name, so the place is used for as long as it has that name.
        shown = [printable(file.name) for file in shown_files(self.cohort, whole.candidate)]
        real, name = list(self.cohort.files(whole.id, whole.candidate.digest)), each.typed("file")
        places = [index for index, other in enumerate(shown) if other == name]
        places.sort(key=lambda index: str(index) != each.typed("index"))
        typed, first, last = each.typed("range").strip(), None, None
        if numbers := _RANGE.fullmatch(typed):
            first, last = int(numbers[1]), int(numbers[2] or numbers[1])
        elif typed:
            raise InputError(f"{typed!r} is not a place in {name}.", "Write it like 12 or 12-15.")
        return recording.comment(
            self.cohort,
            whole.id,
            real[places[0]] if places else name,
            first,
            last,
            each.typed("text"),
            by=self.by,
            for_candidate=bool(each.typed("public")),
            unit=next((unit for unit in get_args(AnchorUnit) if unit == each.typed("unit")), "line"),
            **saving,
        )


def _points(each: Unsaved) -> float:
    try:
        return float(each.typed("points").replace(",", "."))
    except ValueError:
        cause = f"The points for {each.detail} are missing or unreadable."
        raise InputError(cause, "Give them, or press Clear.") from None


def _choice(each: Unsaved) -> str:
    if not each.typed("choice"):
        raise InputError(f"No {each.kind} is chosen.", "Choose advance, hold or decline.")
    return each.typed("choice")


def _described(event: Event) -> str:
    if event.check:
        return f"{'a mark' if event.kind == 'mark' else 'an adjudication'} of {event.points} on {event.check}"
    if event.choice:
        return f"the {event.kind} to {event.choice}"
    return f"a comment on {event.lines}" if event.lines else f"a {event.kind}"
