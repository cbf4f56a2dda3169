"""From Docs to records with entities and relations, with one encoder pass."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import torch
from spacy.tokens import Doc, Span
from thinc.api import get_torch_default_device

from ..data.records import Record
from ..data.storage import load_record
from ..decoding.decoder import Decoder
from ..entities.detection import convert_to_spans
from ..features.table import PairTable
from ..features.vectors import VectorSource
from .model import build_vector_source, encode_tokens, get_detector, get_tok2vec, set_encoder_mode

if TYPE_CHECKING:
    from .component import RelationExtractor


def predict_records(component: RelationExtractor, docs: Sequence[Doc]) -> list[Record]:
    records = [load_record(doc) for doc in docs]
    for doc, record in zip(docs, records, strict=True):
        component.check_limits(doc, record)
    set_encoder_mode(component.model, is_train=False)
    needs_detector = list(map(component.entity_finder.needs_detector, docs, records, strict=True))
    for selected, predict in (
        (False, _predict_with_given_mentions),
        (True, _predict_with_detector),
    ):
        if indices := [index for index, value in enumerate(needs_detector) if value == selected]:
            predicted = predict(
                component, [docs[i] for i in indices], [records[i] for i in indices]
            )
            for index, record in zip(indices, predicted, strict=True):
                records[index] = record
    return records


def detect_mentions(
    component: RelationExtractor, docs: Sequence[Doc], tokens: VectorSource
) -> list[dict[Span, float]]:
    """Return the detector's mentions in each of `docs`, with their scores.

    tokens: Has the token vectors of `docs`.
    """
    spans = get_detector(component.model).detect_spans(tokens)
    return [
        convert_to_spans(*arguments, component.schema.entity_types)
        for arguments in zip(docs, tokens.table.documents, spans, strict=True)
    ]


def _predict_with_given_mentions(
    component: RelationExtractor, docs: Sequence[Doc], records: Sequence[Record]
) -> list[Record]:
    records = list(map(component.entity_finder.add_upstream_entities, docs, records, strict=True))
    model, table = component.model, component.build_table(docs, records)
    tokens = None if get_tok2vec(model) is None else encode_tokens(model, table, docs)
    source = build_vector_source(model, table, tokens)
    return _add_relations(component, component.decoder, docs, records, source)


@torch.no_grad()
def _predict_with_detector(
    component: RelationExtractor, docs: Sequence[Doc], records: Sequence[Record]
) -> list[Record]:
    """Encode one group of `docs` at a time, for both the detector and the pair model."""
    model, add_entities = component.model, component.entity_finder.add_detected_entities
    decoder = replace(
        component.decoder, steps={**component.decoder.steps, **component.detected_steps}
    )
    extractor, predicted = component.feature_extractor, []
    tokenized = list(map(extractor.tokenize_doc, docs))
    table = extractor.build_table(docs, records, tokenized=tokenized)
    for group in table.group_documents(np.arange(len(docs)), get_torch_default_device()):
        group_docs, group_records = [docs[i] for i in group], [records[i] for i in group]
        tokens = encode_tokens(model, PairTable([table.documents[i] for i in group]), group_docs)
        detected = detect_mentions(component, group_docs, tokens)
        group_records = list(map(add_entities, group_docs, group_records, detected, strict=True))
        pairs = component.build_table(
            group_docs, group_records, detected, tokenized=[tokenized[i] for i in group]
        )
        source = build_vector_source(model, pairs, tokens)
        predicted += _add_relations(component, decoder, group_docs, group_records, source)
    return predicted


def _add_relations(
    component: RelationExtractor,
    decoder: Decoder,
    docs: Sequence[Doc],
    records: Sequence[Record],
    source: VectorSource,
) -> list[Record]:
    documents = list(zip(docs, records, strict=True))
    relations = decoder.predict(component.pair_model.eval(), source, documents=documents)
    return [replace(record, relations=x) for record, x in zip(records, relations, strict=True)]
