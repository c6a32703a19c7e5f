"""Metrics, each with an interval."""

import math
import re
import sys
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

from reviewkit.errors import InputError
from reviewkit.records import suggest

_RESAMPLES = 400
_OTHER_NAMES = {
    "f1-macro": "macro-f1",
    "auc": "roc-auc",
    "auroc": "roc-auc",
    "ap": "average-precision",
    "logloss": "log-loss",
}

Weighted = Callable[[Any], Any]
"""A metric of some distinct pairs, given how often each occurs."""


class Score(NamedTuple):
    """A metric's value and its 95% interval, in the order that `submission.measure` takes them."""

    value: float
    interval: tuple[float, float] | None


def metric_named(name: str) -> str:
    """The usual spelling of a metric's name."""
    plain = re.sub(r"[ _]", "-", name.strip().lower())
    plain = _OTHER_NAMES.get(plain, plain)
    if plain in METRICS or re.fullmatch(r"recall@[1-9]\d{0,5}", plain):
        return plain
    if plain.startswith("recall"):
        raise InputError(f"{name!r} does not say how many results count.", "Write it like recall@10.")
    raise InputError(f"There is no metric named {name!r}.", suggest(plain, list(METRICS)))


def score(metric: str, truth: Sequence[Any], predicted: Sequence[Any], *, positive: Hashable = 1) -> Score:
    """One of `METRICS` over paired values, with a bootstrap interval that the same pairs always get.

    For recall@K and MRR, each truth is the relevant items and each prediction is a ranked list.
    """
    import numpy as np

    metric = metric_named(metric)
    pairs = list(zip(truth, predicted, strict=True))
    if kind_of(metric) == "ranking":
        pairs = [(0, _rank_score(metric, *pair)) for pair in pairs]
    elif definition_of(metric).has_positive:
        is_class = kind_of(metric) == "class"
        pairs = [
            (int(right == positive), int(said == positive) if is_class else said) for right, said in pairs
        ]
    elif kind_of(metric) == "class":
        codes = {name: code for code, name in enumerate(sorted({*truth, *predicted}, key=repr))}
        pairs = [(codes[right], codes[said]) for right, said in pairs]
    # Equal pairs are resampled as one weighted row, which keeps a large test set quick.
    distinct, counts = zip(*sorted(Counter(pairs).items()), strict=True)
    weighted = definition_of(metric).prepare(*map(np.array, zip(*distinct, strict=True)))
    rng, shares = np.random.RandomState(0), np.array(counts) / len(pairs)
    with np.errstate(all="ignore"):
        value = float(weighted(np.array(counts)))
        if len(pairs) < 2 or not math.isfinite(value):
            return Score(value, None)
        values = [weighted(rng.multinomial(len(pairs), shares)) for _ in range(_RESAMPLES)]
    # A resample that has only one class has no ROC AUC.
    low, high = map(float, np.nanquantile(values, [0.025, 0.975]))
    return Score(value, (min(low, value), max(high, value)))


def definition_of(metric: str) -> "Definition":
    return METRICS["recall@K" if metric.startswith("recall@") else metric]


def kind_of(metric: str) -> str:
    return definition_of(metric).predicts


def _rank_score(metric: str, relevant: Sequence[Hashable], ranked: Sequence[Hashable]) -> float:
    wanted = {relevant} if isinstance(relevant, str | int) else set(relevant)
    if metric == "mrr":
        return next((1 / rank for rank, item in enumerate(ranked, start=1) if item in wanted), 0)
    return len(wanted.intersection(ranked[: int(metric.partition("@")[2])])) / len(wanted)


def _mean(values: Any) -> Weighted:
    return lambda weights: (values * weights).sum() / weights.sum()


def _rmse(truth: Any, predicted: Any) -> Weighted:
    mean_square = _mean((truth - predicted.astype(float)) ** 2)
    return lambda weights: mean_square(weights) ** 0.5


def _f1(truth: Any, predicted: Any) -> Weighted:
    return lambda weights: 2 * (truth * predicted) @ weights / max((truth + predicted) @ weights, 1)


def _macro_f1(truth: Any, predicted: Any) -> Weighted:
    import numpy as np

    classes = max(truth.max(), predicted.max()) + 1

    def weighted(weights: Any) -> Any:
        hits = np.bincount(truth, weights * (truth == predicted), classes)
        totals = np.bincount(truth, weights, classes) + np.bincount(predicted, weights, classes)
        # A class that a resample happens to lack is left out of the mean, and does not count as zero.
        return np.nanmean(2 * hits / totals)

    return weighted


def _log_loss(truth: Any, predicted: Any) -> Weighted:
    import numpy as np

    likelihood = np.where(truth, predicted, 1 - predicted)
    return _mean(-np.log(likelihood.clip(sys.float_info.epsilon, 1 - sys.float_info.epsilon)))


def _by_threshold(of_counts: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Weighted]:
    """A metric of how many positives and negatives have each score, from the highest score down."""

    def prepare(truth: Any, scores: Any) -> Weighted:
        import numpy as np

        rank = np.unique(-scores.astype(float), return_inverse=True)[1]
        return lambda weights: of_counts(
            np.bincount(rank, weights * truth), np.bincount(rank, weights * (1 - truth))
        )

    return prepare


def _roc_auc(positives: Any, negatives: Any) -> Any:
    ranked_above = positives.cumsum() - positives / 2  # A tie counts as half.
    return (negatives * ranked_above).sum() / (positives.sum() * negatives.sum())


def _average_precision(positives: Any, negatives: Any) -> Any:
    precision = positives.cumsum() / (positives + negatives).cumsum().clip(1)
    return (positives * precision).sum() / positives.sum()


class Definition(NamedTuple):
    predicts: str
    """What a prediction is: a `class`, a `number`, a `probability` or a `ranking`."""
    prepare: Callable[[Any, Any], Weighted]
    has_positive: bool = False
    """Whether the labels are two classes, of which one is looked for."""


METRICS = {
    "accuracy": Definition("class", lambda truth, predicted: _mean(truth == predicted)),
    "f1": Definition("class", _f1, has_positive=True),
    "macro-f1": Definition("class", _macro_f1),
    "roc-auc": Definition("number", _by_threshold(_roc_auc), has_positive=True),
    "average-precision": Definition("number", _by_threshold(_average_precision), has_positive=True),
    "log-loss": Definition("probability", _log_loss, has_positive=True),
    "mae": Definition("number", lambda truth, predicted: _mean(abs(truth - predicted))),
    "rmse": Definition("number", _rmse),
    "recall@K": Definition("ranking", lambda _, scores: _mean(scores)),
    "mrr": Definition("ranking", lambda _, scores: _mean(scores)),
}
