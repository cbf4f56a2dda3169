"""Candidate relations as arrays, and their selection from a pair model's logits."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from ..features.batching import iterate_batches
from ..features.vectors import VectorSource
from .direction_pooling import DirectionPooler


class Predictions(NamedTuple):
    """Candidate relations. Each array has the shape (candidate_count,).

    rows: Of the pair table.
    labels: Label indices.
    scores: Margins over the threshold's logit before calibration, and probabilities after it.
    """

    rows: np.ndarray
    labels: np.ndarray
    scores: np.ndarray

    def select(self, selection: np.ndarray) -> Predictions:
        """Return the candidates that the mask or the indices `selection` select."""
        return Predictions(self.rows[selection], self.labels[selection], self.scores[selection])


_NO_PREDICTIONS = Predictions(np.empty(0, int), np.empty(0, int), np.empty(0, np.float32))


def concatenate_predictions(*parts: Predictions) -> Predictions:
    return Predictions(*map(np.concatenate, zip(_NO_PREDICTIONS, *parts, strict=True)))


def _select_top(parts: Sequence[Predictions], count: int) -> Predictions:
    """Return the `count` candidates of `parts` with the greatest scores, in their order."""
    joined = concatenate_predictions(*parts)
    if len(joined.rows) <= count:
        return joined
    return joined.select(np.sort(np.argpartition(-joined.scores, count)[:count]))


@dataclass(frozen=True, kw_only=True)
class MarginPredictor:
    """Runs `model`, which must be in evaluation mode, on the table of `source`.

    max_labels: The limit on the candidates of one pair.
    threshold_scale: Multiplies the threshold's logit.
    undirected_indices: The labels that have one candidate for both directions of a pair.
    """

    model: nn.Module
    source: VectorSource
    max_labels: int | None
    threshold_scale: float
    undirected_indices: Sequence[int] = ()

    def predict_groups(
        self, document_indices: np.ndarray, min_margin: float
    ) -> Iterator[Predictions]:
        """Yield the candidates with at least `min_margin`, for whole documents at a time."""
        for group in self._group_documents(document_indices):
            batches = self._compute_margins(group)
            yield concatenate_predictions(
                *(self._select_candidates(*x, min_margin) for x in batches)
            )

    def predict_top(self, document_indices: np.ndarray, count: int) -> Predictions:
        """Return the `count` candidates of `document_indices` with the greatest margins."""
        parts: list[Predictions] = []
        size, min_margin = 0, -np.inf
        for group in self._group_documents(document_indices):
            for rows, margins in self._compute_margins(group):
                parts.append(self._select_candidates(rows, margins, min_margin))
                size += len(parts[-1].rows)
                if size > 2 * count:  # Pruning after every batch would take quadratic time.
                    parts, size = [_select_top(parts, count)], count
                    min_margin = parts[0].scores.min()
        return _select_top(parts, count)

    def _group_documents(self, document_indices: np.ndarray) -> Iterator[np.ndarray]:
        table = self.source.table
        return table.group_documents(table.select_with_pairs(document_indices), self.source.device)

    @torch.no_grad()
    def _compute_margins(self, document_indices: np.ndarray) -> Iterator[tuple[np.ndarray, Tensor]]:
        pooler = None
        if self.undirected_indices:
            pooler = DirectionPooler(self.source.table, document_indices, self.undirected_indices)
        for rows, batch in iterate_batches(self.source, document_indices):
            logits = self.model(batch).float()
            margins = logits[:, 1:] - self.threshold_scale * logits[:, :1]
            if pooler is not None:
                pooler.pool_margins(rows, margins)
            yield rows, margins

    def _select_candidates(
        self, rows: np.ndarray, margins: Tensor, min_margin: float
    ) -> Predictions:
        pairs = (margins.amax(1) >= min_margin).nonzero()[:, 0]
        margins = margins[pairs]
        margins, labels = margins.topk(min(self.max_labels or margins.shape[1], margins.shape[1]))
        is_candidate = (margins >= min_margin) & ~margins.isneginf()
        return Predictions(
            rows[pairs[is_candidate.nonzero()[:, 0]].cpu().numpy()],
            labels[is_candidate].cpu().numpy(),
            margins[is_candidate].cpu().numpy(),
        )
