"""Self-training never contradicts an annotation."""

import csv
from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
import torch

import spacy_cast
from spacy_cast import read_docs
from spacy_cast.data.records import Record, RelationRecord
from spacy_cast.data.storage import load_record, store_record
from spacy_cast.decoding.rules import Rule, RuleSet
from spacy_cast.models.losses import build_loss_input, build_soft_threshold
from spacy_cast.models.targets import Targets
from spacy_cast.training.sampling import RowSampler, keep_all_pairs

from .util import NO_DETECTOR, create_example_doc, read_records, run_cli


@pytest.fixture(scope="module")
def train_permissively(corpus, tiny_overrides, tmp_path_factory):
    """Return a function that trains with a low threshold, and returns the run directory."""

    def train(docs, **overrides):
        directory = tmp_path_factory.mktemp("run")
        overrides = (
            tiny_overrides | NO_DETECTOR | {"components.cast_relations.threshold": 0.02} | overrides
        )
        spacy_cast.train(
            "fast", docs, corpus / "dev.spacy", output_directory=directory, overrides=overrides
        )
        return directory

    return train


@pytest.fixture(scope="module")
def unconstrained_run(train_permissively, corpus):
    return train_permissively(corpus / "train.spacy", **{"cast.label_cooccurrence": False})


def count_pairs_with_several_labels(run):
    return sum(
        first.origin is not None or second.origin is not None
        for record in read_records(run / "self-trained.spacy")
        for first, second in combinations(record.relations, 2)
        if (first.head, first.tail) == (second.head, second.tail)
    )


def test_known_negatives_are_neither_pseudo_labelled_nor_suggested(
    unconstrained_run, train_permissively, corpus
):
    docs, negative_count = list(read_docs(corpus / "train.spacy")), 0
    for doc, record in list(
        zip(docs, read_records(unconstrained_run / "self-trained.spacy"), strict=True)
    )[::3]:
        given = {frozenset((r.head, r.tail)) for r in record.given}
        pairs = {
            (r.tail, r.head) for r in record.relations if frozenset((r.head, r.tail)) not in given
        }
        negatives = [RelationRecord(head, "No-rel", tail) for head, tail in sorted(pairs)]
        store_record(doc, replace(load_record(doc), negatives=negatives))
        negative_count += len(negatives)
    assert negative_count > 20
    run = train_permissively(docs)
    records = read_records(run / "self-trained.spacy")
    assert any(r.origin for record in records for r in record.relations)
    assert [r for x in records for r in x.relations if (r.head, r.tail) in x.negative_pairs] == []
    run_cli("suggest", run, run / "suggestions.csv", "--top", 100_000)
    by_id = {record.id: record for record in records}
    with (run / "suggestions.csv").open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    assert rows
    for row in rows:
        head, tail = map(int, row["key"].split("-")[1:3])
        assert (head, tail) not in by_id[row["document"]].negative_pairs
    assert count_pairs_with_several_labels(run) == 0


def test_labels_share_a_pair_only_if_the_given_labels_do(
    unconstrained_run, train_permissively, corpus, tmp_path
):
    assert count_pairs_with_several_labels(unconstrained_run) > 0
    paths = {}
    for name in ("train", "dev"):  # Half of the founders also own their company.
        docs = list(read_docs(corpus / f"{name}.spacy"))
        for doc in docs[::2]:
            record = load_record(doc)
            owners = [
                r._replace(label="owns", name=None)
                for r in record.relations
                if r.label == "founded"
            ]
            store_record(doc, replace(record, relations=[*record.relations, *owners]))
        paths[name] = docs
    run = train_permissively(paths["train"])
    shared = {
        frozenset((first.label, second.label))
        for record in read_records(run / "self-trained.spacy")
        for first, second in combinations(record.relations, 2)
        if (first.head, first.tail) == (second.head, second.tail) and second.origin
    }
    assert shared == {frozenset(("founded", "owns"))}


def test_rules_do_not_imply_known_negatives():
    rules = RuleSet([Rule(premise="parent", label="child", reverse=True)])
    relations = [
        RelationRecord(0, "parent", 1),
        RelationRecord(0, "parent", 2),
        RelationRecord(0, "parent", 3),
    ]
    record = Record(
        relations=relations,
        negatives=[RelationRecord(1, "None", 0)],
        rejected=[RelationRecord(2, "child", 0)],
    )
    assert [r.key for r in rules.complete_record(record, {}).relations[3:]] == [(3, "child", 0)]


def test_known_negatives_are_in_every_step_at_full_weight(nlp):
    component, doc = nlp.get_pipe("cast_relations"), create_example_doc(nlp)
    record = replace(load_record(doc), relations=[], negatives=[RelationRecord(2, "No-rel", 3)])
    table = component.build_table([doc], [record])
    targets, rows = Targets(table, component.labels, [record]), np.arange(len(table))
    is_negative = np.isin(table.pairs, [2, 3]).all(1)
    rng = np.random.default_rng(0)
    sampler = RowSampler(
        targets.has_annotation,
        table.document_indices,
        sampler=keep_all_pairs,
        negative_fraction=0.01,
        rng=rng,
    )
    assert sampler.draw_weights(rows)[is_negative] == pytest.approx([1 / len(rows)] * 2)

    def compute_gradients(unlabelled):
        logits = torch.zeros(len(rows), 1 + len(component.labels), requires_grad=True)
        weights = np.ones(len(rows), np.float32)
        batch = build_loss_input(
            logits, targets, rows, weights=weights, priors=targets.compute_priors(rows)
        )
        return torch.autograd.grad(build_soft_threshold(unlabelled)(batch), logits)[0][:, 0].numpy()

    assert compute_gradients(0.25) / compute_gradients(1.0) == pytest.approx(
        np.where(is_negative, 1, 0.25)
    )
