"""Fitting and applying a decoder on synthetic margins, without a model."""

from dataclasses import replace

import numpy as np

from spacy_cast.data.records import Record, RelationRecord
from spacy_cast.data.schema import LabelSchema
from spacy_cast.decoding.decoder import Decoder
from spacy_cast.decoding.predictions import Predictions
from spacy_cast.decoding.step import DecoderSettings
from spacy_cast.features.inputs import DocumentInput
from spacy_cast.features.table import PairTable
from spacy_cast.training.cross_fitting import build_fitting_data


def create_document(pairs, entity_types=None):
    """Return a document input that has only `pairs` and `entity_types`."""
    pairs, empty = np.array(pairs), np.empty(0, int)
    return DocumentInput(
        token_ids=empty,
        word_token_spans=empty,
        word_character_spans=empty,
        mention_token_spans=empty,
        mention_entity_indices=empty,
        mention_sentence_indices=empty,
        entity_types=np.zeros(pairs.max() + 1, int) if entity_types is None else entity_types,
        entity_scores=np.ones(pairs.max() + 1),
        pairs=pairs,
        positional_features=np.empty((len(pairs), 0)),
    )


class Candidates:
    """One document with one candidate relation on each of its pairs.

    margins, labels: (candidate_count,).
    pairs: (candidate_count, 2) entity indices. By default, no two candidates share an entity.
    entity_types: (entity_count,) type indices.
    """

    def __init__(self, margins, labels, *, pairs=None, entity_types=None):
        if pairs is None:
            pairs = np.arange(2 * len(margins)).reshape(-1, 2)
        self.table = PairTable([create_document(pairs, entity_types)])
        self.margins = Predictions(np.arange(len(margins)), labels, margins)
        rows = zip(pairs.tolist(), labels.tolist(), strict=True)
        self.keys = [(head, str(label), tail) for (head, tail), label in rows]

    def build_gold(self, is_labelled, *, label_count, verdicts=None, use_context=False, **options):
        """verdicts: Whether a reviewer accepted the candidate, by its index."""
        relations = [RelationRecord(*self.keys[index]) for index in np.flatnonzero(is_labelled)]
        rejected = []
        for index, is_accepted in (verdicts or {}).items():
            relation = RelationRecord(*self.keys[index], is_reviewed=True)
            (relations if is_accepted else rejected).append(relation)
        records = [Record(relations=relations, rejected=rejected)]
        labels = list(map(str, range(label_count)))
        return build_fitting_data(self.table, records, labels, use_context=use_context, **options)

    def fit_decoder(self, is_labelled, *, label_count, **options):
        """Return a decoder that is fitted to the gold relations `is_labelled`."""
        gold = self.build_gold(is_labelled, label_count=label_count, **options)
        schema = LabelSchema(labels=tuple(map(str, range(label_count))))
        return Decoder(schema, DecoderSettings()).fit(self.margins, self.table, gold)

    def decode_relations(self, decoder):
        return decoder.decode(self.margins, self.table)[0]

    def compute_probabilities(self, decoder):
        """Return (candidate_count,): the scores of `decoder`, without its threshold."""
        decoder = replace(decoder, settings=DecoderSettings(threshold=1e-12))
        scores = {relation.key: relation.score for relation in self.decode_relations(decoder)}
        return np.array([scores.get(key, 0.0) for key in self.keys])
