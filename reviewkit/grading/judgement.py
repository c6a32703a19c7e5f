"""The one judge: a submission and its cases in, and what it earned out."""

import math
from collections.abc import Sequence

from reviewkit.graders.cases import Case
from reviewkit.graders.findings import NotStarted
from reviewkit.graders.retries import Patience
from reviewkit.graders.submission import Submission
from reviewkit.graders.talks import ModelLine
from reviewkit.grading.blame import open_question
from reviewkit.grading.outcome import count_check
from reviewkit.grading.running import CheckRun, run_checks, run_side_by_side
from reviewkit.packet.packet import Packet


class Judgement:
    """Runs the public cases and then, apart from them, the hidden ones. It holds hidden values, unmasked."""

    def __init__(
        self,
        packet: Packet,
        submission: Submission,
        cases: Sequence[Case],
        is_proof: bool = False,
        cores: int = 1,
        seconds: float = math.inf,
    ) -> None:
        """In a proof, work that does not start has failed, as a stub is meant to.

        With more `cores`, checks run side by side, and the hash seeds of their shared work follow their pace.
        Where no score is given, `seconds` bound each half's time, and nothing is tried twice.
        """
        halves = [[case for case in cases if case.public is public] for public in (True, False)]
        is_parallel = cores > 1 and not ModelLine.of(submission.sandbox)
        runs = run_side_by_side(packet, submission, halves, cores) if is_parallel else []
        runs = runs or _in_turn(packet, submission, halves, seconds)
        self.runs = self.public, self.hidden = runs
        self.outcomes = [*self.public.outcomes, *self.hidden.outcomes]
        self.checks = [count_check(check, cases, self.outcomes) for check in packet.manifest.checks]
        self.model_lines = [line for run in self.runs if (line := ModelLine.of(run.submission.sandbox))]
        self.question = open_question(packet.manifest, self.runs, is_proof)
        holds = {hold for run in self.runs for hold in run.submission.holds}
        self.holds = sorted(str(hold) for hold in holds if packet.checks.is_fixed(hold))
        errors = (trail.error for run in self.runs for trail in run.failures.values())
        self.is_blocked = bool(submission.obstacle) and any(isinstance(each, NotStarted) for each in errors)
        """Whether a check had to run code that lacks its dependencies or its image."""


def _in_turn(
    packet: Packet, submission: Submission, halves: Sequence[Sequence[Case]], seconds: float
) -> list[CheckRun]:
    """If a glance shows that the work can end after all, every check gets its whole time."""
    journal = submission.journal
    for may_glance in (True, False):
        journal.patience = Patience(may_glance=may_glance)
        public = _run(packet, submission, halves[0], seconds)
        journal.ports = public.submission.journal.ports  # Nothing passes the other way.
        runs = [public, _run(packet, submission, halves[1], seconds)]
        if not (journal.patience.has_glanced and journal.patience.has_finished):
            break
    return runs


def _run(packet: Packet, submission: Submission, cases: Sequence[Case], seconds: float) -> CheckRun:
    """The run that counts gets a model's replies at once, from the store, as every regrade will."""
    while True:
        run = run_checks(packet, submission.for_cases(cases), seconds=seconds, retry=seconds == math.inf)
        if not ((line := ModelLine.of(run.submission.sandbox)) and line.wants_a_rerun()):
            return run
