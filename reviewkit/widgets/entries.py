"""The things that a form can save. Each holds only what is not saved yet, and is emptied once it is."""

import re
from abc import ABC, abstractmethod
from dataclasses import dataclass, field

import ipywidgets as w

from reviewkit.cohort.cohort import Cohort
from reviewkit.cohort.events import CHOICES
from reviewkit.cohort.reviews import recording
from reviewkit.cohort.reviews.standings import Standing
from reviewkit.cohort.showing import shown_files
from reviewkit.errors import InputError
from reviewkit.files import printable
from reviewkit.packet.manifest import Check
from reviewkit.widgets.controls import Status, box, markup, text_box
from reviewkit.widgets.memory import Memory, key_of

_PLACE = re.compile(r"(?:(?P<file>.+):\s*)?(?P<first>\d{1,9})(?:\s*[-\N{EN DASH}]\s*(?P<last>\d{1,9}))?")


@dataclass
class Sheet:
    """What the entries of one form share."""

    cohort: Cohort
    standing: Standing
    """As it was last shown, but with everyone's reviews, so it is never itself displayed."""
    memory: Memory
    status: Status = field(default_factory=Status)

    @property
    def attempt(self) -> str:
        return self.standing.candidate.digest


def drafted(cohort: Cohort, memory: Memory) -> set[str]:
    """The candidates for whom something is filled in and not saved."""
    return {key.split("/")[2] for key in memory.keys(key_of(cohort.path, "draft", ""))}


class Entry(ABC):
    widget: w.Widget

    def __init__(self, sheet: Sheet, name: str) -> None:
        self.sheet, self._name, self.about = sheet, name, markup()
        self._controls: list[w.Widget] = []

    def _kept(self, control: w.Widget, drawer: str = "draft") -> w.Widget:
        """Only what is kept under `draft` makes the entry count as filled in."""
        sheet = self.sheet
        key = key_of(sheet.cohort.path, drawer, sheet.standing.id, self._name, str(len(self._controls)))
        self._controls.append(sheet.memory.keep(key, control))
        return control

    def _clear_button(self, *controls: w.Widget) -> w.Button:
        button = self.sheet.status.button("Clear", lambda: self.sheet.memory.clear(*controls))
        return button.add_class("rk-clear")

    @property
    def filled(self) -> bool:
        key = key_of(self.sheet.cohort.path, "draft", self.sheet.standing.id, self._name, "")
        return bool(self.sheet.memory.keys(key))

    def save(self, by: str) -> None:
        self._record(by)
        self.sheet.memory.clear(*self._controls)

    @abstractmethod
    def _record(self, by: str) -> None: ...


class _Points(Entry):
    """Points on a check's described scale, or typed if it has none, and the reason for them."""

    def __init__(self, sheet: Sheet, name: str, check: Check, why: str) -> None:
        super().__init__(sheet, f"{name}-{check.id}")
        scale = [(f"{points:g} · {meaning}", str(points)) for points, meaning in sorted(check.scale.items())]
        typed = f"Points, from 0 to {check.points}"
        self.check = check
        self._points = self._kept(w.RadioButtons(options=scale, value=None) if scale else text_box(typed))
        self._why = self._kept(text_box(why))
        reason = box("reason", self._why, *([self._clear_button(self._points)] if scale else []))
        self.widget = box("stack choice", self.about, self._points, reason)

    def _read(self) -> float:
        try:
            return float(self._points.value.replace(",", "."))
        except (AttributeError, ValueError):
            step = f"Give a number from 0 to {self.check.points}."
            raise InputError(f"The points for {self.check.id} are missing or unreadable.", step) from None


class Mark(_Points):
    def __init__(self, sheet: Sheet, check: Check) -> None:
        super().__init__(sheet, "mark", check, "Why (optional)")
        self._points.add_class("rk-mark")

    def _record(self, by: str) -> None:
        sheet, note = self.sheet, self._why.value
        recording.mark(
            sheet.cohort, sheet.standing.id, self.check.id, self._read(), by=by, note=note, seen=sheet.attempt
        )


class Adjudication(_Points):
    def __init__(self, sheet: Sheet, check: Check) -> None:
        super().__init__(sheet, "adjudication", check, "Why this settles it")
        self.widget.add_class("rk-dispute")

    def _record(self, by: str) -> None:
        sheet, shown = self.sheet, self.sheet.standing
        details = {"by": by, "reason": self._why.value, "seen": sheet.attempt}
        recording.adjudicate(sheet.cohort, shown.id, self.check.id, self._read(), **details, after=shown)


class Note(Entry):
    def __init__(self, sheet: Sheet) -> None:
        super().__init__(sheet, "note")
        self._text = self._kept(text_box("A note for the team", rows=3))
        self.widget = box("stack", self.about, self._text)

    def _record(self, by: str) -> None:
        sheet = self.sheet
        recording.note(sheet.cohort, sheet.standing.id, self._text.value, by=by, seen=sheet.attempt)


class _Choice(Entry):
    def __init__(self, sheet: Sheet, name: str) -> None:
        super().__init__(sheet, name)
        options = [(choice.capitalize(), choice) for choice in CHOICES]
        self._choice = self._kept(w.ToggleButtons(options=options, value=None))
        row = box("reason", self._choice, self._clear_button(self._choice))
        self.widget = box("stack choice", self.about, row)


class Recommendation(_Choice):
    def __init__(self, sheet: Sheet) -> None:
        super().__init__(sheet, "recommendation")
        self._choice.add_class("rk-mark")

    def _record(self, by: str) -> None:
        sheet = self.sheet
        recording.recommend(sheet.cohort, sheet.standing.id, self._choice.value, by=by, seen=sheet.attempt)


class Decision(_Choice):
    def __init__(self, sheet: Sheet) -> None:
        super().__init__(sheet, "decision")
        self._reason = self._kept(text_box("Why", rows=3))
        self.widget.children += (self._reason,)

    def _record(self, by: str) -> None:
        if self._choice.value is None:
            raise InputError("No decision is chosen.", "Choose advance, hold or decline.")
        shown = self.sheet.standing
        details = {"by": by, "reason": self._reason.value, "seen": shown.digest}
        recording.decide(self.sheet.cohort, shown.id, self._choice.value, **details, after=shown)


class Comment(Entry):
    """`file` is the one on show, which is meant unless the place names another."""

    def __init__(self, sheet: Sheet) -> None:
        super().__init__(sheet, "comment")
        self.file = ""
        self._text = self._kept(text_box("A comment on these lines", rows=2))
        self._place = self._kept(text_box("Lines, such as 12-15"), "detail").add_class("rk-where")
        public = w.Checkbox(description="Include in the candidate's feedback", indent=False)
        self._public = self._kept(public, "detail")
        self.widget = box("stack", box("row", self._place, self._public), self._text)

    def _record(self, by: str) -> None:
        sheet, typed = self.sheet, self._place.value.strip()
        names = {
            printable(each.name): each.name for each in shown_files(sheet.cohort, sheet.standing.candidate)
        }
        if typed in names or not typed:
            file, first, last = typed or self.file, None, None
        elif place := _PLACE.fullmatch(typed):
            file, first = place["file"] or self.file, int(place["first"])
            last = int(place["last"] or first)
        else:
            raise InputError(f"{typed!r} is not a place.", "Click a line's number, or write 12 or 12-15.")
        recording.comment(
            sheet.cohort,
            sheet.standing.id,
            names.get(file, file),
            first,
            last,
            self._text.value,
            by=by,
            for_candidate=self._public.value,
            seen=sheet.attempt,
        )
