"""`grade --live`: one advisory run against the reviewer's real endpoint. It never changes a score."""

from dataclasses import dataclass

from reviewkit.batch.evaluation import Evaluation
from reviewkit.cohort.cohort import Cohort, CohortLike
from reviewkit.cohort.running import submission_for
from reviewkit.errors import InputError, log
from reviewkit.extras.models.client import ModelClient
from reviewkit.extras.models.relay import Relay
from reviewkit.graders.findings import Evidence, Failure, Undecided, Unobserved
from reviewkit.hosted import Pin, fetch
from reviewkit.prepare.submission import CannotRunError

MOST_CALLS = 5
_SECONDS_FOR_THE_MODEL = 120


def pin_hosted(cohort: CohortLike, url: str, expect: str | None = None) -> Pin:
    """Record a hosted fixture's URL and hash. `grade --live` fetches it, and stops if it has changed."""
    if not url.lower().startswith(("http://", "https://")):
        raise InputError("A hosted fixture needs an http(s) URL.", "Leave out the cohort to hash a file.")
    found, _ = fetch(url, expect)
    if found.source != url:
        raise InputError(
            "That URL holds a credential, and cohort.toml is public.", "Use one that needs none."
        )
    with Cohort.open(cohort).locked() as opened:
        opened.settings.replace(hosted=found).save(opened.layout.settings)
    return found


@dataclass(frozen=True, repr=False)
class Live:
    cohort: Cohort
    client: ModelClient | None
    hosted: bytes | None

    @classmethod
    def prepare(cls, cohort: Cohort) -> "Live | None":
        """Check the hosted fixture's pin, before anything is graded."""
        pinned = cohort.settings.hosted
        hosted = fetch(pinned.source, pinned.sha256)[1] if pinned else None
        if cohort.sealed.materials.packet.checks.function("live") is None:
            log.warning("The live run is skipped: %s has no live path.", cohort.settings.packet)
            return None
        client = ModelClient.from_environment()
        if client is None:
            log.warning("The live run is skipped: MODEL_BASE_URL and MODEL_API_KEY are not both set.")
        return cls(cohort, client, hosted)

    def run(self, candidate: str) -> None:
        result = self.cohort.result(candidate)
        if result is None or result.cause:
            return
        relay = Relay(self.client, MOST_CALLS, seconds=_SECONDS_FOR_THE_MODEL) if self.client else None
        shown = self._try(candidate, relay) if relay or self.hosted is not None else []
        lines = [_status(relay)]
        if pinned := self.cohort.settings.hosted:
            lines.append(
                f"The hosted fixture was fetched from {pinned.source}, with the hash {pinned.sha256}."
            )
        evidence = [Evidence(title="Real endpoint (advisory)", text="\n".join(lines)), *shown]
        self.cohort.save_result(
            result.replace(
                live=[
                    *map(Evaluation(self.cohort, self.cohort.candidate(candidate)).masked_evidence, evidence)
                ]
            )
        )

    def _try(self, candidate: str, relay: Relay | None) -> list[Evidence]:
        cohort, packet = self.cohort, self.cohort.sealed.materials.packet
        hook, unfinished = packet.checks.function("live"), "The advisory run did not finish"
        assert hook
        try:
            submission = submission_for(cohort, cohort.candidate(candidate)).for_cases(cohort.public_cases())
        except CannotRunError as error:
            return [Evidence(title=unfinished, text=str(error))]
        seconds = submission.sandbox.limits.run_seconds + (_SECONDS_FOR_THE_MODEL if relay else 0)
        submission.sandbox = submission.sandbox.limited(run_seconds=seconds)
        try:
            hook(submission, relay, self.hosted)
        except (Failure, Unobserved, Undecided) as ending:
            submission.show(Evidence(title=unfinished, text=ending.reason))
        except Exception as error:
            raise packet.checks.blame(error, "failed in live") from None
        return submission.evidence


def _status(relay: Relay | None) -> str:
    """From the grader's own count of requests, and never from what the submission says."""
    if relay is None:
        return "Skipped: no key was given, so nothing here is a claim about a model."
    if relay.failure:
        return f"Infrastructure failure, which says nothing of the candidate. {relay.failure}"
    if not relay.usage.calls:
        return "A real endpoint was offered, and the submission made no call to it."
    if not relay.answered:
        return "The real endpoint rejected the calls, perhaps for want of a model's name. No model ran."
    cap = f" It was refused more than {MOST_CALLS}." if relay.exhausted else ""
    return f"Ran against a real endpoint, which answered {relay.answered} of its calls.{cap}"
