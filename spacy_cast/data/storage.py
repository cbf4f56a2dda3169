"""The codec between a `Record` and `Doc.user_data`: the `.spacy` corpus format.

`Span` objects cannot be serialised, so a Doc holds one block of primitives under the key of a span
extension. spaCy shifts such keys in `Doc.from_docs` and `Span.as_doc`, and the offsets in a block
are relative to its key, so they follow the text.

`Span.as_doc` copies the whole block into a slice. A block therefore holds no mention text, only its
checksum, and a mention's spelling and identifier are masked with that text.
"""

import hashlib
import json
import zlib
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from spacy.tokens import Doc

from ..errors import check_format_version
from .records import (
    EntityRecord,
    Mention,
    Origin,
    Premise,
    Record,
    RelationRecord,
    reindex_pair,
)

FORMAT_VERSION = 2
EXTENSION_NAME = "spacy_cast"
_REVIEWED_FLAG = "reviewed"
_DISTANT_FLAG = "distant"

type Block = dict[str, Any]


def store_record(doc: Doc, record: Record) -> None:
    """Replace the annotations of `doc` by `record`."""
    user_data = get_user_data(doc)
    for key in _get_block_keys(doc):
        del user_data[key]
    user_data["._.", EXTENSION_NAME, 0, doc[:].end_char if len(doc) else 0] = encode_record(record)


def load_record(doc: Doc) -> Record:
    """Return the annotations of `doc`: all of a joined Doc's parts, or those inside a slice."""
    keys = _get_block_keys(doc)
    if not keys:
        return Record()
    text = doc.text
    blocks = [_migrate_block(get_user_data(doc)[key]) for key in keys]
    entities: list[EntityRecord] = []
    relations: dict[str, list[RelationRecord]] = {"relations": [], "rejected": [], "negatives": []}
    for (_, _, offset, _), block in zip(keys, blocks, strict=True):
        new_indices: dict[int, int] = {}
        for index, row in enumerate(block["entities"] or ()):
            if entity := _decode_entity(row, text, offset):
                new_indices[index] = len(entities)
                entities.append(entity)
        for name, decoded in relations.items():
            decoded += _decode_relations(block[name] or (), text, offset, new_indices)
    is_joined = len(blocks) > 1
    return Record(
        id=None if is_joined else json.loads(blocks[0]["id"]),
        entities=None if all(b["entities"] is None for b in blocks) else entities,
        relations=None if all(b["relations"] is None for b in blocks) else relations["relations"],
        rejected=relations["rejected"],
        pair=None if is_joined else reindex_pair(blocks[0]["pair"], new_indices),
        frequent=tuple(blocks[0]["frequent"]),
        undirected=frozenset(x for block in blocks for x in block.get("undirected", ())),
        incomplete=any(block["incomplete"] for block in blocks),
        negatives=relations["negatives"],
        meta={} if is_joined else json.loads(blocks[0]["meta"]),
        is_split_from_train=all(block.get("split_from_train") for block in blocks),
        is_review_only=any(block.get("review_only") for block in blocks),
    )


def migrate_doc(doc: Doc) -> None:
    """Convert the blocks of `doc` to the current format. Raise `CastError` for a newer one."""
    user_data = get_user_data(doc)
    for key in _get_block_keys(doc):
        user_data[key] = _migrate_block(user_data[key])


def get_user_data(doc: Doc) -> dict[Any, Any]:
    """Return `doc.user_data`, for which spaCy declares string keys but also uses tuples."""
    return doc.user_data


def encode_record(record: Record) -> Block:
    """Return `record` as primitives. `id` and `meta` are JSON, as msgpack limits integers."""
    entities, relations = record.entities, record.relations
    flags = {"split_from_train": record.is_split_from_train, "review_only": record.is_review_only}
    return {
        "version": FORMAT_VERSION,
        "id": json.dumps(record.id),
        "entities": None if entities is None else tuple(map(_encode_entity, entities)),
        "relations": None if relations is None else tuple(map(_encode_relation, relations)),
        "rejected": tuple(map(_encode_relation, record.rejected)),
        "negatives": tuple(map(_encode_relation, record.negatives)),
        "pair": None if record.pair is None else tuple(record.pair),
        "undirected": tuple(sorted(record.undirected)),
        "frequent": tuple(record.frequent),
        "incomplete": record.incomplete,
        "meta": json.dumps(dict(record.meta)),
    } | {key: True for key, is_set in flags.items() if is_set}


