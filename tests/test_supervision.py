"""The marks of weak supervision: distant relations, and documents with only verdicts."""

import pytest

from spacy_cast.data.corpus import Corpus, Supervision
from spacy_cast.formats import read_docs, write_docs

from .util import read_records, run_cli, write_file

TEXT = "Ada Stone founded Brill."
ENTITIES = [
    {"label": "PER", "mentions": [{"start": 0, "end": 9}]},
    {"label": "ORG", "mentions": [{"start": 18, "end": 23}]},
]


def create_record(*relations, suffix=""):
    relations = [{"head": 0, "label": "founded", "tail": 1} | fields for fields in relations]
    return {"text": TEXT + suffix, "entities": ENTITIES, "relations": relations}


def read_corpus(directory, *records):
    return Corpus.from_docs("corpus", read_docs(write_file(directory / "in.jsonl", records)))


@pytest.mark.parametrize("name", ["out.spacy", "out.jsonl"])
def test_the_mark_is_stored_and_sets_the_supervision(tmp_path, name):
    corpus = read_corpus(
        tmp_path,
        create_record({"distant": True}, {"label": "owns"}),
        create_record({"distant": True, "reviewed": True}),
    )
    assert not write_docs(corpus.docs, tmp_path / name)
    restored = Corpus.from_docs(name, read_docs(tmp_path / name))
    assert [r.is_distant for r in restored.records[0].given] == [True, False]
    assert restored.supervision == [Supervision.DISTANT, Supervision.COMPLETE]


@pytest.mark.parametrize("name", ["out.json", "out.pubtator", "out.csv", "out.graphml"])
def test_other_formats_report_the_loss_of_the_mark(tmp_path, name):
    corpus = read_corpus(tmp_path, create_record({"distant": True}, {"label": "owns"}))
    notes = write_docs(corpus.docs, tmp_path / name)
    assert notes["relations' distant marks left out: the format cannot hold them"] == 1


@pytest.mark.parametrize("name", ["out.spacy", "out.jsonl"])
def test_a_review_only_document_stays_unsupervised(tmp_path, name):
    record = create_record({"reviewed": True})
    corpus = read_corpus(tmp_path, record | {"review_only": True})
    write_docs(corpus.docs, tmp_path / name)
    assert Corpus.from_docs(name, read_docs(tmp_path / name)).supervision == [Supervision.NONE]
    assert corpus.compute_fingerprint() != read_corpus(tmp_path, record).compute_fingerprint()
    notes = write_docs(corpus.docs, tmp_path / "out.json")
    assert notes["documents' review-only marks left out: the format cannot hold them"] == 1


def test_filtering_the_relations_of_a_doc_keeps_the_mark(tmp_path):
    [doc] = read_corpus(tmp_path, create_record({"distant": True}, {"label": "owns"})).docs
    doc._.relations = [relation for relation in doc._.relations if relation.label == "founded"]
    assert [relation.is_distant for relation in doc._.relations] == [True]


def test_an_undirected_fact_is_not_distant_if_its_reverse_is_given(tmp_path):
    corpus = read_corpus(tmp_path, create_record({"distant": True}, {"head": 1, "tail": 0}))
    assert [r.is_distant for r in corpus.canonicalize(["founded"]).records[0].given] == [False]


def test_the_catalog_marks_the_unreviewed_given_relations_of_the_named_parts(tmp_path):
    relations = [{}, {"label": "owns", "reviewed": True}, {"label": "leads", "round": 1}]
    entry = {"distant": ["train"]}
    for part in ("train", "dev", "test"):
        records = [create_record(*relations, suffix=f" {part}"), {"text": part}]
        entry[part] = {"path": str(write_file(tmp_path / f"{part}.jsonl", records))}
    catalog_path = write_file(tmp_path / "catalog.yml", {"own": entry})
    run_cli("prepare", "own", tmp_path, "--catalog", catalog_path)
    labelled, unlabelled = read_records(tmp_path / "train.spacy")
    assert [r.is_distant for r in labelled.relations] == [True, False, False]
    assert labelled.incomplete
    assert unlabelled.relations is None
    assert not any(r.is_distant for r in read_records(tmp_path / "dev.spacy")[0].relations)
