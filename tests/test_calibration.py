"""Calibrating probabilities and the threshold on a complete or an incomplete dev set."""

import numpy as np
import pytest
import spacy
from scipy.special import expit

from spacy_cast.corpora import starter
from spacy_cast.decoding.calibration import Calibration

from .candidates import Candidates
from .components import predict_relations
from .util import read_json, run_cli, write_file


def test_calibration_recovers_the_true_probabilities():
    # Each of 12 combinations of label and types has its own bias. With 5,000 candidates for each,
    # the largest sampling error is about 0.02.
    rng, count = np.random.default_rng(0), 60_000
    margins, labels = rng.uniform(-6, 8, count), rng.integers(3, size=count)
    types = rng.integers(1, 3, size=(count, 2))
    expected = expit(0.7 * margins + labels + np.where(labels == 0, types[:, 0] - 1.5, 0))
    candidates = Candidates(margins, labels, entity_types=types.ravel())
    decoder = candidates.fit_decoder(rng.random(count) < expected, label_count=4, is_complete=True)
    errors = np.abs(candidates.compute_probabilities(decoder) - expected)
    assert errors.max() < 0.05
    assert errors.mean() < 0.01
    # A label without candidates gets the shared line.
    assert decoder.get_step(Calibration).biases[3] == pytest.approx(1, abs=0.4)


@pytest.mark.parametrize("missing_fraction", [0, 0.5])
def test_a_weak_model_does_not_predict_everything(missing_fraction):
    rng = np.random.default_rng(0)
    margins = rng.normal(size=1000)
    is_labelled = rng.random(1000) < np.where(margins > 0, 0.07, 0.05)
    candidates = Candidates(margins, np.zeros(1000, int))
    decoder = candidates.fit_decoder(
        is_labelled,
        label_count=1,
        is_complete=not missing_fraction,
        missing_fraction=missing_fraction,
    )
    relations = candidates.decode_relations(decoder)
    assert relations
    assert len(relations) <= 1.6 * np.count_nonzero(is_labelled) / (1 - missing_fraction)


def test_dev_predictions_do_not_depend_on_the_labels_of_their_document(tmp_path, best_args):
    docs, predictions = starter.generate(40, "dev", complete=True), []
    for name in ("before", "after"):
        options = (
            "--paths.dev",
            write_file(tmp_path / f"{name}.json", docs),
            "--cast.fit.min_steps",
            30,
        )
        run_cli("step", "train-folds", *best_args(tmp_path / name, *options))
        predictions.append(read_json(tmp_path / name / "round-1/fold-0.json")["dev"])
        for doc in docs[::2]:  # Reversing the labels keeps their number.
            doc["labels"] = [x | {"h": x["t"], "t": x["h"]} for x in doc["labels"]]
    even, odd = ([[row for row in p if row[0] % 2 == half] for p in predictions] for half in (0, 1))
    assert even[0]
    assert even[0] == even[1]
    assert odd[0] != odd[1]


def test_a_higher_threshold_keeps_fewer_relations(best_run, corpus):
    counts = []
    for threshold in (0.1, 0.8):
        config = {"components.cast_relations.threshold": threshold}
        nlp = spacy.load(best_run / "model-best", config=config)
        relations = predict_relations(nlp, corpus / "test.spacy")
        assert min(relation.score for relation in relations) > threshold
        counts.append(len(relations))
    assert counts[0] > counts[1]
