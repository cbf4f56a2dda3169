"""Labels whose two directions are one fact."""

import csv
import random
from dataclasses import replace

import networkx
import numpy as np
import pytest
import spacy
from spacy.cli.train import train
from spacy.training import Example

import spacy_cast
from spacy_cast import Entity, read_docs, write_docs
from spacy_cast.corpora import starter
from spacy_cast.data.direction import canonicalize_record
from spacy_cast.data.records import Origin, Premise, Record, RelationRecord
from spacy_cast.data.storage import load_record, store_record
from spacy_cast.decoding.constraints import remove_competing_tails
from spacy_cast.decoding.rule_mining import mine_rules
from spacy_cast.decoding.rules import Rule, RuleSet
from spacy_cast.features.tiles import TILE_SIZE
from spacy_cast.models.targets import Targets
from spacy_cast.pipeline.gradients import build_gold_table
from spacy_cast.pipeline.model import build_vector_source

from .components import build_table, compute_logits
from .records import create_record, write_records
from .util import (
    NO_DETECTOR,
    ROOT,
    SMALL_DETECTOR,
    create_example_doc,
    read_json,
    read_records,
    run_cli,
    write_file,
)

LABEL = "married_to"
SETTING = "components.cast_relations.undirected"


def write_split(path, size, *, is_complete, direction_counts=(1,)):
    """Write starter documents in which a marriage has a random choice of its directions."""
    rng, docs = random.Random(0), starter.generate(size, path.stem, complete=True)
    for doc in docs:
        if marriages := [x for x in doc["labels"] if x["r"] == LABEL]:
            count = rng.choice(direction_counts if is_complete else (0, 1, 1, 2))
            others = [x for x in doc["labels"] if x["r"] != LABEL]
            doc["labels"] = others + rng.sample(marriages, count)
    return write_file(path, docs)


def list_marriages(records):
    """Return the document index, head and tail of each relation with `LABEL`."""
    return [
        (index, relation.head, relation.tail)
        for index, record in enumerate(records)
        for relation in record.relations
        if relation.label == LABEL
    ]


def get_unordered_marriages(records):
    return {(index, *sorted(pair)) for index, *pair in list_marriages(records)}


@pytest.fixture(scope="module")
def directory(tmp_path_factory, tiny_overrides):
    """A directory with `train.json`, `dev.json` and a `run` in which `LABEL` is undirected."""
    directory = tmp_path_factory.mktemp("undirected")
    spacy_cast.train(
        "fast",
        write_split(directory / "train.json", 90, is_complete=False),
        write_split(directory / "dev.json", 30, is_complete=True, direction_counts=(1, 1, 2)),
        output_directory=directory / "run",
        overrides=tiny_overrides | SMALL_DETECTOR | {SETTING: [LABEL]},
    )
    return directory


@pytest.fixture(scope="module")
def undirected_nlp(directory):
    """The run's pipeline behind a ruler, which finds dev's mentions better than its detector."""
    nlp = spacy.load(directory / "run/model-best")
    spans = [span for doc in read_docs(directory / "dev.json") for span in doc.ents]
    ruler = nlp.add_pipe("entity_ruler", first=True)
    ruler.add_patterns([{"label": span.label_, "pattern": span.text} for span in spans])
    return nlp


