"""One candidate's grading as a notebook shows it, a step at a time."""

import functools
from collections.abc import Sequence

from reviewkit.batch.evaluation import Evaluation
from reviewkit.batch.stage import Stage
from reviewkit.cohort.cohort import BadResultError, Cohort, CohortLike
from reviewkit.cohort.results import PublicFailure, Result
from reviewkit.cohort.reviews.standings import assess
from reviewkit.cohort.running import check_files, located, rerun_public_rows, sandbox_for, submission_for
from reviewkit.errors import InputError, PinError, SandboxError
from reviewkit.grading.outcome import Outcome
from reviewkit.packet.checks import unload_checks_files
from reviewkit.prepare.submission import CannotRunError
from reviewkit.reports.rendering import View, render
from reviewkit.reports.views import CandidateViews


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

    def __repr__(self) -> str:
        return f"<Grading of {self._candidate.id} on {self._cohort.settings.packet}>"

    @functools.cached_property
    def result(self) -> Result:
        """The counts and the public evidence. On a copy without `sealed/`, it is the stored result."""
        cohort, candidate, stage = self._cohort, self._candidate, self._stage
        if stage and (handed_in := stage.collect(candidate.id)):
            return handed_in[0]
        if cohort.has_sealed:
            work = Evaluation(cohort, candidate, stage.obstacle if stage else "", keeps_build=bool(stage))
            if stage:
                stage.hand_in(work.result, work.hidden_evidence())
                unload_checks_files()
            return work.result
        if (stored := cohort.result(candidate.id)) is None:
            raise BadResultError(f"{candidate.id} is not graded yet.", "Ask the lead for a newer copy.")
        return stored

    def save(self) -> None:
        """Grade now, and hand the result to `reviewkit grade` to store. By hand, this writes nothing."""
        _ = self.result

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
        """How the public cases go, with every failure in full."""
        cohort, title = self._cohort, "Public run"
        if not cohort.has_sealed and (rerun := self._rerun_public_rows()):
            note = "Without sealed/, only the public rows are run again, each against its expected value."
            failures = Evaluation(cohort, self._candidate).public_failures(rerun)
            return _show_run(title, _tally(rerun), failures, note)
        counts = [(each.id, each.public_passed, each.public_total) for each in self.result.checks]
        return _show_run(title, counts, self.result.public_failures, self._note)

    def _rerun_public_rows(self) -> list[Outcome] | None:
        if not self._cohort.packet.manifest.entry.function or located(self._cohort, self._candidate).missing:
            return None
        try:
            return rerun_public_rows(
                self._cohort, self._candidate, submission_for(self._cohort, self._candidate)
            )
        except (CannotRunError, PinError, SandboxError):
            return None

    def run_hidden(self) -> View:
        """How the hidden cases go, in a process and a folder of their own. Only counts are shown."""
        counts = [(each.id, each.hidden_passed, each.hidden_total) for each in self.result.checks]
        return _show_run("Hidden run", counts, [], self._note)

    @property
    def _note(self) -> str | None:
        if self._cohort.settings.language is None:
            return "Only people judge this packet, so nothing is run."
        stored = "This copy cannot run these as they were graded, so they are the stored outcomes."
        return self.result.cause or (None if self._cohort.has_sealed else stored)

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
    counts = [each for each in counts if each[2]]
    notes = [note] if note else [] if counts else ["This packet has no such cases."]
    return View(render("candidate.run", title, counts, failures, notes), in_report=True)
