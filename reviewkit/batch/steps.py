"""One candidate's grading, a step at a time. The notebook calls these, and they return only results."""

import functools
import os
from pathlib import Path

from reviewkit.cohort.cohort import BadResultError, Cohort, CohortLike
from reviewkit.cohort.masking import find_leads
from reviewkit.cohort.results import CheckResult, HiddenEvidence, Pins, PublicFailure, Result
from reviewkit.cohort.running import check_files, likely_entry, locate_entry, sandbox_for, work_beside_stub
from reviewkit.cohort.standings import assess
from reviewkit.errors import InputError, PinError, SandboxError
from reviewkit.graders.cases import Case
from reviewkit.graders.findings import Evidence
from reviewkit.packet.manifest import Check
from reviewkit.packet.running import CheckRun, Outcome, conclude, run_checks, run_plain_rows, show_value
from reviewkit.reports.rendering import View, render
from reviewkit.reports.views import CandidateViews
from reviewkit.sandbox.limits import BREACHES
from reviewkit.sandbox.sandbox import Sandbox
from reviewkit.version import __version__

STAGE = "REVIEWKIT_STAGE"
"""Set by `grade` alone: where the notebook leaves its result. Without it, nothing is written."""

_MOST_PUBLIC_FAILURES = 200
_MOST_EVIDENCE_ROWS = 200
_LONGEST_HIDDEN_VALUE = 100_000


