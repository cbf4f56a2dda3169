"""Train, dev and test are disjoint, usable, and stable while a corpus grows."""

import random

import pytest
import spacy
from hypothesis import given
from hypothesis import strategies as st
from spacy.tokens import Doc

from spacy_cast import read_docs, write_docs
from spacy_cast.corpora.sampling import split_off_dev
from spacy_cast.corpora.splitting import PARTS, split_docs
from spacy_cast.data.records import EntityRecord, Mention, Record, RelationRecord
from spacy_cast.data.storage import load_record, store_record

from .records import create_record, write_corpus, write_records
from .util import get_cli_error, read_records, run_cli, write_file

VOCAB = spacy.blank("en").vocab
WEIGHTS = {"train": 70, "dev": 15, "test": 15}


def read_ids(directory):
    return {
        part: {record.id for record in read_records(directory / f"{part}.spacy")} for part in PARTS
    }


def prepare_project(project):
    """Run the project's `convert` command, and return the ids of each part."""
    run_cli("prepare", "own", project / "corpus/own", "--catalog", project / "assets/corpora.yml")
    return read_ids(project / "corpus/own")


def assert_parts_kept(before, after):
    assert {part: before[part] - after[part] for part in PARTS} == {part: set() for part in PARTS}


def assert_disjoint(parts):
    assert len(set().union(*parts.values())) == sum(map(len, parts.values()))


def create_doc(index, has_relation=True, source=None):
    doc = Doc(VOCAB, words=[f"word{index}"])
    entities = [EntityRecord((Mention.from_span(doc[:]),))]
    relations = [RelationRecord(0, "same", 0)] if has_relation else []
    store_record(doc, Record(index, entities, relations, meta={"source": source}))
    return doc


def test_document_keeps_its_part_when_the_export_grows_and_is_reordered(tmp_path):
    run_cli("init", tmp_path / "a", "--train", write_corpus(tmp_path / "a.jsonl", range(100)))
    shuffled = random.Random(0).sample(range(130), 130)
    run_cli("init", tmp_path / "b", "--train", write_corpus(tmp_path / "b.jsonl", shuffled))
    assert_parts_kept(prepare_project(tmp_path / "a"), prepare_project(tmp_path / "b"))


def test_project_keeps_a_split_that_is_not_by_hash(tmp_path):
    """Release 0.1 wrote the three files, and no split.json."""
    project, export = tmp_path / "project", write_corpus(tmp_path / "export.jsonl", range(20))
    run_cli("init", project, "--train", export)
    docs = list(read_docs(export))
    for part, part_docs in {"train": docs[6:], "dev": docs[:3], "test": docs[3:6]}.items():
        write_docs(part_docs, project / f"corpus/own/{part}.spacy")
    before = read_ids(project / "corpus/own")
    records = [create_record(index) for index in range(60)]
    for record in records[:6]:
        record["text"] += " Corrected."
    write_records(export, records)
    after = prepare_project(project)
    assert_parts_kept(before, after)
    assert_disjoint(after)
    assert len(after["dev"]) > 3
    assert prepare_project(project) == after


def test_new_seed_in_the_catalog_gives_a_new_split(tmp_path):
    project = tmp_path / "project"
    run_cli("init", project, "--train", write_corpus(tmp_path / "export.jsonl", range(60)))
    before = prepare_project(project)
    catalog = project / "assets/corpora.yml"
    write_file(catalog, f"{catalog.read_text()}  seed: 1\n")
    assert prepare_project(project)["test"] != before["test"]


@given(st.lists(st.booleans(), min_size=3, max_size=30), st.integers(0, 99))
def test_no_part_is_empty_and_earlier_parts_get_relations_first(has_relations, seed):
    docs = [create_doc(index, flag) for index, flag in enumerate(has_relations)]
    parts = split_docs(docs, WEIGHTS, seed)
    assert all(parts.values())
    assert sum(map(len, parts.values())) == len(docs)
    for part in PARTS[: sum(has_relations)]:
        assert any(load_record(doc).relations for doc in parts[part])


@given(st.integers(7, 20), st.integers(0, 99))
def test_small_corpus_has_a_training_document_for_each_of_five_folds(doc_count, seed):
    assert len(split_docs(map(create_doc, range(doc_count)), WEIGHTS, seed)["train"]) >= 5


@given(st.integers(3, 20), st.integers(0, 20), st.integers(0, 99))
def test_previous_parts_are_kept_at_any_size(doc_count, added_count, seed):
    docs = [create_doc(index) for index in range(doc_count + added_count)]
    before = split_docs(docs[:doc_count], WEIGHTS, seed)
    after = split_docs(docs, WEIGHTS, seed, previous=before)
    assert_parts_kept(*({part: set(split[part]) for part in PARTS} for split in (before, after)))


