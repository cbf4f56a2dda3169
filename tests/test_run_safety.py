"""Continuing, archiving and packing a run lose none of the user's files, and leak no text."""

import json
import shutil

import pytest
import spacy
import srsly
from spacy.tokens import DocBin

import spacy_cast
from spacy_cast import Entity, read_docs

from .util import NO_DETECTOR, create_example_doc, get_cli_error, read_json, run_cli, write_file


@pytest.fixture(scope="module")
def train_default(corpus, tiny_overrides):
    def train(directory, rounds, **options):
        overrides = (
            tiny_overrides
            | NO_DETECTOR
            | {"cast.rounds": rounds, "cast.dev_complete": False}
            | options.pop("overrides", {})
        )
        paths = corpus / "train.spacy", corpus / "dev.spacy"
        return spacy_cast.train(
            "fast", *paths, output_directory=directory, overrides=overrides, **options
        )

    return train


@pytest.fixture(scope="module")
def finished_run(train_default, tmp_path_factory):
    directory = tmp_path_factory.mktemp("runs") / "run"
    train_default(directory, 0)
    return directory


@pytest.fixture
def run_copy(finished_run, tmp_path):
    return shutil.copytree(finished_run, tmp_path / "run")


def test_extending_a_run_keeps_edits_and_scores(train_default, run_copy):
    rules_path = run_copy / "model-best/cast_relations/rules.jsonl"
    assert [rule["premise"] for rule in srsly.read_jsonl(rules_path)] == ["married_to"]
    added = {"premise": "founded", "label": "founded_by", "reverse": True}
    write_file(rules_path, added)
    for name in ("test-scores.json", "test-scores-news.json", "model-best/NOTES.md"):
        write_file(run_copy / name, name)
    result = train_default(run_copy, 1)
    assert result.best_round == 1
    [rule] = srsly.read_jsonl(rules_path)
    assert rule.items() >= added.items()
    for name in ("test-scores-news.json", "model-best/NOTES.md"):
        assert (run_copy / name).read_text() == name
    assert not (run_copy / "test-scores.json").exists()
    assert (run_copy / "round-0/test-scores.json").read_text() == "test-scores.json"

    weights = (run_copy / "model-best/cast_relations/model").read_bytes()
    assert train_default(run_copy, 0).rounds == result.rounds
    assert (run_copy / "model-best/cast_relations/model").read_bytes() == weights


def test_archiving_moves_only_the_files_of_the_run(train_default, run_copy, tmp_path):
    names = {"round-1-notes.txt", "test-scores-news.json", "round-2-drafts"}
    for name in names - {"round-2-drafts"}:
        write_file(run_copy / name, name)
    (run_copy / "round-2-drafts").mkdir()
    train_default(run_copy, 0, archive=tmp_path / "archive", overrides={"system.seed": 1})
    assert names <= {path.name for path in run_copy.iterdir()}
    archived = {path.name for path in (tmp_path / "archive/1").iterdir()}
    assert archived == {"model-best", "round-0", "round-1", "self-trained.spacy"} | {
        f"{name}.json" for name in ("missing-labels", "rounds", "run")
    }


def test_packing_replaces_only_a_packed_pipeline(run_copy, tmp_path):
    def list_files():
        return sorted(path for path in tmp_path.rglob("*") if path.is_file())

    model, packed, other = run_copy / "model-best", tmp_path / "packed", tmp_path / "other"
    shutil.copytree(model, other)
    for _ in range(2):
        run_cli("pack", model, packed, "--revision", "main")
    write_file(packed / "notes.txt", "notes")
    write_file(run_copy / "meta.json", {})
    files = list_files()
    assert "notes.txt, which packing would delete" in get_cli_error(
        "pack", model, packed, "--revision", "main"
    )
    assert "holds no packed pipeline" in get_cli_error("pack", model, other, "--revision", "main")
    assert "contains the input" in get_cli_error("pack", model, run_copy, "--revision", "main")
    assert list_files() == files


def test_a_report_does_not_replace_a_file_of_the_run(run_copy):
    assert "input directory" in get_cli_error(
        "report", run_copy, "--output", run_copy / "rounds.json"
    )


def test_a_saved_pipeline_has_no_word_of_the_corpora(run, corpus):
    docs = [doc for name in ("train", "dev") for doc in read_docs(corpus / f"{name}.spacy")]
    words = {token.text for doc in docs for token in doc} - set(spacy.blank("en").vocab.strings)
    assert "Stone" in words
    for directory in ("model-best", "mention-finder"):
        strings = read_json(run / directory / "vocab/strings.json")
        assert words & set(strings) <= {"founded", "owns", "makes"}  # These are also labels.
        assert "stone" not in strings


def test_a_slice_has_no_name_from_outside_it():
    doc = create_example_doc()
    doc._.entities = [*doc._.entities, Entity([doc[0:1]], id="ada-lovelace")]
    sliced = doc[8:].as_doc(copy_user_data=True)
    [restored] = DocBin(docs=[sliced], store_user_data=True).get_docs(doc.vocab)
    serialized = sliced.to_bytes() + json.dumps(list(restored.user_data.values())).encode()
    assert [name for name in (b"Ada", b"Brill", b"Leeds", b"lovelace") if name in serialized] == []
    assert [(entity.text, entity.id) for entity in restored._.entities] == [
        ("Stone", "Q1"),
        ("York", None),
    ]