def test_pseudo_labels_and_suggestions_have_each_fact_once(directory, tmp_path):
    given = get_unordered_marriages(read_records(directory / "train.json"))
    records = read_records(directory / "run/self-trained.spacy")
    assert sorted(list_marriages(records)) == sorted(get_unordered_marriages(records))
    assert get_unordered_marriages(records) > given

    run_cli("suggest", directory / "run", tmp_path / "review.csv", "--top", 10_000)
    with (tmp_path / "review.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = [row for row in csv.DictReader(file) if row["label"] == LABEL]
    suggested = {(row["document"], frozenset((row["head"], row["tail"]))) for row in rows}
    assert 0 < len(rows) == len(suggested)
    assert suggested.isdisjoint(
        (records[index].id, frozenset(records[index].entities[i].text for i in pair))
        for index, *pair in given
    )


@pytest.mark.parametrize("end_to_end", [False, True])
def test_scores_do_not_depend_on_the_annotated_direction(directory, undirected_nlp, end_to_end):
    docs = list(read_docs(directory / "dev.json"))
    fact_count = len(get_unordered_marriages(map(load_record, docs)))
    arguments = {"end_to_end": end_to_end, "train": directory / "dev.json"}
    scores = spacy_cast.evaluate(undirected_nlp, docs, **arguments)
    assert scores["rel_per_type"][LABEL]["support"] == fact_count
    assert scores["rel_per_type"][LABEL]["f"] > 0.4
    for doc in docs:
        doc._.relations = [
            replace(r, head=r.tail, tail=r.head) if r.label == LABEL else r for r in doc._.relations
        ]
    assert spacy_cast.evaluate(undirected_nlp, docs, **arguments) == scores


def test_all_scorers_count_a_fact_once(directory, undirected_nlp, tmp_path):
    dev = directory / "dev.json"
    expected = spacy_cast.evaluate(undirected_nlp, dev)["rel_per_type"][LABEL]
    docs = list(read_docs(dev, nlp=undirected_nlp))
    spacy_scores = undirected_nlp.evaluate([Example(doc.copy(), doc) for doc in docs])
    assert spacy_scores["rel_per_type"][LABEL] == expected

    write_docs(undirected_nlp.pipe(docs), tmp_path / "predicted.jsonl")
    run_cli("score", tmp_path / "predicted.jsonl", dev, "-o", tmp_path / "scores.json")
    assert read_json(tmp_path / "scores.json")["rel_per_type"][LABEL] == expected
    predicted = read_records(tmp_path / "predicted.jsonl")
    assert sorted(list_marriages(predicted)) == sorted(get_unordered_marriages(predicted))

    performance = undirected_nlp.meta["performance"]
    for dev_scores in (performance, performance["with_gold_entities"]):
        assert dev_scores["rel_per_type"][LABEL]["support"] == expected["support"]


@pytest.mark.parametrize("entity_count", [4, TILE_SIZE + 6])
def test_a_margin_is_the_mean_of_both_directions(undirected_nlp, entity_count):
    component = undirected_nlp.get_pipe("cast_relations")
    doc = undirected_nlp.make_doc("Ada married Ben . " * (entity_count // 2))
    doc._.entities = [Entity([doc[i : i + 1]], label="PER") for i in range(0, len(doc), 2)]
    table, label_index = build_table(component, [doc]), component.labels.index(LABEL)
    logits = compute_logits(component, [doc])
    directed = np.zeros((entity_count, entity_count))
    directed[*table.pairs.T] = logits[:, 1 + label_index] - logits[:, 0]

    source = build_vector_source(component.model, table)
    predictor = component.decoder.build_predictor(component.pair_model.eval(), source)
    candidates = predictor.predict_top(np.arange(len(table.documents)), logits.numel())
    rows, _, margins = candidates.select(candidates.labels == label_index)
    assert (
        sorted(np.sort(table.pairs[rows]).tolist())
        == np.argwhere(np.triu(np.ones_like(directed), 1)).tolist()
    )
    expected = ((directed + directed.T) / 2)[*table.pairs[rows].T]
    assert margins == pytest.approx(expected, abs=0.05)


def test_update_applies_annotations_and_rejections_to_both_directions(undirected_nlp):
    component, doc = undirected_nlp.get_pipe("cast_relations"), create_example_doc(undirected_nlp)
    record = replace(
        load_record(doc),
        relations=[RelationRecord(1, LABEL, 0), RelationRecord(0, "owns", 1)],
        rejected=[RelationRecord(3, LABEL, 2), RelationRecord(0, LABEL, 1)],
    )
    store_record(doc, record)
    table, targets = build_gold_table(component, [Example(doc, doc)])

    def list_keys(matrix):
        return sorted(
            (table.pairs[row, 0], component.labels[column], table.pairs[row, 1])
            for row, column in np.argwhere(matrix)
        )

    rows = np.arange(len(table))
    assert list_keys(targets.get_scores(rows)) == [(0, LABEL, 1), (0, "owns", 1), (1, LABEL, 0)]
    assert list_keys(targets.get_known_negatives(rows)) == [(2, LABEL, 3), (3, LABEL, 2)]


def test_a_given_pair_keeps_its_direction(undirected_nlp):
    component, doc = undirected_nlp.get_pipe("cast_relations"), create_example_doc(undirected_nlp)
    record = replace(load_record(doc), relations=[RelationRecord(0, LABEL, 1)], pair=(1, 0))
    record = canonicalize_record(record, [LABEL])
    assert [relation.key for relation in record.relations] == [(1, LABEL, 0)]
    assert Targets(component.build_table([doc], [record]), [LABEL], [record]).has_label.all()


def test_merged_directions_keep_the_given_relation_and_all_evidence():
    relations = [
        RelationRecord(0, LABEL, 1, 0.9, evidence=((0, 5),), origin=Origin(1, 0)),
        RelationRecord(1, LABEL, 0, 0.5, evidence=((6, 9),)),
    ]
    assert canonicalize_record(Record(relations=relations), [LABEL]).relations == [
        RelationRecord(0, LABEL, 1, 0.5, evidence=((0, 5), (6, 9)))
    ]


def test_a_misspelt_label_is_an_error(directory, tiny_overrides):
    message = f"{SETTING} names 'maried_to'.*most similar one is '{LABEL}'"
    overrides = {SETTING: ["maried_to"]}
    corpora = directory / "train.json", directory / "dev.json"
    with pytest.raises(ValueError, match=message):
        spacy_cast.train("fast", *corpora, overrides=tiny_overrides | overrides)
    with pytest.raises(ValueError, match=message):
        spacy.load(directory / "run/model-best", config=overrides)


def test_rules_derive_an_undirected_fact_once_and_apply_it_in_both_directions():
    rules = RuleSet([Rule(premise="wife_of", label=LABEL), Rule(premise=LABEL, label="knows")])
    record = Record(
        relations=[RelationRecord(1, "wife_of", 0), RelationRecord(2, "wife_of", 3)],
        rejected=[RelationRecord(3, LABEL, 2)],
        undirected=frozenset([LABEL]),
    )
    assert [(r.key, r.implied_by) for r in rules.complete_record(record, {}).relations[2:]] == [
        ((0, LABEL, 1), Premise("wife_of", reverse=True)),
        ((0, "knows", 1), Premise(LABEL)),
        ((1, "knows", 0), Premise(LABEL, reverse=True)),
    ]


def test_a_mined_rule_does_not_depend_on_the_order_of_the_entities():
    records = [
        Record(
            relations=[RelationRecord(head, "wife_of", tail), RelationRecord(0, LABEL, 1)],
            undirected=frozenset([LABEL]),
        )
        for head, tail in [(0, 1), (1, 0)] * 3
    ]
    rules = mine_rules(records, {"wife_of", LABEL}).rules
    assert [rule.key for rule in rules] == [("wife_of", LABEL, False)]


def test_a_single_valued_undirected_label_limits_both_entities():
    relations = [RelationRecord(head, LABEL, tail) for head, tail in [(0, 2), (1, 2), (1, 3)]]
    assert remove_competing_tails(relations, [LABEL], [LABEL]) == [relations[0], relations[2]]


def test_a_graph_has_one_edge_for_both_directions(tmp_path):
    forward = create_record(0, LABEL, undirected=[LABEL])
    backward = forward | {"entities": forward["entities"][::-1]}
    source = write_records(tmp_path / "predicted.jsonl", [forward, backward])
    run_cli("convert", source, tmp_path / "graph.graphml")
    edges = networkx.read_graphml(tmp_path / "graph.graphml").edges(data="count")
    assert [count for *_, count in edges] == [2]


def test_spacy_train_counts_and_saves_the_undirected_label(directory, encoder, tmp_path):
    overrides = {f"paths.{split}": str(directory / f"{split}.json") for split in ("train", "dev")}
    overrides |= {"components.cast_relations.model.name": encoder, SETTING: [LABEL]}
    overrides |= {"training.max_steps": 1, "training.eval_frequency": 1} | NO_DETECTOR
    train(ROOT / "configs/fast.cfg", tmp_path, overrides=overrides)
    nlp = spacy.load(tmp_path / "model-last")
    assert nlp.get_pipe("cast_relations").schema.undirected == {LABEL}
    fact_count = len(get_unordered_marriages(read_records(directory / "dev.json")))
    assert nlp.meta["performance"]["rel_per_type"][LABEL]["support"] == fact_count
