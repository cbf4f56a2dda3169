"""DocRED's JSON, also in the column layout of its copy on Hugging Face."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field, field_validator
from spacy.tokens import Doc, Span

from ..data.annotations import get_char_span
from ..data.records import EntityRecord, Mention, Origin, Record, RelationRecord, get_most_common
from ..data.storage import load_record
from ..util.text_io import write_json_array
from .base import Format
from .context import ReadContext
from .documents import annotate_doc, check_index, get_entity_index, join_tokens
from .json_records import read_records
from .losses import SUMMARY_FEATURES, Feature
from .spans import locate_tokens

_COLUMN_KEYS = {"head": "h", "tail": "t", "relation_id": "r", "relation_text": "name"}


class _Mention(BaseModel):
    sent_id: int
    pos: tuple[int, int]
    type: str = ""
    name: str | None = None


class _Label(BaseModel, coerce_numbers_to_str=True):
    h: int
    t: int
    r: str = Field(min_length=1)
    evidence: list[int | None] = []
    name: str | None = None
    score: float = Field(default=1.0, ge=0, le=1)
    round: int | None = Field(default=None, ge=0, lt=2**31)
    fold: int = Field(default=0, ge=-1, lt=2**31)


class _Document(BaseModel):
    title: str | int | None = None
    sents: list[list[str]]
    entities: list[list[_Mention | None] | None] = Field(alias="vertexSet")
    labels: list[_Label | None] | None = None

    @field_validator("labels", mode="before")
    @classmethod
    def _convert_columns_to_rows(cls, labels: Any) -> Any:
        if not (isinstance(labels, dict) and all(isinstance(v, list) for v in labels.values())):
            return labels
        keys = [_COLUMN_KEYS.get(key, key) for key in labels]
        return [dict(zip(keys, row, strict=True)) for row in zip(*labels.values(), strict=True)]


def _read(path: Path, context: ReadContext) -> Iterator[Doc]:
    return read_records(path, context, _Document, "title", _create_doc)


def _create_doc(data: _Document, context: ReadContext) -> Doc:
    doc = join_tokens(data.sents, context)
    boundaries = accumulate(map(len, data.sents), initial=0)
    sentences = [doc[start:end] for start, end in pairwise(boundaries)]
    entities: list[EntityRecord] = []
    indices = {}
    for index, items in enumerate(data.entities):
        if items == []:
            context.report_defect(f"vertexSet.{index} has no mentions", "entity skipped")
        located = [
            _read_mention(f"vertexSet.{index}.{mention_index}", item, sentences, context)
            for mention_index, item in enumerate(items or ())
            if item
        ]
        if mentions := tuple(filter(None, located)):
            indices[index] = len(entities)
            entities.append(EntityRecord(mentions, get_most_common(m.label for m in mentions)))
    relations = []
    for index, label in enumerate(data.labels or ()):
        if label:
            with context.skip_on_error("relation"):
                field = f"labels.{index}"
                relations.append(_read_relation(field, label, indices, sentences, context))
    record = Record(data.title, entities, None if data.labels is None else relations)
    return annotate_doc(doc, record, context)


def _read_mention(
    field: str, item: _Mention, sentences: list[Span], context: ReadContext
) -> Mention | None:
    if not 0 <= item.sent_id < len(sentences):
        context.count_span(
            f"{field}.sent_id is {item.sent_id}, but there are {len(sentences)} sentences"
        )
        return None
    mention = locate_tokens(sentences[item.sent_id], f"{field}.pos", *item.pos, item.type, context)
    return mention._replace(name=item.name) if mention and item.name != mention.text else mention


def _read_relation(
    field: str,
    label: _Label,
    indices: Mapping[int, int],
    sentences: list[Span],
    context: ReadContext,
) -> RelationRecord:
    head = get_entity_index(f"{field}.h", label.h, indices)
    tail = get_entity_index(f"{field}.t", label.t, indices)
    evidence = []
    for index in label.evidence:
        if index is not None:
            with context.skip_on_error("evidence"):
                sentence = sentences[
                    check_index(f"{field}.evidence", index, sentences, "sentences")
                ]
                if len(sentence):
                    evidence.append((sentence.start_char, sentence.end_char))
    origin = None if label.round is None else Origin(label.round, label.fold)
    return RelationRecord(head, label.r, tail, label.score, label.name, tuple(evidence), origin)


class _SentenceIndex:
    """The sentences of a Doc. The format has no mention across sentences, so those are joined."""

    def __init__(self, doc: Doc, record: Record):
        self._doc = doc
        entities = record.entities or ()
        spans = [get_char_span(doc, m.start, m.end) for e in entities for m in e.mentions]
        inner_tokens = {index for span in spans for index in range(span.start + 1, span.end)}
        self.starts = [
            token.i
            for token in doc
            if (token.is_sent_start or token.i == 0) and token.i not in inner_tokens
        ]

    def locate_range(self, start: int, end: int) -> tuple[int, list[int]]:
        """Return the sentence index of a character range, and its token range in that sentence."""
        span = get_char_span(self._doc, start, end)
        index = bisect_right(self.starts, span.start) - 1
        return index, [span.start - self.starts[index], span.end - self.starts[index]]

    def list_evidence(self, relation: RelationRecord) -> list[int]:
        return [self.locate_range(start, end)[0] for start, end in relation.evidence]


def _write(docs: Iterable[Doc], path: Path, notes: Counter[str]) -> None:
    write_json_array((_encode_doc(doc, index) for index, doc in enumerate(docs)), path)


def _get_title(record: Record, doc_index: int) -> str | int:
    return str(doc_index) if record.id is None else record.id


def _encode_doc(doc: Doc, doc_index: int) -> dict[str, Any]:
    record = load_record(doc)
    sentences = _SentenceIndex(doc, record)

    def encode_mention(mention: Mention, entity: EntityRecord) -> dict[str, Any]:
        sentence_index, token_range = sentences.locate_range(mention.start, mention.end)
        return {
            "name": mention.text if mention.name is None else mention.name,
            "sent_id": sentence_index,
            "pos": token_range,
            "type": mention.label or entity.label,
        }

    def encode_relation(relation: RelationRecord) -> dict[str, Any]:
        label: dict[str, Any] = {"r": relation.label, "h": relation.head, "t": relation.tail}
        label["evidence"] = sentences.list_evidence(relation)
        if relation.score != 1:
            label["score"] = relation.score
        if relation.origin:
            label |= {"round": relation.origin.round, "fold": relation.origin.fold}
        return label

    ranges = pairwise([*sentences.starts, len(doc)])
    data: dict[str, Any] = {
        "title": _get_title(record, doc_index),
        "sents": [[token.text for token in doc[start:end]] for start, end in ranges],
        "vertexSet": [[encode_mention(m, e) for m in e.mentions] for e in record.entities or ()],
    }
    if record.relations is not None:
        data["labels"] = list(map(encode_relation, record.relations))
    return data


def _write_submission(docs: Iterable[Doc], path: Path, notes: Counter[str]) -> None:
    def generate_rows() -> Iterator[dict[str, Any]]:
        for doc_index, doc in enumerate(docs):
            record = load_record(doc)
            sentences = _SentenceIndex(doc, record)
            for relation in record.relations or ():
                yield {
                    "title": _get_title(record, doc_index),
                    "h_idx": relation.head,
                    "t_idx": relation.tail,
                    "r": relation.label,
                    "evidence": sentences.list_evidence(relation),
                }

    write_json_array(generate_rows(), path)


FORMATS = (
    Format(
        name="docred",
        extensions=(".json",),
        detect=lambda sample: sample.has_keys("sents", "vertexSet"),
        read=_read,
        write=_write,
        holds=(
            Feature.EVIDENCE,
            Feature.SCORES,
            Feature.ORIGINS,
            Feature.SPELLINGS,
            Feature.UNLABELLED,
        ),
        is_default_writer=True,
    ),
    Format(
        name="docred-submission",
        extensions=(".json",),
        write=_write_submission,
        holds=SUMMARY_FEATURES,
    ),
)
