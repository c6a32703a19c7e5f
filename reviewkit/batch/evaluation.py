"""From a judgement to the result that is stored: what may be shown of it, masked."""

import functools
import json
import re
from collections.abc import Sequence

from reviewkit.cohort.candidates import Candidate
from reviewkit.cohort.cohort import Cohort
from reviewkit.cohort.masking import find_leads
from reviewkit.cohort.results import HiddenEvidence, Pins, PublicFailure, Result
from reviewkit.cohort.running import located, prepare_candidate, sandbox_for
from reviewkit.graders.findings import Evidence, Lead
from reviewkit.graders.transcript import (
    service_setting,
)
from reviewkit.grading.examples import find_examples
from reviewkit.grading.excerpts import input_text, map_strings
from reviewkit.grading.judgement import Judgement
from reviewkit.grading.outcome import CheckResult, OpenQuestion, Outcome
from reviewkit.notebooks import COLOURS
from reviewkit.pins import digest_json
from reviewkit.records import Usage
from reviewkit.sandbox.limits import BREACHES
from reviewkit.sandbox.sandbox import Sandbox
from reviewkit.version import __version__

_DEEP_FRAMES = re.compile(r"(?m)(^[ \t]+at .*\n)(?:[ \t]+at .*(?:\n|\Z))+")
"""Of Node or Java. They would crowd the error itself out of the end of a log."""
_LONGEST_LOG = 3000
_MOST_PUBLIC_FAILURES = 200
_MOST_EVIDENCE_ROWS = 200
_MOST_LEADS = 40


def pins_of(cohort: Cohort, candidate: Candidate, sandbox: Sandbox | None) -> Pins:
    """What grading this candidate here and now would rest on."""
    settings = cohort.settings
    return Pins(
        submission=candidate.digest,
        entry=candidate.override.entry,
        start=candidate.start_pin,
        packet=settings.packet_pin,
        cases=settings.cases_pin,
        runtime=str(sandbox.runtime) if sandbox else "",
        isolation=sandbox.isolation if sandbox else "",
        watched=True,
        grader=__version__,
        tools=settings.tools,
        model=str(settings.model or ""),
    )


