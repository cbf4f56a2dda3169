"""Inference in a lower precision against float32."""

import pytest
import spacy
import torch
from spacy.training import Example
from thinc.api import Adam

from spacy_cast import read_docs
from spacy_cast.encoder.int8 import Int8Linear
from spacy_cast.encoder.precision import has_int8_weights
from spacy_cast.pipeline.model import get_encoder

from .components import compute_logits, create_trainable_component, predict_scores
from .encoders import save_encoder
from .util import get_cli_error

PRECISION = "components.cast_relations.model.precision"


@pytest.mark.parametrize("precision", ["auto", "int8"])
def test_a_lower_precision_predicts_the_same_and_is_not_saved(run, corpus, precision):
    docs = list(read_docs(corpus / "dev.spacy"))
    exact, lower = (
        spacy.load(run / "model-best", config={PRECISION: x}) for x in ("float32", precision)
    )
    expected, actual = predict_scores(exact, docs), predict_scores(lower, docs)
    common = expected.keys() & actual.keys()
    assert len(common) > 0.9 * max(len(expected), len(actual), 20)
    assert max(abs(expected[key] - actual[key]) for key in common) < 0.1
    if precision == "int8":
        assert actual != expected
    encoders = [get_encoder(nlp.get_pipe("cast_relations").model) for nlp in (exact, lower)]
    torch.testing.assert_close(*(encoder.transformer.state_dict() for encoder in encoders))


@pytest.mark.parametrize(
    "model_type", ["roberta", "distilbert", "modernbert", "mpnet", "deberta-v2"]
)
def test_other_encoders_load_and_run_in_each_precision(tmp_path, corpus, model_type):
    exact, docs = create_trainable_component(save_encoder(tmp_path, model_type), corpus)
    expected = compute_logits(exact, docs)
    for precision in ("auto", "int8"):
        model = {"name": "unused", "precision": precision, "depths": [1.0], "detector": None}
        model["head"] = {"@misc": "spacy_cast.MLPHead.v1"}
        lower = spacy.blank("en").add_pipe("cast_relations", config={"model": model})
        actual = compute_logits(lower.from_bytes(exact.to_bytes()), docs)
        assert (actual - expected).abs().mean() < 0.05


def test_an_unknown_precision_is_rejected(tmp_path, train_args):
    assert "int8" in get_cli_error("train", *train_args(tmp_path, f"--{PRECISION}", "half"))


def test_a_lower_precision_follows_updates_of_the_weights(encoder, corpus):
    component, docs = create_trainable_component(encoder, corpus, "int8")
    component.update([Example(doc, doc) for doc in docs])
    before = compute_logits(component, docs)
    component.settings = component.settings.model_copy(update={"max_encoder_rate": 0.01})
    component.finish_update(Adam(0.01))
    copy, _ = create_trainable_component(encoder, corpus, "int8")
    copy.from_bytes(component.to_bytes())
    after = compute_logits(component, docs)
    assert not torch.allclose(after, before, atol=0.1)
    torch.testing.assert_close(after, compute_logits(copy, docs))


@pytest.mark.parametrize("precision", ["float32", "int8"])
def test_logits_do_not_depend_on_earlier_texts_or_the_batch(encoder, corpus, precision):
    first, docs = create_trainable_component(encoder, corpus, precision)
    second, _ = create_trainable_component(encoder, corpus, precision)
    separate = [compute_logits(first, [doc]) for doc in reversed(docs)][::-1]
    torch.testing.assert_close(torch.cat(separate), compute_logits(second, docs), atol=1e-4, rtol=0)


def test_int8_tolerates_outlier_channels_and_does_not_saturate():
    torch.manual_seed(0)
    layer, inputs = torch.nn.Linear(256, 64).requires_grad_(False), torch.randn(2, 48, 256)
    layer.weight[0] = layer.weight.max()
    inputs[..., :2] += 100
    inputs[1, 0] = inputs[0].mean(0) + 3  # Nearly all channels at the top of the token's range.
    inputs[1, 0, -1] -= 6
    errors = Int8Linear(layer, inputs[0])(inputs[1]) - layer(inputs[1])
    assert errors.abs().mean() < 0.01
    assert errors[0, 0].abs() < 0.02 * (layer(inputs[1])[0, 0] - layer(inputs[0])[:, 0].mean())


def test_updating_the_head_keeps_a_frozen_encoders_int8_weights(encoder, corpus):
    component, docs = create_trainable_component(encoder, corpus, "int8", frozen=True)
    component.update([Example(doc, doc) for doc in docs], sgd=Adam(0.01))
    assert has_int8_weights(get_encoder(component.model).transformer)
