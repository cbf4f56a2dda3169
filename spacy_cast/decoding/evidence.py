"""Attaching the supporting sentences to each relation."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from spacy.tokens import Doc

from ..data.records import Record, RelationRecord
from ..data.whitespace import strip_span
from ..entities.anaphora import add_anaphors
from ..features.mentions import find_sentence_starts
from .step import DecodingContext, RelationsByDocument, Step


@dataclass(frozen=True)
class Evidence(Step[RelationsByDocument]):
    name = "evidence"

    def apply(
        self, relations: RelationsByDocument, context: DecodingContext
    ) -> RelationsByDocument:
        if context.documents is None:
            return relations
        return [
            add_evidence(doc, record, document_relations)
            for (doc, record), document_relations in zip(context.documents, relations, strict=True)
        ]


def add_evidence(
    doc: Doc, record: Record, relations: Sequence[RelationRecord]
) -> list[RelationRecord]:
    """Return `relations` with the sentences that mention both arguments as their evidence.

    Where there is none, the evidence is the sentences of the two closest mentions in `record`.
    Anaphors count as mentions.
    """
    if not relations:
        return []
    record = add_anaphors(doc, record)
    if doc.has_annotation("SENT_START"):
        is_start = [bool(token.is_sent_start) for token in doc]
    else:
        is_start = find_sentence_starts(doc)
    bounds = [index for index in range(len(doc)) if is_start[index] or index == 0]
    spans = [doc[start:end] for start, end in pairwise([*bounds, len(doc)])]
    starts = [span.start_char for span in spans]
    stripped = (strip_span(span) or span for span in spans)
    sentences = [(span.start_char, span.end_char) for span in stripped]
    entity_sentences = [
        {bisect_right(starts, mention.start) - 1 for mention in entity.mentions}
        for entity in record.entities or ()
    ]

    def find_evidence(relation: RelationRecord) -> tuple[tuple[int, int], ...]:
        indices = entity_sentences[relation.head] & entity_sentences[relation.tail]
        if not indices:
            mentions = record.get_closest_mentions(relation)
            indices = {bisect_right(starts, mention.start) - 1 for mention in mentions}
        return tuple(sentences[index] for index in sorted(indices))

    return [relation._replace(evidence=find_evidence(relation)) for relation in relations]
