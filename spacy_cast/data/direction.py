"""Relations with an undirected label, whose two directions are one fact."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

from .records import Record, RelationKey, RelationRecord


def canonicalize_key(
    key: RelationKey, undirected: Collection[str], pair: tuple[int, int] | None = None
) -> RelationKey:
    """Return `key`, with the lower entity index as the head if its label is in `undirected`.

    pair: The document's given pair. Its direction is the canonical one for its two entities.
    """
    head, label, tail = key
    if label not in undirected or (head, tail) == pair:
        return key
    return (tail, label, head) if tail < head or (tail, head) == pair else key


def canonicalize_relations(
    relations: Iterable[RelationRecord],
    undirected: Collection[str],
    pair: tuple[int, int] | None = None,
) -> list[RelationRecord]:
    """Return `relations` in order, with each undirected one once, as by `canonicalize_key`."""
    groups: dict[RelationKey | int, list[RelationRecord]] = defaultdict(list)
    for index, relation in enumerate(relations):
        key = canonicalize_key(relation.key, undirected, pair)
        group = groups[key if relation.label in undirected else index]
        group.append(relation if key == relation.key else reverse_relation(relation))
    return list(map(_merge_duplicates, groups.values()))


def canonicalize_record(record: Record, undirected: Collection[str]) -> Record:
    """Return `record` with exactly the labels `undirected`, and each of their facts once.

    A fact that is given in one direction and rejected in the other is true.
    """
    if not (undirected or record.undirected):
        return record
    relations = canonicalize_relations(record.relations or (), undirected, record.pair)
    record = replace(
        record,
        relations=None if record.relations is None else relations,
        undirected=frozenset(undirected),
    )
    given = {relation.key for relation in record.given if relation.label in undirected}
    rejected = canonicalize_relations(record.rejected, undirected, record.pair)
    return replace(record, rejected=[r for r in rejected if r.key not in given])


def expand_directions(
    relations: Sequence[RelationRecord], undirected: Collection[str]
) -> list[RelationRecord]:
    """Return `relations`, followed by the reverse of each one whose label is in `undirected`."""
    return [*relations, *(reverse_relation(r) for r in relations if r.label in undirected)]


def reverse_relation(relation: RelationRecord) -> RelationRecord:
    """Return `relation` with its head and tail exchanged. It keeps the same premise."""
    premise = relation.implied_by
    return relation._replace(
        head=relation.tail,
        tail=relation.head,
        implied_by=premise._replace(reverse=not premise.reverse) if premise else None,
    )


def _merge_duplicates(relations: Sequence[RelationRecord]) -> RelationRecord:
    """Return the most reliable of `relations`, with the evidence of all."""
    if len(relations) == 1:
        return relations[0]
    best = max(relations, key=lambda r: (not (r.origin or r.implied_by), not r.is_distant, r.score))
    return best._replace(evidence=tuple(sorted({x for r in relations for x in r.evidence})))
