"""Working out one candidate's result. Nothing here is displayed or saved."""

import functools
import json
from collections import Counter
from collections.abc import Sequence

from reviewkit.batch.stage import Stage
from reviewkit.cohort.candidates import Candidate
from reviewkit.cohort.cohort import Cohort
from reviewkit.cohort.entries import missing_entry
from reviewkit.cohort.masking import find_leads
from reviewkit.cohort.results import (
    CheckResult,
    HiddenEvidence,
    KindCount,
    Pins,
    PublicFailure,
    Result,
)
from reviewkit.cohort.running import CannotRunError, sandbox_for, submission_for
from reviewkit.files import Tree
from reviewkit.graders.findings import Evidence, Lead
from reviewkit.graders.submission import Submission
from reviewkit.grading.examples import find_examples
from reviewkit.grading.excerpts import input_text
from reviewkit.grading.outcome import Outcome
from reviewkit.grading.running import CheckRun, conclude, measured, run_checks
from reviewkit.packet.manifest import Check
from reviewkit.sandbox.limits import BREACHES
from reviewkit.sandbox.sandbox import Sandbox
from reviewkit.version import __version__

_MOST_PUBLIC_FAILURES = 200
_MOST_EVIDENCE_ROWS = 200
_MOST_LEADS = 40


def pins_of(cohort: Cohort, candidate: Candidate, sandbox: Sandbox | None) -> Pins:
    """What grading this candidate here and now would rest on."""
    settings = cohort.settings
    return Pins(
        submission=candidate.digest,
        entry=candidate.entry,
        packet=settings.packet_pin,
        cases=settings.cases_pin,
        runtime=str(sandbox.runtime) if sandbox else "",
        isolation=sandbox.isolation if sandbox else "",
        watched=True,
        grader=__version__,
        tools=settings.tools,
    )


