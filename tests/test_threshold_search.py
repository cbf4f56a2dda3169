"""The thresholds that are searched on dev."""

from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, strategies

from spacy_cast.decoding.predictions import Predictions
from spacy_cast.training.threshold_search import search_thresholds


@pytest.mark.parametrize("per_label", [False, True])
@given(seed=strategies.integers(0, 1000))
def test_no_threshold_has_a_higher_f1(per_label, seed):
    rng = np.random.default_rng(seed)
    is_gold = rng.random((30, 3)) < [0.5, 0.2, 0]
    scores = (rng.normal(size=is_gold.shape) + is_gold - [0, 3, 1]).round(1)  # With ties.
    rows, labels = np.indices(is_gold.shape).reshape(2, -1)
    gold = SimpleNamespace(
        targets=SimpleNamespace(has_label=is_gold.any(1), get_scores=is_gold.__getitem__),
        relation_count=is_gold.sum(),
        get_correctness=lambda margins: is_gold[margins.rows, margins.labels],
    )
    margins = Predictions(rows, labels, scores.ravel())
    biases = search_thresholds(margins, gold, per_label=per_label).biases

    def compute_f1(is_predicted, columns):
        correct_count = (is_predicted & is_gold)[:, columns].sum()
        return (
            2 * correct_count / max(is_predicted[:, columns].sum() + is_gold[:, columns].sum(), 1)
        )

    for columns in [[0], [1]] if per_label else [[0, 1, 2]]:
        expected = max(compute_f1(scores >= threshold, columns) for threshold in np.unique(scores))
        assert compute_f1(scores + biases > 0, columns) == pytest.approx(expected)
    assert biases[2] == search_thresholds(margins, gold, per_label=False).biases[0]
