"""The generated training texts of the ready model, and its behavioural benchmark."""

import re

import pytest
import spacy

from ready_model.behaviour import compute_metrics, compute_outcomes
from ready_model.grammar import Grammar
from ready_model.labels import LABELS
from ready_model.names import CORPUS_KINDS, NameSampler
from ready_model.sections import DATA_DIRECTORY, read_sections, split_facts
from ready_model.sentences import extract_sentences
from ready_model.texts import generate_texts
from spacy_cast import Entity, Relation, register_extensions
from spacy_cast.data.records import EntityRecord, Mention, Record, RelationRecord


@pytest.fixture(scope="module")
def names():
    surnames = ["Abel", "Brandis", "Corso", "Dunlop"]
    return NameSampler({kind: [f"{kind} {x}" for x in surnames] for kind in CORPUS_KINDS})


@pytest.fixture(scope="module")
def texts(names):
    return list(generate_texts(Grammar(names), "train", 0.2))


def test_generated_texts_are_seeded_and_have_no_markup(names, texts):
    assert list(generate_texts(Grammar(names), "train", 0.2)) == texts
    assert [text for text, _ in texts if re.search(r"[{}<>|^@/]", text)] == []


def test_every_pair_of_a_generated_text_is_annotated(texts):
    for text, record in texts:
        mentions = [mention for entity in record.entities for mention in entity.mentions]
        assert [text[x.start : x.end] for x in mentions] == [x.text for x in mentions]
        related, unrelated = (
            {frozenset((x.head, x.tail)) for x in relations}
            for relations in (record.relations, record.negatives)
        )
        entity_count = len(record.entities)
        assert related.isdisjoint(unrelated)
        assert len(related | unrelated) == entity_count * (entity_count - 1) // 2


def test_a_negated_predicate_has_no_label(texts):
    records = [x for text, x in texts if re.fullmatch(r"\w+ (did|does|was) not [\w ]+\.", text)]
    simple = [record for record in records if len(record.entities) == 2]
    assert len(simple) > 1
    assert not any(record.relations for record in simple)


def test_a_sentence_names_the_subject_of_its_biography(names):
    nlp = spacy.blank("en")
    nlp.add_pipe("sentencizer")
    doc = nlp("Ada Stone is a chemist. She was born in York.")
    entities = [
        EntityRecord((Mention(0, 9, "Ada Stone"),), "PER"),
        EntityRecord((Mention(40, 44, "York"),), "LOC"),
    ]
    record = Record(
        entities=entities, relations=[RelationRecord(0, "P19", 1, evidence=((24, 45),))]
    )
    [(text, extracted)] = extract_sentences(doc, record, names)
    person, city = extracted.entities
    assert text == f"{person.text} was born in {city.text}."
    assert re.fullmatch(r"Ada surname \w+", person.text)
    assert extracted.relations == [RelationRecord(0, "P19", 1)]


@pytest.mark.parametrize(("split", "min_count"), [("dev", 50), ("test", 300)])
def test_behavioural_facts_name_what_their_texts_contain(split, min_count):
    sections = read_sections(DATA_DIRECTORY / f"behaviour-{split}.txt")
    cases = [split_facts(line) for lines in sections.values() for line in lines]
    assert len(dict(cases)) >= min_count
    for text, facts in cases:
        for head, relation, tail in (fact.removeprefix("?").split("/") for fact in facts):
            assert relation in LABELS
            assert head in text
            assert tail in text


def test_the_benchmark_counts_a_relation_and_its_inverse_once():
    register_extensions()

    class SpousePredictor:
        def pipe(self, texts):
            for doc in spacy.blank("en").pipe(texts):
                matches = re.finditer(
                    "Wendy Marsh|(?<=husband, )Carl|Ian Wright|Sally Moss", doc.text
                )
                people = [Entity([doc.char_span(*match.span())], "PER") for match in matches]
                doc._.entities = people
                doc._.relations = [
                    Relation(head=head, label="P26", tail=tail)
                    for head in people
                    for tail in people
                    if head != tail
                ]
                yield doc

    assert compute_metrics(compute_outcomes(SpousePredictor(), "dev"))["precision"] == (1, 2)
