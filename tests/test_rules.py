"""Mining, applying and editing rules, and single-valued labels."""

import json
import shutil

import pytest
import spacy

from spacy_cast import read_docs, write_docs
from spacy_cast.data.records import Record, RelationRecord
from spacy_cast.data.schema import LabelSchema
from spacy_cast.data.storage import load_record
from spacy_cast.decoding.constraints import remove_competing_tails
from spacy_cast.decoding.rule_mining import mine_rules
from spacy_cast.decoding.rules import Rule, RuleSet
from spacy_cast.decoding.step import DecoderSettings, DecodingContext, FittingData
from spacy_cast.features.table import PairTable
from spacy_cast.models.targets import Targets

from .candidates import create_document
from .components import predict_relations
from .util import get_cli_error, read_json, read_records, write_file


def test_a_label_that_train_lacks_is_learned_through_a_rule(best_run):
    lines = (best_run / "model-best/cast_relations/rules.jsonl").read_text().splitlines()
    rules = {(x["premise"], x["label"], x["reverse"]) for x in map(json.loads, lines)}
    assert ("born_in", "birthplace_of", True) in rules
    assert read_json(best_run / "rounds.json")[0]["rel_per_type"]["birthplace_of"]["f"] > 0.3
    relations = [r for doc in read_docs(best_run / "self-trained.spacy") for r in doc._.relations]
    implied = [r for r in relations if r.label == "birthplace_of" and r.implied_by]
    assert len(implied) > 10
    for r in implied:
        premise = r.implied_by
        assert (premise.head, premise.label, premise.tail) == (r.tail, "born_in", r.head)
        assert r.score < premise.score


def test_an_implied_relation_survives_assignment_and_jsonl(best_run, tmp_path):
    def get_derivations(record):
        return {(r.key, r.score, r.implied_by) for r in record.relations}

    docs = list(read_docs(best_run / "self-trained.spacy"))
    expected = [get_derivations(load_record(doc)) for doc in docs]
    for doc in docs:
        doc._.relations = doc._.relations
    write_docs(docs, tmp_path / "a.jsonl")
    assert list(map(get_derivations, read_records(tmp_path / "a.jsonl"))) == expected
    assert any("premises" in note for note in write_docs(docs, tmp_path / "a.json", "docred"))


def test_a_user_can_edit_the_rules(best_run, tmp_path, corpus):
    model, test = (
        shutil.copytree(best_run / "model-best", tmp_path / "model"),
        corpus / "test.spacy",
    )
    path = model / "cast_relations/rules.jsonl"
    write_file(path, '{"premise": "born_in", "label": "linked_to"}\n')
    relations = predict_relations(spacy.load(model), test)
    premises = [r for r in relations if r.label == "born_in"]
    assert premises
    assert [r.implied_by for r in relations if r.label == "linked_to"] == premises
    write_file(path, "")
    assert not any(r.implied_by for r in predict_relations(spacy.load(model), test))
    for line, cause in [
        ('{"premise": "born", "label": "x"}', "'born'"),
        ('{"label": "x"}', "premise"),
    ]:
        write_file(path, line)
        message = get_cli_error("predict", model, test, "-")
        assert "rules.jsonl" in message
        assert cause in message


@pytest.mark.parametrize(
    ("document_count", "fraction", "is_mined"),
    [(2, 1, False), (3, 1, True), (5, 0.8, True), (100, 0.8, True), (100, 0.7, False)],
)
def test_a_rule_needs_enough_documents_however_many_cases_each_has(
    document_count, fraction, is_mined
):
    def create_record(index):
        keys = [(0, "a", 1), (1, "b", 0)] if index < fraction * document_count else [(0, "a", 1)]
        return Record(
            relations=[RelationRecord(h + n, x, t + n) for h, x, t in keys for n in range(0, 40, 2)]
        )

    rules = mine_rules(map(create_record, range(document_count)), {"a"}).rules
    assert [rule.key for rule in rules] == ([("a", "b", True)] if is_mined else [])


def test_rules_chain_by_the_most_probable_derivation_and_respect_rejections():
    steps = [("a", "b", 0.9), ("b", "c", 0.9), ("a", "c", 0.5), ("c", "a", 1), ("a", "d", 1)]
    rules = RuleSet([Rule(premise=a, label=b, confidence=c) for a, b, c in steps])
    record = Record(relations=[RelationRecord(0, "a", 1)], rejected=[RelationRecord(0, "d", 1)])
    _, *implied = rules.complete_record(record, {}).relations
    assert [(r.label, r.score, r.implied_by.label) for r in implied] == [
        ("b", 0.9, "a"),
        ("c", 0.81, "b"),
    ]


@pytest.mark.parametrize(("min_correct_score", "kept_count"), [(0, 4), (0.7, 2), (1, 0)])
def test_a_rule_adds_to_predictions_only_where_dev_confirms_it(min_correct_score, kept_count):
    predicted = [[RelationRecord(0, "a", 1, score)] for score in (0.5, 0.6, 0.8, 0.9)]
    records = [
        Record(relations=[RelationRecord(0, "b", 1)] if r.score > min_correct_score else [])
        for [r] in predicted
    ]
    table, schema = PairTable([create_document([(0, 1)])] * 4), LabelSchema(labels=("a", "b"))
    context = DecodingContext(
        table=table, schema=schema, settings=DecoderSettings(), threshold=0.35
    )
    gold = FittingData(
        records=records,
        targets=Targets(table, schema.labels, records),
        verdicts=Targets(table, schema.labels, []),
        relation_count=kept_count,
        is_complete=True,
        use_context=True,
    )
    rules = RuleSet([Rule(premise="a", label="b", confidence=0.9)]).fit(predicted, context, gold)
    # A confidence is rounded to three digits.
    added_counts = [len(rules.derive_relations(premises, 0.351, {})) for premises in predicted]
    assert added_counts == [0] * (4 - kept_count) + [1] * kept_count


def test_a_single_valued_label_keeps_only_tails_that_are_related_to_each_other():
    keys = [(0, "born", 1), (0, "born", 2), (1, "in", 3), (0, "born", 3)]
    relations = [RelationRecord(*key) for key in [*keys, (0, "saw", 1), (0, "saw", 2)]]
    assert remove_competing_tails(relations, {"born"}) == [relations[0], *relations[2:]]
