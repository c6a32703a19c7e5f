"""What one run of a candidate's code did, to look at and to save."""

import os
from dataclasses import dataclass, field
from typing import Any

from reviewkit.cohort.candidates import Candidate
from reviewkit.cohort.cohort import Cohort
from reviewkit.cohort.events import Event
from reviewkit.cohort.reviews.recording import record
from reviewkit.cohort.showing import shown_files
from reviewkit.errors import InputError
from reviewkit.files import printable
from reviewkit.graders.findings import Evidence
from reviewkit.grading.example import Example
from reviewkit.grading.excerpts import excerpt
from reviewkit.grading.running import show_value
from reviewkit.reports.exchanges import headers_text
from reviewkit.reports.rendering import View, render
from reviewkit.reports.views import lines_view

_LONGEST_SAVED = 20_000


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
    """Each command and request, where there were several."""
    example: Example | None = None
    """The example that this replays."""
    notice: str = ""

    def outcome(self) -> list[tuple[str, str]]:
        """What came back, as labelled texts."""
        has_value = self.error is None and self.exit_code is None and bool(self.input)
        parts = [
            ("Status", str(self.status or "")),
            ("Headers", headers_text(self.headers)),
            ("Got", show_value(self.value) if has_value else ""),
            ("Error", self.error or ""),
            ("Exit code", "" if self.exit_code is None else str(self.exit_code)),
            ("Output", self.stdout),
            ("Error output", self.stderr),
            *((f"Wrote {name}", text or "(empty)") for name, text in self.written.items()),
        ]
        return [(label, text) for label, text in parts if text]

    def _facts(self) -> list[tuple[str, str]]:
        expected = self.example.shown_expected if self.example else ""
        facts = [("Input", excerpt(self.input)), ("Expected", expected), *self.outcome()]
        return [(label, text) for label, text in facts if text]

    def view(self, with_lines: bool = True) -> View:
        """The input and what came back and, for a function, the lines that it ran."""
        body = render("runs.run", self, self._facts())
        return View(body + self.where().body if with_lines and self.lines else body, in_report=True)

    def where(self) -> View:
        """The source with the lines that ran. For an example, the files where it parts from its twin."""
        twin = self.example.twin.lines if self.example and self.example.twin else None
        parted = [name for name, lines in self.lines.items() if twin and twin.get(name) != lines]
        names = parted or list(self.lines)
        files = (
            [each for each in shown_files(self.cohort, self.candidate) if each.name in names] if names else []
        )
        parts = (
            lines_view(each, self.lines[each.name], twin.get(each.name, []) if twin else None)
            for each in files
        )
        missing = render("runs.hint", "Lines are shown for a call of a Python or JavaScript function.")
        return View("".join(part.body for part in parts) or missing, in_report=True)

    def save(self, note: str = "", *, by: str | None = None) -> Event:
        """Put this run into your review, and so into the report. In `reviewkit lab --by`, `by` is known."""
        author = by or os.environ.get("REVIEWKIT_REVIEWER")
        if not self.input:
            raise InputError("Nothing was run, so there is nothing to save.", "Run something first.")
        if not author:
            raise InputError(
                "A finding needs its author.", 'Write it like run.save("What it shows", by="Your name").'
            )
        rows = [[label, text[:_LONGEST_SAVED]] for label, text in self._facts()]
        evidence = Evidence(title="A saved run", table=[["Part", "Text"], *rows])
        return record(
            self.cohort, "finding", self.candidate.id, author, self.candidate.digest, note, evidence=evidence
        )

    def _repr_mimebundle_(self, **options: object) -> object:
        return self.view(with_lines=False)._repr_mimebundle_(**options)

    def _repr_html_(self) -> str:
        return self.view(with_lines=False)._repr_html_()

    def __repr__(self) -> str:
        return printable("\n".join(f"{label}: {text}" for label, text in self._facts()) or self.notice)
