"""What one run of a candidate's code did, to look at and to save."""

import itertools
import os
from dataclasses import dataclass, field
from typing import Any

from reviewkit.batch.publish import publish_soon
from reviewkit.cohort.candidates import Candidate
from reviewkit.cohort.cohort import Cohort, shown_files
from reviewkit.cohort.events import Event, person_key
from reviewkit.cohort.reviews.recording import Saving, record, saved_as
from reviewkit.cohort.reviews.standings import standing
from reviewkit.errors import InputError
from reviewkit.files import printable
from reviewkit.graders.findings import Evidence
from reviewkit.graders.transcript import (
    CallStep,
    ProgramStep,
    Transcript,
)
from reviewkit.grading.example import Example
from reviewkit.grading.excerpts import excerpt
from reviewkit.grading.running import show_value
from reviewkit.investigate.reviewer import REVIEWER
from reviewkit.pins import digest_json
from reviewkit.reports.rendering import View, render
from reviewkit.reports.views import lines_view

_LONGEST_SAVED = 20_000
_MOST_SAVED = 200_000
"""Characters of one finding, which must stay small enough for `merge` to take."""
_PLACEHOLDER = "Your name"
"""What a stored cohort's notebook may still offer as the author."""


@dataclass(frozen=True, repr=False)
class Run:
    """One try of a candidate's code. Names, credentials and hidden values are masked in all of it."""

    cohort: Cohort
    candidate: Candidate
    input: str
    """The call, command or request, as text."""
    value: Any = None
    """What a function returned, or a service's last reply: JSON if it is, and text otherwise."""
    error: str | None = None
    """Why there is no value or exit code, such as a throw or a limit."""
    stdout: str = ""
    stderr: str = ""
    exit_code: int | None = None
    status: int | None = None
    """The HTTP status of a service's last reply."""
    headers: dict[str, str] = field(default_factory=dict)
    """Of that reply, with names in lower case."""
    written: dict[str, str] = field(default_factory=dict)
    lines: dict[str, list[int]] = field(default_factory=dict)
    """By file, the lines that a function ran."""
    steps: list[dict[str, Any]] = field(default_factory=list)
    """Each command, start of a service, request and talk with a model."""
    files: dict[str, str | None] = field(default_factory=dict)
    """What was laid over the submission for a function's call."""
    changed: list[str] = field(default_factory=list)
    """The files that make this a run of other code than the candidate's."""
    example: Example | None = None
    """The example that this replays."""
    notice: str = ""

    def _facts(self) -> list[tuple[str, str]]:
        """All that was given and that came back. It is what is shown, printed and saved."""
        facts = []
        if self.changed:
            facts.append(
                ("Changed", f"This is not the work as it was sent. Changed: {', '.join(self.changed)}")
            )
        steps = Transcript.read(self.steps)
        if is_call := not steps.only(ProgramStep):
            steps.insert(0, CallStep(input=excerpt(self.input), files=self.files))
        facts += [part for step in steps.to_read for part in step.parts]
        facts.append(("Exit status", "0" if self.exit_code == 0 else ""))
        facts.append(("Expected", self.example.shown_expected if self.example else ""))
        if self.input and is_call:
            got = show_value(self.value) if self.error is None else ""
            facts.append(("The changed code gave" if self.changed else "Got", got))
            facts += [("It printed", self.stdout), ("On stderr", self.stderr)]
        return [(label, text) for label, text in (*facts, ("Error", self.error)) if text]

    def view(self, with_lines: bool = True) -> View:
        """The input and what came back and, for a function, the lines that it ran."""
        body = render("runs.run", self, self._facts())
        return View(body + self.where().body if with_lines and self.lines else body, in_report=True)

    def where(self) -> View:
        """Each file that ran, with its lines. Those where an example parts from its twin come first."""
        twin = self.example.twin.lines if self.example and self.example.twin else {}
        names = {*self.lines, *twin} if self.lines else set()
        files = (
            [each for each in shown_files(self.cohort, self.candidate) if each.name in names] if names else []
        )
        files.sort(key=lambda each: self.lines.get(each.name) == twin.get(each.name))
        parts = (
            lines_view(each, self.lines.get(each.name, []), twin.get(each.name, []) if twin else None)
            for each in files
        )
        missing = render("runs.hint", "Lines are shown for a call of a Python or JavaScript function.")
        return View("".join(part.body for part in parts) or missing, in_report=True)

    def save(self, note: str = "", *, by: str | None = None) -> Event:
        """Put this run into your review, and so into the report. In `reviewkit lab --by`, `by` is known.

        The same input with the same note is saved once, however often its cell is run.
        """
        author = (by if by != _PLACEHOLDER else None) or os.environ.get(REVIEWER)
        if not author:
            raise InputError("A finding needs its author.", "Give your own name as `by`.")
        whole = standing(self.cohort, self.candidate.id)
        same = [person_key(author), self.candidate.digest, note, self.input, self.files]
        ids = (digest_json([same, count])[:24] for count in itertools.count())
        save_id = next(
            each
            for each in ids
            if not (event := saved_as(self.cohort, whole.id, each)) or whole.state_of(event) != "replaced"
        )
        finding = self.record(note, author, Saving(save_id=save_id))
        publish_soon(self.cohort)
        return finding

    def record(self, note: str, by: str, saving: Saving) -> Event:
        """`save`, for a page that has chosen the save's id."""
        if not self.input:
            raise InputError("Nothing was run, so there is nothing to save.", "Run something first.")
        facts = self._facts()
        longest = min(_LONGEST_SAVED, _MOST_SAVED // len(facts))
        rows = [[label, text if len(text) <= longest else f"{text[:longest]} …"] for label, text in facts]
        title = "A saved run of changed code" if self.changed else "A saved run"
        evidence = Evidence(title=title, table=[["Part", "Text"], *rows])
        details = saving | Saving(seen=self.candidate.digest)
        return record(self.cohort, "finding", self.candidate.id, by, text=note, evidence=evidence, **details)

    def _repr_mimebundle_(self, **options: object) -> object:
        return self.view(with_lines=False)._repr_mimebundle_(**options)

    def _repr_html_(self) -> str:
        return self.view(with_lines=False)._repr_html_()

    def __repr__(self) -> str:
        return printable("\n".join(f"{label}: {text}" for label, text in self._facts()) or self.notice)
