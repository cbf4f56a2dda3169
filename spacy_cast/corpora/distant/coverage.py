"""What an alignment has matched, and what it has not."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from ...data.records import RelationKey


@dataclass
class Coverage:
    """Totals over the documents so far.

    matched_doc_count: The documents that mention both arguments of a fact.
    entity_count, linked_entity_count: The documents' entities, and those that are in the table.
    matched_facts: By the table's entity indices.
    relation_counts: The added relations of each label.
    ambiguous_counts: The number of entities of each name that are not linked for ambiguity.
    ambiguous_candidates: For each of those names, what its first occurrence can refer to.
    notes: Counts of what is skipped.
    """

    doc_count: int = 0
    matched_doc_count: int = 0
    entity_count: int = 0
    linked_entity_count: int = 0
    matched_facts: set[RelationKey] = field(default_factory=set)
    relation_counts: Counter[str] = field(default_factory=Counter)
    ambiguous_counts: Counter[str] = field(default_factory=Counter)
    ambiguous_candidates: dict[str, list[str]] = field(default_factory=dict)
    notes: Counter[str] = field(default_factory=Counter)

    def add_ambiguous_name(self, name: str, candidates: Iterable[object]) -> None:
        name = " ".join(name.split())
        self.ambiguous_counts[name] += 1
        if name not in self.ambiguous_candidates:
            self.ambiguous_candidates[name] = sorted({*map(str, candidates)})
