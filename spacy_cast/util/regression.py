"""A sparse logistic regression with Gaussian priors."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.sparse import csr_array
from scipy.special import expit

_MAX_ITERATIONS = 60


class FeatureBlock(NamedTuple):
    """Sparse features whose weights have one Gaussian prior with mean 0.

    rows, columns, values: (entry_count,) the example, the feature in this block, and its value.
    """

    rows: np.ndarray
    columns: np.ndarray
    values: np.ndarray
    column_count: int
    prior_deviation: float


def fit_logistic_regression(
    blocks: Sequence[FeatureBlock],
    offsets: np.ndarray,
    is_positive: np.ndarray,
    *,
    labelled_fraction: float = 1.0,
) -> list[np.ndarray]:
    """Return the maximum a posteriori weights of each of `blocks`.

    offsets: (example_count,) a fixed term of each example's logit.
    is_positive: (example_count,) each example's class.
    labelled_fraction: The probability that `is_positive` marks a positive example.
    """
    sizes = [block.column_count for block in blocks]
    starts = np.cumsum([0, *sizes])
    if not starts[-1]:
        return [np.empty(0) for _ in blocks]
    rows = np.concatenate([block.rows for block in blocks])
    columns = np.concatenate([block.columns + starts[i] for i, block in enumerate(blocks)])
    values = np.concatenate([block.values for block in blocks], dtype=float)
    features = csr_array((values, (rows, columns)), shape=(len(offsets), starts[-1]))
    precisions = np.repeat([block.prior_deviation**-2 for block in blocks], sizes)
    # Scaling by the Hessian's diagonal preconditions the problem.
    variances = expit(offsets) * expit(-offsets)
    scales = (features.power(2).T @ variances + precisions) ** -0.5

    def compute_objective(scaled_weights: np.ndarray) -> tuple[float, np.ndarray]:
        weights = scaled_weights * scales
        logits = offsets + features @ weights
        negative_log_likelihood = np.logaddexp(0, logits).sum() - logits[is_positive].sum()
        targets = is_positive
        if labelled_fraction < 1:
            unmarked_logits = logits + math.log1p(-labelled_fraction)
            negative_log_likelihood -= np.logaddexp(0, unmarked_logits[~is_positive]).sum()
            targets = np.where(is_positive, 1, expit(unmarked_logits))
        gradient = features.T @ (expit(logits) - targets) + precisions * weights
        return negative_log_likelihood + (precisions * weights**2).sum() / 2, gradient * scales

    options = {"maxiter": _MAX_ITERATIONS, "ftol": 1e-6}
    result = minimize(
        compute_objective, np.zeros(starts[-1]), jac=True, method="L-BFGS-B", options=options
    )
    return np.split(result.x * scales, starts[1:-1])
