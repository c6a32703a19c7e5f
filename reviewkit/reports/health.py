"""Whether the packet and the marking are doing their job."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

from reviewkit.cohort.cohort import Cohort
from reviewkit.cohort.reviews.standings import Standing
from reviewkit.reports.statistics import Level, Rate, discrimination, krippendorff_alpha

FEWEST_FOR_WARNINGS = 5
FEWEST_FOR_ALPHA = 10
_NEARLY_NOBODY = 0.2


@dataclass(frozen=True)
class Item:
    """A check, or one kind or one hidden case of it."""

    check: str
    case: str | None
    rate: Rate
    discrimination: float | None
    kind: str = ""


@dataclass(frozen=True)
class Health:
    checks: list[Item]
    kinds: list[Item]
    """A kind is passed by those who pass every case of it."""
    cases: list[Item]
    """These two come hardest first."""
    warnings: list[str]


def health(cohort: Cohort, graded: Sequence[Standing]) -> Health:
    """Difficulty and discrimination among graded people."""
    checks, kinds, cases, warnings = [], [], [], []
    voided = cohort.settings.voided
    for index, check in enumerate(cohort.packet.manifest.checks):
        record = cohort.settings.checks[check.id]
        decided = [each for each in graded if each.checks[index].status in ("pass", "fail")]
        lines = [each.checks[index] for each in decided]
        rest = [(each.score or 0) - line.points for each, line in zip(decided, lines, strict=True)]
        passed = [line.status == "pass" for line in lines]
        earned = [line.points for line in lines] if check.points else passed
        item = Item(check.id, None, Rate(sum(passed), len(passed)), discrimination(earned, rest))
        checks.append(item)

        whole = [{each.kind: each.passed == each.total for each in line.result.kinds} for line in lines]
        for kind in dict.fromkeys(kind for each in whole for kind in each):
            kinds.append(_item(check.id, None, kind, [each.get(kind, False) for each in whole], rest))
        failed = [set(line.result.hidden_failed) for line in lines]
        own = [
            _item(check.id, case, record.kinds.get(case, ""), [case not in each for each in failed], rest)
            for case in record.hidden
            if case not in voided
        ]
        cases += own
        if len(decided) < FEWEST_FOR_WARNINGS:
            continue
        if item.rate.share == 1 and check.counts:
            warnings.append(f"Everyone passes {check.id}, so it tells nobody apart.")
        if hard := [each for each in own if (each.rate.share or 0) <= _NEARLY_NOBODY]:
            warnings.append(
                f"Nearly everyone fails {_named(hard)} of {check.id}. Check that the prompt states the rule."
            )
    if surprised := [each.id for each in graded if _fails_only_hidden(each)]:
        warnings.append(
            f"{len(surprised)} of {len(graded)} pass every public case and fail a scored hidden one. "
            "They fitted the examples, or the examples leave too much out."
        )
    return Health(checks, sorted(kinds, key=_ease), sorted(cases, key=_ease), warnings)


def _item(check: str, case: str | None, kind: str, passed: list[bool], rest: list[float]) -> Item:
    return Item(check, case, Rate(sum(passed), len(passed)), discrimination(passed, rest), kind)


def _ease(item: Item) -> tuple[float, str]:
    return item.rate.share or 0, item.check


def _named(cases: Sequence[Item]) -> str:
    """Their ids, under their kinds where they have any."""
    by_kind: dict[str, list[str]] = {}
    for each in cases:
        by_kind.setdefault(each.kind, []).append(str(each.case))

    def some(words: list[str]) -> str:
        return ", ".join(words[:5]) + (f" and {len(words) - 5} more" if len(words) > 5 else "")

    return some([f"\u201c{kind}\u201d ({some(ids)})" if kind else some(ids) for kind, ids in by_kind.items()])


def _fails_only_hidden(standing: Standing) -> bool:
    results = [line.result for line in standing.checks if line.check.counts]
    public = [result.public_passed == result.public_total for result in results if result.public_total]
    return bool(public) and all(public) and any(result.hidden_failed for result in results)


@dataclass(frozen=True)
class Agreement:
    """How reviewers' marks on one check compare, before any adjudication."""

    check: str
    pairs: Rate
    """Pairs of marks on one submission that are equal."""
    alpha: float | None
    """None until enough submissions have two marks."""
    level: Level
    """Ordinal for a check with a scale, whose levels need not be evenly spaced, and otherwise interval."""
    disputed: list[str]
    by_rule: int
    """How many differences the cohort's rule settled."""


def agreement(cohort: Cohort, standings: Sequence[Standing]) -> list[Agreement]:
    found = []
    for index, check in enumerate(cohort.packet.manifest.checks):
        if not check.manual:
            continue
        markings = {
            each.id: marking for each in standings if each.checks and (marking := each.checks[index].marking)
        }
        units = [[mark.points for mark in each.marks] for each in markings.values() if len(each.marks) > 1]
        equal = [one == other for unit in units for one, other in itertools.combinations(unit, 2)]
        level: Level = "ordinal" if check.scale else "interval"
        alpha = krippendorff_alpha(units, level) if len(units) >= FEWEST_FOR_ALPHA else None
        disputed = [candidate for candidate, marking in markings.items() if marking.disputed]
        by_rule = sum(marking.by_rule for marking in markings.values())
        found.append(Agreement(check.id, Rate(sum(equal), len(equal)), alpha, level, disputed, by_rule))
    return found
