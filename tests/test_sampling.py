"""The resamplers of pseudo-labels, and the samplers of training pairs."""

import math

import numpy as np
import pytest
from spacy.util import registry

from spacy_cast.training.results import LabelStatistics
from spacy_cast.training.sampling import RowSampler, draw_with_replacement, keep_all_pairs

STATISTICS = {
    "common": LabelStatistics(precision=0.8, recall=0.25, support=40, given=1000),
    "full recall": LabelStatistics(precision=0.5, recall=1.0, support=4, given=100),
    "no precision": LabelStatistics(precision=0.0, recall=0.0, support=7, given=10),
    "unmeasured": LabelStatistics(precision=0.0, recall=0.0, support=0, given=1),
    "not given": LabelStatistics(precision=0.0, recall=0.0, support=0, given=0),
}
IS_LABELLED = np.arange(100_000) % 50 == 0
DOCUMENT_INDICES = np.arange(100_000) // 500


def build_function(name, **settings):
    return registry.misc.get(f"spacy_cast.{name}.v1")(**settings)


@pytest.mark.parametrize(
    ("name", "settings", "expected"),
    [
        ("CAST", {}, [0.6, 0, 0, 0, 0]),
        ("CAST", {"beta": 0.5}, [math.sqrt(0.6), 0, 0, 0, 0]),
        ("CAST", {"beta": 0}, [1, 1, 0, 0, 0]),
        ("VST", {}, [1, 1, 1, 1, 1]),
        ("CREST", {}, [0.001**0.33, 0.01**0.33, 0.1**0.33, 1, 0]),
        ("CREST", {"alpha": 1}, [0.001, 0.01, 0.1, 1, 0]),
    ],
)
def test_a_resampler_follows_its_formula(name, settings, expected):
    probabilities = build_function(name, **settings)(STATISTICS)
    assert probabilities == pytest.approx(dict(zip(STATISTICS, expected, strict=True)))


def test_negative_sampling_keeps_every_positive_and_a_fraction_of_the_rest():
    is_kept = build_function("NegativeSampling")(IS_LABELLED, np.random.default_rng(0))
    assert is_kept[IS_LABELLED].all()
    assert is_kept[~IS_LABELLED].mean() == pytest.approx(0.1, abs=0.005)


@pytest.mark.parametrize(("gamma", "drawn_fraction"), [(1, 0.2), (0.5, 0.2), (0.1, 0.1)])
def test_skipping_negatives_for_speed_preserves_their_total_weight(gamma, drawn_fraction):
    sampler = RowSampler(
        IS_LABELLED,
        DOCUMENT_INDICES,
        sampler=build_function("NegativeSampling", gamma=gamma),
        negative_fraction=0.2,
        rng=np.random.default_rng(0),
    )
    weights = sampler.draw_weights(np.arange(len(IS_LABELLED)))
    assert np.count_nonzero(weights) == pytest.approx(2000 + drawn_fraction * 98_000, rel=0.03)
    assert weights.sum() == pytest.approx(1, rel=0.03)
    assert weights[IS_LABELLED].sum() == pytest.approx(2 / (2 + gamma * 98), rel=0.03)


def draw_weights(is_labelled, rows, **options):
    rng = np.random.default_rng(1)
    sampler = RowSampler(
        is_labelled,
        DOCUMENT_INDICES,
        sampler=keep_all_pairs,
        negative_fraction=1,
        rng=rng,
        **options,
    )
    assert sampler.omits_rows
    return sampler.draw_weights(rows), sampler.draw_weights(rows)


def test_a_draw_with_replacement_keeps_the_labels_and_each_documents_size():
    ones, rng = np.ones(len(IS_LABELLED), int), np.random.default_rng(0)
    counts = draw_with_replacement(ones, IS_LABELLED, DOCUMENT_INDICES, rng)
    assert (counts[IS_LABELLED] == 1).all()
    assert (np.bincount(DOCUMENT_INDICES, counts) == 500).all()
    assert (counts[~IS_LABELLED] == 0).mean() == pytest.approx(1 / math.e, abs=0.01)

    weights, later_weights = draw_weights(IS_LABELLED, np.arange(len(counts)), pair_counts=counts)
    assert (weights == later_weights).all()
    assert not weights[counts == 0].any()
    assert weights[IS_LABELLED] == pytest.approx(1 / len(counts))
    assert weights.sum() == pytest.approx(1)
    expected = math.exp(1 / math.e - 1)  # After two draws.
    assert (weights[~IS_LABELLED] == 0).mean() == pytest.approx(expected, abs=0.01)


def test_each_step_draws_a_number_of_negatives_for_each_positive():
    is_labelled = IS_LABELLED & (DOCUMENT_INDICES != 1)
    rows = np.r_[1000:1500, 500:1000]
    weights, later_weights = draw_weights(is_labelled, rows, negatives_per_positive=4)
    assert np.count_nonzero(weights.reshape(2, -1), axis=1).tolist() == [10 + 40, 20]
    assert weights[(weights > 0) | is_labelled[rows]] == pytest.approx(1 / 70)
    assert (weights != later_weights).any()
