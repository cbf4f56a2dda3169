"""spacy-cast's JSON lines: a text, with optional entities by character offsets and relations."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field
from spacy.tokens import Doc

from ..data.records import (
    EntityRecord,
    Mention,
    Origin,
    Premise,
    Record,
    RelationRecord,
    get_most_common,
)
from ..data.storage import load_record
from ..util.text_io import write_json_lines
from .base import Format, Sample
from .context import ReadContext
from .documents import clean_label, create_doc, get_entity_index
from .json_records import read_metadata, read_records
from .losses import ALL_FEATURES
from .spans import SourceSpan, locate_spans, trim_range

_MAX_UNKNOWN_KEY_NOTES = 20


class _Mention(BaseModel, extra="allow"):
    start: int
    end: int
    text: str | None = None
    label: str | None = None
    name: str | None = None


class _Entity(BaseModel, extra="allow", coerce_numbers_to_str=True):
    mentions: list[_Mention | None] = Field(min_length=1)
    label: str | None = None
    id: str | None = None
    text: Any = None  # Written for readability, and derived from the mentions.


class _Premise(BaseModel):
    label: str
    reverse: bool = False


class _Relation(BaseModel, extra="allow", coerce_numbers_to_str=True):
    head: int
    label: str = Field(min_length=1)
    tail: int
    score: float = Field(default=1.0, ge=0, le=1)
    name: str | None = None
    evidence: list[tuple[int, int] | None] = []
    round: int | None = Field(default=None, ge=0, lt=2**31)
    fold: int = Field(default=0, ge=-1, lt=2**31)
    implied_by: _Premise | None = None
    reviewed: bool = False
    distant: bool = False


class _Document(BaseModel, extra="allow"):
    text: str
    id: str | int | None = None
    entities: list[_Entity | None] | None = None
    relations: list[_Relation | None] | None = None
    rejected: list[_Relation | None] = []
    negatives: list[_Relation | None] = []
    pair: tuple[int, int] | None = None
    undirected: list[str] = []
    incomplete: bool = False
    review_only: bool = False
    meta: Any = None


def has_entity_records(sample: Sample) -> bool:
    """Return whether `sample` has entities with mentions, as only this format does."""
    return sample.has_keys("text") and sample.has_item_keys("entities", "mentions")


def _has_only_texts(sample: Sample) -> bool:
    if sample.records:
        # Entities or relations of another structure are annotations in an unknown format.
        has_annotations = sample.has_item_keys("entities") or sample.has_item_keys("relations")
        return sample.has_keys("text") and not has_annotations
    return sample.extension in (".json", ".jsonl")


def _read(path: Path, context: ReadContext) -> Iterator[Doc]:
    unknown_keys: Counter[tuple[str, str]] = Counter()

    def convert_record(data: _Document, context: ReadContext) -> Doc:
        unknown_keys.update(_list_unknown_keys(data))
        return _create_doc(data, context)

    yield from read_records(path, context, _Document, "id", convert_record)
    for (kind, key), count in unknown_keys.most_common(_MAX_UNKNOWN_KEY_NOTES):
        context.add_note(f"{kind} with the unknown key {key!r}, which is not read", count)


def _list_unknown_keys(data: _Document) -> list[tuple[str, str]]:
    """Return the kind of object and the key for each key that the schema does not declare."""
    entities = [entity for entity in data.entities or () if entity]
    objects: dict[str, Sequence[BaseModel | None]] = {
        "records": [data],
        "entities": entities,
        "mentions": [mention for entity in entities for mention in entity.mentions],
        "relations": [*(data.relations or ()), *data.rejected, *data.negatives],
    }
    return [
        (kind, key)
        for kind, items in objects.items()
        for item in filter(None, items)
        for key in item.model_extra or ()
    ]


def _create_doc(data: _Document, context: ReadContext) -> Doc:
    entities, indices = _read_entities(data, context)

    def read_relations(field: str, items: Sequence[_Relation | None]) -> list[RelationRecord]:
        relations = []
        for index, item in enumerate(items):
            if item is not None:
                with context.skip_on_error("relation"):
                    relations.append(
                        _read_relation(f"{field}.{index}", item, data.text, indices, context)
                    )
        return relations

    if data.entities == [] and data.relations == []:
        context.add_note(
            "records annotated as having no entities: for `predict` to detect mentions, omit "
            "`entities` or `relations`"
        )
    pair = None
    if data.pair:  # Without its pair, all pairs of the record would count as labelled.
        head, tail = (get_entity_index("pair", index, indices) for index in data.pair)
        pair = head, tail
    record = Record(
        id=data.id,
        entities=None if data.entities is None else entities,
        relations=None if data.relations is None else read_relations("relations", data.relations),
        rejected=read_relations("rejected", data.rejected),
        negatives=read_relations("negatives", data.negatives),
        pair=pair,
        undirected=frozenset(map(clean_label, data.undirected)),
        incomplete=data.incomplete,
        is_review_only=data.review_only,
        meta=read_metadata(data.meta, context),
    )
    return create_doc(data.text, record, context)


def _read_entities(
    data: _Document, context: ReadContext
) -> tuple[list[EntityRecord], dict[int, int]]:
    """Return the entities that have a valid mention, and the new index of each."""
    items = [(index, entity) for index, entity in enumerate(data.entities or ()) if entity]
    spans = [
        SourceSpan(
            f"entities.{entity_index}.mentions.{mention_index}",
            [(mention.start, mention.end)],
            mention.text,
            mention.label or entity.label or "",
        )
        for entity_index, entity in items
        for mention_index, mention in enumerate(entity.mentions)
        if mention
    ]
    located = iter(locate_spans(data.text, spans, context))
    entities: list[EntityRecord] = []
    indices = {}
    for index, entity in items:
        pairs = [(item, next(located)) for item in entity.mentions if item]
        if mentions := tuple(m._replace(name=item.name) for item, m in pairs if m):
            indices[index] = len(entities)
            label = entity.label or get_most_common(mention.label for mention in mentions)
            entities.append(EntityRecord(mentions, label, entity.id))
    return entities, indices


def _read_relation(
    field: str, item: _Relation, text: str, indices: Mapping[int, int], context: ReadContext
) -> RelationRecord:
    head = get_entity_index(f"{field}.head", item.head, indices)
    tail = get_entity_index(f"{field}.tail", item.tail, indices)
    evidence = []
    for start, end in filter(None, item.evidence):
        with context.skip_on_error("evidence"):
            evidence.append(trim_range(text, f"{field}.evidence", start, end))
    premise = item.implied_by
    return RelationRecord(
        head=head,
        label=item.label,
        tail=tail,
        score=item.score,
        name=item.name,
        evidence=tuple(evidence),
        origin=None if item.round is None else Origin(item.round, item.fold),
        implied_by=Premise(premise.label, premise.reverse) if premise else None,
        is_reviewed=item.reviewed,
        is_distant=item.distant and not item.reviewed,
    )


def _write(docs: Iterable[Doc], path: Path, notes: Counter[str]) -> None:
    write_json_lines(map(_encode_doc, docs), path)


def _encode_doc(doc: Doc) -> dict[str, Any]:
    record = load_record(doc)
    return _drop_nulls(
        id=record.id,
        text=doc.text,
        entities=record.entities and list(map(_encode_entity, record.entities)),
        relations=record.relations and list(map(_encode_relation, record.relations)),
        rejected=list(map(_encode_relation, record.rejected)) or None,
        negatives=list(map(_encode_relation, record.negatives)) or None,
        pair=record.pair,
        undirected=sorted(record.undirected) or None,
        incomplete=record.incomplete or None,
        review_only=record.is_review_only or None,
        meta=dict(record.meta) or None,
    )


def _encode_entity(entity: EntityRecord) -> dict[str, Any]:
    mentions = [_encode_mention(mention, entity.label) for mention in entity.mentions]
    return _drop_nulls(id=entity.id, text=entity.text, label=entity.label, mentions=mentions)


def _encode_mention(mention: Mention, entity_label: str) -> dict[str, Any]:
    return _drop_nulls(
        start=mention.start,
        end=mention.end,
        text=mention.text,
        label=mention.label if mention.label != entity_label else None,
        name=mention.name,
    )


def _encode_relation(relation: RelationRecord) -> dict[str, Any]:
    origin, premise = relation.origin, relation.implied_by
    return _drop_nulls(
        head=relation.head,
        label=relation.label,
        tail=relation.tail,
        score=relation.score,
        name=relation.name,
        evidence=relation.evidence or None,
        implied_by={"label": premise.label, "reverse": premise.reverse} if premise else None,
        round=origin.round if origin else None,
        fold=origin.fold if origin else None,
        reviewed=relation.is_reviewed or None,
        distant=relation.is_distant or None,
    )


def _drop_nulls(**fields: Any) -> dict[str, Any]:
    return {key: value for key, value in fields.items() if value is not None}


FORMAT = Format(
    name="jsonl",
    extensions=(".jsonl",),
    detect=has_entity_records,
    fallback=_has_only_texts,
    read=_read,
    write=_write,
    holds=ALL_FEATURES,
    is_default_writer=True,
)
