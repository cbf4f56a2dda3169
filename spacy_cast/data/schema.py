"""The labels and entity types that a model knows."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from .corpus import get_frequent_labels
from .direction import expand_directions
from .records import Record


@dataclass(frozen=True)
class LabelSchema:
    """What a model's inputs and outputs refer to by index.

    labels: The relation labels, in the order of the logits.
    names: The readable name of each label that has one.
    entity_types: The entity types, in the order of their indices.
    type_pairs: The (head type, tail type) pairs of the training relations.
    frequent_labels: The labels of Freq F1.
    undirected: The labels whose two directions are one fact. They are configured, not stored.
    """

    labels: tuple[str, ...] = ()
    names: Mapping[str, str] = field(default_factory=dict)
    entity_types: tuple[str, ...] = ()
    type_pairs: tuple[tuple[str, str], ...] = ()
    frequent_labels: tuple[str, ...] = ()
    undirected: frozenset[str] = frozenset()

    @property
    def undirected_indices(self) -> list[int]:
        return [index for index, label in enumerate(self.labels) if label in self.undirected]

    def add_labels(self, labels: Iterable[str]) -> LabelSchema:
        """Return a schema with the new ones of `labels` appended."""
        return replace(self, labels=tuple(dict.fromkeys([*self.labels, *labels])))

    def add_names(self, names: Mapping[str, str]) -> LabelSchema:
        """Return a schema with `names` for the labels that have no readable name yet."""
        return replace(self, names={**names, **self.names})

    def add_records(self, records: Sequence[Record]) -> LabelSchema:
        """Return a schema that also covers `records`. Existing indices do not change."""
        relations = [relation for record in records for relation in record.relations or ()]
        types = {entity.label for record in records for entity in record.entities or ()}
        type_pairs = {
            (record.entities[relation.head].label, record.entities[relation.tail].label)
            for record in records
            if record.entities
            for relation in expand_directions(record.relations or (), self.undirected)
        }
        return replace(
            self,
            labels=self.add_labels(sorted({relation.label for relation in relations})).labels,
            names={**self.names, **{r.label: r.name for r in relations if r.name}},
            entity_types=tuple(dict.fromkeys([*self.entity_types, *sorted(types)])),
            type_pairs=tuple(sorted({*self.type_pairs, *type_pairs})),
            frequent_labels=tuple(get_frequent_labels(records)),
        )
