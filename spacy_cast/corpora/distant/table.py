"""The facts of a table, with its entities indexed by identifier and by name."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, KeysView, Mapping
from dataclasses import dataclass
from sys import intern

from ...data.corpus import normalize_label
from ...data.records import EntityRecord, RelationKey
from ...formats.facts import Fact, FactArgument
from .names import normalize_name


@dataclass(frozen=True, slots=True)
class TableEntity:
    """`label` is the entity type. It and `id` are empty if the table does not give them."""

    name: str
    label: str
    id: str

    @classmethod
    def from_record(cls, entity: EntityRecord) -> TableEntity:
        return cls(entity.text, entity.label, entity.id or "")

    def __str__(self) -> str:
        details = ", ".join(filter(None, (self.id, self.label)))
        return f"{self.name} ({details})" if details else self.name


class FactTable:
    """Distinct facts between indices into `entities`.

    label_counts: The number of facts of each label.
    indices_by_id: The name of an entity without an id counts as its identifier.
    spellings_by_name: For each case-folded, normalised name or alias, the entities that have it,
        each with its normalised spelling.
    """

    def __init__(self, facts: Iterable[Fact], notes: Counter[str]):
        """notes: Receives the number of `facts` that are skipped."""
        self.entities: list[TableEntity] = []
        self.label_counts: Counter[str] = Counter()
        self.indices_by_id: dict[str, list[int]] = {}
        self.spellings_by_name: dict[str, list[tuple[int, str]]] = {}
        self._labels_by_pair: dict[int, dict[int, tuple[str, ...]]] = defaultdict(dict)
        # Equal arguments and labels are stored once.
        arguments: dict[FactArgument, FactArgument] = {}
        rows = [
            (arguments.setdefault(head, head), intern(label), arguments.setdefault(tail, tail))
            for head, label, tail in facts
        ]
        indices = self._add_entities(arguments, _unify_types(arguments, notes))
        for head, label, tail in rows:
            self._add_fact(indices[head], label, indices[tail], notes)

    def find_facts(self, indices: KeysView[int]) -> Iterator[RelationKey]:
        """Yield the facts with both arguments in `indices`, sorted by head and tail."""
        for head in sorted(indices):
            labels_by_tail = self._labels_by_pair.get(head, {})
            # An intersection of two dictionary views iterates over the smaller one.
            for tail in sorted(labels_by_tail.keys() & indices):
                yield from ((head, label, tail) for label in labels_by_tail[tail])

    def _add_entities(
        self, arguments: Iterable[FactArgument], types: Mapping[str, str]
    ) -> dict[FactArgument, int]:
        """Return each argument's entity index.

        An argument is the entity with its id or, without an id, its name key, and with
        its type if it has one. If there is none or several, it is a new entity.

        types: As `_unify_types` returns them.
        """
        indices: dict[FactArgument, int] = {}
        # The inner dictionaries, and `names`, are ordered sets.
        indices_by_name: dict[str, dict[int, None]] = defaultdict(dict)
        ids: dict[str, dict[int, None]] = defaultdict(dict)
        names: dict[tuple[int, str], None] = {}
        for argument in sorted(arguments, key=lambda x: (not x.id, not x.label)):
            name, label = _get_name_key(argument.name), types[argument.label]
            candidates = ids[argument.id] if argument.id else indices_by_name[name]
            matches = [i for i in candidates if label in ("", self.entities[i].label)]
            if len(matches) != 1:
                matches = [len(self.entities)]
                self.entities.append(TableEntity(argument.name, label, argument.id))
            index = indices[argument] = matches[0]
            candidates[index] = indices_by_name[name][index] = None
            names |= {(index, x): None for x in (argument.name, *argument.aliases)}
        self.indices_by_id = {entity_id: list(group) for entity_id, group in ids.items()}
        for index, name in names:
            self._add_name(index, name)
        return indices

    def _add_name(self, index: int, name: str) -> None:
        entity_id = self.entities[index].id
        if not entity_id:
            self.indices_by_id.setdefault(name, []).append(index)
        if name != entity_id and (spelling := normalize_name(name)):
            self.spellings_by_name.setdefault(spelling.casefold(), []).append((index, spelling))

    def _add_fact(self, head: int, label: str, tail: int, notes: Counter[str]) -> None:
        labels = self._labels_by_pair[head].get(tail, ())
        if head == tail:
            notes["facts skipped: their head and tail are one entity"] += 1
        elif label in labels:
            notes["duplicate facts, read once"] += 1
        else:
            self._labels_by_pair[head][tail] = (*labels, label)
            self.label_counts[label] += 1


def _get_name_key(name: str) -> str:
    """Return the same key for spellings of one name. Underscores can distinguish identifiers."""
    return (name if "_" in name else normalize_name(name)).casefold()


def _unify_types(arguments: Iterable[FactArgument], notes: Counter[str]) -> dict[str, str]:
    """Map each type to the most common one that differs from it only in case or punctuation."""
    spellings = {"": ""}
    types: dict[str, str] = {}
    for label, count in Counter(argument.label for argument in arguments).most_common():
        types[label] = spellings.setdefault(normalize_label(label), label)
        if types[label] != label:
            notes[f"arguments with the type {label!r}, read as {types[label]!r}"] += count
    return types