def _get_block_keys(doc: Doc) -> list[tuple]:
    keys = (key for key in get_user_data(doc) if isinstance(key, tuple))
    return sorted(key for key in keys if key[:2] == ("._.", EXTENSION_NAME))


def _migrate_block(block: Block) -> Block:
    """Format 1 has mention texts in the clear, and no `negatives` or `meta`."""
    check_format_version("The document", block["version"], FORMAT_VERSION)
    if block["version"] == FORMAT_VERSION:
        return block

    def decode_mention(row: Sequence) -> Mention:
        return Mention(start=row[0], end=row[1], text=row[2], label=row[3], name=row[4])

    entities = block["entities"]
    if entities is not None:
        entities = tuple(
            _encode_entity(EntityRecord(tuple(map(decode_mention, rows)), label, entity_id))
            for rows, label, entity_id in entities
        )
    added = {"id": json.dumps(block["id"]), "entities": entities, "negatives": (), "meta": "{}"}
    return block | added | {"version": FORMAT_VERSION}


def _encode_entity(entity: EntityRecord) -> tuple:
    return tuple(_encode_mention(mention, entity.id) for mention in entity.mentions), entity.label


def _encode_mention(mention: Mention, entity_id: str | None) -> tuple:
    text, masked = mention.text.encode(), None
    if mention.name is not None or entity_id is not None:
        masked = _apply_mask(json.dumps([mention.name, entity_id]).encode(), text).hex()
    return mention.start, mention.end, zlib.crc32(text), mention.label, masked


def _decode_entity(row: Sequence, text: str, offset: int) -> EntityRecord | None:
    """Return the entity with the mentions that are still at their offsets, if there are any."""
    mention_rows, entity_label = row
    mentions, entity_id = [], None
    for start, end, checksum, label, masked in mention_rows:
        start, end, name = start + offset, end + offset, None
        encoded = text[start:end].encode()
        if start >= 0 and end <= len(text) and zlib.crc32(encoded) == checksum:
            if masked:
                name, entity_id = json.loads(_apply_mask(bytes.fromhex(masked), encoded))
            mentions.append(Mention(start, end, text[start:end], label, name))
    return EntityRecord(tuple(mentions), entity_label, entity_id) if mentions else None


def _apply_mask(data: bytes, key: bytes) -> bytes:
    """XOR `data` with a stream derived from `key`. Applying it twice restores `data`."""
    mask = hashlib.shake_128(key).digest(len(data))
    return (int.from_bytes(data) ^ int.from_bytes(mask)).to_bytes(len(data))


def _encode_relation(relation: RelationRecord) -> tuple:
    origin, premise = relation.origin, relation.implied_by
    return (
        relation.head,
        relation.label,
        relation.tail,
        relation.score,
        relation.name,
        tuple((start, end) for start, end in relation.evidence),
        (origin.round, origin.fold) if origin else None,
        (premise.label, premise.reverse) if premise else None,
        *([_REVIEWED_FLAG] if relation.is_reviewed else []),
        *([_DISTANT_FLAG] if relation.is_distant else []),
    )


def _decode_relations(
    rows: Iterable[Sequence], text: str, offset: int, new_indices: Mapping[int, int]
) -> list[RelationRecord]:
    return [
        RelationRecord(
            head=new_indices[head],
            label=label,
            tail=new_indices[tail],
            score=score,
            name=name,
            evidence=tuple(
                (start + offset, end + offset)
                for start, end in evidence
                if -offset <= start < end <= len(text) - offset
            ),
            origin=Origin(round=origin[0], fold=origin[1]) if origin else None,
            implied_by=Premise(label=premise[0], reverse=premise[1]) if premise else None,
            is_reviewed=_REVIEWED_FLAG in flags,
            is_distant=_DISTANT_FLAG in flags,
        )
        for head, label, tail, score, name, evidence, origin, premise, *flags in rows
        if head in new_indices and tail in new_indices
    ]
