"""Lowering the probability of a relation whose entities the detector is unsure of."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import expit, logit

from ..util.regression import FeatureBlock, fit_logistic_regression
from .predictions import Predictions
from .step import DecodingContext, FittingData, Step

_PRIOR_SLOPE, _SLOPE_DEVIATION, _BIAS_DEVIATION = 1.0, 1.0, 1.0
_EPSILON = 1e-9


@dataclass(frozen=True, kw_only=True)
class EntityConfidence(Step[Predictions]):
    """Adds slope · log(head score · tail score) + bias to each logit; unfitted, nothing."""

    name = "entity_confidence"

    slope: float = 0.0
    bias: float = 0.0

    def apply(self, predictions: Predictions, context: DecodingContext) -> Predictions:
        if not (self.slope or self.bias):
            return predictions
        shifts = self.slope * _compute_log_confidence(predictions, context) + self.bias
        return predictions._replace(scores=expit(logit(predictions.scores) + shifts))

    def fit(self, predictions: Predictions, context: DecodingContext, gold: FittingData) -> Self:
        values = _compute_log_confidence(predictions, context)
        if not (gold.relation_count and values.any()):
            return type(self)()
        rows, columns = np.arange(len(values)), np.zeros(len(values), int)
        blocks = [
            FeatureBlock(rows, columns, values, 1, _SLOPE_DEVIATION),
            FeatureBlock(rows, columns, np.ones(len(rows)), 1, _BIAS_DEVIATION),
        ]
        offsets = logit(predictions.scores.clip(_EPSILON, 1 - _EPSILON)) + _PRIOR_SLOPE * values
        is_correct = gold.get_correctness(predictions)
        [slope_change], [bias] = fit_logistic_regression(
            blocks, offsets, is_correct, labelled_fraction=1 - (gold.missing_fraction or 0)
        )
        return type(self)(slope=float(max(_PRIOR_SLOPE + slope_change, 0)), bias=float(bias))

    def to_json(self) -> dict[str, float] | None:
        return {"slope": self.slope, "bias": self.bias} if self.slope or self.bias else None

    @classmethod
    def from_json(cls, parameters: dict[str, float]) -> Self:
        return cls(slope=parameters["slope"], bias=parameters["bias"])


def _compute_log_confidence(predictions: Predictions, context: DecodingContext) -> np.ndarray:
    table = context.table
    return np.log(table.entity_scores[table.get_arguments(predictions.rows)]).sum(1)
