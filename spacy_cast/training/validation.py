"""Choosing the predictions on which a run fits its decoder and selects a round."""

from dataclasses import dataclass
from typing import Self

from ..data.corpus import Corpus
from .settings import CastSettings


@dataclass(frozen=True, kw_only=True)
class ValidationPlan:
    """How a run uses dev.

    is_dev_complete: Whether every true relation in dev is labelled.
    is_out_of_fold: Whether the decoder is fitted on the fold models' held-out predictions.
    trains_on_dev: Whether dev is one of the folds. The rounds' scores are then out-of-fold too.
    """

    is_dev_complete: bool
    is_out_of_fold: bool
    trains_on_dev: bool

    @classmethod
    def from_corpora(
        cls, train: Corpus, dev: Corpus, settings: CastSettings, *, can_train_on_dev: bool
    ) -> Self:
        """Train on dev if it was split from `train`, and nothing else needs it held out."""
        is_complete = settings.dev_complete
        if is_complete is None:
            is_complete = not any(record.incomplete for record in dev.records)
        trains_on_dev = (
            can_train_on_dev
            and settings.calibrate
            and settings.fit.checkpoints == 1
            and not settings.fine_tune.epochs
            and all(record.is_split_from_train for record in dev.records)
            and not (is_complete and any(record.incomplete for record in train.records))
        )
        needs_estimate = settings.calibrate and not is_complete and len(train) > 1
        return cls(
            is_dev_complete=is_complete,
            is_out_of_fold=trains_on_dev or needs_estimate,
            trains_on_dev=trains_on_dev,
        )

    def select_training_corpus(self, train: Corpus, dev: Corpus) -> Corpus:
        """Return the documents that pair models train on. Those of `train` come first."""
        if not self.trains_on_dev:
            return train
        return Corpus(train.name, [*train.docs, *dev.docs], [*train.records, *dev.records])

    def count_folds(self, train: Corpus, max_count: int) -> int:
        """Return `max_count`, or fewer if some fold would have no document."""
        return min(max_count, len(train) + 1 if self.trains_on_dev else len(train))