class Evaluation:
    """One candidate's result, made once, when it is first needed. That needs `sealed/`."""

    def __init__(
        self, cohort: Cohort, candidate: Candidate, obstacle: str = "", keeps_build: bool = False
    ) -> None:
        """`obstacle` is why their dependencies or their image could not be fetched."""
        self.cohort, self.candidate = cohort, candidate
        self._obstacle, self._keeps_build = obstacle, keeps_build
        self._located = located(cohort, candidate)
        self._redactor = cohort.redactor("panel", candidate)
        self._installed = re.compile(
            rf"(?:file://)?{re.escape(str(cohort.path))}/(?:dependencies/\w+|packages)/"
        )

    def masked(self, text: str, longest: int = 20_000) -> str:
        """Where the cohort lies is left out too, so that equal work gives equal results."""
        return self._redactor.redact(self._installed.sub("", text), longest=longest)

    @functools.cached_property
    def _judgement(self) -> Judgement | None:
        """None if there is nothing to run."""
        if self._located.missing or self.cohort.settings.language is None:
            return None
        submission = prepare_candidate(self.cohort, self.candidate, self._keeps_build, is_graded=True)
        submission.obstacle = self._obstacle or submission.obstacle
        materials, voided = self.cohort.sealed.materials, self.cohort.settings.voided
        return Judgement(
            materials.packet, submission, [case for case in materials.cases if case.id not in voided]
        )

    @functools.cached_property
    def result(self) -> Result:
        """Built from an allow-list: ids, counts, statuses, fixed sentences, and the public run, masked."""
        base = self.unscored(self.masked(self._located.missing) or None)
        if (judgement := self._judgement) is None:
            checks = [] if base.cause else self.cohort.packet.manifest.checks
            return base.replace(checks=[CheckResult(id=check.id, status="pending") for check in checks])
        public, runs = judgement.public.submission, [run.submission for run in judgement.runs]
        sandbox = public.sandbox
        installed = sandbox.dependencies.name if sandbox.dependencies else None  # It is named by its hash.
        unseen = any(each.status == "skipped" for each in judgement.outcomes)
        scored = base.replace(
            pins=base.pins.replace(
                watched=not unseen or sandbox.can_watch,
                dependencies=installed,
                image=sandbox.image and sandbox.image.digest,
            ),
            checks=[*map(self.masked_check, judgement.checks)],
            question=judgement.question and self._masked_question(judgement.question),
            blocked=judgement.is_blocked,
            public_failures=self.public_failures(judgement.public.outcomes),
            holds=judgement.holds,
            limits_hit=sorted({BREACHES[breach] for run in runs for breach in run.breaches}),
            weak_seal=any(run.weak_seal for run in runs),
            evidence=[*map(self.masked_evidence, public.evidence)],
            service=map_strings(service_setting(judgement.public.transcripts.values()), self.masked),
            leads=[*base.leads, *map(self._masked_lead, public.leads[:_MOST_LEADS])],
        )
        if lines := judgement.model_lines:
            replies = digest_json(sorted(reply for line in lines for reply in line.replies))
            usage = sum((line.usage for line in lines), Usage())
            scored = scored.replace(pins=scored.pins.replace(replies=replies), model_usage=usage)
        return self._with_examples(scored, judgement)

    def _with_examples(self, scored: Result, judgement: Judgement) -> Result:
        """Looked for last, in runs of their own, so that nothing about them can change a score."""
        public, hidden = judgement.runs
        if not any(check.hidden_failed for check in scored.checks) or public.submission.journal.starts == {
            False
        }:
            return scored
        sealed = self.cohort.sealed
        materials = sealed.materials
        try:
            examples = find_examples(
                materials.packet,
                public.submission.for_cases([]),
                public.outcomes,
                hidden.outcomes,
                materials.cases,
                sealed.example_cases(),
                materials.seal,
                self.masked,
                sandbox_for(self.cohort),
                sealed.secret,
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
        files = cohort.files(candidate.id, candidate.digest)
        masks = cohort.sealed.file_masks(candidate.id, files)
        return Result(
            candidate=candidate.id,
            pins=pins_of(cohort, candidate, sandbox_for(cohort) if cohort.settings.language else None),
            cause=cause,
            start=self.masked(str(self._located.start or "")),
            leads=find_leads(files, masks, cohort.handout, cohort.packet.manifest.leads),
            files=masks,
        )

    def hidden_evidence(self) -> HiddenEvidence:
        """For `explain`: the hidden cases that did not pass, in full."""
        outcomes = self._judgement.hidden.outcomes if self._judgement else []
        return HiddenEvidence(
            pins=self.result.pins, outcomes=[each for each in outcomes if each.status != "pass"]
        )

    def masked_check(self, check: CheckResult) -> CheckResult:
        """Only a public case's reason can be other than a fixed sentence."""
        return (
            check.replace(reason=self.masked(check.reason))
            if check.public_passed < check.public_total
            else check
        )

    def _masked_question(self, question: OpenQuestion) -> OpenQuestion:
        log = self.masked(_DEEP_FRAMES.sub(r"\1", COLOURS.sub("", question.log))[-20_000:])[-_LONGEST_LOG:]
        return question.replace(cause=self.masked(question.cause), log=log)

    def masked_evidence(self, evidence: Evidence) -> Evidence:
        table = [
            [self.masked(cell, longest=2000) for cell in row] for row in evidence.table[:_MOST_EVIDENCE_ROWS]
        ]
        return evidence.replace(
            title=self.masked(evidence.title), text=self.masked(evidence.text), table=table
        )

    def _masked_lead(self, lead: Lead) -> Lead:
        return lead.replace(message=self.masked(lead.message, longest=2000), file=self.masked(lead.file))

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