class Grading:
    """The steps of grading one candidate. Each runs once, in any order, and brings on those before it."""

    def __init__(self, cohort: CohortLike | None, candidate: str | None) -> None:
        if not cohort or not candidate:
            raise InputError(
                "This notebook needs the parameters `cohort` and `candidate`.",
                "Set them to the cohort's folder and an id from `reviewkit status`.",
            )
        self._cohort = Cohort(Cohort.open(cohort).path)  # Opened anew, so that every pin is hashed again.
        self._candidate = self._cohort.candidate(str(candidate))

    def __repr__(self) -> str:
        return f"<Grading of {self._candidate.id} on {self._cohort.settings.packet}>"

    def check_pins(self) -> View:
        """Hash the submission, the packet and the cases again, and try the runtime and the sandbox."""
        settings, sealed = self._cohort.settings, self._cohort.has_sealed
        check_files(self._cohort, packages=STAGE not in os.environ)  # `grade` has just hashed those.
        sandbox = self._sandbox
        _ = self._files  # Reading them checks their pin.
        facts = {
            "Submission": f"matching {self._candidate.digest}",
            "Packet": f"{'matching' if sealed else 'the public half of'} {settings.packet_pin}",
            "Cases": f"{'matching' if sealed else 'sealed elsewhere as'} {settings.cases_pin}",
            "Runtime": f"{sandbox.runtime}, in {sandbox.isolation}" if sandbox else "not available here",
        }
        return View(render("parts.facts", facts.items()), in_report=True)

    def run_public(self) -> View:
        """Run the public cases, and show every failure in full."""
        title = "Public run"
        if self._cohort.has_sealed:
            outcomes = self._public.outcomes if self._public else []
            return self._show_run(title, outcomes, self._public_failures(outcomes), self._missing_entry)
        files, entry = locate_entry(self._cohort, self._candidate, self._files)
        rows = [case for case in self._cohort.public_cases() if case.args is not None]
        if self._sandbox and rows and entry.file in files:
            outcomes = run_plain_rows(self._sandbox, files, entry, rows)
            note = "Without sealed/, only the public rows are run again, each against its expected value."
            return self._show_run(title, outcomes, self._public_failures(outcomes), note)
        return self._show_stored(title, hidden=False)

    def run_hidden(self) -> View:
        """Run the hidden cases in a process and a folder of their own, and show only counts."""
        if not self._cohort.has_sealed:
            return self._show_stored("Hidden run", hidden=True)
        return self._show_run(
            "Hidden run", self._hidden.outcomes if self._hidden else [], [], self._missing_entry
        )

    def score(self) -> View:
        """The score sheet, before any reviewer's marks."""
        if self._cohort.has_sealed and (stage := os.environ.get(STAGE)):
            self.result.save(Path(stage, "result.json"))
            self._hidden_evidence().save(Path(stage, "evidence.json"))
        return self._views.sheet()

    def evidence(self) -> View:
        """What the public runs showed, and the leads."""
        return View(self._views.evidence().body + self._views.leads().body, in_report=True)

    def source(self) -> View:
        """The submission, with names, credentials and hidden values masked."""
        return self._views.source()

    @functools.cached_property
    def result(self) -> Result:
        """Built from an allow-list: ids, counts, statuses, fixed sentences, and the public run, masked."""
        if not self._cohort.has_sealed:
            return self._stored
        if not (self._public and self._hidden):
            return self.unscored(self._missing_entry)
        public, hidden = self._public, self._hidden
        runs = (public.submission, hidden.submission)
        return self.unscored(None).replace(
            checks=[self._count(check, public, hidden) for check in self._cohort.packet.manifest.checks],
            public_failures=self._public_failures(public.outcomes),
            holds=sorted({str(hold) for run in runs for hold in run.holds if self._is_fixed(hold)}),
            limits_hit=sorted({BREACHES[breach] for run in runs for breach in run.breaches}),
            weak_seal=any(run.weak_seal for run in runs),
            evidence=[self.masked_evidence(each) for each in public.submission.evidence],
        )

    def unscored(self, cause: str | None) -> Result:
        """A result with pins, masks and leads, and no checks."""
        cohort, candidate = self._cohort, self._candidate
        masks = cohort.sealed.file_masks(candidate.id, self._files)
        earlier = cohort.files(candidate.id, candidate.previous.digest) if candidate.previous else {}
        return Result(
            candidate=candidate.id,
            pins=self._pins,
            cause=cause,
            leads=find_leads(self._files, masks, cohort.handout, cohort.packet.manifest.leads),
            files=masks,
            previous_files=cohort.sealed.file_masks(candidate.id, earlier),
        )

    def masked_evidence(self, evidence: Evidence) -> Evidence:
        table = [[self._masked(cell, 2000) for cell in row] for row in evidence.table[:_MOST_EVIDENCE_ROWS]]
        return evidence.replace(
            title=self._masked(evidence.title), text=self._masked(evidence.text), table=table
        )

    @functools.cached_property
    def _files(self) -> dict[str, bytes]:
        return self._cohort.files(self._candidate.id, self._candidate.digest)

    @functools.cached_property
    def _sandbox(self) -> Sandbox | None:
        try:
            return sandbox_for(self._cohort)
        except (PinError, SandboxError):
            if self._cohort.has_sealed:
                raise
            return None  # A reviewer's laptop need not be able to run anything.

    @functools.cached_property
    def _pins(self) -> Pins:
        settings, sandbox = self._cohort.settings, self._sandbox
        assert sandbox
        runs = (vars(self).get(name) for name in ("_public", "_hidden"))
        unseen = any(each.status == "skipped" for run in runs if run for each in run.outcomes)
        return Pins(
            submission=self._candidate.digest,
            entry=self._candidate.entry,
            packet=settings.packet_pin,
            cases=settings.cases_pin,
            runtime=str(sandbox.runtime),
            isolation=sandbox.isolation,
            watched=not unseen or sandbox.can_watch,
            grader=__version__,
        )

    @functools.cached_property
    def _missing_entry(self) -> str | None:
        files, entry = locate_entry(self._cohort, self._candidate, self._files)
        handout = self._cohort.handout if self._candidate.entry is None else {}
        beside = work_beside_stub(entry, files, handout)
        if entry.file in files and not beside:
            return None
        cause = f"The entry file {entry.file} is {'the untouched stub' if beside else 'missing'}."
        own = {name: files[name] for name in files.keys() - handout.keys()}
        if guess := beside or likely_entry(entry.file, own):
            shown = self._masked(guess)
            return f"{cause} If the work is in {shown}, record that with `reviewkit choose --entry`."
        return f"{cause} Ask for it, or name another file with `reviewkit choose --entry`."

    @functools.cached_property
    def _public(self) -> CheckRun | None:
        return self._run(public=True)

    @functools.cached_property
    def _hidden(self) -> CheckRun | None:
        return self._run(public=False)

    def _run(self, public: bool) -> CheckRun | None:
        materials, voided = self._cohort.sealed.materials, self._cohort.settings.voided
        assert self._sandbox
        if self._missing_entry:
            return None
        files, entry = locate_entry(self._cohort, self._candidate, self._files)
        cases = [case for case in materials.cases if case.public is public and case.id not in voided]
        return run_checks(materials.packet, self._sandbox, files, cases, entry)

    @functools.cached_property
    def _stored(self) -> Result:
        result = self._cohort.result(self._candidate.id)
        if result is None:
            raise BadResultError(f"{self._candidate.id} is not graded yet.", "Ask the lead for a newer copy.")
        return result

    @functools.cached_property
    def _views(self) -> CandidateViews:
        return CandidateViews(self._cohort, assess(self._cohort, self._candidate, self.result))

    def _is_fixed(self, sentence: str) -> bool:
        return self._cohort.sealed.materials.packet.checks.is_fixed(sentence)

    def _masked(self, text: str, longest: int = 20_000) -> str:
        if not self._cohort.has_sealed:
            return self._cohort.masked(text[: 2 * longest])[:longest]
        return self._cohort.sealed.masker.masked(text, self._candidate.id, longest)

    def _public_failures(self, outcomes: list[Outcome]) -> list[PublicFailure]:
        failed = [each for each in outcomes if each.status != "pass"][:_MOST_PUBLIC_FAILURES]
        cases = {case.id: case for case in self._cohort.public_cases()} if failed else {}
        return [
            PublicFailure(
                **each.model_dump()
                | {name: self._masked(getattr(each, name)) for name in ("reason", "expected", "got")},
                label=cases[each.case].label,
                input=self._cohort.masked(show_input(cases[each.case])[:20_000]),
            )
            for each in failed
        ]

    def _count(self, check: Check, public: CheckRun, hidden: CheckRun) -> CheckResult:
        shown, sealed = (
            [each for each in run.outcomes if each.check == check.id] for run in (public, hidden)
        )
        status, reason = conclude(check, [*shown, *sealed])
        return CheckResult(
            id=check.id,
            status=status,
            reason=self._masked(reason) if any(each.status != "pass" for each in shown) else reason,
            public_passed=sum(each.status == "pass" for each in shown),
            public_total=len(shown),
            hidden_passed=sum(each.status == "pass" for each in sealed),
            hidden_total=len(sealed),
            hidden_failed=tuple(each.case for each in sealed if each.status == "fail"),
        )

    def _hidden_evidence(self) -> HiddenEvidence:
        failed = [each for each in self._hidden.outcomes if each.status != "pass"] if self._hidden else []
        cut = [each.replace(got=each.got[:_LONGEST_HIDDEN_VALUE]) for each in failed]
        return HiddenEvidence(pins=self._pins, outcomes=cut)

    def _show_run(
        self, title: str, outcomes: list[Outcome], failures: list[PublicFailure], note: str | None
    ) -> View:
        passes: dict[str, list[bool]] = {}
        for each in outcomes:
            passes.setdefault(each.check, []).append(each.status == "pass")
        counts = [(check, sum(own), len(own)) for check, own in passes.items()]
        notes = [note] if note else [] if counts else ["This packet has no such cases."]
        return View(render("candidate.run", title, counts, failures, notes), in_report=True)

    def _show_stored(self, title: str, hidden: bool) -> View:
        counts = [
            (
                each.id,
                *(
                    (each.hidden_passed, each.hidden_total)
                    if hidden
                    else (each.public_passed, each.public_total)
                ),
            )
            for each in self._stored.checks
        ]
        failures = [] if hidden else self._stored.public_failures
        note = "This copy cannot run these, so they are the stored outcomes."
        return View(
            render("candidate.run", title, [each for each in counts if each[2]], failures, [note]),
            in_report=True,
        )


def show_input(case: Case) -> str:
    """A lone string as it is, and anything else as JSON."""
    if case.args is None:
        return show_value(case.data) if case.data else ""
    if len(case.args) == 1 and isinstance(case.args[0], str) and case.args[0].strip():
        return case.args[0].encode("utf-8", "backslashreplace").decode()
    return ", ".join(map(show_value, case.args))
