"""Forms. Each belongs to one candidate for life, so what is typed into it cannot reach another."""

import functools
from collections.abc import Callable, Sequence
from typing import TypeVar

import ipywidgets as w

from reviewkit.cohort.cohort import Cohort
from reviewkit.cohort.events import Event
from reviewkit.cohort.reviews import recording
from reviewkit.cohort.reviews.standings import Standing
from reviewkit.errors import InputError
from reviewkit.packet.manifest import Check
from reviewkit.reports.rendering import render
from reviewkit.widgets.controls import Action, Status, box, markup
from reviewkit.widgets.entries import (
    Adjudication,
    Comment,
    Decision,
    Entry,
    Mark,
    Note,
    Recommendation,
    Sheet,
    drafted,
)
from reviewkit.widgets.memory import Memory, key_of

E = TypeVar("E", Mark, Adjudication)


class Form:
    """What every form has: a way to settle each dispute, and one to comment on lines."""

    def __init__(
        self, cohort: Cohort, standing: Standing, memory: Memory, author: Callable[[], str], saved: Action
    ) -> None:
        self.sheet, self.author, self.saved = Sheet(cohort, standing, memory), author, saved
        self.status, self.widget = self.sheet.status, box("form saving")
        self._title, self._dispute_list = markup(), box("stack")
        self._disputes: dict[str, Adjudication] = {}
        self._last_said = ""

    @functools.cached_property
    def comment(self) -> Comment:
        """It is shown under the source, and so has a button and a message of its own."""
        entry, status = Comment(self.sheet), Status()
        button = status.saving_button("Save comment", lambda: self._save([entry], status, "Saved."))
        entry.widget = box("stack comment saving", entry.widget, box("row", button), status.widget)
        return entry

    def take_back(self, event: Event, status: Status) -> list[w.Button]:
        """A button that retracts a comment or a finding, for its author alone."""

        def retract() -> None:
            recording.retract(self.sheet.cohort, event, by=self.author())
            self.saved()

        return [status.button("Take back", retract)] if event.is_by(self.author()) else []

    def _show(self, shown: Standing, whole: Standing) -> None:
        """`shown` may lack other people's reviews, which `whole` has."""
        sheet = self.sheet
        key = key_of(sheet.cohort.path, "detail", whole.id, "attempt")
        has_draft = whole.id in drafted(sheet.cohort, sheet.memory)
        if has_draft and sheet.memory.get(key) not in ("", whole.candidate.digest):
            self.status.say("Another attempt counts now. Read it before you save this.", "warn")
        sheet.memory.put(key, whole.candidate.digest)
        sheet.standing = whole
        widgets = []
        for check in (check for check in sheet.cohort.packet.manifest.checks if check.manual):
            drafts = sheet.memory.keys(
                key_of(sheet.cohort.path, "draft", whole.id, f"adjudication-{check.id}/")
            )
            if whole.markings[check.id].disputed or drafts:
                entry = self._entry_for(check, self._disputes, self._new_dispute)
                entry.about.value = render("widgets.dispute", check, shown, whole.markings[check.id].disputed)
                widgets.append(entry.widget)
        self._dispute_list.children = widgets

    @staticmethod
    def _entry_for(check: Check, made: dict[str, E], make: Callable[[Check], E]) -> E:
        if check.id not in made or made[check.id].check != check:
            made[check.id] = make(check)
        return made[check.id]

    def _new_dispute(self, check: Check) -> Adjudication:
        entry = Adjudication(self.sheet, check)
        settle = functools.partial(self._save, [entry], self.status, f"Adjudicated {check.id}.")
        entry.widget.children += (self.status.saving_button("Adjudicate", settle),)
        return entry

    def _save(self, entries: Sequence[Entry], status: Status, done: str) -> None:
        """Each entry is emptied once it is on disk, so trying again neither loses nor repeats any."""
        filled = [entry for entry in entries if entry.filled]
        if not filled and self._last_said != done:  # Otherwise this is the second half of a double click.
            raise InputError("There is nothing new to save.", "Fill something in first.")
        self._last_said = ""
        try:
            for entry in filled:
                entry.save(self.author())
        finally:
            if not self.sheet.cohort.is_forgotten(self.sheet.standing.id):  # Otherwise stay, to show why.
                self.saved()  # After a refusal, this shows what has changed.
        self._last_said = done
        status.say(done, "pass")


