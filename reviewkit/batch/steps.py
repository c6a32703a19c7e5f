"""One candidate's grading as a notebook shows it, a step at a time."""

import functools
from collections.abc import Sequence

from reviewkit.batch.evaluation import Evaluation
from reviewkit.batch.stage import Stage
from reviewkit.cohort.cohort import BadResultError, Cohort, CohortLike
from reviewkit.cohort.entries import missing_entry
from reviewkit.cohort.results import PublicFailure, Result
from reviewkit.cohort.reviews.standings import assess
from reviewkit.cohort.running import (
    CannotRunError,
    check_files,
    rerun_public_rows,
    sandbox_for,
    submission_for,
)
from reviewkit.errors import InputError, PinError, SandboxError
from reviewkit.graders.findings import Evidence
from reviewkit.grading.outcome import Outcome
from reviewkit.reports.rendering import View, render
from reviewkit.reports.views import CandidateViews

_NOTHING_RUN = "Only people judge this packet, so nothing is run."

SAVING_CELL = """\
# `grade` added this cell, since the notebook does not call grading.save().
from reviewkit.batch.steps import save_gradings

save_gradings()"""

_made_under_grade: list["Grading"] = []


def save_gradings() -> None:
    """Save on behalf of a notebook from before `Grading.save`."""
    for grading in _made_under_grade[:1]:
        grading.save()


class Grading:
    """The steps of grading one candidate. Each runs once, in any order, and brings on those before it."""

    def __init__(self, cohort: CohortLike | None, candidate: str | None) -> None:
        if not cohort or not candidate:
            raise InputError(
                "This notebook needs the parameters `cohort` and `candidate`.",
                "Set them to the cohort's folder and an id from `reviewkit status`.",
            )
        # Opened anew, so that every pin is hashed again.
        self._cohort = Cohort(cohort.path if isinstance(cohort, Cohort) else cohort)
        self._candidate = self._cohort.candidate(str(candidate))
        self._stage = Stage.current()
        self._work = Evaluation(self._cohort, self._candidate, self._stage)
        if self._stage:
            _made_under_grade.append(self)

    def __repr__(self) -> str:
        return f"<Grading of {self._candidate.id} on {self._cohort.settings.packet}>"

    @functools.cached_property
    def result(self) -> Result:
        """The counts and the public evidence. On a copy without `sealed/`, it is the stored result."""
        if self._cohort.has_sealed:
            return self._work.result
        if (stored := self._cohort.result(self._candidate.id)) is None:
            raise BadResultError(f"{self._candidate.id} is not graded yet.", "Ask the lead for a newer copy.")
        return stored

    def save(self) -> None:
        """Hand the result to `reviewkit grade`, which audits and stores it. By hand, this writes nothing."""
        if self._stage:
            self._stage.hand_in(self.result, self._work.hidden_evidence())

    def unscored(self, cause: str | None) -> Result:
        """A result with pins, masks and leads, and no checks."""
        return self._work.unscored(cause)

    def masked_evidence(self, evidence: Evidence) -> Evidence:
        """Evidence from this candidate's run, fit to show."""
        return self._work.masked_evidence(evidence)

    def check_pins(self) -> View:
        """Hash the submission, the packet and the cases again, and try the runtime and the sandbox."""
        cohort, settings, sealed = self._cohort, self._cohort.settings, self._cohort.has_sealed
        check_files(cohort, packages=self._stage is None)  # `grade` has just hashed those.
        cohort.files(self._candidate.id, self._candidate.digest)
        facts = {
            "Submission": f"matching {self._candidate.digest}",
            "Packet": f"{'matching' if sealed else 'the public half of'} {settings.packet_pin}",
        }
        if settings.language:
            facts["Cases"] = f"{'matching' if sealed else 'sealed elsewhere as'} {settings.cases_pin}"
            facts["Runtime"] = self._describe_runtime()
        return View(render("parts.facts", [*facts.items(), *settings.tools.items()]), in_report=True)

    def _describe_runtime(self) -> str:
        try:
            sandbox = sandbox_for(self._cohort)
        except (PinError, SandboxError):
            if self._cohort.has_sealed:
                raise
            return "not available here"  # A reviewer's laptop need not be able to run anything.
        return f"{sandbox.runtime}, in {sandbox.isolation}"

    def run_public(self) -> View:
        """Run the public cases, and show every failure in full."""
        title, work = "Public run", self._work
        if self._cohort.settings.language is None:
            return _show_run(title, [], [], _NOTHING_RUN)
        if self._cohort.has_sealed:
            outcomes = work.public.outcomes if work.public else []
            return _show_run(title, _tally(outcomes), work.public_failures(outcomes), work.cause)
        if rerun := self._rerun_public_rows():
            note = "Without sealed/, only the public rows are run again, each against its expected value."
            return _show_run(title, _tally(rerun), work.public_failures(rerun), note)
        counts = [(each.id, each.public_passed, each.public_total) for each in self.result.checks]
        return _show_stored(title, counts, self.result.public_failures)

    def _rerun_public_rows(self) -> list[Outcome] | None:
        if not self._cohort.packet.manifest.entry.function or missing_entry(
            self._cohort, self._candidate, self._work.files
        ):
            return None
        try:
            return rerun_public_rows(
                self._cohort, self._candidate, submission_for(self._cohort, self._candidate)
            )
        except (CannotRunError, PinError, SandboxError):
            return None

    def run_hidden(self) -> View:
        """Run the hidden cases in a process and a folder of their own, and show only counts."""
        title, work = "Hidden run", self._work
        if self._cohort.settings.language is None:
            return _show_run(title, [], [], _NOTHING_RUN)
        if self._cohort.has_sealed:
            return _show_run(title, _tally(work.hidden.outcomes if work.hidden else []), [], work.cause)
        return _show_stored(
            title, [(each.id, each.hidden_passed, each.hidden_total) for each in self.result.checks], []
        )

    def score(self) -> View:
        """The score sheet, before any reviewer's marks."""
        return self._views.sheet()

    def evidence(self) -> View:
        """What the public runs showed, and the leads."""
        return View(self._views.evidence().body + self._views.leads().body, in_report=True)

    def source(self) -> View:
        """The submission, with names, credentials and hidden values masked."""
        return self._views.source()

    @functools.cached_property
    def _views(self) -> CandidateViews:
        return CandidateViews(self._cohort, assess(self._cohort, self._candidate, self.result))


_Counts = list[tuple[str, int, int]]
"""For each check: its id, how many cases passed, and how many there are."""


def _tally(outcomes: Sequence[Outcome]) -> _Counts:
    passes: dict[str, list[bool]] = {}
    for each in outcomes:
        passes.setdefault(each.check, []).append(each.status == "pass")
    return [(check, sum(own), len(own)) for check, own in passes.items()]


def _show_run(title: str, counts: _Counts, failures: list[PublicFailure], note: str | None) -> View:
    notes = [note] if note else [] if counts else ["This packet has no such cases."]
    return View(render("candidate.run", title, counts, failures, notes), in_report=True)


def _show_stored(title: str, counts: _Counts, failures: list[PublicFailure]) -> View:
    note = "This copy cannot run these as they were graded, so they are the stored outcomes."
    return _show_run(title, [each for each in counts if each[2]], failures, note)
