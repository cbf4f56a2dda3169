"""Dropping relations that conflict with more probable ones."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass

from ..data.direction import canonicalize_relations, expand_directions
from ..data.records import RelationRecord
from .step import DecodingContext, RelationsByDocument, Step


@dataclass(frozen=True)
class Constraints(Step[RelationsByDocument]):
    """Keeps one relation in a document with a given pair, and applies `settings.single_valued`.

    A relation with an undirected label gets its canonical direction.
    """

    name = "constraints"

    def apply(
        self, relations: RelationsByDocument, context: DecodingContext
    ) -> RelationsByDocument:
        labels, undirected = context.settings.single_valued, context.schema.undirected
        if undirected:
            relations = [
                candidates
                if document.is_exclusive
                else canonicalize_relations(candidates, undirected)
                for document, candidates in zip(context.table.documents, relations, strict=True)
            ]
        return [
            candidates[:1]
            if document.is_exclusive
            else remove_competing_tails(candidates, labels, undirected)
            for document, candidates in zip(context.table.documents, relations, strict=True)
        ]


def remove_competing_tails(
    relations: list[RelationRecord], labels: Collection[str], undirected: Collection[str] = ()
) -> list[RelationRecord]:
    """For each of `labels`, keep a head's first tail, and others only if related to a kept one.

    A person can thus be born in a town and in its county, but not in two towns.

    undirected: The labels for which both arguments count as a head.
    """
    if not labels:
        return relations
    related = {frozenset((relation.head, relation.tail)) for relation in relations}
    kept_tails: dict[tuple[int, str], list[int]] = defaultdict(list)

    def is_compatible(relation: RelationRecord) -> bool:
        tails = kept_tails[relation.head, relation.label]
        return not tails or any(frozenset((relation.tail, tail)) in related for tail in tails)

    kept = []
    for relation in relations:
        directions = expand_directions([relation], undirected) if relation.label in labels else []
        if all(map(is_compatible, directions)):
            for directed in directions:
                kept_tails[directed.head, directed.label].append(directed.tail)
            kept.append(relation)
    return kept