@pytest.mark.parametrize("seed", range(8))
def test_dominant_group_goes_to_train(seed):
    docs = [create_doc(index, source=min(index, 2)) for index in range(40)]
    assert len(split_docs(docs, WEIGHTS, seed, split_by="meta.source")["train"]) == 38


@pytest.mark.parametrize("key", ["meta.source", "id"])
def test_split_by_keeps_records_with_one_value_together(tmp_path, key):
    records = [create_record(i, id=f"p{i // 3}", meta={"source": i // 3}) for i in range(60)]
    export = write_records(tmp_path / "export.jsonl", records)
    run_cli("convert", export, tmp_path / "parts", "--split", "70,15,15", "--split-by", key)
    run_cli("init", tmp_path / "project", "--train", export, "--split-by", key)
    assert_disjoint(read_ids(tmp_path / "parts"))
    assert prepare_project(tmp_path / "project") == read_ids(tmp_path / "parts")


def test_unusable_split_by_is_rejected(tmp_path):
    records = [create_record(index, meta={"source": "one"}) for index in range(9)]
    export, output = write_records(tmp_path / "export.jsonl", records), tmp_path / "output"
    assert "id, meta.source" in get_cli_error(
        "init", output, "--train", export, "--split-by", "source"
    )
    assert "needs --split" in get_cli_error("convert", export, output, "--split-by", "id")
    message = get_cli_error(
        "convert", export, output, "--split", "8,2", "--split-by", "meta.source"
    )
    assert "1 groups with distinct meta.source" in message
    assert not output.exists()


@pytest.mark.parametrize("given_parts", [["dev"], ["test"], ["dev", "test"]])
def test_parts_given_as_files_do_not_overlap(tmp_path, given_parts):
    indices = {"train": range(80), "dev": range(40), "test": range(30, 50)}
    arguments = []
    for part in ["train", *given_parts]:
        arguments += [f"--{part}", write_corpus(tmp_path / f"{part}.jsonl", indices[part])]
    run_cli("init", tmp_path / "project", *arguments)
    parts = prepare_project(tmp_path / "project")
    assert_disjoint(parts)
    assert sum(map(len, parts.values())) == 80


def test_one_file_as_dev_and_test_is_rejected(tmp_path):
    train = write_corpus(tmp_path / "train.jsonl", range(9))
    dev = write_corpus(tmp_path / "dev.jsonl", range(9, 12))
    message = get_cli_error(
        "init", tmp_path / "project", "--train", train, "--dev", dev, "--test", dev
    )
    assert "All 3 documents of dev are also in test" in message


@pytest.mark.parametrize(("options", "is_incomplete"), [([], True), (["--dev-complete"], False)])
def test_dev_complete_overrides_the_mark_of_convert(tmp_path, options, is_incomplete):
    run_cli(
        "convert", write_corpus(tmp_path / "all.jsonl", range(20)), tmp_path, "--split", "80,20"
    )
    paths = ["--train", tmp_path / "train.spacy", "--dev", tmp_path / "dev.spacy"]
    run_cli("init", tmp_path / "project", *paths, *options)
    prepare_project(tmp_path / "project")
    dev_records = read_records(tmp_path / "project/corpus/own/dev.spacy")
    assert {record.incomplete for record in dev_records} == {is_incomplete}


@pytest.mark.parametrize(("options", "is_incomplete"), [([], True), (["--dev-complete"], False)])
def test_a_held_out_test_set_is_as_incomplete_as_a_held_out_dev(tmp_path, options, is_incomplete):
    train = write_corpus(tmp_path / "all.jsonl", range(20))
    run_cli("init", tmp_path / "project", "--train", train, *options)
    prepare_project(tmp_path / "project")
    test_records = read_records(tmp_path / "project/corpus/own/test.spacy")
    assert {record.incomplete for record in test_records} == {is_incomplete}


def test_split_replaces_parts_only_with_force(tmp_path):
    arguments = ["convert", write_corpus(tmp_path / "all.jsonl", range(20)), tmp_path, "--split"]
    dev_path = write_file(tmp_path / "dev.spacy", "reviewed")
    assert "--force" in get_cli_error(*arguments, "70,15,15")
    assert dev_path.read_text() == "reviewed"
    assert not (tmp_path / "train.spacy").exists()
    run_cli(*arguments, "70,15,15", "--force")
    assert read_records(dev_path)
    assert "test.spacy exists, and could overlap" in get_cli_error(*arguments, "80,20", "--force")


def test_split_off_dev_follows_init_and_does_not_change_its_input():
    docs = [create_doc(index) for index in range(100)]
    train, dev = split_off_dev(docs)
    assert [doc.text for doc in dev] == [doc.text for doc in split_docs(docs, WEIGHTS)["dev"]]
    assert len(train) + len(dev) == len(docs)
    assert all(load_record(doc).incomplete for doc in dev)
    assert not any(load_record(doc).incomplete for doc in docs)
