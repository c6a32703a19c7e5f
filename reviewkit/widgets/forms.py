"""Forms. Each belongs to one candidate for life, so what is typed into it cannot reach another."""

import ipywidgets as w

from reviewkit.cohort import reviews
from reviewkit.cohort.cohort import Cohort
from reviewkit.cohort.events import CHOICES, Event
from reviewkit.cohort.standings import Standing
from reviewkit.errors import InputError
from reviewkit.packet.manifest import Check
from reviewkit.reports.rendering import render
from reviewkit.widgets.controls import Action, Status, box, html, text_box


def last_word(standing: Standing, reviewer: str, kind: str, check: Check | None = None) -> Event | None:
    """A reviewer's latest event of a kind, unless it is stale."""
    digest = standing.candidate.digest
    own = (event for event in reversed(standing.events) if event.kind == kind and event.is_by(reviewer))
    current = (
        each for each in own if (each.applies_to(check, digest) if check else each.submission == digest)
    )
    return next(current, None)


def _choices() -> w.ToggleButtons:
    return w.ToggleButtons(options=[(choice.capitalize(), choice) for choice in CHOICES], value=None)


class _Points:
    """Points on a check's described scale, or typed if it has none, and the reason for them."""

    def __init__(self, check: Check, why: str) -> None:
        self.check, self.why = check, text_box(why)
        scale = [(f"{points:g} · {meaning}", str(points)) for points, meaning in sorted(check.scale.items())]
        typed = f"Points, from 0 to {check.points}"
        self.control = w.RadioButtons(options=scale, value=None) if scale else text_box(typed)
        self.widget = box("stack", self.control, self.why)

    @property
    def filled(self) -> bool:
        return bool(self.control.value or self.why.value.strip())

    def read(self) -> float:
        try:
            return float(self.control.value)
        except (TypeError, ValueError):
            step = f"Give a number from 0 to {self.check.points}."
            raise InputError(f"The points for {self.check.id} are missing or unreadable.", step) from None

    def clear(self) -> None:
        self.control.value, self.why.value = None if self.check.scale else "", ""


class _Form:
    """What every form has: the standing last shown, a message, and a way to settle each dispute."""

    def __init__(self, cohort: Cohort, standing: Standing, author: w.Text, saved: Action) -> None:
        self.cohort, self.standing, self.author, self.saved = cohort, standing, author, saved
        self.status, self.widget = Status(), box("form")
        self._disputes: dict[str, w.Box] = {}

    def disputes(self) -> list[w.Widget]:
        shown = []
        for line in self.standing.checks:
            if line.marking and line.marking.disputed:
                if line.check.id not in self._disputes:
                    self._disputes[line.check.id] = self._dispute(line.check)
                shown.append(self._disputes[line.check.id])
                shown[-1].children[0].value = render("widgets.dispute", line)
        return shown

    def _dispute(self, check: Check) -> w.Box:
        points = _Points(check, "Why this settles it")

        def settle() -> None:
            by, reason, seen = self.author.value, points.why.value, self.standing.candidate.digest
            reviews.adjudicate(
                self.cohort, self.standing.id, check.id, points.read(), by=by, reason=reason, seen=seen
            )
            points.clear()
            self.saved()
            self.status.say(f"Adjudicated {check.id}.", "pass")

        return box("dispute", w.HTML(), points.widget, self.status.button("Adjudicate", settle))


