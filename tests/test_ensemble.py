"""A round's model as the mean of the model for all documents and the fold models."""

import pytest
import spacy
import torch
from safetensors.torch import load_file

from spacy_cast import read_docs
from spacy_cast.models.weights import import_weights
from spacy_cast.pipeline.model import get_pair_model_shim
from spacy_cast.training.run_directory import load_model_state

from .components import compute_logits, predict_scores
from .util import NO_DETECTOR, ROOT, format_options, read_json, run_cli


@pytest.fixture(scope="module")
def runs(tmp_path_factory, quick_options):
    """A run with ensembles and one without. With an incomplete dev set, round 0 has one too."""
    directory = tmp_path_factory.mktemp("ensemble")
    for value in ("true", "false"):
        options = *quick_options, "--cast.dev_complete", "false", "--cast.committee", value
        options += "--cast.fit.min_steps", 30, *format_options(NO_DETECTOR)
        run_cli("train", ROOT / "configs/fast.cfg", "-o", directory / value, *options)
    return directory / "true", directory / "false"


def test_an_ensemble_changes_no_pseudo_label(runs):
    with_ensemble, without = (read_json(run / "round-2/resampled.json") for run in runs)
    assert with_ensemble[0]["kept"]
    assert with_ensemble == without


def test_the_logits_are_the_mean_over_the_models_of_the_round(runs, corpus):
    pipelines = [spacy.load(run / "model-best") for run in runs]
    ensemble, single = (nlp.get_pipe("cast_relations") for nlp in pipelines)
    docs = list(read_docs(corpus / "test.spacy"))[:3]
    index, member_logits = pipelines[0].meta["cast_round"], []
    # The next round's folds train on this round's labels.
    for name in (f"{index}/weights", f"{index + 1}/fold-0", f"{index + 1}/fold-1"):
        state = load_model_state(runs[1] / f"round-{name}.safetensors")
        import_weights(get_pair_model_shim(single.model).pair_model, state.weights)
        member_logits.append(compute_logits(single, docs))
    assert not torch.allclose(member_logits[0], member_logits[1])
    expected = torch.stack(member_logits).mean(0)
    torch.testing.assert_close(compute_logits(ensemble, docs), expected, atol=1e-4, rtol=1e-7)


def test_an_ensemble_survives_serialisation(runs, corpus):
    nlp, docs = spacy.load(runs[0] / "model-best"), list(read_docs(corpus / "test.spacy"))
    copy = spacy.util.load_model_from_config(nlp.config).from_bytes(nlp.to_bytes())
    expected = predict_scores(nlp, docs)
    assert expected
    assert predict_scores(copy, docs) == pytest.approx(expected)


@pytest.mark.parametrize(("frozen", "member_count"), [("true", 3), ("false", 1)])
def test_an_ensemble_needs_a_frozen_encoder_but_no_warm_start(
    tmp_path, train_args, frozen, member_count
):
    options = "--cast.committee", "true", "--cast.rounds", 1, "--cast.fit.min_steps", 0
    options += "--components.cast_relations.model.frozen", frozen, "--cast.fit.epochs", 1
    run_cli("train", *train_args(tmp_path, *options))
    keys = load_file(tmp_path / "round-1/weights.safetensors")
    biases = [key for key in keys if key.startswith("head.") and key.endswith(".output.bias")]
    assert len(biases) == member_count
