"""The relation component on a spaCy `tok2vec`: a listener, or a layer of its own."""

import pickle
from contextlib import contextmanager

import numpy as np
import pytest
import spacy
import torch
from spacy.cli.train import train as spacy_train
from spacy.tokens import Doc
from spacy.training import Example
from spacy.util import fix_random_seed, load_config
from torch.nn.modules.module import register_module_forward_hook
from transformers import AutoModel

import spacy_cast
from spacy_cast.pipeline.upstream import build_pipeline_encoder
from spacy_cast.training.opening import open_run
from spacy_cast.training.self_training.folds import serialize_trainer

from .components import build_table
from .util import (
    ROOT,
    SMALL_DETECTOR,
    TEXT,
    create_example_doc,
    get_cli_error,
    get_triples,
    run_cli,
)

PRESET = ROOT / "configs/listener.cfg"
TRANSFORMER_LISTENER = {
    "@architectures": "spacy-transformers.TransformerListener.v1",
    "pooling": {"@layers": "reduce_mean.v1"},
}
CNN_LISTENER = {"@architectures": "spacy.Tok2VecListener.v1", "width": 32}
CNN = {
    "@architectures": "spacy.HashEmbedCNN.v2",
    "pretrained_vectors": None,
    "width": 32,
    "depth": 1,
    "embed_size": 300,
    "window_size": 1,
    "maxout_pieces": 2,
    "subword_features": True,
}
NER_MODEL = {
    "@architectures": "spacy.TransitionBasedParser.v2",
    "state_type": "ner",
    "extra_state_tokens": False,
    "hidden_width": 32,
    "maxout_pieces": 2,
    "use_upper": True,
}


@pytest.fixture(scope="module")
def overrides(quick_overrides):
    """For the preset `listener`. The tiny encoder has 130 positions."""
    settings = {key: value for key, value in quick_overrides.items() if key != "nlp.pipeline"}
    spans = "components.transformer.model.get_spans"
    return (
        settings | SMALL_DETECTOR | {"cast.rounds": 1, f"{spans}.window": 32, f"{spans}.stride": 24}
    )


@pytest.fixture(scope="module")
def listener_run(tmp_path_factory, overrides):
    directory = tmp_path_factory.mktemp("listener")
    spacy_cast.train("listener", output_directory=directory, overrides=overrides)
    return directory


@pytest.fixture(scope="module")
def listener(listener_run):
    return spacy.load(listener_run / "model-best")


@pytest.fixture(scope="module")
def texts(corpus):
    return [doc.text for doc in spacy_cast.read_docs(corpus / "test.spacy")]


@contextmanager
def record_encoder_passes():
    """Yield a list that receives each Hugging Face model that runs inside the block."""
    models = []

    def record_model(module, *arguments):
        if type(module).__name__ == "BertModel":
            models.append(module)

    with register_module_forward_hook(record_model):
        yield models


def has_pretrained_weights(nlp, encoder):
    actual = nlp.get_pipe("transformer").model.transformer.encoder.state_dict()
    expected = AutoModel.from_pretrained(encoder).encoder.state_dict()
    return all(torch.equal(actual[name], expected[name]) for name in expected)


def add_relation_component(nlp, tok2vec, **settings):
    model = {
        "@architectures": "spacy_cast.Tok2VecRelationModel.v1",
        "tok2vec": tok2vec,
        "head": {"@misc": "spacy_cast.MentionPairHead.v1", "hidden": 32},
        "detector": {"@misc": "spacy_cast.SpanDetector.v1", "hidden": 32},
    }
    return nlp.add_pipe("cast_relations", config={"model": model | settings})


def initialize_pipeline(nlp):
    """Return one example, whose predicted Doc has other tokens than its reference."""
    words = TEXT.split()
    predicted = Doc(nlp.vocab, words, [True] * (len(words) - 1) + [False])
    examples = [Example(predicted, create_example_doc(nlp))]
    fix_random_seed(0)
    nlp.initialize(lambda: examples)
    return examples


def test_the_preset_learns_on_a_frozen_transformer(listener_run, listener, corpus, encoder):
    assert spacy_cast.evaluate(listener, corpus / "test.spacy")["rel_f"] > 0.3
    assert listener.meta["performance"]["mention_f"] > 0.3
    assert listener.meta["performance"]["rel_f"] > 0.1
    assert has_pretrained_weights(listener, encoder)
    assert not (listener_run / "model-best/cast_relations/encoder").exists()


