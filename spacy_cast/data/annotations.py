"""`Entity` and `Relation`, and the extensions `doc._.entities` and `doc._.relations`."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, cast

from spacy.pipeline import EntityLinker
from spacy.tokens import Doc, Span

from ..errors import CastError
from .records import (
    UNTYPED,
    EntityRecord,
    Mention,
    Origin,
    Premise,
    Record,
    RelationRecord,
    get_most_common,
    reindex_pair,
    reindex_relations,
)
from .storage import EXTENSION_NAME, load_record, store_record


@dataclass(frozen=True, init=False, repr=False)
class Entity:
    """A cluster of mentions that refer to one thing.

    mentions: One or more non-empty spans.
    label: The entity type. The default is the most common label of `mentions`.
    id: An identifier, such as that of a knowledge base.
    """

    mentions: tuple[Span, ...] = field(compare=False)
    label: str
    id: str | None
    _record: EntityRecord = field(compare=False)
    _offsets: tuple[tuple[int, int], ...]
    _duplicate_index: int  # Distinguishes entities of one document that are otherwise equal.

    def __init__(self, mentions: Iterable[Span], label: str | None = None, id: str | None = None):
        spans = (mentions,) if isinstance(mentions, Span) else tuple(mentions)
        if not spans or not all(isinstance(span, Span) and len(span) for span in spans):
            raise CastError(
                f"An Entity takes one or more non-empty Span objects, but got {spans!r}."
            )
        if label is None:
            label = get_most_common(span.label_ for span in spans)
        self._set_fields(spans, EntityRecord(tuple(map(Mention.from_span, spans)), label, id), 0)

    def _set_fields(
        self, spans: tuple[Span, ...], record: EntityRecord, duplicate_index: int
    ) -> Entity:
        offsets = tuple((span.start_char, span.end_char) for span in spans)
        vars(self).update(mentions=spans, label=record.label, id=record.id)
        vars(self).update(_record=record, _offsets=offsets, _duplicate_index=duplicate_index)
        return self

    @property
    def text(self) -> str:
        """The text of the longest mention."""
        return max((span.text for span in self.mentions), key=len)

    def to_dict(self) -> dict[str, Any]:
        """Return the entity as JSON types, with character offsets for its mentions."""
        mentions = [
            {"start": span.start_char, "end": span.end_char, "text": span.text}
            for span in self.mentions
        ]
        return {"text": self.text, "label": self.label, "id": self.id, "mentions": mentions}

    def __repr__(self) -> str:
        return f"Entity({self.text!r}, label={self.label!r})"


@dataclass(frozen=True, repr=False)
class Relation:
    """A relation from `head` to `tail`, or between them if `label` is undirected.

    score: Between 0 and 1.
    name: The label's readable name. The default is `label`.
    evidence: The supporting sentences.
    origin: The round and fold of a pseudo-label.
    implied_by: The relation from which a rule derived this one.
    is_distant: Whether the relation was aligned from a table of facts, so that it can be false.
    """

    head: Entity
    label: str
    tail: Entity
    score: float = 1.0
    name: str = field(default="", compare=False)
    evidence: tuple[Span, ...] = field(default=(), compare=False)
    origin: Origin | None = None
    implied_by: Relation | None = field(default=None, compare=False)
    is_distant: bool = field(default=False, compare=False)

    def __post_init__(self) -> None:
        if not (isinstance(self.head, Entity) and isinstance(self.tail, Entity)):
            raise CastError(
                "A Relation's head and tail must be Entity objects, but got "
                f"{type(self.head)} and {type(self.tail)}."
            )
        if not 0 <= self.score <= 1:
            raise CastError(f"A Relation's score must be between 0 and 1, but is {self.score}.")
        object.__setattr__(self, "name", self.name or self.label)

    def to_dict(self) -> dict[str, Any]:
        """Return the relation as JSON types, with character offsets for its spans."""
        origin = self.origin
        return {
            "head": self.head.to_dict(),
            "label": self.label,
            "name": self.name,
            "tail": self.tail.to_dict(),
            "score": float(self.score),
            "evidence": [
                {"start": span.start_char, "end": span.end_char, "text": span.text}
                for span in self.evidence
            ],
            "origin": {"round": origin.round, "fold": origin.fold} if origin else None,
            "implied_by": self.implied_by.to_dict() if self.implied_by else None,
        }

    def __repr__(self) -> str:
        triple = f"{self.head.text!r}, {self.label!r}, {self.tail.text!r}"
        return f"Relation({triple}, score={self.score:.2f})"


def register_extensions() -> None:
    """Register `doc._.entities` and `doc._.relations`. Idempotent."""
    for name, getter, setter in (
        ("entities", _get_entities, _set_entities),
        ("relations", _get_relations, _set_relations),
    ):
        if not Doc.has_extension(name):
            Doc.set_extension(name, getter=getter, setter=setter)
        elif Doc.get_extension(name)[2] is not getter:
            raise CastError(
                f"Another library has registered doc._.{name} (GLiREL does), and spacy-cast needs "
                "that name. Use the two in separate processes, or call "
                f"Doc.remove_extension({name!r}) first."
            )
    if not Span.has_extension(EXTENSION_NAME):  # `Doc.from_json` restores only registered ones.
        Span.set_extension(EXTENSION_NAME, default=None)


def get_char_span(doc: Doc, start: int, end: int, label: str = "") -> Span:
    """Return the tokens of `doc` that cover the characters from `start` to `end`."""
    return cast(Span, doc.char_span(start, end, label=label, alignment_mode="expand"))


def get_span_id(span: Span) -> str:
    """Return an entity linker's identifier, or else that of an entity ruler's pattern."""
    return span.id_ if span.kb_id_ in ("", EntityLinker.NIL) else span.kb_id_


def get_mention_spans(doc: Doc, record: Record) -> list[Span]:
    """Return a labelled span of `doc` for each mention in `record`."""
    return [
        get_char_span(doc, mention.start, mention.end, mention.label or entity.label or UNTYPED)
        for entity in record.entities or ()
        for mention in entity.mentions
    ]


def _build_entities(doc: Doc, entity_records: Sequence[EntityRecord] | None) -> list[Entity]:
    entities = []
    counts: Counter[Entity] = Counter()
    for record in entity_records or ():
        spans = tuple(get_char_span(doc, m.start, m.end, m.label) for m in record.mentions)
        first = Entity.__new__(Entity)._set_fields(spans, record, 0)
        entities.append(Entity.__new__(Entity)._set_fields(spans, record, counts[first]))
        counts[first] += 1
    return entities


def _get_entity_record(doc: Doc, entity: Entity) -> EntityRecord:
    if not isinstance(entity, Entity):
        raise CastError(
            f"doc._.entities takes Entity objects, but got {type(entity)}. Use Entity([span])."
        )
    if any(span.doc is not doc and span.doc.text != doc.text for span in entity.mentions):
        raise CastError(f"The entity {entity.text!r} has mentions from a Doc with another text.")
    return entity._record


def _get_entities(doc: Doc) -> list[Entity]:
    return _build_entities(doc, load_record(doc).entities)


def _set_entities(doc: Doc, entities: Iterable[Entity]) -> None:
    """Relations whose two arguments are in `entities` are kept."""
    record, entities = load_record(doc), list(entities)
    entity_records = [_get_entity_record(doc, entity) for entity in entities]
    indices = {entity: index for index, entity in enumerate(entities)}
    previous = enumerate(_build_entities(doc, record.entities))
    new_indices = {index: indices[entity] for index, entity in previous if entity in indices}
    record = replace(
        record,
        entities=entity_records,
        relations=record.relations and reindex_relations(record.relations, new_indices),
        rejected=reindex_relations(record.rejected, new_indices),
        negatives=reindex_relations(record.negatives, new_indices),
        pair=reindex_pair(record.pair, new_indices),
    )
    store_record(doc, record)


def _get_relations(doc: Doc) -> list[Relation]:
    record = load_record(doc)
    entities = _build_entities(doc, record.entities)
    by_key = {relation.key: relation for relation in record.relations or ()}

    def build_premise(relation: RelationRecord) -> Relation | None:
        if relation.implied_by is None:
            return None
        head, tail = relation.head, relation.tail
        if relation.implied_by.reverse:
            head, tail = tail, head
        key = head, relation.implied_by.label, tail
        return build_relation(by_key.get(key, RelationRecord(*key))._replace(implied_by=None))

    def build_relation(relation: RelationRecord) -> Relation:
        return Relation(
            head=entities[relation.head],
            label=relation.label,
            tail=entities[relation.tail],
            score=relation.score,
            name=relation.name or relation.label,
            evidence=tuple(get_char_span(doc, start, end) for start, end in relation.evidence),
            origin=relation.origin,
            implied_by=build_premise(relation),
            is_distant=relation.is_distant,
        )

    return [build_relation(r) for r in sorted(record.relations or (), key=lambda r: -r.score)]


def _set_relations(doc: Doc, relations: Iterable[Relation]) -> None:
    """Arguments that are not among the Doc's entities are appended to them."""
    record = load_record(doc)
    entities = list(record.entities or ())
    indices = {entity: index for index, entity in enumerate(_build_entities(doc, entities))}
    relation_records = []
    for relation in relations:
        if not isinstance(relation, Relation):
            raise CastError(f"doc._.relations takes Relation objects, but got {type(relation)}.")
        for argument in (relation.head, relation.tail):
            entity_record = _get_entity_record(doc, argument)
            if argument not in indices:
                indices[argument] = len(entities)
                entities.append(entity_record)
        premise = relation.implied_by
        relation_records.append(
            RelationRecord(
                head=indices[relation.head],
                label=relation.label,
                tail=indices[relation.tail],
                score=float(relation.score),
                name=relation.name if relation.name != relation.label else None,
                evidence=tuple((span.start_char, span.end_char) for span in relation.evidence),
                origin=relation.origin,
                implied_by=Premise(premise.label, premise.head != relation.head)
                if premise
                else None,
                is_distant=relation.is_distant,
            )
        )
    store_record(
        doc, replace(record, entities=entities or record.entities, relations=relation_records)
    )
