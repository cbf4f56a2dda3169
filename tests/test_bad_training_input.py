"""Faults in a corpus or a config stop before training, with the cause."""

import pytest
import spacy
import torch

from spacy_cast.corpora import starter

from .util import get_cli_error, read_json, run_cli, write_file


def generate_documents(count=10, seed="bad", **changes):
    return [doc | changes for doc in starter.generate(count, seed, complete=True)]


SELF_RELATION = [{"h": 0, "t": 0, "r": "founded"}]


@pytest.mark.parametrize(
    ("split", "data", "expected"),
    [
        ("train", [], "no relations: 0 documents"),
        ("train", generate_documents(labels=[]), "no relations: 10 documents"),
        ("dev", generate_documents(labels=[]), "no relations: 10 documents"),
        ("train", generate_documents(labels=SELF_RELATION), "none of its 10 relations"),
        (
            "train",
            generate_documents(1),
            "one document to train on, and the folds need two",
        ),
        ("train", generate_documents(40, "dev"), "40 documents of"),
        ("dev", generate_documents(labels=[{"h": 0, "t": 1, "r": "else"}]), "no label in common"),
        (
            "train",
            generate_documents(labels=[{"h": 0, "t": 99, "r": "x"}]),
            "('bad 0'): labels.0.t refers to 99",
        ),
        ("train", '[{"title": "cut', "truncated or malformed"),
    ],
)
def test_an_unusable_corpus_is_rejected_before_training(
    tmp_path, train_args, split, data, expected
):
    path = write_file(tmp_path / "data.json", data)
    message = get_cli_error(
        "train", *train_args(tmp_path / "run", "--strict", f"--paths.{split}", path)
    )
    assert expected in message
    assert "data.json" in message
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (["--paths.train", "absent.spacy"], "absent.spacy: no such file"),
        (["--paths.train", "null"], "--paths.train"),
        (["--paths.trian", "x"], "no setting 'paths.trian'"),
        (["--cast.round", 1], "cast.round"),
        (["--cast.folds", 1], "cast.folds"),
        (["--cats.folds", 3], "cats -> folds"),
        (["--rounds", 3], "no option --rounds"),
        (["--cast.resampler.beta", -1], "beta must be at least 0"),
        (["--cast.resampler.@misc", "absent.v1"], "absent.v1"),
        (["--components.cast_relations.model.depths", "[9]"], "depths = [9"),
        (["--components.cast_relations.max_labels", 0], "max_labels"),
        (["--encoder", "./absent/encoder/directory"], "Cannot load the encoder"),
        (["--nlp.pipeline", '["ner"]'], "no cast_relations component"),
        (["--cast.fit.learn_rate", 1e30], "Reduce cast.fit.learn_rate"),
    ],
)
def test_an_invalid_setting_is_named(tmp_path, train_args, options, expected):
    assert expected in get_cli_error("train", *train_args(tmp_path, *options))


@pytest.mark.skipif(torch.cuda.is_available() or torch.mps.is_available(), reason="There is a GPU")
def test_a_missing_gpu_is_an_error(tmp_path, train_args):
    assert "GPU 0" in get_cli_error("train", *train_args(tmp_path, "--gpu-id", 0))


def test_overlap_and_unshared_labels_are_named(tmp_path, train_args, capsys):
    docs = generate_documents(20)
    docs[0]["labels"].append({"h": 0, "t": 1, "r": "rare"})
    for doc in docs:
        doc["labels"] = [label for label in doc["labels"] if label["r"] != "owns"]
    train = write_file(tmp_path / "train.json", docs + generate_documents(1, "dev"))
    run_cli("train", *train_args(tmp_path / "run", "--paths.train", train, "--cast.rounds", 0))
    warnings = capsys.readouterr().err
    assert "left out of training: dev 0" in warnings
    assert "without a rule: owns" in warnings
    assert "cannot measure them: rare" in warnings
    assert read_json(tmp_path / "run/rounds.json")[0]["n_labels"] == sum(
        len(d["labels"]) for d in docs
    )


def test_a_model_with_zero_f1_is_saved_with_a_warning(tmp_path, train_args, capsys):
    sparse = generate_documents(30, labels=[])
    sparse[0]["labels"] = [{"h": 0, "t": 1, "r": "founded"}]
    options = "--paths.train", write_file(tmp_path / "train.json", sparse), "--cast.rounds", 0
    run_cli("train", *train_args(tmp_path / "run", *options))
    assert "F1 on dev is 0" in capsys.readouterr().err
    assert spacy.load(tmp_path / "run/model-best")("")._.relations == []