class ReviewForm(_Form):
    """Marks, a note and a recommendation. The controls hold only what is not saved yet."""

    def __init__(self, cohort: Cohort, standing: Standing, author: w.Text, saved: Action) -> None:
        super().__init__(cohort, standing, author, saved)
        self.onward: Action = lambda: None
        self._marks: dict[str, tuple[w.HTML, _Points]] = {}
        self._note, self._choice = text_box("A note for the team", rows=3), _choices()
        self._title, self._questions, self._recommended = w.HTML(), w.HTML(), w.HTML()
        save = self.status.button("Save", self._save)
        self._buttons = box("row", self.status.button("Save and next", self._save_and_go, "primary"), save)

    @property
    def unsaved(self) -> bool:
        marked = any(points.filled for _, points in self._marks.values())
        return marked or bool(self._note.value.strip() or self._choice.value)

    def show(self, cohort: Cohort, standing: Standing) -> None:
        if self.unsaved and standing.candidate.digest != self.standing.candidate.digest:
            self.status.say("Another attempt counts now. Read it before you save this.", "warn")
        self.cohort, self.standing = cohort, standing
        reviewer, marks = self.author.value, []
        for line in (line for line in standing.checks if line.marking):
            check = line.check
            if check.id not in self._marks or self._marks[check.id][1].check != check:
                self._marks[check.id] = w.HTML(), _Points(check, "Why (optional)")
            about, points = self._marks[check.id]
            own = last_word(standing, reviewer, "mark", check)
            about.value = render("widgets.marking", cohort, line, own, reviewer)
            marks += [about, points.widget]
        self._title.value = render("widgets.form_title", "Your review of", standing)
        self._questions.value = render("widgets.questions", cohort.packet.manifest, standing, reviewer)
        self._recommended.value = render(
            "widgets.recommended", last_word(standing, reviewer, "recommendation")
        )
        rest = [self._questions, self._note, self._recommended, self._choice, self.status.widget]
        self.widget.children = [self._title, *marks, *self.disputes(), *rest, self._buttons]

    def _save(self) -> None:
        if not self.unsaved:
            raise InputError("There is nothing new to save.", "Give a mark, a note or a recommendation.")
        cohort, candidate = self.cohort, self.standing.id
        by, seen = self.author.value, self.standing.candidate.digest
        marks = [(points, points.read()) for _, points in self._marks.values() if points.filled]
        try:
            # Each part is cleared once it is on disk, so trying again neither loses nor repeats any.
            for points, given in marks:
                reviews.mark(
                    cohort, candidate, points.check.id, given, by=by, note=points.why.value, seen=seen
                )
                points.clear()
            if self._note.value.strip():
                reviews.note(cohort, candidate, self._note.value, by=by, seen=seen)
                self._note.value = ""
            if self._choice.value:
                reviews.recommend(cohort, candidate, self._choice.value, by=by, seen=seen)
                self._choice.value = None
        finally:
            self.saved()
        self.status.say("Saved.", "pass")

    def _save_and_go(self) -> None:
        if self.unsaved:
            self._save()
        self.onward()
        self.status.say("")


class DecisionForm(_Form):
    """The panel's decision, on the result that is shown beside it."""

    def __init__(self, cohort: Cohort, standing: Standing, author: w.Text, saved: Action) -> None:
        super().__init__(cohort, standing, author, saved)
        self._title, self._choice, self._reason = w.HTML(), _choices(), text_box("Why", rows=3)
        self._who = box("field", html("label", "Decided by"), author)
        self._button = box("row", self.status.button("Record decision", self._decide, "primary"))

    def show(self, standing: Standing) -> None:
        self.standing = standing
        self._title.value = render("widgets.decision", standing)
        controls = [self._choice, self._reason, self._who, self._button]
        self.widget.children = [self._title, *controls, self.status.widget, *self.disputes()]

    def _decide(self) -> None:
        if self._choice.value is None:
            raise InputError("No decision is chosen.", "Choose advance, hold or decline.")
        by, reason, seen = self.author.value, self._reason.value, self.standing.digest
        try:
            reviews.decide(self.cohort, self.standing.id, self._choice.value, by=by, reason=reason, seen=seen)
            self._choice.value, self._reason.value = None, ""
        finally:
            if not self.cohort.is_forgotten(self.standing.id):  # Otherwise stay, to show the refusal.
                self.saved()  # If the result has changed, this shows the new one.
        self.status.say("Recorded.", "pass")
