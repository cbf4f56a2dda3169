"""Relations with their evidence text, and representative pseudo-labels for the report."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Literal, NamedTuple

from ..data.corpus import Corpus
from ..data.records import EntityRecord, Record, RelationRecord
from ..decoding.evidence import add_evidence
from .markup import split_at_spans

_MAX_EXAMPLE_COUNT = 12
_MAX_SENTENCE_COUNT = 2

type Role = Literal["head", "tail"]


class RelationExample(NamedTuple):
    """segments: The evidence text, with the role of each argument's mentions."""

    relation: RelationRecord
    head: EntityRecord
    tail: EntityRecord
    segments: list[tuple[str, Role | None]]


def select_examples(corpus: Corpus) -> Iterator[RelationExample]:
    """Yield pseudo-labels of `corpus` from the median score upwards, for its most added labels."""
    by_label: dict[str, list[tuple[int, RelationRecord]]] = defaultdict(list)
    for index, record in enumerate(corpus.records):
        for relation in record.relations or ():
            if relation.origin and not relation.implied_by:
                by_label[relation.label].append((index, relation))
    groups = sorted(by_label.values(), key=len, reverse=True)[:_MAX_EXAMPLE_COUNT]
    for group in groups:
        upper_half = sorted(group, key=lambda item: item[1].score)[len(group) // 2 :]
        for index, relation in upper_half[: _MAX_EXAMPLE_COUNT // len(groups)]:
            doc, record = corpus.docs[index], corpus.records[index]
            yield build_example(doc.text, record, add_evidence(doc, record, [relation])[0])


def build_example(text: str, record: Record, relation: RelationRecord) -> RelationExample:
    """Return `relation` of `record` with the first sentences of its evidence in `text`."""
    entities = record.entities or ()
    head, tail = entities[relation.head], entities[relation.tail]
    mentions: list[tuple[int, int, Role]] = [(*offsets, "head") for offsets in head.offsets]
    mentions += [(*offsets, "tail") for offsets in tail.offsets]
    segments: list[tuple[str, Role | None]] = []
    for sentence_start, sentence_end in relation.evidence[:_MAX_SENTENCE_COUNT]:
        spans = [
            (start - sentence_start, end - sentence_start, role)
            for start, end, role in mentions
            if sentence_start <= start < sentence_end
        ]
        if segments:
            segments.append((" … ", None))
        segments += split_at_spans(text[sentence_start:sentence_end], spans)
    return RelationExample(relation, head, tail, segments)
