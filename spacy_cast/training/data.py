"""The train and dev sets as arrays. They hold no Docs, so they are cheap to send to a worker."""

from dataclasses import dataclass

import numpy as np

from ..data.corpus import Corpus
from ..decoding.decoder import Decoder
from ..errors import CastError
from ..features.table import PairTable
from ..metrics.evaluator import RelationEvaluator
from ..models.targets import Targets
from ..pipeline.component import RelationExtractor
from .selection import CompleteDevCriterion, IncompleteDevCriterion, SelectionCriterion


@dataclass(frozen=True, kw_only=True)
class TrainingData:
    """The input of a `Trainer`.

    train: The labelled documents, and then `extra_count` unlabelled or distant ones.
    evaluator: Scores predictions for `dev`.
    decoder: Unfitted, with the mined rules.
    missing_fraction: As in `FittingData`.
    """

    train: PairTable
    dev: PairTable
    evaluator: RelationEvaluator
    is_dev_complete: bool
    decoder: Decoder
    missing_fraction: float | None = None
    extra_count: int = 0

    @property
    def labelled_count(self) -> int:
        return len(self.train.documents) - self.extra_count

    @property
    def criterion(self) -> SelectionCriterion:
        return CompleteDevCriterion() if self.is_dev_complete else IncompleteDevCriterion()

    def compute_candidate_recall(self) -> float:
        """Return the fraction of dev's relations that lie on a candidate pair."""
        indices = np.array(
            [(triple.doc, triple.head, triple.tail) for triple in self.evaluator.triples]
        )
        return float(np.mean(self.dev.find_rows(indices) >= 0))


def build_labelled_table(component: RelationExtractor, corpus: Corpus) -> PairTable:
    """Return the pairs of `corpus`. Raise `CastError` if none has a label of `component`."""
    table = component.build_table(corpus.docs, corpus.records)
    if not len(table) or not Targets(table, component.labels, corpus.records).has_label.any():
        relation_count = sum(len(record.relations or ()) for record in corpus.records)
        raise CastError(
            f"{corpus.name}: none of its {relation_count} relations is among its {len(table)} "
            "candidate pairs. A relation needs two different entities that the component's "
            "`candidates` pairs up."
        )
    return table
