"""Training with unlabelled and distant documents."""

import csv
import json
import random
import shutil
from dataclasses import replace

import pytest
import spacy

import spacy_cast
from spacy_cast import read_docs
from spacy_cast.corpora import starter
from spacy_cast.data.storage import load_record, store_record

from .observers import ProgressRecorder, TrainingObserver
from .util import (
    NO_DETECTOR,
    ROOT,
    SMALL_DETECTOR,
    get_cli_error,
    get_triples,
    read_json,
    read_untimed_rounds,
    run_cli,
    write_file,
)

LABELLED_COUNT, EXTRA_COUNT = 90, 30


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    """A directory with `labelled.json`, and its texts alone in `texts.jsonl`."""
    directory = tmp_path_factory.mktemp("extra")
    write_file(directory / "labelled.json", starter.generate(EXTRA_COUNT, "extra", complete=True))
    lines = (json.dumps({"text": doc.text}) for doc in read_docs(directory / "labelled.json"))
    write_file(directory / "texts.jsonl", "\n".join(lines))
    return directory


@pytest.fixture(scope="module")
def train(directory, corpus, tiny_overrides):
    """A function that trains the default preset on `corpus` and the raw texts."""
    return lambda output, **arguments: spacy_cast.train(
        train=corpus / "train.spacy",
        unlabelled=directory / "texts.jsonl",
        output_directory=output,
        overrides=tiny_overrides | SMALL_DETECTOR | {"cast.fit.negatives": 1},
        **arguments,
    )


@pytest.fixture(scope="module")
def text_run(directory, train):
    train(directory / "run")
    return directory / "run"


@pytest.fixture(scope="module")
def rows(text_run, directory):
    """The suggestions for the raw texts, which have no ids, best first."""
    run_cli("suggest", text_run, directory / "all.csv", "--top", 5000)
    with (directory / "all.csv").open(encoding="utf-8-sig", newline="") as file:
        return [row for row in csv.DictReader(file) if row["document"].isdecimal()]


def test_suggestions_for_raw_texts_agree_with_the_saved_pipeline(rows, text_run, directory):
    nlp, first_index = spacy.load(text_run / "model-best"), min(int(x["document"]) for x in rows)
    docs = list(nlp.pipe(doc.text for doc in read_docs(directory / "texts.jsonl")))
    is_predicted = [
        (x["head"], x["label"], x["tail"]) in get_triples(docs[int(x["document"]) - first_index])
        for x in rows[:20]
    ]
    assert sum(is_predicted) > 15


def test_verdicts_on_raw_texts_are_merged_with_their_documents(rows, text_run, corpus, tmp_path):
    row = rows[0]
    reviewed = write_file(tmp_path / "reviewed.csv", f"verdict,key\naccept,{row['key']}\n")
    arguments = "merge", corpus / "train.spacy", reviewed, tmp_path / "merged.spacy"
    assert "add --run DIR" in get_cli_error(*arguments)
    run_cli(*arguments, "--run", text_run)
    *others, added = read_docs(tmp_path / "merged.spacy")
    assert len(others) == LABELLED_COUNT
    assert [(x.label, x.tail.text) for x in added._.relations] == [(row["label"], row["tail"])]
    assert load_record(added).is_review_only


def test_an_interrupted_run_gives_the_same_rounds(text_run, train, tmp_path):
    with pytest.raises(OSError, match="No space"):
        train(tmp_path, callbacks=ProgressRecorder("Extra documents", failing_update=1))
    shard_time = (tmp_path / "extra-documents/0.spacy").stat().st_mtime_ns
    train(tmp_path)
    assert (tmp_path / "extra-documents/0.spacy").stat().st_mtime_ns == shard_time
    assert read_untimed_rounds(tmp_path) == read_untimed_rounds(text_run)


def test_other_texts_make_another_run(text_run, corpus, tiny_overrides, tmp_path):
    output = shutil.copytree(text_run, tmp_path / "run")
    with pytest.raises(ValueError, match="differs from this one: the unlabelled or distant"):
        spacy_cast.train(
            train=corpus / "train.spacy",
            unlabelled=["Ada Stone was born in York."],
            output_directory=output,
            overrides=tiny_overrides | SMALL_DETECTOR | {"cast.fit.negatives": 1},
        )


@pytest.mark.parametrize("is_in_train", [False, True])
def test_unlabelled_documents_are_trained_on_only_with_pseudo_labels(
    is_in_train, directory, corpus, train_args, tmp_path
):
    options = "--paths.unlabelled", directory / "labelled.json"
    if is_in_train:
        extra = list(read_docs(directory / "labelled.json"))
        for doc in extra:
            store_record(doc, replace(load_record(doc), relations=None))
        spacy_cast.write_docs([*extra, *read_docs(corpus / "train.spacy")], tmp_path / "x.spacy")
        options = "--paths.train", tmp_path / "x.spacy"
    observer = TrainingObserver()
    run_cli("train", *train_args(tmp_path / "run", *options, *observer.OPTIONS, "--cast.rounds", 1))
    *first_runs, last_run = observer.runs
    assert max(index for run in first_runs for index in run.documents) < LABELLED_COUNT
    selections = read_json(tmp_path / "run/round-1/resampled.json")
    pseudo_labelled = {row[0] for x in selections for row in x["kept"] if row[0] >= LABELLED_COUNT}
    assert pseudo_labelled
    assert {index for index in last_run.documents if index >= LABELLED_COUNT} == pseudo_labelled


