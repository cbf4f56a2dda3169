"""Which documents and pairs each model of a round trains on, and which it labels."""

from functools import cached_property
from itertools import compress

import numpy as np

from ...data.corpus import Supervision, get_supervision
from ...models.targets import Targets
from ..results import ScoredTriples
from ..run import Run
from ..sampling import draw_with_replacement
from .labels import TrainingLabels


class FoldPlan:
    """given_labels: Those of round 0."""

    def __init__(self, run: Run, given_labels: TrainingLabels):
        self._run, self._given_labels = run, given_labels

    def split_labelled(self, round_index: int) -> list[np.ndarray]:
        """Return each fold's labelled documents.

        Warm starts fix the folds, so that no model has seen its held-out documents.
        """
        run, settings = self._run, self._run.settings
        indices, dev_folds = np.arange(len(run.train)), []
        if run.plan.trains_on_dev:
            dev_folds = [np.arange(len(indices), len(run.training_corpus))]
        if settings.shuffle_folds:
            rng = run.create_rng("folds", 1 if settings.warm_start else round_index)
            indices = rng.permutation(indices)
        folds = np.array_split(indices, settings.folds - len(dev_folds))
        return [*map(np.sort, folds), *dev_folds]

    def get_extra_fold(self, fold_index: int) -> np.ndarray:
        """Return the extra documents that a fold model labels. They are the same in each round."""
        data, fold_count = self._run.trainer.data, self._run.settings.folds
        return data.labelled_count + np.arange(fold_index, data.extra_count, fold_count)

    def select_extra_documents(
        self, labels: TrainingLabels, fold_index: int | None = None
    ) -> np.ndarray:
        """Return the extra documents that a fold model, or else the round's model, trains on.

        A fold model trains on the other folds' distant documents, so that it can score its own. It
        trains on its own unlabelled ones: the others' pseudo-labels are from models that have seen
        its held-out labels, and would inflate its held-out scores.
        """
        indices = range(self._run.trainer.data.labelled_count, len(labels.records))
        selected = np.array(list(filter(labels.has_evidence, indices)), int)
        if fold_index is None:
            return selected
        records = (labels.given_records[index] for index in selected)
        is_unlabelled = np.array([get_supervision(x) is Supervision.NONE for x in records], bool)
        return selected[np.isin(selected, self.get_extra_fold(fold_index)) == is_unlabelled]

    def select_drawn_pairs(self, predictions: ScoredTriples) -> ScoredTriples:
        if self.pair_counts is None or not predictions:
            return predictions
        table_indices = np.array([(x.doc, x.head, x.tail) for x in predictions])
        rows = self._run.trainer.data.train.find_rows(table_indices)
        return dict(compress(predictions.items(), self.pair_counts[rows] > 0))

    @cached_property
    def pair_counts(self) -> np.ndarray | None:
        """With `pair_draw`, the first draw. A pair that it omits gets no pseudo-label."""
        if self._run.settings.pair_draw is None:
            return None
        table = self._run.trainer.data.train
        targets = Targets(table, self._run.component.labels, self._given_labels.records)
        counts, rng = np.ones(len(table), int), self._run.create_rng("pairs")
        return draw_with_replacement(counts, targets.has_annotation, table.document_indices, rng)
