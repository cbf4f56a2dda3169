"""From margins to probabilities, by logistic regression on held-out predictions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from scipy.special import expit

from ..features.table import PairTable
from ..util.regression import FeatureBlock, fit_logistic_regression
from .label_gaps import GapModel, MarginCounter
from .predictions import Predictions
from .step import DecodingContext, FittingData, Step

# The standard deviations of the priors. Those of a label's slope are relative to the shared slope.
_SHARED_SLOPE_DEVIATION, _SHARED_BIAS_DEVIATION = 0.75, 3.0
_LABEL_SLOPE_DEVIATION, _LABEL_BIAS_DEVIATION, _TYPE_BIAS_DEVIATION = 0.2, 0.7, 0.7
_MIN_SLOPE = 0.05  # A greater margin always gives a greater probability.
_TYPE_BITS = 16


@dataclass(frozen=True, kw_only=True)
class Calibration(Step[Predictions]):
    """probability = sigmoid(slope · margin + bias). Unfitted, it is the sigmoid of the margin.

    slopes, biases: By label index.
    type_biases: An additional bias, by "label head_type tail_type" in indices.
    min_margin: The least margin that was measured. A lower one has the probability 0.
    """

    name = "calibration"

    slopes: Sequence[float] = ()
    biases: Sequence[float] = ()
    type_biases: Mapping[str, float] = field(default_factory=dict)
    min_margin: float | None = None

    def apply(self, predictions: Predictions, context: DecodingContext) -> Predictions:
        _, labels, margins = predictions
        if self.min_margin is None:
            return predictions._replace(scores=expit(margins))
        keys, key_indices = _get_type_keys(predictions, context.table)
        logits = np.take(self.slopes, labels) * margins + np.take(self.biases, labels)
        logits += np.take([self.type_biases.get(key, 0.0) for key in keys], key_indices)
        return predictions._replace(scores=np.where(margins >= self.min_margin, expit(logits), 0))

    def fit(self, predictions: Predictions, context: DecodingContext, gold: FittingData) -> Self:
        """Fit one line for all labels, and then deviations from it.

        In incomplete labels those deviations would mostly show how often annotators skipped a
        label, so `GapModel` fits the line.
        """
        margins, labels = predictions.scores.astype(float), predictions.labels
        label_count = len(context.schema.labels)
        if not len(margins) or not gold.relation_count:
            return type(self)()
        if not gold.is_complete:
            counts = MarginCounter(predictions, gold, context.schema.labels).count()
            truth = GapModel.fit(counts, gold.missing_fraction).truth
            return type(self)(
                slopes=[float(truth.slope)] * label_count,
                biases=truth.biases.tolist(),
                min_margin=float(margins.min()),
            )
        is_correct = gold.get_correctness(predictions)
        rows, shared, ones = np.arange(len(margins)), np.zeros_like(labels), np.ones(len(margins))
        shared_blocks = [
            FeatureBlock(rows, shared, margins, 1, _SHARED_SLOPE_DEVIATION),
            FeatureBlock(rows, shared, ones, 1, _SHARED_BIAS_DEVIATION),
        ]
        [slope_change], [bias] = fit_logistic_regression(shared_blocks, margins, is_correct)
        slope, centre = max(1 + slope_change, _MIN_SLOPE), margins.mean()
        keys, key_indices = _get_type_keys(predictions, context.table)
        blocks = [
            FeatureBlock(rows, shared, margins - centre, 1, slope * _SHARED_SLOPE_DEVIATION),
            FeatureBlock(rows, shared, ones, 1, _SHARED_BIAS_DEVIATION),
            FeatureBlock(
                rows, labels, margins - centre, label_count, slope * _LABEL_SLOPE_DEVIATION
            ),
            FeatureBlock(rows, labels, ones, label_count, _LABEL_BIAS_DEVIATION),
            FeatureBlock(rows, key_indices, ones, len(keys), _TYPE_BIAS_DEVIATION),
        ]
        shared_slope, shared_bias, label_slopes, label_biases, key_biases = fit_logistic_regression(
            blocks, slope * margins + bias, is_correct
        )
        slopes = np.maximum(slope + shared_slope + label_slopes, _MIN_SLOPE)
        biases = bias + shared_bias + label_biases - (slopes - slope) * centre
        return type(self)(
            slopes=slopes.tolist(),
            biases=biases.tolist(),
            type_biases=dict(zip(keys, key_biases.tolist(), strict=True)),
            min_margin=float(margins.min()),
        )

    def to_json(self) -> dict[str, Any] | None:
        if self.min_margin is None:
            return None
        return {
            "slopes": list(self.slopes),
            "biases": list(self.biases),
            "type_biases": dict(self.type_biases),
            "min_margin": self.min_margin,
        }

    @classmethod
    def from_json(cls, parameters: dict[str, Any]) -> Self:
        return cls(
            slopes=parameters["slopes"],
            biases=parameters["biases"],
            type_biases=parameters["type_biases"],
            min_margin=parameters["min_margin"],
        )


def _get_type_keys(predictions: Predictions, table: PairTable) -> tuple[list[str], np.ndarray]:
    """Return the distinct keys of `Calibration.type_biases`, and each candidate's index in them."""
    labels = predictions.labels
    head_types, tail_types = table.entity_types[table.get_arguments(predictions.rows)].T
    codes = (labels << _TYPE_BITS | head_types) << _TYPE_BITS | tail_types
    _, first, key_indices = np.unique(codes, return_index=True, return_inverse=True)
    return [f"{labels[i]} {head_types[i]} {tail_types[i]}" for i in first], key_indices
