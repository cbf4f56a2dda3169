"""Keeping the candidates whose probability raises the expected F1."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import expit, logit

from .predictions import Predictions
from .step import DecodingContext, FittingData, Step

# A weak model maximises F1 by predicting nearly everything, and as pseudo-labels those predictions
# would outnumber the given labels.
_MAX_PREDICTIONS_PER_RELATION = 1.5


@dataclass(frozen=True, kw_only=True)
class Threshold(Step[Predictions]):
    """Drops the candidates that do not exceed `context.threshold`.

    value: The fitted threshold, which applies unless the settings state one.
    logit_shift: Added to the logits first. Pipeline format 3 corrects for missing labels with it.
    """

    name = "threshold"

    value: float = 0.5
    logit_shift: float = 0.0

    def apply(self, predictions: Predictions, context: DecodingContext) -> Predictions:
        scores = _shift_logits(predictions.scores, self.logit_shift)
        return predictions._replace(scores=scores).select(scores > context.threshold)

    def fit(self, predictions: Predictions, context: DecodingContext, gold: FittingData) -> Self:
        """Choose half the maximum of the expected F1, which is the threshold that attains it."""
        if not len(predictions.rows) or not gold.relation_count:
            return type(self)()
        descending, true_count = np.sort(predictions.scores)[::-1], float(gold.relation_count)
        if not gold.is_complete:  # The relations outside `predictions` are missing as often.
            labelled_count = np.count_nonzero(gold.get_correctness(predictions))
            true_count *= max((descending.sum() + 1) / (labelled_count + 1), 1)
        expected_f1 = 2 * descending.cumsum() / (np.arange(len(descending)) + 1 + true_count)
        excess = descending[math.ceil(_MAX_PREDICTIONS_PER_RELATION * true_count) :]
        return type(self)(value=float(max(min(0.5, expected_f1.max() / 2), excess.max(initial=0))))

    def to_json(self) -> dict[str, float]:
        return {"value": self.value, "logit_shift": self.logit_shift}

    @classmethod
    def from_json(cls, parameters: dict[str, float]) -> Self:
        return cls(value=parameters["value"], logit_shift=parameters["logit_shift"])


def _shift_logits(probabilities: np.ndarray, shift: float) -> np.ndarray:
    return expit(logit(probabilities) + shift) if shift else probabilities
