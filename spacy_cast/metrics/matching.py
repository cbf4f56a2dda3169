"""Matching relations between predicted entities to gold relations."""

from collections import Counter, defaultdict
from dataclasses import replace
from itertools import product

import networkx

from ..data.direction import canonicalize_key, canonicalize_record
from ..data.records import Record, reindex_relations
from .scores import Triple


def has_same_entities(predicted: Record, gold: Record) -> bool:
    return [e.offsets for e in predicted.entities or ()] == [e.offsets for e in gold.entities or ()]


def get_triples(doc_index: int, record: Record) -> set[Triple]:
    return {Triple(doc_index, *relation.key) for relation in record.relations or ()}


def project_relations(gold: Record, predicted: Record) -> Record:
    """Return `predicted` with the given relations of `gold` between its own entities.

    A gold entity corresponds to the predicted one that has most of its mentions, if any has one.
    """
    entity_indices = {
        x: i for i, entity in enumerate(predicted.entities or ()) for x in entity.offsets
    }
    new_indices = {}
    for index, entity in enumerate(gold.entities or ()):
        if counts := Counter(
            entity_indices[x] for x in sorted(entity.offsets) if x in entity_indices
        ):
            new_indices[index] = counts.most_common(1)[0][0]
    projected = replace(predicted, relations=reindex_relations(gold.given, new_indices))
    return canonicalize_record(projected, gold.undirected)


def align_relations(doc_index: int, predicted: Record, gold: Record) -> set[Triple]:
    """Return one triple per `predicted` relation: the `gold` triple that it matches, or its own.

    A prediction can match a gold relation with its label if both heads and both tails share a
    mention, by character offsets. The result is a maximum bipartite matching. An undirected label
    of `gold`, which must be canonical, matches in either direction and counts once.
    """
    if has_same_entities(predicted, gold):
        predicted = replace(predicted, pair=gold.pair)
        return get_triples(doc_index, canonicalize_record(predicted, gold.undirected))
    predictions = get_triples(doc_index, canonicalize_record(predicted, gold.undirected))
    gold_indices = defaultdict(set)
    for index, entity in enumerate(gold.entities or ()):
        for offsets in entity.offsets:
            gold_indices[offsets].add(index)
    overlapping = [
        sorted({index for offsets in entity.offsets for index in gold_indices[offsets]})
        for entity in predicted.entities or ()
    ]
    gold_triples = get_triples(doc_index, gold)
    ordered = sorted(predictions)
    graph = networkx.Graph()  # Predictions are the integer nodes, so that the order is fixed.
    graph.add_nodes_from(range(len(ordered)))
    for node, triple in enumerate(ordered):
        for head, tail in product(overlapping[triple.head], overlapping[triple.tail]):
            key = canonicalize_key((head, triple.label, tail), gold.undirected, gold.pair)
            if (match := Triple(doc_index, *key)) in gold_triples:
                graph.add_edge(node, match)
    matching = networkx.bipartite.maximum_matching(graph, range(len(ordered)))
    # An unmatched prediction gets negative indices, which no gold entity has.
    return {
        matching.get(node, triple._replace(head=-1 - triple.head, tail=-1 - triple.tail))
        for node, triple in enumerate(ordered)
    }
