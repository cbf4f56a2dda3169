"""Estimating the missing labels from margins and verdicts, and correcting the scores for them."""

import numpy as np
import pytest
from scipy.special import expit

from spacy_cast.decoding.label_gaps import GapModel, MarginCounter
from spacy_cast.training.incompleteness import estimate_from_margins
from spacy_cast.util.regression import FeatureBlock, fit_logistic_regression

from .candidates import Candidates

COUNT = 8000


def simulate_candidates(*, slope=1.0, label_count=2):
    """Return candidates, the probability that each is true, whether it is, and a generator."""
    rng = np.random.default_rng(0)
    margins = rng.normal(-2, 4, COUNT)
    probabilities = expit(slope * margins)
    candidates = Candidates(margins, rng.integers(label_count, size=COUNT))
    return candidates, probabilities, rng.random(COUNT) < probabilities, rng


def fit_gap_model(candidates, is_labelled, verdicts=None):
    gold = candidates.build_gold(is_labelled, label_count=2, is_complete=False, verdicts=verdicts)
    return GapModel.fit(MarginCounter(candidates.margins, gold, ["0", "1"]).count())


@pytest.mark.parametrize("slope", [0.4, 1.0])
def test_the_errors_of_a_model_are_not_counted_as_missing_labels(slope):
    candidates, _, is_true, _ = simulate_candidates(slope=slope)
    assert fit_gap_model(candidates, is_true).compute_missing_fraction() < 0.1


@pytest.mark.parametrize("expected", [(0.3, 0.3), (0.5, 0.5), (0.2, 0.7)])
def test_randomly_dropped_labels_are_estimated_for_each_label(expected):
    candidates, _, is_true, rng = simulate_candidates()
    is_kept = rng.random(COUNT) > np.take(expected, candidates.margins.labels)
    model = fit_gap_model(candidates, is_true & is_kept)
    assert model.compute_missing_fraction(1) == pytest.approx(expected, abs=0.15)


def test_a_prediction_that_contradicts_the_label_of_its_pair_is_no_missing_label():
    # The model cannot tell the direction, so half of its best predictions are reversed labels.
    candidates, _, is_true, _ = simulate_candidates(label_count=1)
    pairs, margins = np.arange(2 * COUNT).reshape(-1, 2), np.tile(candidates.margins.scores, 2)
    both = Candidates(margins, np.zeros(2 * COUNT, int), pairs=np.vstack([pairs, pairs[:, ::-1]]))
    gold = both.build_gold(np.pad(is_true, (0, COUNT)), label_count=1, is_complete=False)
    estimate = estimate_from_margins(both.margins, both.table, gold, ["0"])
    assert estimate["overall"]["fraction"] < 0.1


def test_scores_estimate_truth_and_not_the_presence_of_a_label():
    candidates, expected, is_true, rng = simulate_candidates()
    is_labelled = is_true & (rng.random(COUNT) < 0.4)
    decoder = candidates.fit_decoder(
        is_labelled, label_count=2, is_complete=False, missing_fraction=0.6
    )
    assert np.abs(candidates.compute_probabilities(decoder) - expected).mean() < 0.02
    assert len(candidates.decode_relations(decoder)) == pytest.approx(is_true.sum(), rel=0.15)


def test_verdicts_reveal_gaps_that_the_margins_cannot_show():
    # The clearest relations are all labelled, so there is no ceiling to find.
    candidates, expected, is_true, rng = simulate_candidates()
    margins = candidates.margins.scores
    is_labelled = rng.random(COUNT) * expected < expit(margins - 2.5) * is_true
    missing_fraction = 1 - is_labelled.sum() / is_true.sum()
    assert fit_gap_model(candidates, is_labelled).compute_missing_fraction() < 0.1
    sample = rng.choice(np.flatnonzero(~is_labelled & (margins > 0)), 200, replace=False)
    model = fit_gap_model(candidates, is_labelled, {index: is_true[index] for index in sample})
    assert model.compute_missing_fraction() == pytest.approx(missing_fraction, abs=0.08)


def test_verdicts_lower_the_scores_of_a_label_whose_suggestions_are_wrong():
    candidates, _, is_true, rng = simulate_candidates()
    margins, labels = candidates.margins.scores, candidates.margins.labels
    is_labelled = is_true & (rng.random(COUNT) < np.take([0.4, 0.7], labels))
    is_true = np.where(labels == 0, is_true, is_labelled)
    sample = rng.choice(np.flatnonzero(~is_labelled & (np.abs(margins) < 3)), 200, replace=False)
    decoder = candidates.fit_decoder(
        is_labelled,
        label_count=2,
        is_complete=False,
        verdicts={index: is_true[index] for index in sample},
    )
    scores = candidates.compute_probabilities(decoder)
    correct_label, wrong_label = (scores[(labels == x) & (np.abs(margins) < 1)] for x in (0, 1))
    assert wrong_label.mean() < correct_label.mean() - 0.1


def test_the_regression_recovers_its_weight_from_partly_labelled_positives():
    candidates, _, is_true, rng = simulate_candidates(slope=0.7)
    block = FeatureBlock(np.arange(COUNT), np.zeros(COUNT, int), candidates.margins.scores, 1, 10)
    is_labelled = is_true & (rng.random(COUNT) < 0.5)
    [[slope]] = fit_logistic_regression(
        [block], np.zeros(COUNT), is_labelled, labelled_fraction=0.5
    )
    assert slope == pytest.approx(0.7, abs=0.07)