def test_a_fold_model_does_not_train_on_the_distant_documents_that_it_scores(
    directory, train_args, tmp_path
):
    observer = TrainingObserver()
    options = "--paths.distant", directory / "labelled.json", "--cast.rounds", 1
    options += "--cast.fit.min_steps", 40
    run_cli("train", *train_args(tmp_path, *options, *observer.OPTIONS))
    round_zero, *folds, _ = observer.runs
    assert len(round_zero.documents) == LABELLED_COUNT + EXTRA_COUNT
    for index, fold in enumerate(folds):
        predictions = read_json(tmp_path / f"round-1/extra-{index}.json")
        assert predictions
        assert fold.documents.isdisjoint(LABELLED_COUNT + row[0] for row in predictions)


def test_a_fold_model_trains_only_on_unlabelled_documents_that_it_labelled(
    directory, train_args, tmp_path
):
    observer = TrainingObserver()
    options = "--paths.unlabelled", directory / "labelled.json", "--cast.fit.min_steps", 60
    run_cli("train", *train_args(tmp_path, *options, *observer.OPTIONS))
    selections = read_json(tmp_path / "round-1/resampled.json")
    for selection, fold in zip(selections, observer.runs[-3:-1], strict=True):
        expected = {row[0] for row in selection["kept"] if row[0] >= LABELLED_COUNT}
        assert expected
        assert {index for index in fold.documents if index >= LABELLED_COUNT} == expected


def test_false_distant_labels_lose_weight_and_given_labels_keep_it(tiny_overrides, tmp_path):
    docs, rng = starter.generate(120, "train", complete=True), random.Random(0)
    path = write_file(tmp_path / "true.json", docs)
    docs, false_keys = list(read_docs(path)), set()
    for index, doc in enumerate(docs[40:], 40):
        relations = doc._.relations
        head, tail = rng.sample(doc._.entities, 2)
        if relations and not any({x.head, x.tail} == {head, tail} for x in relations):
            relations.append(spacy_cast.Relation(head, rng.choice(relations).label, tail))
            false_keys.add((index, head.text, tail.text))
        doc._.relations = [
            spacy_cast.Relation(x.head, x.label, x.tail, is_distant=True) for x in relations
        ]
    spacy_cast.train(
        train=docs,
        dev=write_file(tmp_path / "dev.json", starter.generate(40, "dev", complete=True)),
        output_directory=tmp_path / "run",
        overrides=tiny_overrides | NO_DETECTOR | {"cast.folds": 3, "cast.fit.negatives": 1},
    )
    trained, scores = list(read_docs(tmp_path / "run/self-trained.spacy")), {True: [], False: []}
    for index, (doc, result) in enumerate(zip(docs, trained, strict=True)):
        kept = {(x.head.text, x.label, x.tail.text): x.score for x in result._.relations}
        for x in doc._.relations:
            score = kept.get((x.head.text, x.label, x.tail.text), 0)
            assert x.is_distant or score == 1
            scores[(index, x.head.text, x.tail.text) in false_keys].append(score)
    assert sum(scores[True]) / len(scores[True]) < 0.6
    assert sum(scores[False]) / len(scores[False]) > 0.8


def test_texts_of_dev_are_not_used(corpus, train_args, tmp_path, capsys):
    options = "--paths.unlabelled", corpus / "dev.spacy", "--cast.rounds", 0
    options += "--cast.fit.min_steps", 1
    run_cli("train", *train_args(tmp_path, *options))
    assert "40  documents left out: train, dev or an" in "".join(capsys.readouterr())
    assert not (tmp_path / "extra-documents").exists()


def test_distant_documents_without_a_known_label_are_an_error(directory, train_args, tmp_path):
    message = get_cli_error(
        "train", *train_args(tmp_path, "--paths.distant", directory / "texts.jsonl")
    )
    assert "texts.jsonl has no label of the training corpus" in message


def test_a_config_need_not_declare_the_paths(directory, quick_options, tmp_path):
    text = (ROOT / "configs/plain.cfg").read_text().replace("unlabelled = null\n", "")
    arguments = write_file(tmp_path / "old.cfg", text), "--output", tmp_path / "run", *quick_options
    message = get_cli_error("train", *arguments, "--paths.unlabelled", directory / "none.txt")
    assert "none.txt: no such file" in message
