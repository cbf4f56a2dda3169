"""Averaging the margins of an undirected label over the two directions of a pair."""

from collections.abc import Sequence

import numpy as np
from torch import Tensor

from ..features.inputs import Feature
from ..features.table import PairTable


class DirectionPooler:
    """Accumulates margins over batches, as the two rows of a pair can lie in different tiles.

    document_indices: The documents of `table` whose rows the batches cover, each row once.
    label_indices: The undirected labels.
    """

    def __init__(
        self, table: PairTable, document_indices: np.ndarray, label_indices: Sequence[int]
    ):
        self._table, self._label_indices = table, list(label_indices)
        self._pair_ids, self._row_counts = np.unique(
            self._get_pair_ids(table.get_rows(document_indices)), return_counts=True
        )
        self._pending_counts = self._row_counts.copy()
        self._sums = np.zeros((len(self._pair_ids), len(label_indices)), np.float32)

    def pool_margins(self, rows: np.ndarray, margins: Tensor) -> None:
        """Replace the undirected columns of `margins`, (len(rows), label_count), in place.

        One row of each pair, in the last batch that has the pair, gets the mean. The other row
        gets negative infinity.
        """
        pairs = np.searchsorted(self._pair_ids, self._get_pair_ids(rows))
        np.add.at(self._sums, pairs, margins[:, self._label_indices].cpu().numpy())
        np.subtract.at(self._pending_counts, pairs, 1)
        distinct, first_rows = np.unique(pairs, return_index=True)
        is_complete = self._pending_counts[distinct] == 0
        complete = distinct[is_complete]
        pooled = np.full((len(rows), len(self._label_indices)), -np.inf, np.float32)
        pooled[first_rows[is_complete]] = self._sums[complete] / self._row_counts[complete, None]
        margins[:, self._label_indices] = margins.new_tensor(pooled)

    def _get_pair_ids(self, rows: np.ndarray) -> np.ndarray:
        """Return a number for each of `rows` that it shares only with its reverse."""
        table = self._table
        offsets = table.vector_offsets[Feature.CONTEXTS]
        return offsets[table.document_indices[rows]] + table.context_indices[rows]
