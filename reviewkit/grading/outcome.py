"""How cases and checks went. It stands apart from running, so that reading a result loads no sandbox."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Annotated

from pydantic import Field

from reviewkit.graders.cases import Case
from reviewkit.packet.manifest import Check
from reviewkit.packet.rubric import Interval, Status, earned, mean_with_interval
from reviewkit.pins import digest_json
from reviewkit.records import Model, Since

_NO_CASES = "No case was drawn for this check."
_SHORT_OF_FULL = "The measured value does not earn full points."


class Outcome(Model):
    """How one case went. For a hidden case, `expected` and `got` are sealed."""

    case: str
    check: str
    status: Status
    reason: str = ""
    expected: str = ""
    got: str = ""
    value: Annotated[float | None, Since(2)] = None
    """What the check gave to `submission.measure`."""
    interval: Annotated[Interval | None, Since(2)] = None
    reached: bool = Field(default=True, exclude=True)
    """False for a case that failed untried, because its check had used up its time. It is not stored."""
    on_model: bool = Field(default=False, exclude=True)


class KindCount(Model):
    """How a check's cases of one kind went, public and hidden together."""

    kind: str
    passed: int
    total: int


class CheckResult(Model):
    """A check's counts. Of hidden cases it keeps opaque ids and the author's fixed sentences."""

    id: str
    status: Status
    reason: str = ""
    public_passed: int = 0
    public_total: int = 0
    hidden_passed: int = 0
    hidden_total: int = 0
    hidden_failed: tuple[str, ...] = ()
    kinds: Annotated[list[KindCount], Since(2)] = Field(default_factory=list)
    value: Annotated[float | None, Since(2)] = None
    """What a check with a metric measured."""
    interval: Annotated[tuple[float, float] | None, Since(2)] = None
    """A 95% interval for `value`."""
    on_model: Annotated[bool, Since(3)] = False
    """Whether it rests on the replies of the cohort's language model."""

    @property
    def passed(self) -> int:
        return self.public_passed + self.hidden_passed

    @property
    def total(self) -> int:
        return self.public_total + self.hidden_total

    def points(self, check: Check) -> float:
        """What it earns, before any marks."""
        return earned(check, self.status, self.passed, self.total, self.value)


class OpenQuestion(Model):
    """Failures that are not proved to be the candidate's. They leave no score until a person acts."""

    cause: str
    """With any hint, and the next step."""
    checks: list[str]
    log: str = ""
    """The end of what a build or a public case said."""

    @property
    def digest(self) -> str:
        return digest_json(self.cause)[:16]

    def withhold(self, result: CheckResult) -> CheckResult:
        """A check as it stands while the question is open."""
        if result.id not in self.checks:
            return result
        return result.replace(status="error", hidden_failed=(), kinds=[])


def count_check(check: Check, cases: Sequence[Case], outcomes: Iterable[Outcome]) -> CheckResult:
    """A check's result. Of hidden cases it takes only ids, kinds, counts and fixed sentences."""
    by_id = {case.id: case for case in cases if case.check == check.id}
    own = [each for each in outcomes if each.case in by_id]
    public, hidden = ([each for each in own if by_id[each.case].public is side] for side in (True, False))
    (status, reason), (value, interval) = conclude(check, own), measured(check, own)
    # Only cases that were tried and decided count, so that a kind is not blamed for another's hang.
    decided = [each for each in own if each.reached and each.status in ("pass", "fail")]
    totals = Counter(by_id[each.case].kind for each in decided)
    passes = Counter(by_id[each.case].kind for each in decided if each.status == "pass")
    return CheckResult(
        id=check.id,
        status=status,
        reason=reason,
        public_passed=sum(each.status == "pass" for each in public),
        public_total=len(public),
        hidden_passed=sum(each.status == "pass" for each in hidden),
        hidden_total=len(hidden),
        hidden_failed=tuple(each.case for each in hidden if each.status == "fail"),
        kinds=[
            KindCount(kind=kind, passed=passes[kind], total=totals[kind]) for kind in sorted(totals) if kind
        ],
        value=value,
        interval=interval,
        on_model=any(each.on_model for each in own),
    )


def measured(check: Check, outcomes: Iterable[Outcome]) -> tuple[float | None, Interval | None]:
    """A check's value and its interval. It has none if a case failed, so failing hard ones gains nothing."""
    own = [outcome for outcome in outcomes if outcome.check == check.id]
    values = [outcome.value for outcome in own if outcome.value is not None]
    if not (check.metric and own) or len(values) < len(own):
        return None, None
    return mean_with_interval(values, [outcome.interval for outcome in own])


def conclude(check: Check, outcomes: Iterable[Outcome]) -> tuple[Status, str]:
    """A check's status and reason. It passes only at full points, and a manual one is then pending."""
    own = [outcome for outcome in outcomes if outcome.check == check.id]
    if not own and not check.manual:
        return "error", _NO_CASES
    status: Status
    for status in ("error", "fail", "skipped"):
        if reasons := [outcome.reason for outcome in own if outcome.status == status]:
            return status, " ".join(list(dict.fromkeys(reasons))[:3])
    value, _ = measured(check, own)
    if check.metric and value is not None and check.metric.share(value) < 1:
        return "fail", _SHORT_OF_FULL
    return "pending" if check.manual else "pass", ""
