"""The few statistics that reports use."""

import bisect
import math
import statistics
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, get_args

from reviewkit.cohort.reviews.standings import ScoredCheck
from reviewkit.errors import InputError
from reviewkit.records import suggest

Level = Literal["nominal", "ordinal", "interval"]

_Z = 1.959964


@dataclass(frozen=True)
class Rate:
    """So many passed out of so many."""

    passed: int
    total: int

    @property
    def share(self) -> float | None:
        return self.passed / self.total if self.total else None

    @property
    def interval(self) -> tuple[float, float]:
        """Wilson's 95% interval, which stays honest for small counts and at 0% and 100%."""
        if not self.total:
            return 0, 1
        centre = self.passed + _Z**2 / 2
        spread = _Z * math.sqrt(self.passed * (self.total - self.passed) / self.total + _Z**2 / 4)
        scale = self.total + _Z**2
        return max((centre - spread) / scale, 0), min((centre + spread) / scale, 1)


def model_rate(line: ScoredCheck) -> Rate | None:
    """The cases passed, for a check that shares its points among them and rests on a model's replies."""
    is_shared = line.check.credit == "share" and line.status in ("pass", "fail")
    return Rate(line.result.passed, line.result.total) if is_shared and line.result.on_model else None


def krippendorff_alpha(units: Iterable[Sequence[Any]], level: Level = "nominal") -> float | None:
    """Agreement beyond chance: 1 is perfect and 0 is chance.

    Each unit holds the values that its raters gave, so raters may differ from one unit to the next.
    At the ordinal and interval levels, values that lie close together disagree less than distant ones.
    None when every value is the same, since chance then explains it all.
    """
    if level not in get_args(Level):
        raise InputError(f"{level!r} is not a level of measurement.", suggest(level, get_args(Level)))
    paired = [unit for unit in units if len(unit) > 1]
    if level == "ordinal":  # The ordinal distance between two values is that between their mean ranks.
        ordered = sorted(value for unit in paired for value in unit)
        ranks = {each: bisect.bisect_left(ordered, each) + bisect.bisect(ordered, each) for each in ordered}
        paired = [[ranks[value] for value in unit] for unit in paired]
    pooled = [value for unit in paired for value in unit]

    def disagreement(values: Sequence[Any]) -> float:
        if level != "nominal":
            return 2 * len(values) * float(statistics.variance(values))
        unlike_pairs = len(values) ** 2 - sum(count**2 for count in Counter(values).values())
        return unlike_pairs / (len(values) - 1)

    return 1 - sum(map(disagreement, paired)) / disagreement(pooled) if len(set(pooled)) > 1 else None


def discrimination(earned: Sequence[float], rest: Sequence[float]) -> float | None:
    """The correlation between doing well here and the points earned elsewhere. None if either is constant."""
    if len(set(earned)) < 2 or len(set(rest)) < 2:
        return None
    return statistics.correlation([float(each) for each in earned], rest)
