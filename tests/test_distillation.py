import json

import numpy as np
import pytest
import spacy

import spacy_cast
from spacy_cast import read_docs
from spacy_cast.corpora import starter
from spacy_cast.data.records import Record, RelationRecord
from spacy_cast.data.storage import load_record
from spacy_cast.pipeline.model import build_vector_source, get_encoder
from spacy_cast.training import shards
from spacy_cast.training.transfer.logits import compute_logits
from spacy_cast.training.transfer.student import build_student_overrides
from spacy_cast.training.transfer.teacher import merge_teacher_labels

from .encoders import save_encoder
from .observers import ProgressRecorder
from .util import SMALL_DETECTOR, format_options, get_cli_error, read_json, run_cli, write_file

MODEL = "components.cast_relations.model"


@pytest.fixture(scope="module")
def student_overrides(tmp_path_factory, corpus):
    """For a student with another architecture, and 4 labelled and 60 unlabelled documents."""
    directory = tmp_path_factory.mktemp("student")
    texts = [json.dumps({"text": doc.text}) for doc in read_docs(corpus / "train.spacy")][:60]
    spacy_cast.write_docs(list(read_docs(corpus / "test.spacy"))[:4], directory / "train.spacy")
    return SMALL_DETECTOR | {
        f"{MODEL}.name": save_encoder(directory / "encoder", "roberta"),
        f"{MODEL}.head.hidden": 64,
        "paths.train": str(directory / "train.spacy"),
        "paths.dev": str(corpus / "dev.spacy"),
        "paths.unlabelled": str(write_file(directory / "texts.jsonl", "\n".join(texts))),
        "cast.fit.epochs": 10,
        "cast.fit.min_steps": 0,
        "cast.fit.batch_size": 8,
        "cast.fit.checkpoints": 2,
        "cast.fit.learn_rate": 0.01,
        "cast.fit.encoder_learn_rate": 0.002,
    }


@pytest.fixture
def distill_args(best_run, student_overrides):
    overrides = dict(student_overrides)
    options = ["--encoder", overrides.pop(f"{MODEL}.name"), *format_options(overrides)]
    return lambda output: ["distill", best_run / "model-best", "--output", output, *options]


@pytest.fixture
def train_student(best_run, student_overrides):
    def train(overrides, **options):
        overrides = (
            student_overrides | {"cast.distill.teacher": best_run / "model-best"} | overrides
        )
        return spacy_cast.train(overrides=build_student_overrides(overrides), **options)

    return train


@pytest.mark.slow
def test_a_student_learns_from_unlabelled_text_and_is_an_ordinary_run(
    distill_args, best_run, corpus, tmp_path
):
    run_cli(*distill_args(tmp_path))
    student, teacher = (spacy.load(x / "model-best") for x in (tmp_path, best_run))
    component, teacher_component = (x.get_pipe("cast_relations") for x in (student, teacher))
    assert get_encoder(component.model).transformer.config.model_type == "roberta"
    assert component.labels == teacher_component.labels
    assert component.grouping == teacher_component.grouping
    assert "calibration" in component.decoder.to_json()
    scores = student.meta["performance"]["with_gold_entities"]
    assert scores["rel_f"] > 0.75 * teacher.meta["performance"]["with_gold_entities"]["rel_f"]
    scores_path = tmp_path / "test-scores.json"
    run_cli("evaluate", tmp_path / "model-best", corpus / "test.spacy", "--output", scores_path)
    assert read_json(scores_path)["rel_f"] > 0
    run_cli("report", tmp_path, "--output", tmp_path / "report.html")
    assert (tmp_path / "report.html").exists()
    args = distill_args(tmp_path)
    assert "cast.distill.min_score" in get_cli_error(*args, "--cast.distill.min_score", 0.3)


@pytest.mark.slow
def test_an_interrupted_distillation_ends_like_an_uninterrupted_one(
    train_student, tmp_path, monkeypatch
):
    monkeypatch.setattr(shards, "_SHARD_SIZE", 25)
    overrides = {"cast.fit.epochs": 2, f"{MODEL}.detector.min_steps": 1}
    detector_bar = ProgressRecorder("Mention detector")
    expected = train_student(overrides, callbacks=detector_bar)
    assert len(detector_bar.updates) > 1  # One epoch; the labelled documents are one batch.
    teacher_bar, student_bar = ProgressRecorder("Teacher", 40), ProgressRecorder("Student", 12)
    for recorder in (teacher_bar, student_bar):
        with pytest.raises(OSError, match="No space"):
            train_student(overrides, output_directory=tmp_path, callbacks=recorder)
    recorder = ProgressRecorder("Student")
    actual = train_student(overrides, output_directory=tmp_path, callbacks=recorder)
    assert recorder.updates == [8, *[1] * 8]
    assert actual.nlp.meta["performance"] == expected.nlp.meta["performance"]


@pytest.mark.slow
def test_a_frozen_student_matches_logits_on_distant_documents_and_is_fine_tuned(
    train_student, student_overrides, best_run, corpus, tmp_path
):
    overrides = {"cast.distill.method": "logits", f"{MODEL}.frozen": True, "paths.unlabelled": None}
    overrides |= {f"{MODEL}.detector.min_steps": 1, "cast.distill.logit_weight": 10}
    result = train_student(overrides, distant=corpus / "train.spacy", output_directory=tmp_path)
    assert (tmp_path / "round-0/fine-tuned/result.json").exists()
    settings = read_json(tmp_path / "run.json")["settings"]
    assert settings["cast.fine_tune.learn_rate"] == pytest.approx(0.001)
    components = [
        x.get_pipe("cast_relations") for x in (result.nlp, spacy.load(best_run / "model-best"))
    ]
    assert get_encoder(components[0].model).compute_fingerprint() == settings["fingerprint.encoder"]
    docs = list(read_docs(corpus / "dev.spacy"))
    records = [load_record(doc) for doc in docs]
    student, teacher = (
        compute_logits(
            x.pair_model, build_vector_source(x.model, x.build_table(docs, records)), len(x.labels)
        )
        for x in components
    )
    assert np.mean((student - teacher) ** 2) < 0.7 * teacher.var(0).mean()


def test_an_unusable_teacher_or_setting_is_explained(distill_args, best_run, tmp_path):
    docs = starter.generate(3, "other", complete=True)
    for doc in docs:
        doc["labels"] = [x | {"r": "other"} for x in doc["labels"]]
    other = write_file(tmp_path / "other.json", docs)
    args = distill_args(tmp_path / "run")
    assert "--init-from" in get_cli_error(*args, "--paths.train", other, "--paths.dev", "")
    assert "cast.distill.method" in get_cli_error(*args, "--cast.distill.method", "hints")
    assert "would modify" in get_cli_error(*distill_args(best_run))
    assert not (tmp_path / "run").exists()


def test_the_teacher_adds_soft_labels_and_overrules_no_annotator():
    distant = RelationRecord(0, "b", 1, is_distant=True)
    given = Record(
        relations=[RelationRecord(0, "a", 1), distant], rejected=[RelationRecord(0, "c", 1)]
    )
    predicted = Record(relations=[RelationRecord(0, label, 1, 0.2) for label in "abcd"])
    merged = merge_teacher_labels(given, predicted)
    assert {x.label: x.score for x in merged.relations} == {"a": 1, "b": 0.6, "d": 0.2}
