"""The interface of a decoder step."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from pydantic import BaseModel, Field
from spacy.tokens import Doc

from ..data.records import Record, RelationRecord
from ..data.schema import LabelSchema
from ..features.table import PairTable
from ..models.targets import Targets
from .predictions import Predictions

type RelationsByDocument = list[list[RelationRecord]]


class DecoderSettings(BaseModel, frozen=True):
    """The component's settings that affect decoding. They are configured, never learned."""

    max_labels: int | None = Field(default=None, ge=1)
    threshold: float | None = Field(default=None, gt=0, lt=1)
    threshold_scale: float = 1.0
    single_valued: frozenset[str] = frozenset()


@dataclass(frozen=True, kw_only=True)
class DecodingContext:
    """What a step can read besides the predictions.

    threshold: The score that a relation must exceed.
    documents: The Docs of `table` and their entities. Training has none, and needs no evidence.
    """

    table: PairTable
    schema: LabelSchema
    settings: DecoderSettings
    threshold: float
    documents: Sequence[tuple[Doc, Record]] | None = None


@dataclass(frozen=True, kw_only=True)
class FittingData:
    """The labels that steps are fitted to, and how to read them.

    records, targets: The gold relations of every document in the table.
    verdicts: The suggestions that reviewers accepted, which `targets` lacks, or rejected.
    relation_count: The number of gold relations in the documents that the predictions cover.
    is_complete: Whether every true relation is labelled.
    use_context: Whether to rescore candidates by their context features.
    missing_fraction: The fraction of true relations without a label, if `is_complete` is false.
        By default, it is estimated.
    """

    records: Sequence[Record]
    targets: Targets
    verdicts: Targets
    relation_count: int
    is_complete: bool
    use_context: bool
    missing_fraction: float | None = None

    def get_correctness(self, predictions: Predictions) -> np.ndarray:
        """Return (candidate_count,): whether each of `predictions` is a gold relation."""
        return _select_labels(self.targets.get_scores(predictions.rows), predictions)

    def get_known_negatives(self, predictions: Predictions) -> np.ndarray:
        """Return (candidate_count,): whether each of `predictions` is annotated as false."""
        return _select_labels(self.targets.get_known_negatives(predictions.rows), predictions)

    def get_verdicts(self, predictions: Predictions) -> tuple[np.ndarray, np.ndarray]:
        """Return whether each of `predictions` was reviewed, and whether it was accepted."""
        rows, verdicts = predictions.rows, self.verdicts
        is_accepted = _select_labels(verdicts.get_scores(rows), predictions)
        is_rejected = _select_labels(verdicts.get_known_negatives(rows), predictions)
        return is_accepted | is_rejected, is_accepted


class Step[Data]:
    """An immutable transformation of `Predictions` or of `RelationsByDocument`.

    Constructed without arguments, a step is unfitted. `name` is its key in a saved decoder.
    """

    name: ClassVar[str]

    def apply(self, data: Data, context: DecodingContext, /) -> Data:
        raise NotImplementedError

    def fit(self, data: Data, context: DecodingContext, gold: FittingData, /) -> Self:
        """Return a step whose parameters are fitted to `data`, the previous step's output."""
        return self

    def to_json(self) -> Any:
        """Return the parameters with literal keys, or None if there are none."""
        return None

    @classmethod
    def from_json(cls, parameters: Any, /) -> Self:
        """Return the step for a result of `to_json` that is not None."""
        raise NotImplementedError


def _select_labels(values: np.ndarray, predictions: Predictions) -> np.ndarray:
    return values[np.arange(len(values)), predictions.labels] > 0