def test_the_report_is_written(listener_run, tmp_path):
    run_cli("report", listener_run, "--output", tmp_path / "report.html")
    assert "TransformerListener" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_prediction_runs_one_encoder_once(listener):
    with record_encoder_passes() as models:
        doc = listener(TEXT)
    assert doc.ents
    assert models == [listener.get_pipe("transformer").model.transformer]


def test_predictions_survive_batching_and_serialisation(listener, texts):
    texts = ["", " ", "Ada \u200b  Stone\n", *texts[:4]]
    expected = [get_triples(listener(text)) for text in texts]
    assert any(expected)
    restored = spacy.util.load_model_from_config(listener.config).from_bytes(listener.to_bytes())
    for nlp in (listener, restored, pickle.loads(pickle.dumps(listener))):
        assert [get_triples(doc) for doc in nlp.pipe(texts)] == expected


def test_a_second_run_reads_the_cache_and_a_worker_rebuilds_the_encoder(
    listener_run, overrides, tmp_path
):
    with open_run("listener", tmp_path, overrides=overrides) as run:
        with record_encoder_passes() as models:
            run.trainer.fill_cache()
        assert not models
        worker = pickle.loads(pickle.dumps(serialize_trainer(run.trainer, run.nlp)))()
        token_ids = [run.trainer.data.train.documents[0].token_ids]
        torch.testing.assert_close(
            worker.architecture.encoder.encode_documents(token_ids),
            run.trainer.architecture.encoder.encode_documents(token_ids),
        )


def test_training_and_prediction_read_the_same_vectors():
    nlp = spacy.blank("en")
    upstream = nlp.add_pipe("tok2vec", config={"model": CNN})
    component = add_relation_component(nlp, CNN_LISTENER)
    initialize_pipeline(nlp)
    doc = nlp.make_doc("Ada  Stone can't\nlive in York. ")
    [document] = build_table(component, [doc]).documents
    actual = build_pipeline_encoder(nlp).encode_documents([document.token_ids])
    np.testing.assert_array_equal(actual, upstream(doc).tensor)
    words = [doc[start:end].text for start, end in document.word_token_spans]
    assert words[:4] == ["Ada", "Stone", "ca", "n't"]


def test_missing_trf_data_is_an_error(listener):
    other = spacy.blank("en")
    other.add_pipe("cast_relations", source=listener)
    with pytest.raises(ValueError, match=r"reads doc\._\.trf_data.*Ada Stone.*`transformer`"):
        other(TEXT)


def test_a_truncated_span_is_an_error(listener, monkeypatch):
    monkeypatch.setattr(listener.get_pipe("transformer").model.tokenizer, "model_max_length", 12)
    with pytest.raises(ValueError, match="no vector for token .*smaller window"):
        listener(TEXT)


def test_merging_tokens_after_the_transformer_is_an_error(listener):
    doc = listener.get_pipe("transformer")(listener.make_doc(TEXT))
    with doc.retokenize() as retokenizer:
        retokenizer.merge(doc[:2])
    with pytest.raises(ValueError, match="merge or split"):
        listener.get_pipe("cast_relations")(doc)


def test_packing_is_rejected(listener_run, tmp_path):
    message = get_cli_error("pack", listener_run / "model-best", tmp_path, "--revision", "main")
    assert "its own encoder" in message


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"cast.fine_tune": {"epochs": 1}}, "encoder_learn_rate = 0"),
        ({"nlp.pipeline": ["cast_relations"]}, "no initialised `transformer`"),
        ({"components.cast_relations.model.marker": "*"}, "marker"),
        (
            {"components.cast_relations.model.head.@misc": "spacy_cast.MLPHead.v1"},
            "requires the encoder's attention",
        ),
    ],
    ids=["fine-tuning", "no upstream", "marker", "attention"],
)
def test_unsupported_settings_are_rejected(overrides, changes, message):
    with pytest.raises(ValueError, match=message):
        spacy_cast.train("listener", overrides=overrides | changes)


