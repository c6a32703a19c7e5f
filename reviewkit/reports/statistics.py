"""The few statistics that reports use."""

import math
import statistics
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass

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


def krippendorff_alpha(units: Iterable[Sequence[Hashable]]) -> float | None:
    """Agreement beyond chance on nominal values: 1 is perfect and 0 is chance.

    Each unit holds the values that its raters gave, so raters may differ from one unit to the next.
    None when every value is the same, since chance then explains it all.
    """
    paired = [unit for unit in units if len(unit) > 1]
    pooled = [value for unit in paired for value in unit]

    def disagreement(values: Sequence[Hashable]) -> float:
        unlike_pairs = len(values) ** 2 - sum(count**2 for count in Counter(values).values())
        return unlike_pairs / (len(values) - 1)

    return 1 - sum(map(disagreement, paired)) / disagreement(pooled) if len(set(pooled)) > 1 else None


def discrimination(passed: Sequence[bool], rest: Sequence[float]) -> float | None:
    """The correlation between passing and the points earned elsewhere. None if either is constant."""
    if len(set(passed)) < 2 or len(set(rest)) < 2:
        return None
    return statistics.correlation([float(each) for each in passed], rest)
