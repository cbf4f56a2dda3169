"""Runs that calibrate and select on out-of-fold predictions."""

import csv
import random
import shutil

import pytest

import spacy_cast
from spacy_cast import read_docs
from spacy_cast.corpora import starter
from spacy_cast.corpora.sampling import split_off_dev

from .util import (
    NO_DETECTOR,
    SMALL_DETECTOR,
    read_json,
    read_records,
    read_untimed_rounds,
    run_cli,
    write_file,
)

DOCUMENT_COUNT = 120


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    """A directory with `complete.json`, and `thinned.json`, which has half of its labels."""
    directory, rng = tmp_path_factory.mktemp("out-of-fold"), random.Random(0)
    docs = starter.generate(DOCUMENT_COUNT, "train", complete=True)
    write_file(directory / "complete.json", docs)
    for doc in docs:
        doc["labels"] = [label for label in doc["labels"] if rng.random() < 0.5]
    write_file(directory / "thinned.json", docs)
    return directory


@pytest.fixture(scope="module")
def overrides(tiny_overrides):
    return tiny_overrides | {"cast.folds": 3, "cast.fit.negatives": 1}


@pytest.fixture(scope="module")
def result(directory, overrides):
    """The result of a run on `thinned.json`, whose dev set is split from it."""
    return spacy_cast.train(
        train=directory / "thinned.json",
        output_directory=directory / "run",
        overrides=overrides | SMALL_DETECTOR,
    )


def test_a_split_corpus_is_trained_on_and_scored_in_full(result, directory):
    label_count = sum(len(x.relations) for x in read_records(directory / "thinned.json"))
    assert result.rounds[0]["n_labels"] == label_count
    assert sum(x["support"] for x in result.rounds[0]["rel_per_type"].values()) == label_count
    assert result.nlp.meta["cast_validation"] == "out-of-fold"
    assert result.nlp.meta["cast_selection"].count("on the held-out folds") == 1


def test_the_raw_text_score_is_from_a_model_that_did_not_train_on_dev(result, directory):
    train_count = len(read_records(directory / "run/self-trained.spacy"))
    documents = [
        {row[0] for row in read_json(directory / f"run/round-1/fold-{index}.json")["held_out"]}
        for index in range(3)
    ]
    assert min(documents[2]) >= train_count
    assert max(documents[0] | documents[1]) < train_count
    assert result.nlp.meta["performance"]["mention_f"] > 0.5


def test_evaluating_on_a_dev_split_that_was_trained_on_warns(result, directory, caplog):
    _, dev = split_off_dev(read_docs(directory / "thinned.json"))
    spacy_cast.evaluate(result.nlp, dev)
    assert "evaluate on test" in caplog.text


def test_the_estimate_tells_thinned_labels_from_complete_ones(result, directory, overrides):
    estimate = result.nlp.meta["cast_missing_labels"]
    assert estimate["source"] == "out-of-fold"
    assert estimate["overall"]["fraction"] == pytest.approx(0.5, abs=0.25)
    assert estimate["overall"]["low"] < estimate["overall"]["high"]
    complete = spacy_cast.train(
        train=directory / "complete.json", overrides=overrides | NO_DETECTOR | {"cast.rounds": 0}
    )
    assert complete.nlp.meta["cast_missing_labels"]["overall"]["fraction"] < 0.1


def test_the_correction_for_missing_labels_raises_recall(result, directory, overrides, corpus):
    uncorrected = spacy_cast.train(
        train=directory / "thinned.json",
        overrides=overrides | NO_DETECTOR | {"cast.rounds": 0, "cast.dev_complete": True},
    )
    recalls = [
        spacy_cast.evaluate(x.nlp, corpus / "test.spacy")["rel_r"] for x in (uncorrected, result)
    ]
    assert recalls[1] > recalls[0] + 0.05


def test_an_interrupted_run_continues_to_the_same_result(result, directory, overrides, tmp_path):
    run = shutil.copytree(directory / "run", tmp_path / "run")
    for pattern in ("round-2/fold-*.json", "round-2/margins-2.*", "round-1/result.json"):
        for path in run.glob(pattern):
            path.unlink()
    spacy_cast.train(
        train=directory / "thinned.json", output_directory=run, overrides=overrides | SMALL_DETECTOR
    )
    assert read_untimed_rounds(run) == read_untimed_rounds(directory / "run")


@pytest.mark.parametrize("extension", [".spacy", ".jsonl"])
def test_merge_marks_the_verdicts(result, directory, tmp_path, extension):
    target = merge_rejections(directory, tmp_path, extension)
    rejected = [relation for record in read_records(target) for relation in record.rejected]
    assert len(rejected) == 60
    assert all(relation.is_reviewed for relation in rejected)


def test_the_next_run_calibrates_on_the_verdicts(result, directory, overrides, tmp_path):
    reviewed = spacy_cast.train(
        train=merge_rejections(directory, tmp_path, ".jsonl"),
        overrides=overrides | NO_DETECTOR | {"cast.rounds": 0},
    )
    before, after = (x.nlp.meta["cast_missing_labels"] for x in (result, reviewed))
    assert after["source"] == "review"
    assert after["overall"]["fraction"] < before["overall"]["fraction"] - 0.15


def merge_rejections(directory, output_directory, extension):
    """Reject a sample of the run's suggestions, and return the path of the merged corpus."""
    table, target = output_directory / "sample.csv", output_directory / f"reviewed{extension}"
    run_cli("suggest", directory / "run", table, "--sample", 60)
    with table.open(encoding="utf-8-sig", newline="") as file:
        rows = [row | {"verdict": "reject"} for row in csv.DictReader(file)]
    with table.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)
    run_cli("merge", directory / "thinned.json", table, target)
    return target


def test_a_given_dev_set_is_never_trained_on(quick_overrides, corpus):
    overrides = quick_overrides | NO_DETECTOR | {"cast.rounds": 0, "cast.dev_complete": False}
    result = spacy_cast.train(overrides=overrides)
    train_records = read_records(corpus / "train.spacy")
    assert result.rounds[0]["n_labels"] == sum(len(x.relations) for x in train_records)
    assert result.nlp.meta["cast_validation"] == "dev"
    scores = spacy_cast.evaluate(result.nlp, corpus / "dev.spacy")
    assert result.rounds[0]["rel_f"] == pytest.approx(scores["rel_f"], abs=0.01)


def test_there_are_no_more_folds_than_documents(directory, tiny_overrides, tmp_path):
    docs = list(read_docs(directory / "complete.json"))[:4]
    overrides = tiny_overrides | NO_DETECTOR | {"cast.folds": 5, "cast.fit.min_steps": 20}
    result = spacy_cast.train(train=docs, output_directory=tmp_path, overrides=overrides)
    assert len(result.rounds) == 2
    assert len(list(tmp_path.glob("round-1/fold-?.json"))) == 4
