"""Metrics, each with an interval."""

import functools
import math
import re
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

from reviewkit.errors import InputError
from reviewkit.graders.findings import Sentence, Undecided
from reviewkit.records import suggest

METRICS = ("accuracy", "f1", "macro-f1", "mae", "rmse", "recall@K", "mrr")

_RESAMPLES = 400
_NO_SKLEARN = Sentence("This metric needs scikit-learn. Run: pip install 'reviewkit[metrics]'.")


class Score(NamedTuple):
    """A metric's value and its 95% interval, in the order that `submission.measure` takes them."""

    value: float
    interval: tuple[float, float] | None


def metric_named(name: str) -> str:
    """The usual spelling of a metric's name."""
    plain = re.sub(r"[ _]", "-", name.strip().lower()).replace("f1-macro", "macro-f1")
    if plain in METRICS or re.fullmatch(r"recall@[1-9]\d{0,5}", plain):
        return plain
    if plain.startswith("recall"):
        raise InputError(f"{name!r} does not say how many results count.", "Write it like recall@10.")
    raise InputError(f"There is no metric named {name!r}.", suggest(plain, METRICS))


def score(metric: str, truth: Sequence[Any], predicted: Sequence[Any], *, positive: Hashable = 1) -> Score:
    """One of `METRICS` over paired values, with a bootstrap interval that the same pairs always get.

    For recall@K and MRR, each truth is the relevant items and each prediction is a ranked list.
    """
    import numpy as np

    metric = metric_named(metric)
    pairs = list(zip(truth, predicted, strict=True))
    if kind_of(metric) == "ranking":
        pairs = [(0, _rank_score(metric, *pair)) for pair in pairs]
    elif metric == "f1":
        pairs = [(int(right == positive), int(said == positive)) for right, said in pairs]
    elif kind_of(metric) == "class":
        codes = {name: code for code, name in enumerate(sorted({*truth, *predicted}, key=repr))}
        pairs = [(codes[right], codes[said]) for right, said in pairs]
    # Equal pairs are resampled as one weighted row, which keeps a large test set quick.
    distinct, counts = zip(*sorted(Counter(pairs).items()), strict=True)
    weighted = functools.partial(_function(metric), *np.array(distinct).T)
    rng, shares = np.random.RandomState(0), np.array(counts) / len(pairs)
    with np.errstate(all="ignore"):
        value = float(weighted(sample_weight=counts))
        if len(pairs) < 2 or not math.isfinite(value):
            return Score(value, None)
        values = [weighted(sample_weight=rng.multinomial(len(pairs), shares)) for _ in range(_RESAMPLES)]
    low, high = map(float, np.quantile(values, [0.025, 0.975]))
    return Score(value, (min(low, value), max(high, value)))


def kind_of(metric: str) -> str:
    """What a metric compares: a `number`, a `class` or a `ranking`."""
    return "number" if metric in ("mae", "rmse") else "class" if metric in METRICS[:3] else "ranking"


def _rank_score(metric: str, relevant: Sequence[Hashable], ranked: Sequence[Hashable]) -> float:
    wanted = {relevant} if isinstance(relevant, str | int) else set(relevant)
    if metric == "mrr":
        return next((1 / rank for rank, item in enumerate(ranked, start=1) if item in wanted), 0)
    return len(wanted.intersection(ranked[: int(metric.partition("@")[2])])) / len(wanted)


def _function(metric: str) -> Callable[..., Any]:
    if kind_of(metric) == "ranking":
        import numpy as np

        return lambda _, scores, sample_weight: np.average(scores, weights=sample_weight)
    try:
        from sklearn import metrics
    except ImportError:
        raise Undecided(_NO_SKLEARN) from None
    functions: dict[str, Callable[..., Any]] = {
        "accuracy": metrics.accuracy_score,
        "f1": functools.partial(metrics.f1_score, zero_division=0),
        # A class that a resample happens to lack is left out of the mean, and does not count as zero.
        "macro-f1": functools.partial(metrics.f1_score, average="macro", zero_division=math.nan),
        "mae": metrics.mean_absolute_error,
        "rmse": metrics.root_mean_squared_error,
    }
    return functions[metric]
