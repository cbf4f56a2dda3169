"""Pronouns in the clusters of an upstream coreference component."""

import pytest
import spacy
from spacy.tokens import Span

from .components import build_table
from .util import get_triples

TEXT = "Ada Stone met Ben Marsh . It rained . She was born in York ."


def create_doc(nlp, *clusters):
    """clusters: The token ranges of each coreference cluster."""
    doc = nlp.make_doc(TEXT)
    doc.ents = [Span(doc, 0, 2, "PER"), Span(doc, 3, 5, "PER"), Span(doc, 13, 14, "LOC")]
    for number, ranges in enumerate(clusters, 1):
        doc.spans[f"coref_clusters_{number}"] = [doc[start:end] for start, end in ranges]
    return doc


@pytest.mark.parametrize(("antecedent", "name"), [((0, 2), "Ada Stone"), ((3, 5), "Ben Marsh")])
def test_a_relation_follows_the_antecedent_of_its_anaphor(nlp, antecedent, name):
    doc = nlp.get_pipe("cast_relations")(create_doc(nlp, [antecedent, (9, 10)]))
    [relation] = [r for r in doc._.relations if r.label == "born_in"]
    assert (relation.head.text, relation.tail.text) == (name, "York")
    assert [span.text for span in relation.evidence] == ["She was born in York ."]
    names = ["Ada Stone", "Ben Marsh", "York"]
    assert [span.text for span in doc.ents] == names
    assert [span.text for entity in doc._.entities for span in entity.mentions] == names


def test_an_anaphor_brings_a_pair_within_max_distance(run):
    overrides = {"components.cast_relations.candidates.max_distance": 5}
    nlp = spacy.load(run / "model-best", config=overrides)
    component, expected = nlp.get_pipe("cast_relations"), ("Ada Stone", "born_in", "York")
    assert expected not in get_triples(component(create_doc(nlp)))
    assert expected in get_triples(component(create_doc(nlp, [(0, 2), (9, 10)])))


@pytest.mark.parametrize(
    "cluster",
    [[(6, 7), (9, 10)], [(0, 2), (3, 5), (9, 10)], [(0, 2), (9, 14)]],
    ids=["no entity", "two entities", "a span with another entity"],
)
def test_other_spans_of_a_cluster_are_no_mentions(nlp, cluster):
    component = nlp.get_pipe("cast_relations")
    doc = component(create_doc(nlp))
    doc.spans["coref_clusters_1"] = [doc[start:end] for start, end in cluster]
    [document] = build_table(component, [doc]).documents
    assert document.mention_entity_indices.tolist() == [0, 1, 2]
