import shutil
from dataclasses import replace

import pytest
import spacy
import torch
from hypothesis import given
from hypothesis import strategies as st

import spacy_cast
from spacy_cast import read_docs
from spacy_cast.data.storage import load_record, store_record
from spacy_cast.models.weights import export_weights
from spacy_cast.pipeline.model import get_detector, get_encoder, set_depths
from spacy_cast.training.transfer.reindexing import reindex_weights

from .util import ROOT, get_cli_error, read_json, run_cli

MODEL = "components.cast_relations.model"
# One step that changes no weight.
NO_TRAINING = {
    "cast.rounds": 0,
    "cast.fit.epochs": 1,
    "cast.fit.min_steps": 0,
    "cast.fit.batch_size": 100,
    "cast.fit.learn_rate": 1e-12,
    "cast.fit.weight_decay": 0,
    f"{MODEL}.detector.max_steps": 1,
    f"{MODEL}.detector.learn_rate": 1e-12,
}


def read_renamed_docs(path, labels, types):
    """Return the Docs with `labels` and `types` replaced. A label that maps to None is removed."""
    docs = list(read_docs(path))
    for doc in docs:
        record = load_record(doc)
        entities = [
            entity._replace(
                label=types.get(entity.label, entity.label),
                mentions=tuple(x._replace(label="") for x in entity.mentions),
            )
            for entity in record.entities
        ]
        relations = [x._replace(label=labels.get(x.label, x.label)) for x in record.relations]
        relations = [relation for relation in relations if relation.label]
        store_record(doc, replace(record, entities=entities, relations=relations))
    return docs


@pytest.fixture
def continue_args(corpus):
    """A function that returns the arguments of `train` that continue `source` in `output`."""
    options = [f"--{key}={value}" for key, value in NO_TRAINING.items()]
    options += ["--paths.train", corpus / "test.spacy", "--paths.dev", corpus / "dev.spacy"]
    return lambda source, output: [
        *("train", ROOT / "configs/fast.cfg", "--init-from", source, "--output", output),
        *options,
    ]


def test_renamed_labels_and_types_start_from_their_originals(best_run, corpus, caplog):
    source = spacy.load(best_run / "model-best").get_pipe("cast_relations")
    labels, types = {"born_in": "native_of", "based_in": None}, {"PER": "Human"}
    train, dev = (read_renamed_docs(corpus / f"{x}.spacy", labels, types) for x in ("dev", "test"))
    nlp = spacy_cast.train(
        "fast", train, dev, init_from=best_run / "model-best", overrides=NO_TRAINING
    ).nlp
    component = nlp.get_pipe("cast_relations")
    assert set(component.labels) == {*source.labels, "native_of"} - {*labels, "birthplace_of"}
    assert "will not be predicted" in caplog.text
    assert "based_in" in caplog.text

    originals = {"native_of": "born_in", "Human": "PER"}
    rows = [0, *(1 + source.labels.index(originals.get(x, x)) for x in component.labels)]
    pair_models = component.pair_model, source.pair_model.members[0]
    actual, expected = (x.output.weight for x in pair_models)
    torch.testing.assert_close(actual, expected[rows])
    source_types = source.schema.entity_types
    rows = [
        0,
        *(1 + source_types.index(originals.get(x, x)) for x in component.schema.entity_types),
    ]
    actual, expected = (get_detector(x.model).classifier.output.weight for x in (component, source))
    torch.testing.assert_close(actual, expected[rows])
    actual, expected = (x.argument_projection.weight for x in pair_models)
    torch.testing.assert_close(
        actual[:, -len(rows) :], expected[:, -1 - len(source_types) :][:, rows]
    )