@pytest.mark.slow
def test_ner_and_relations_share_a_sourced_frozen_transformer(
    listener_run, overrides, encoder, texts
):
    config = load_config(PRESET)
    config["nlp"]["pipeline"] = ["transformer", "ner", "cast_relations"]
    config["components"] |= {
        "transformer": {"source": str(listener_run / "model-best")},
        "ner": {"factory": "ner", "model": NER_MODEL | {"tok2vec": TRANSFORMER_LISTENER}},
    }
    del config["components"]["cast_relations"]["model"]["detector"]
    settings = {key: x for key, x in overrides.items() if not key.startswith("components.")}
    settings |= {"cast.rounds": 0, "training.max_steps": 20, "training.batcher.size": 200}
    settings["training.optimizer.learn_rate"] = 0.01
    nlp = spacy_cast.train(config, overrides=settings).nlp
    with record_encoder_passes() as models:
        docs = list(nlp.pipe(texts[:4]))
    assert len(models) == 1
    assert any(map(get_triples, docs))
    assert has_pretrained_weights(nlp, encoder)


@pytest.mark.slow
def test_spacy_train_updates_the_transformer(tmp_path, overrides, encoder):
    settings = {key: x for key, x in overrides.items() if not key.endswith("model.name")}
    settings |= {"components.transformer.model.name": encoder, "training.batcher.size": 100}
    settings |= {"training.max_steps": 3, "training.eval_frequency": 3}
    spacy_train(PRESET, tmp_path, overrides=settings)
    assert not has_pretrained_weights(spacy.load(tmp_path / "model-last"), encoder)


@pytest.mark.parametrize("is_shared", [True, False], ids=["listener", "embedded"])
def test_update_overfits_a_cnn(tmp_path, is_shared):
    nlp = spacy.blank("en")
    upstream = nlp.add_pipe("tok2vec", config={"model": CNN}) if is_shared else None
    component = add_relation_component(nlp, CNN_LISTENER if is_shared else CNN)
    initialize_pipeline(nlp)
    layer = upstream.model if is_shared else component.model.get_ref("tok2vec")
    initial_vectors = layer.predict([nlp.make_doc(TEXT)])[0]
    gold = create_example_doc(nlp)
    optimizer = nlp.create_optimizer()
    optimizer.learn_rate = 0.01
    for _ in range(40):
        nlp.update([Example(nlp.make_doc(TEXT), gold)], sgd=optimizer)
    assert not np.allclose(layer.predict([nlp.make_doc(TEXT)])[0], initial_vectors, atol=0.1)
    nlp.to_disk(tmp_path)
    assert {*get_triples(spacy.load(tmp_path)(TEXT))} == {*get_triples(gold)}


def test_update_aligns_other_tokens_and_passes_on_the_gradient_of_other_listeners():
    nlp = spacy.blank("en")
    nlp.add_pipe("tok2vec", config={"model": CNN})
    add_relation_component(nlp, CNN_LISTENER)
    assert nlp.update(initialize_pipeline(nlp))["tok2vec"] > 0
    tagger_model = {"@architectures": "spacy.Tagger.v2", "tok2vec": CNN_LISTENER}
    tagger = nlp.add_pipe("tagger", before="cast_relations", config={"model": tagger_model})
    tagged = [Example.from_dict(nlp.make_doc("It rains"), {"tags": ["PRON", "VERB"]})]
    tagger.initialize(lambda: tagged)
    nlp.update(tagged)  # The tagger's weights start at zero, and so pass no gradient at first.
    nlp.get_pipe("tok2vec").finish_update(nlp.create_optimizer())  # Resets its gradients.
    assert nlp.update(tagged, sgd=False)["cast_relations"] == 0
    nodes = nlp.get_pipe("tok2vec").model.walk()
    assert any(node.get_grad(name).any() for node in nodes for name in node.grad_names)


def test_a_missing_tensor_is_an_error():
    nlp = spacy.blank("en")
    nlp.add_pipe("tok2vec", config={"model": CNN})
    add_relation_component(nlp, CNN_LISTENER)
    initialize_pipeline(nlp)
    with pytest.raises(ValueError, match=r"reads doc\.tensor.*`tok2vec`"):
        nlp(TEXT, disable=["tok2vec"])


def test_random_frozen_weights_give_a_warning(overrides, tmp_path, caplog):
    config = load_config(PRESET)
    config["nlp"]["pipeline"] = ["cast_relations"]
    config["components"]["cast_relations"]["model"]["tok2vec"] = CNN
    settings = {key: x for key, x in overrides.items() if not key.startswith("components.")}
    with open_run(config, tmp_path, overrides=settings) as run:
        run.trainer.fill_cache()
    assert "model.tok2vec are random" in caplog.text
