"""The thresholds with the highest F1 on dev, for pair models that learn no threshold."""

import numpy as np

from ..decoding.calibration import Calibration
from ..decoding.predictions import Predictions
from ..decoding.step import FittingData


def search_thresholds(margins: Predictions, gold: FittingData, *, per_label: bool) -> Calibration:
    """Return a calibration that gives each label's best threshold the probability 0.5.

    margins: The candidates to search among.
    per_label: Whether each label maximises its own F1. One without a correct candidate keeps the
        threshold that maximises the micro F1.
    """
    is_correct = gold.get_correctness(margins)
    if not is_correct.any():
        return Calibration()
    labelled_rows = np.flatnonzero(gold.targets.has_label)
    relation_counts = np.count_nonzero(gold.targets.get_scores(labelled_rows), axis=0)
    scores = margins.scores.astype(float)
    shared_threshold = _find_best_threshold(scores, is_correct, gold.relation_count)
    thresholds = np.full(len(relation_counts), shared_threshold)
    for label_index in np.unique(margins.labels[is_correct]) if per_label else ():
        rows = margins.labels == label_index
        thresholds[label_index] = _find_best_threshold(
            scores[rows], is_correct[rows], relation_counts[label_index]
        )
    return Calibration(
        slopes=[1.0] * len(thresholds),
        biases=(-thresholds).tolist(),
        min_margin=float(scores.min()),
    )


def _find_best_threshold(scores: np.ndarray, is_correct: np.ndarray, relation_count: int) -> float:
    """Return the midpoint between the least score to keep and the next lower one."""
    negated, ranks, counts = np.unique(-scores, return_inverse=True, return_counts=True)
    f1_scores = 2 * np.bincount(ranks, is_correct).cumsum() / (counts.cumsum() + relation_count)
    descending, index = np.append(-negated, scores.min() - 1), f1_scores.argmax()
    return float(descending[index : index + 2].mean())
