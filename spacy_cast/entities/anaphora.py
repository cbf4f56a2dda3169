"""Pronouns and other unnamed references to entities, from upstream coreference clusters."""

from collections import defaultdict
from dataclasses import replace

import numpy as np
from spacy.tokens import Doc

from ..data.annotations import get_char_span
from ..data.records import Mention, Record
from ..data.whitespace import strip_span
from .linking import find_clusters


def add_anaphors(doc: Doc, record: Record) -> Record:
    """Return `record` with the anaphors of each entity as further mentions.

    An anaphor is a span that overlaps no mention, in a cluster that names exactly one entity. The
    result is for features and evidence. Stored on `doc`, an anaphor could become an entity's name.
    """
    if not (doc.spans and record.entities):
        return record
    entity_indices = defaultdict(set)
    is_mention = np.zeros(len(doc), bool)
    for index, entity in enumerate(record.entities):
        for start, end in entity.offsets:
            span = get_char_span(doc, start, end)
            entity_indices[span].add(index)
            is_mention[span.start : span.end] = True
    entities = list(record.entities)
    for cluster, mentions in find_clusters(doc, list(entity_indices)):
        indices = {index for mention in mentions for index in entity_indices[mention]}
        if len(indices) == 1:
            [index] = indices
            spans = filter(None, map(strip_span, cluster))
            anaphors = (
                Mention.from_span(x) for x in spans if not is_mention[x.start : x.end].any()
            )
            entity = entities[index]
            entities[index] = entity._replace(mentions=(*entity.mentions, *anaphors))
    return replace(record, entities=entities)
