"""Comparing two models on the same documents, with a paired bootstrap."""

from collections.abc import Sequence, Set

import numpy as np

from ..data.records import Record
from .matching import get_triples
from .scores import BaselineComparison, Interval, Triple

CONFIDENCE_LEVEL = 0.95
_RESAMPLE_COUNT, _BATCH_SIZE = 2000, 50
_METRICS = ("p", "r", "f", "g")


def compare_predictions(
    baseline: Set[Triple], model: Set[Triple], gold: Sequence[Record]
) -> BaselineComparison:
    """Return the scores of both sets of predictions and their differences, with intervals.

    baseline, model: Triples whose arguments are indices of the entities in `gold`.
    gold: Its labelled documents are the units that are resampled, for both models alike.
    """
    indices = [index for index, record in enumerate(gold) if record.relations is not None]
    gold_triples = {triple for index in indices for triple in get_triples(index, gold[index])}
    counts = np.array(
        [
            np.bincount([triple.doc for triple in triples], minlength=len(gold))[indices]
            for triples in (
                baseline & gold_triples,
                baseline,
                model & gold_triples,
                model,
                gold_triples,
            )
        ]
    )
    values = _compute_statistics(*counts)
    lows, highs = _compute_intervals(counts) if len(indices) > 1 else (None, None)

    def build_interval(*index: int) -> Interval:
        return {
            "value": float(values[index]),
            "low": None if lows is None else float(lows[index]),
            "high": None if highs is None else float(highs[index]),
        }

    return {
        "document_count": len(indices),
        "differing_count": int((counts[:2] != counts[2:4]).any(axis=0).sum()),
        "is_incomplete": any(gold[index].incomplete for index in indices),
        "metrics": {
            name: {
                "baseline": build_interval(0, index),
                "model": build_interval(1, index),
                "difference": build_interval(2, index),
            }
            for index, name in enumerate(_METRICS)
        },
    }


def _compute_intervals(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    from scipy.stats import bootstrap  # Deferred: the import takes about half a second.

    return bootstrap(
        counts,
        _compute_statistics,
        paired=True,
        n_resamples=_RESAMPLE_COUNT,
        batch=_BATCH_SIZE,
        confidence_level=CONFIDENCE_LEVEL,
        method="percentile",
        rng=np.random.default_rng(0),
    ).confidence_interval


def _compute_statistics(*counts: np.ndarray, axis: int = -1) -> np.ndarray:
    """Return (3, len(_METRICS), ...): the baseline's scores, the model's, and their difference.

    counts: By document along `axis`: each model's correct and total predictions, then the gold.
    """
    *totals, gold_count = (values.sum(axis) for values in counts)
    baseline = _compute_metrics(totals[0], totals[1], gold_count)
    model = _compute_metrics(totals[2], totals[3], gold_count)
    return np.stack([baseline, model, model - baseline])


def _compute_metrics(correct: np.ndarray, predicted: np.ndarray, gold: np.ndarray) -> np.ndarray:
    precision, recall = correct / np.maximum(predicted, 1), correct / np.maximum(gold, 1)
    f1 = 2 * correct / np.maximum(predicted + gold, 1)
    return np.stack([precision, recall, f1, np.sqrt(precision * recall)])
