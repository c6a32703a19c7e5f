"""Whether the packet and the marking are doing their job."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

from reviewkit.cohort.cohort import Cohort
from reviewkit.cohort.standings import Standing
from reviewkit.reports.statistics import Rate, discrimination, krippendorff_alpha

FEWEST_FOR_WARNINGS = 5
FEWEST_FOR_ALPHA = 10
_NEARLY_NOBODY = 0.2


@dataclass(frozen=True)
class Item:
    """A check, or one hidden case of it."""

    check: str
    case: str | None
    rate: Rate
    discrimination: float | None


@dataclass(frozen=True)
class Health:
    checks: list[Item]
    cases: list[Item]
    """Hardest first."""
    warnings: list[str]


def health(cohort: Cohort, graded: Sequence[Standing]) -> Health:
    """Difficulty and discrimination among graded people."""
    checks, cases, warnings = [], [], []
    for index, check in enumerate(cohort.packet.manifest.checks):
        decided = [each for each in graded if each.checks[index].status in ("pass", "fail")]
        lines = [each.checks[index] for each in decided]
        rest = [(each.score or 0) - line.points for each, line in zip(decided, lines, strict=True)]
        item = _item(check.id, None, [line.status == "pass" for line in lines], rest)
        failed = [set(line.result.hidden_failed) for line in lines]
        hidden = [
            case for case in cohort.settings.checks[check.id].hidden if case not in cohort.settings.voided
        ]
        own = [_item(check.id, case, [case not in each for each in failed], rest) for case in hidden]
        checks.append(item)
        cases += own
        if len(decided) < FEWEST_FOR_WARNINGS:
            continue
        if item.rate.share == 1 and check.counts:
            warnings.append(f"Everyone passes {check.id}, so it tells nobody apart.")
        if hard := [str(each.case) for each in own if (each.rate.share or 0) <= _NEARLY_NOBODY]:
            named = ", ".join(hard[:5]) + (f" and {len(hard) - 5} more" if len(hard) > 5 else "")
            warnings.append(
                f"Nearly everyone fails {named} of {check.id}. Check that the prompt states the rule."
            )
    if surprised := [each.id for each in graded if _fails_only_hidden(each)]:
        warnings.append(
            f"{len(surprised)} of {len(graded)} pass every public case and fail a scored hidden one. "
            "They fitted the examples, or the examples leave too much out."
        )
    return Health(checks, sorted(cases, key=lambda item: (item.rate.share or 0, item.check)), warnings)


def _item(check: str, case: str | None, passed: list[bool], rest: list[float]) -> Item:
    return Item(check, case, Rate(sum(passed), len(passed)), discrimination(passed, rest))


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
    disputed: list[str]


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
        alpha = krippendorff_alpha(units) if len(units) >= FEWEST_FOR_ALPHA else None
        disputed = [candidate for candidate, marking in markings.items() if marking.disputed]
        found.append(Agreement(check.id, Rate(sum(equal), len(equal)), alpha, disputed))
    return found