class ReviewForm(Form):
    """Marks, a note and a recommendation. `onward` goes to the next candidate."""

    def __init__(
        self, cohort: Cohort, standing: Standing, memory: Memory, reviewer: str, saved: Action, onward: Action
    ) -> None:
        super().__init__(cohort, standing, memory, lambda: reviewer, saved)
        self._onward, self._mark_list = onward, box("stack")
        self._marks: dict[str, Mark] = {}
        self._note, self._recommendation = Note(self.sheet), Recommendation(self.sheet)
        buttons = box(
            "row",
            self.status.saving_button("Save and next", self._save_and_go, "primary", "control-enter"),
            self.status.saving_button("Save", self._save_all, key="control-s"),
        )
        entries = [self._mark_list, self._dispute_list, self._note.widget, self._recommendation.widget]
        self.widget.children = [self._title, *entries, buttons, self.status.widget]

    def show(self, shown: Standing, whole: Standing) -> None:
        self._show(shown, whole)
        cohort, reviewer, marks = self.sheet.cohort, self.author(), []
        for line in (line for line in shown.checks if line.marking):
            marks.append(self._entry_for(line.check, self._marks, functools.partial(Mark, self.sheet)))
            own = shown.last_word(reviewer, "mark", line.check.id)
            marks[-1].about.value = render("widgets.marking", cohort, line, own, reviewer)
        self._mark_list.children = [mark.widget for mark in marks]
        self._title.value = render("widgets.form_title", "Your review of", shown)
        self._note.about.value = render("widgets.questions", cohort.packet.manifest, shown, reviewer)
        own = shown.last_word(reviewer, "recommendation")
        self._recommendation.about.value = render("widgets.recommended", own)

    def _entries(self) -> list[Entry]:
        """The recommendation is last, since it can unblind, and nothing before it may have failed."""
        marks = [mark for mark in self._marks.values() if mark.widget in self._mark_list.children]
        return [*marks, *self._disputes.values(), self.comment, self._note, self._recommendation]

    def _save_all(self) -> None:
        self._save(self._entries(), self.status, "Saved.")

    def _save_and_go(self) -> None:
        if any(entry.filled for entry in self._entries()):
            self._save_all()
        self._onward()
        self.status.say("")


class DecisionForm(Form):
    """The panel's decision, on the result that is shown beside it. `who` shows or asks for the author."""

    def __init__(
        self,
        cohort: Cohort,
        standing: Standing,
        memory: Memory,
        author: Callable[[], str],
        saved: Action,
        who: w.Widget,
    ) -> None:
        super().__init__(cohort, standing, memory, author, saved)
        self._decision = Decision(self.sheet)
        button = box("row", self.status.saving_button("Record decision", self._decide, "primary"))
        entries = [self._dispute_list, self._decision.widget, who]
        self.widget.children = [self._title, *entries, button, self.status.widget]

    def show(self, standing: Standing) -> None:
        self._show(standing, standing)
        self._title.value = render("widgets.decide_on", standing)
        self._decision.about.value = render("widgets.decision", standing)

    def _decide(self) -> None:
        if any(entry.filled for entry in self._disputes.values()):
            cause = "An adjudication is filled in, and it would change the result."
            raise InputError(cause, "Press Adjudicate first, or clear it.")
        if not self._decision.filled and self._last_said != "Recorded.":
            raise InputError("No decision is chosen.", "Choose advance, hold or decline.")
        self._save([self._decision], self.status, "Recorded.")