def test_a_fine_tuned_encoder_is_continued(continue_args, best_run, tmp_path):
    nlp = spacy.load(best_run / "model-best")
    model = nlp.get_pipe("cast_relations").model
    get_encoder(model).transformer.get_input_embeddings().weight.data *= 2
    set_depths(model, [1.0])
    nlp.to_disk(tmp_path / "source")
    run_cli(*continue_args(tmp_path / "source", tmp_path / "run"))
    encoder = get_encoder(spacy.load(tmp_path / "run/model-best").get_pipe("cast_relations").model)
    assert encoder.compute_fingerprint() == get_encoder(model).compute_fingerprint()
    assert encoder.settings.depths == (1.0,)


@pytest.mark.parametrize("version", ["2", "3", "4"])
def test_a_stored_pipeline_is_continued_with_a_detector(version):
    stored = ROOT / "tests/stored" / version
    source = stored / "run/model-best"
    paths = stored / "train.spacy", stored / "dev.spacy"
    nlp = spacy_cast.train("fast", *paths, init_from=source, overrides=NO_TRAINING).nlp
    component = nlp.get_pipe("cast_relations")
    assert component.has_detector
    pair_model = spacy.load(source).get_pipe("cast_relations").pair_model
    first_member = getattr(pair_model, "members", [pair_model])[0]
    torch.testing.assert_close(component.pair_model.residual.weight, first_member.residual.weight)


def test_the_source_is_unchanged_and_a_change_to_it_is_noticed(continue_args, best_run, tmp_path):
    source = shutil.copytree(best_run / "model-best", tmp_path / "source")
    before = {path: path.read_bytes() for path in source.rglob("*") if path.is_file()}
    run_cli(*continue_args(source, tmp_path / "run"))
    assert {path: path.read_bytes() for path in source.rglob("*") if path.is_file()} == before
    assert "fingerprint.source" in read_json(tmp_path / "run/run.json")["settings"]

    run_cli(*continue_args(source.rename(tmp_path / "moved"), tmp_path / "run"))
    nlp = spacy.load(tmp_path / "moved")
    get_detector(nlp.get_pipe("cast_relations").model).classifier.output.bias.data += 1
    nlp.to_disk(source)
    assert "the pipeline that it started from" in get_cli_error(
        *continue_args(source, tmp_path / "run")
    )


@pytest.mark.parametrize("output", ["", "model-best", "model-best/next"])
def test_a_run_cannot_overwrite_or_archive_its_source(continue_args, best_run, tmp_path, output):
    run = shutil.copytree(best_run, tmp_path / "run")
    before = sorted(run.rglob("*"))
    args = continue_args(run / "model-best", run / output)
    assert "would modify" in get_cli_error(*args, "--archive", tmp_path / "archive")
    assert sorted(run.rglob("*")) == before


def test_an_unusable_source_is_explained(continue_args, best_run, tmp_path):
    args = continue_args(best_run / "model-best", tmp_path / "run")
    assert "Omit --encoder" in get_cli_error(*args, "--encoder", "other")
    assert "do not fit" in get_cli_error(*args, f"--{MODEL}.head.hidden", 8)
    assert "model-best" in get_cli_error(*continue_args(best_run, tmp_path / "run"))
    assert "docred" in get_cli_error(*continue_args("missing", tmp_path / "run"))
    spacy.blank("en").to_disk(tmp_path / "blank")
    assert "no cast_relations" in get_cli_error(
        *continue_args(tmp_path / "blank", tmp_path / "run")
    )
    assert not (tmp_path / "run").exists()


@given(st.lists(st.none() | st.integers(0, 3), min_size=1, max_size=6), st.integers(1, 3))
def test_reindexing_moves_the_outputs_of_each_item(source_indices, item_size):
    def build_model(item_count):
        return torch.nn.Linear(5, 1 + item_size * item_count)

    source = export_weights(build_model(4))
    reindexed = reindex_weights(source, build_model, source_indices)
    for key, values in source.items():
        assert torch.equal(reindexed[key][0], values[0])
        actual, expected = (x[1:].split(item_size) for x in (reindexed[key], values))
        for block, index in zip(actual, source_indices, strict=True):
            assert index is None or torch.equal(block, expected[index])