class Evaluation:
    """One candidate's runs and result, each made once, when first needed. Running needs `sealed/`."""

    def __init__(self, cohort: Cohort, candidate: Candidate, stage: Stage | None = None) -> None:
        self.cohort, self.candidate, self._stage = cohort, candidate, stage

    @functools.cached_property
    def files(self) -> Tree:
        return self.cohort.files(self.candidate.id, self.candidate.digest)

    @functools.cached_property
    def _missing_entry(self) -> str | None:
        return missing_entry(self.cohort, self.candidate, self.files)

    @functools.cached_property
    def _readied(self) -> tuple[Submission | None, str | None]:
        """The submission, or what keeps it from running. Neither, if there is nothing to run."""
        if self._missing_entry or self.cohort.settings.language is None:
            return None, None
        if self._stage and self._stage.obstacle:
            return None, self._stage.obstacle
        try:
            return submission_for(self.cohort, self.candidate, keep_build=self._stage is not None), None
        except CannotRunError as error:
            return None, str(error)

    @property
    def cause(self) -> str | None:
        """Why this candidate cannot be scored, if they cannot."""
        return self._missing_entry or self._readied[1]

    @functools.cached_property
    def public(self) -> CheckRun | None:
        return self._run(public=True)

    @functools.cached_property
    def hidden(self) -> CheckRun | None:
        return self._run(public=False)

    def _run(self, public: bool) -> CheckRun | None:
        if (submission := self._readied[0]) is None:
            return None
        materials, voided = self.cohort.sealed.materials, self.cohort.settings.voided
        cases = [case for case in materials.cases if case.public is public and case.id not in voided]
        return run_checks(materials.packet, submission.for_cases(cases))

    @functools.cached_property
    def result(self) -> Result:
        """Built from an allow-list: ids, counts, statuses, fixed sentences, and the public run, masked."""
        checks, base = self.cohort.packet.manifest.checks, self.unscored(self.cause)
        if base.cause:
            return base.replace(blocked=not self._missing_entry)
        public, hidden = self.public, self.hidden
        if public is None or hidden is None:
            return base.replace(checks=[CheckResult(id=check.id, status="pending") for check in checks])
        runs, is_fixed = (
            (public.submission, hidden.submission),
            self.cohort.sealed.materials.packet.checks.is_fixed,
        )
        sandbox = public.submission.sandbox
        installed = sandbox.dependencies.name if sandbox.dependencies else None  # It is named by its hash.
        unseen = any(each.status == "skipped" for each in (*public.outcomes, *hidden.outcomes))
        scored = base.replace(
            pins=base.pins.replace(watched=not unseen or sandbox.can_watch, dependencies=installed),
            checks=[self._count(check, public.outcomes, hidden.outcomes) for check in checks],
            public_failures=self.public_failures(public.outcomes),
            holds=sorted({str(hold) for run in runs for hold in run.holds if is_fixed(hold)}),
            limits_hit=sorted({BREACHES[breach] for run in runs for breach in run.breaches}),
            weak_seal=any(run.weak_seal for run in runs),
            evidence=[self.masked_evidence(each) for each in public.submission.evidence],
            leads=[*base.leads, *map(self._masked_lead, public.submission.leads[:_MOST_LEADS])],
        )
        return self._with_examples(scored, public, hidden)

    def _with_examples(self, scored: Result, public: CheckRun, hidden: CheckRun) -> Result:
        """Looked for last, in runs of their own, so that nothing about them can change a score."""
        if not any(check.hidden_failed for check in scored.checks):
            return scored
        sealed = self.cohort.sealed
        materials = sealed.materials
        try:
            examples = find_examples(
                materials.packet,
                public.submission.for_cases([]),
                public.outcomes,
                hidden.outcomes,
                [case for case in materials.cases if not case.public],
                sealed.example_cases(),
                materials.seal,
                self.masked,
            )
        except Exception as error:  # Its message could quote anything.
            fault = Lead(message=f"The search for examples was stopped by {type(error).__name__}.")
            return scored.replace(leads=[*scored.leads, fault])
        # A result that failed the audit would be withheld, and its score with it.
        safe = [
            each
            for each in examples
            if not materials.seal.holds(json.dumps(each.model_dump(mode="json"), ensure_ascii=False))
        ]
        return scored.replace(examples=safe)

    def unscored(self, cause: str | None) -> Result:
        """A result with pins, masks and leads, and no checks."""
        cohort, candidate = self.cohort, self.candidate
        masks = cohort.sealed.file_masks(candidate.id, self.files)
        return Result(
            candidate=candidate.id,
            pins=pins_of(cohort, candidate, sandbox_for(cohort) if cohort.settings.language else None),
            cause=cause,
            leads=find_leads(self.files, masks, cohort.handout, cohort.packet.manifest.leads),
            files=masks,
        )

    def hidden_evidence(self) -> HiddenEvidence:
        """For `explain`: the hidden cases that did not pass, in full."""
        failed = [each for each in self.hidden.outcomes if each.status != "pass"] if self.hidden else []
        return HiddenEvidence(pins=self.result.pins, outcomes=failed)

    def masked(self, text: str, longest: int = 20_000) -> str:
        return self.cohort.redactor("panel", self.candidate).redact(text, longest)

    def masked_evidence(self, evidence: Evidence) -> Evidence:
        table = [[self.masked(cell, 2000) for cell in row] for row in evidence.table[:_MOST_EVIDENCE_ROWS]]
        return evidence.replace(
            title=self.masked(evidence.title), text=self.masked(evidence.text), table=table
        )

    def _masked_lead(self, lead: Lead) -> Lead:
        return lead.replace(message=self.masked(lead.message, 2000), file=self.masked(lead.file))

    def public_failures(self, outcomes: Sequence[Outcome]) -> list[PublicFailure]:
        failed = [each for each in outcomes if each.status != "pass"][:_MOST_PUBLIC_FAILURES]
        cases = {case.id: case for case in self.cohort.public_cases()} if failed else {}
        return [
            PublicFailure(
                **each.model_dump()
                | {name: self.masked(getattr(each, name)) for name in ("reason", "expected", "got")},
                label=cases[each.case].label,
                input=self.cohort.redactor("team").redact(input_text(cases[each.case]), 20_000),
            )
            for each in failed
        ]

    def _count(self, check: Check, public: Sequence[Outcome], hidden: Sequence[Outcome]) -> CheckResult:
        shown, sealed = ([each for each in run if each.check == check.id] for run in (public, hidden))
        outcomes = [*shown, *sealed]
        (status, reason), (value, interval) = conclude(check, outcomes), measured(check, outcomes)
        return CheckResult(
            id=check.id,
            status=status,
            reason=self.masked(reason) if any(each.status != "pass" for each in shown) else reason,
            public_passed=sum(each.status == "pass" for each in shown),
            public_total=len(shown),
            hidden_passed=sum(each.status == "pass" for each in sealed),
            hidden_total=len(sealed),
            hidden_failed=tuple(each.case for each in sealed if each.status == "fail"),
            kinds=_count_kinds(self.cohort.settings.checks[check.id].kinds, outcomes),
            value=value,
            interval=interval,
        )


def _count_kinds(kinds: dict[str, str], outcomes: Sequence[Outcome]) -> list[KindCount]:
    """Only cases that were tried and decided count, so that a kind is not blamed for another's hang."""
    decided = [
        each for each in outcomes if each.case in kinds and each.reached and each.status in ("pass", "fail")
    ]
    totals = Counter(kinds[each.case] for each in decided)
    passes = Counter(kinds[each.case] for each in decided if each.status == "pass")
    return [KindCount(kind=kind, passed=passes[kind], total=totals[kind]) for kind in sorted(totals)]
