"""The teacher of a distillation run, its settings, and its output for training documents."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from pydantic import BaseModel, Field
from spacy.language import Language
from spacy.tokens import Doc

from ...data.corpus import Corpus
from ...data.records import KnownNegatives, Record, RelationRecord
from ...data.storage import load_record
from ...errors import CastError, format_truncated_list
from ...features.table import PairTable
from ...pipeline.component import RelationExtractor, find_component
from ...pipeline.model import build_vector_source, encode_tokens, get_tok2vec
from ...pipeline.upstream import build_pipeline_encoder
from .logits import compute_logits
from .source import compute_component_fingerprint

logger = logging.getLogger(__name__)


class DistillationSettings(BaseModel, extra="forbid", frozen=True):
    """`[cast.distill]`, without `teacher`. docs/config.md describes each setting."""

    method: Literal["scores", "logits"] = "scores"
    min_score: float = Field(default=0.05, gt=0, lt=1)
    logit_weight: float = Field(default=1.0, gt=0)


@dataclass(frozen=True)
class Teacher:
    """name: The directory, package or ready model of `nlp`, as the user gave it."""

    name: str
    nlp: Language
    settings: DistillationSettings

    @property
    def component(self) -> RelationExtractor:
        return find_component(self.nlp)

    def compute_fingerprint(self) -> str:
        """Return a hash of the relation component's encoder, weights and decoder."""
        encoder_fingerprint = build_pipeline_encoder(self.nlp).compute_fingerprint()
        decoder_parameters = self.component.decoder.to_json()
        return compute_component_fingerprint(
            self.component, encoder_fingerprint, decoder_parameters
        )

    def check_corpus(self, train: Corpus) -> None:
        """Raise `CastError` if the teacher has no label of `train`, and log those that it lacks."""
        labels = self.component.labels
        if train.labels.isdisjoint(labels):
            raise CastError(
                f"The teacher {self.name} has no label of {train.name}. It has "
                f"{format_truncated_list(labels)}; train has "
                f"{format_truncated_list(sorted(train.labels))}. To learn other labels from it, "
                "use `train --init-from`."
            )
        if unknown := sorted(train.labels - {*labels}):
            logger.warning(
                "The teacher lacks these labels, so the extra documents count against them: %s.",
                format_truncated_list(unknown),
            )

    def lower_threshold(self) -> None:
        """Make `nlp` predict each relation with a score above `settings.min_score`."""
        decoder = self.component.decoder
        settings = decoder.settings.model_copy(update={"threshold": self.settings.min_score})
        self.component.decoder = replace(decoder, settings=settings)

    def compute_logits(self, annotated: Sequence[Doc], student_table: PairTable) -> np.ndarray:
        """Return the logits for the rows of `student_table`; NaN for a pair that is no candidate.

        annotated: The documents of `student_table`, as `nlp` returned them.
        """
        component, model = self.component, self.component.model
        table = component.build_table(annotated, list(map(load_record, annotated)))
        aligned = np.full((len(student_table), 1 + len(component.labels)), np.nan, np.float16)
        if len(table) and len(student_table):
            tokens = None if get_tok2vec(model) is None else encode_tokens(model, table, annotated)
            source = build_vector_source(model, table, tokens)
            logits = compute_logits(component.pair_model, source, len(component.labels))
            rows = table.find_rows(student_table.get_table_indices(np.arange(len(student_table))))
            aligned[rows >= 0] = logits[rows[rows >= 0]]
        return aligned


def merge_teacher_labels(given: Record, predicted: Record) -> Record:
    """Return `given` with the entities of `predicted`, and its relations as soft labels.

    A given label keeps its score, and a known negative stays one. A distant label gets the mean of
    its own score and the teacher's.
    """
    known_negatives, scores = KnownNegatives(given), {}
    for relation in predicted.relations or ():
        if relation.key not in known_negatives:
            scores[relation.key] = relation.score
    relations = [
        x._replace(score=(x.score + scores.get(x.key, 0)) / 2) if x.is_distant else x
        for x in given.relations or ()
    ]
    given_keys = {relation.key for relation in relations}
    relations += [RelationRecord(*key, x) for key, x in scores.items() if key not in given_keys]
    return replace(given, entities=predicted.entities, relations=relations)
