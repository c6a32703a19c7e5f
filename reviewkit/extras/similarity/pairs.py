"""Which submissions share code. A match is a lead, never a score.

Submissions are alike by the hashes that they share, and one that most of the cohort has counts for little.
Only packed arrays are kept, so a large cohort fits in a few megabytes.
"""

import hashlib
import math
import statistics
from array import array
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain, repeat

from reviewkit.cohort.similar import Match, Passage
from reviewkit.extras.similarity.fingerprints import MOST_HASHES, Fingerprint
from reviewkit.records import Model

_FEWEST_HASHES = 20
_RUNNERS_UP = 5
_MOST_PASSAGES = 12
_USUAL_SHARE = 0.3
"""How alike honest solutions tend to be. A small cohort cannot say, so its baseline leans on this."""


class Similarity(Model):
    baseline: float
    """The share that a typical submission has with its nearest neighbour."""
    matches: list[Match]
    """The flagged pairs and a few of the next, best first. Each submission brings at most one."""


def compare(prints: Mapping[str, Fingerprint]) -> Similarity:
    """Pair each submission with its nearest neighbour, and flag the pairs far above the cohort's baseline."""
    works, shares = _distinct_works(prints)
    _count_holders(works)
    nearest = []
    for work, neighbours in zip(works, _likely_neighbours(works), strict=True):
        share, other = max(work.shares(neighbours), default=(0.0, ""))
        nearest.append(share)
        if share:
            shares[min(work.name, other), max(work.name, other)] = share
    baseline = statistics.median([*nearest, *[_USUAL_SHARE] * 4])
    # Halfway from usual to identical. The cap is for a cohort in which copying is what is usual.
    threshold = min(max((1 + baseline) / 2, 0.6), 0.9)
    ranked = sorted(shares.items(), key=lambda each: (-each[1], each[0]))
    flagged = sum(share >= threshold for share in shares.values())
    matches = []
    for rank, ((one, other), share) in enumerate(ranked[: flagged + _RUNNERS_UP]):
        passages = _passages(prints[one], prints[other])
        matches.append(Match(one=one, other=other, share=share, flagged=rank < flagged, passages=passages))
    return Similarity(baseline=round(baseline, 3), matches=matches)


@dataclass(eq=False)
class _Work:
    """One distinct submission."""

    name: str
    hashes: "array[int]"
    holders: "array[int]" = field(default_factory=lambda: array("I"))
    """For each hash, how many works have it."""
    weights: "array[float]" = field(default_factory=lambda: array("f"))

    def shares(self, others: Sequence["_Work"]) -> Iterator[tuple[float, str]]:
        weight_of = dict(zip(self.hashes, self.weights, strict=True))
        for other in others:
            # A sampled work says nothing of the hashes above its last.
            sampled = [work.hashes[-1] for work in (self, other) if len(work.hashes) == MOST_HASHES]
            ceiling = min(sampled, default=1 << 32)
            smaller = min(sum(work.weights[: bisect_right(work.hashes, ceiling)]) for work in (self, other))
            yield round(sum(map(weight_of.get, other.hashes, repeat(0.0))) / smaller, 3), other.name

    def rarest_shared(self) -> list[int]:
        shared = (each for each in zip(self.holders, self.hashes, strict=True) if each[0] > 1)
        return [value for _, value in sorted(shared)[:24]]


def _distinct_works(prints: Mapping[str, Fingerprint]) -> tuple[list[_Work], dict[tuple[str, str], float]]:
    """Identical submissions count once, or they would make their code look common. Each joins the first."""
    works: dict[bytes, _Work] = {}
    identical = {}
    for name in sorted(prints, key=lambda name: (name != "reference", name)):
        hashes = array("I", prints[name].hashes)
        if len(hashes) >= _FEWEST_HASHES:
            first = works.setdefault(hashlib.sha256(hashes).digest(), _Work(name, hashes)).name
            if first != name:
                identical[min(first, name), max(first, name)] = 1.0
    return list(works.values()), identical


def _count_holders(works: Sequence[_Work]) -> None:
    """Fill in holders and weights, one slice of the hashes at a time to keep the counter small."""
    step = 1 << 27
    for low in range(0, 1 << 32, step):
        slices = [w.hashes[bisect_left(w.hashes, low) : bisect_left(w.hashes, low + step)] for w in works]
        counts = Counter(chain.from_iterable(slices))
        for work, hashes in zip(works, slices, strict=True):
            work.holders.extend(map(counts.__getitem__, hashes))
    # What only a pair has weighs 1, and what everybody has next to nothing.
    weights = [1 - math.log(max(count - 1, 1), len(works) + 2) for count in range(len(works) + 1)]
    for work in works:
        work.weights.extend(map(weights.__getitem__, work.holders))


def _likely_neighbours(works: Sequence[_Work]) -> Iterator[list[_Work]]:
    """For each work, the few that have most of its rarest code. This spares comparing every pair."""
    rarest = [array("I", work.rarest_shared()) for work in works]
    holders: dict[int, list[_Work]] = {value: [] for values in rarest for value in values}
    for work in works:
        for value in filter(holders.__contains__, work.hashes):
            if len(holders[value]) < 12:
                holders[value].append(work)
    for work, values in zip(works, rarest, strict=True):
        votes = Counter(chain.from_iterable(holders[value] for value in values))
        del votes[work]
        yield [other for other, _ in votes.most_common(6)]


def _passages(one: Fingerprint, other: Fingerprint) -> list[Passage]:
    """The longest stretches of shared hashes that lie together in both submissions."""
    theirs = dict(zip(other.hashes, zip(other.files, other.firsts, other.lasts, strict=True), strict=True))
    ours = zip(one.hashes, one.files, one.firsts, one.lasts, strict=True)
    shared = sorted({(*place, *theirs[value]) for value, *place in ours if value in theirs})
    stretches: list[dict[str, int]] = []
    for place in shared:
        piece = dict(zip(Passage.model_fields, place, strict=True))
        if stretch := next((each for each in stretches[-4:] if _continues(each, piece)), None):
            stretch["last"] = max(stretch["last"], piece["last"])
            stretch["other_first"] = min(stretch["other_first"], piece["other_first"])
            stretch["other_last"] = max(stretch["other_last"], piece["other_last"])
        else:
            stretches.append(piece)
    longest = sorted(stretches, key=lambda each: each["first"] - each["last"])[:_MOST_PASSAGES]
    return [Passage(**each) for each in sorted(longest, key=lambda each: (each["file"], each["first"]))]


def _continues(stretch: dict[str, int], piece: dict[str, int]) -> bool:
    gap = 4
    return (
        (stretch["file"], stretch["other_file"]) == (piece["file"], piece["other_file"])
        and piece["first"] <= stretch["last"] + gap
        and stretch["other_first"] - gap <= piece["other_first"] <= stretch["other_last"] + gap
    )
