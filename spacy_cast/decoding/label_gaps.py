"""Separating a model's errors from missing labels, by how the labelled fraction follows the margin.

P(labelled) = ceiling[label] · sigmoid(slope · margin + bias). Errors vanish as the margin grows,
and missing labels do not, so a ceiling is the labelled fraction of a label's clearest relations.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from scipy.optimize import brentq, minimize
from scipy.special import expit

from ..data.corpus import count_labels
from .predictions import Predictions
from .step import FittingData

MAX_COMPLETE_FRACTION = 0.1  # Systematic errors of a model can look like this many missing labels.
_MAX_MISSING_FRACTION = 0.75  # A lower precision reflects the model more than the labels.
# Over these ranges, the mean gap and the ceilings' standard deviation become evidence of selection.
_GAP_RANGE, _SPREAD_RANGE = (MAX_COMPLETE_FRACTION, 0.18), (0.05, 0.1)
_BIN_COUNT = 64
# Gaussian priors. Those of the ceilings are on the logit scale.
_CEILING_MEAN, _CEILING_DEVIATION, _LABEL_CEILING_DEVIATION = 1.0, 3.0, 1.5
_SLOPE_DEVIATION, _BIAS_DEVIATION = 1.0, 3.0
_REVIEW_SLOPE_DEVIATION, _REVIEW_BIAS_DEVIATION, _REVIEW_LABEL_DEVIATION = 0.2, 1.5, 0.7
_MIN_SLOPE, _MAX_SHIFT = 0.05, 20.0
_MIN_VERDICT_PROBABILITY, _EPSILON = 0.01, 1e-9


@dataclass(frozen=True, kw_only=True)
class MarginCounts:
    """Candidates by their label and by quantile of their margin.

    margins: (bin_count,) the mean margin of each bin, ascending.
    labelled, unlabelled: (label_count, bin_count). Known negatives are in neither, unless reviewed.
    accepted, rejected: (label_count, bin_count) the verdicts on unlabelled candidates.
    relation_counts: (label_count,) all labelled relations, candidates or not.
    """

    margins: np.ndarray
    labelled: np.ndarray
    unlabelled: np.ndarray
    accepted: np.ndarray
    rejected: np.ndarray
    relation_counts: np.ndarray

    @property
    def totals(self) -> np.ndarray:
        return self.labelled + self.unlabelled


class MarginCounter:
    """Assigns each of `predictions` to its cell of `MarginCounts`."""

    def __init__(self, predictions: Predictions, gold: FittingData, labels: Sequence[str]):
        ranks = np.argsort(np.argsort(predictions.scores, kind="stable"))
        bins = ranks * _BIN_COUNT // max(len(ranks), 1)
        sizes = np.maximum(np.bincount(bins, minlength=_BIN_COUNT), 1)
        self._margins = np.bincount(bins, predictions.scores, _BIN_COUNT) / sizes
        self._cells, self._shape = predictions.labels * _BIN_COUNT + bins, (len(labels), _BIN_COUNT)
        label_counts = count_labels(gold.records)
        self._relation_counts = np.array([label_counts[label] for label in labels])
        is_labelled = gold.get_correctness(predictions)
        is_reviewed, is_accepted = gold.get_verdicts(predictions)
        self._masks = {
            "labelled": is_labelled,
            "unlabelled": ~is_labelled & (is_reviewed | ~gold.get_known_negatives(predictions)),
            "accepted": is_accepted,
            "rejected": is_reviewed & ~is_accepted,
        }

    def count(self, weights: np.ndarray | float = 1.0) -> MarginCounts:
        """weights: Of each candidate."""
        size = self._shape[0] * self._shape[1]
        counts = {
            name: np.bincount(self._cells, weights * mask, size).reshape(self._shape)
            for name, mask in self._masks.items()
        }
        return MarginCounts(margins=self._margins, relation_counts=self._relation_counts, **counts)


class _Line(NamedTuple):
    """biases: (label_count,)."""

    slope: float
    biases: np.ndarray

    def compute_probabilities(self, margins: np.ndarray) -> np.ndarray:
        return expit(self.slope * margins + self.biases[:, None])


@dataclass(frozen=True, kw_only=True)
class GapModel:
    """The probabilities that a candidate of `counts` is labelled, and that it is true.

    labelled_probabilities: (label_count, bin_count).
    truth: P(true) = sigmoid(slope · margin + biases[label]).
    """

    counts: MarginCounts
    labelled_probabilities: np.ndarray
    truth: _Line

    @classmethod
    def fit(cls, counts: MarginCounts, missing_fraction: float | None = None) -> Self:
        """Fit the ceilings, then the missing fraction, and then the verdicts.

        missing_fraction: By default, it is estimated.
        """
        ceilings, line = _fit_ceilings(counts)
        probabilities = ceilings[:, None] * line.compute_probabilities(counts.margins)
        model = cls(counts=counts, labelled_probabilities=probabilities, truth=line)
        if missing_fraction is None:
            missing_fraction = model._extrapolate_missing_fraction(ceilings)
        model = model._match_missing_fraction(missing_fraction)
        return model._fit_verdicts() if counts.accepted.any() or counts.rejected.any() else model

    def compute_missing_fraction(self, axis: int | None = None) -> np.ndarray:
        """Return the fraction of true candidates without a label; with `axis` 1, for each label."""
        totals = self.counts.totals + _EPSILON
        true_counts = totals * self.truth.compute_probabilities(self.counts.margins)
        labelled_counts = totals * self.labelled_probabilities
        return np.maximum(1 - labelled_counts.sum(axis) / true_counts.sum(axis), 0)

    def _extrapolate_missing_fraction(self, ceilings: np.ndarray) -> float:
        """Return the mean gap below the ceilings, which is exact for labels missing at random.

        Ceilings that differ show selective annotators, who also skip the less clear relations more
        often. The unlabelled fraction of the predictions with the best F1 then takes its place.
        """
        totals, weights = self.counts.totals, self.counts.relation_counts + _EPSILON
        lower_bound = 1 - np.average(ceilings, weights=weights)
        spread = np.average((1 - lower_bound - ceilings) ** 2, weights=weights) ** 0.5
        predicted = totals.sum(0)[::-1].cumsum()
        labelled = (totals * self.labelled_probabilities).sum(0)[::-1].cumsum()
        best = (labelled / (predicted + self.counts.relation_counts.sum() + _EPSILON)).argmax()
        unlabelled_fraction = 1 - labelled[best] / (predicted[best] + _EPSILON)
        weight = np.interp(lower_bound, _GAP_RANGE, (0, 1)) * np.interp(
            spread, _SPREAD_RANGE, (0, 1)
        )
        fraction = lower_bound + weight * max(unlabelled_fraction - lower_bound, 0)
        return min(float(fraction), _MAX_MISSING_FRACTION)

    def _match_missing_fraction(self, fraction: float) -> Self:
        def compute_excess(shift: float) -> float:
            return float(self._shift_truth(shift).compute_missing_fraction()) - fraction

        if compute_excess(-_MAX_SHIFT) < 0 < compute_excess(_MAX_SHIFT):
            return self._shift_truth(brentq(compute_excess, -_MAX_SHIFT, _MAX_SHIFT, xtol=1e-3))
        return self

    def _shift_truth(self, shift: float) -> Self:
        return replace(self, truth=self.truth._replace(biases=self.truth.biases + shift))

    def _fit_verdicts(self) -> Self:
        """An unlabelled candidate is true with (P(true) - P(labelled)) / (1 - P(labelled))."""
        counts, labelled = self.counts, self.labelled_probabilities

        def build_line(weights: np.ndarray) -> _Line:
            return _Line(
                self.truth.slope + weights[0], self.truth.biases + weights[1] + weights[2:]
            )

        def compute_likelihood(weights: np.ndarray) -> tuple[float, np.ndarray]:
            true = build_line(weights).compute_probabilities(counts.margins)
            exact = (true - labelled) / (1 - labelled + _EPSILON)
            accepted = exact.clip(_MIN_VERDICT_PROBABILITY, 1 - _MIN_VERDICT_PROBABILITY)
            likelihood = counts.accepted * np.log(accepted) + counts.rejected * np.log1p(-accepted)
            gradients = counts.accepted / accepted - counts.rejected / (1 - accepted)
            gradients *= (exact == accepted) * true * (1 - true) / (1 - labelled + _EPSILON)
            shared = [gradients.sum(0) @ counts.margins, gradients.sum()]
            return likelihood.sum(), np.concatenate([shared, gradients.sum(1)])

        weights = _maximize_posterior(
            compute_likelihood,
            np.zeros(2 + len(labelled)),
            [_REVIEW_SLOPE_DEVIATION, _REVIEW_BIAS_DEVIATION, _REVIEW_LABEL_DEVIATION],
            min_first=_MIN_SLOPE - self.truth.slope,
        )
        return replace(self, truth=build_line(weights))


def _fit_ceilings(counts: MarginCounts) -> tuple[np.ndarray, _Line]:
    def compute_likelihood(weights: np.ndarray) -> tuple[float, np.ndarray]:
        slope, bias, shared_logit = weights[:3]
        ceilings = expit(shared_logit + weights[3:, None])
        true = expit(slope * counts.margins + bias)
        labelled = (ceilings * true).clip(_EPSILON, 1 - _EPSILON)
        likelihood = counts.labelled * np.log(labelled) + counts.unlabelled * np.log1p(-labelled)
        residuals = counts.labelled - counts.unlabelled * labelled / (1 - labelled)
        line_gradients = residuals.sum(0) * (1 - true)
        ceiling_gradients = (residuals * (1 - ceilings)).sum(1)
        shared = [line_gradients @ counts.margins, line_gradients.sum(), ceiling_gradients.sum()]
        return likelihood.sum(), np.concatenate([shared, ceiling_gradients])

    weights = _maximize_posterior(
        compute_likelihood,
        np.concatenate([[1, 0, _CEILING_MEAN], np.zeros(len(counts.labelled))]),
        [_SLOPE_DEVIATION, _BIAS_DEVIATION, _CEILING_DEVIATION, _LABEL_CEILING_DEVIATION],
        min_first=_MIN_SLOPE,
    )
    ceilings = expit(weights[2] + weights[3:])
    return ceilings, _Line(float(weights[0]), np.full(len(ceilings), weights[1]))


def _maximize_posterior(
    compute_likelihood: Callable[[np.ndarray], tuple[float, np.ndarray]],
    means: np.ndarray,
    deviations: Sequence[float],
    *,
    min_first: float,
) -> np.ndarray:
    """Return the weights with the greatest posterior under Gaussian priors.

    compute_likelihood: Returns the log-likelihood of the weights, and its gradient.
    deviations: The last one applies to all remaining weights.
    min_first: The lower bound of the first weight.
    """
    precisions = np.pad(deviations, (0, len(means) - len(deviations)), "edge") ** -2.0

    def compute_loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        likelihood, gradient = compute_likelihood(weights)
        penalties = precisions * (weights - means)
        return penalties @ (weights - means) / 2 - likelihood, penalties - gradient

    bounds = [(min_first, None)] + [(None, None)] * (len(means) - 1)
    return minimize(compute_loss, means, jac=True, method="L-BFGS-B", bounds=bounds).x
