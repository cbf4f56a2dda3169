"""The labels of a pair table's rows."""

from collections.abc import Iterable, Sequence

import numpy as np

from ..data.direction import expand_directions
from ..data.records import Record, RelationRecord
from ..features.table import PairTable


class _SparseRows:
    """A (row_count, label_count) matrix that stores only its non-zero rows."""

    def __init__(
        self, shape: tuple[int, int], rows: np.ndarray, columns: np.ndarray, values: np.ndarray
    ):
        distinct, slots = np.unique(rows, return_inverse=True)
        self._slots = np.zeros(shape[0], np.int32)
        self._slots[distinct] = np.arange(1, len(distinct) + 1)
        self._values = np.zeros((len(distinct) + 1, shape[1]), np.float32)
        np.maximum.at(self._values, (slots + 1, columns), values)
        self.is_nonzero = self._slots > 0

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        return self._values[self._slots[rows]]


class Targets:
    """The positive and the known negative labels of each row of `table`.

    labels: The model's labels. Relations with another label, or on no candidate pair, are ignored.
    records: One for each document of `table`. Their undirected labels apply to both directions.
    """

    def __init__(self, table: PairTable, labels: Sequence[str], records: Sequence[Record]):
        positives = (expand_directions(x.relations or (), x.undirected) for x in records)
        self._positives = _build_matrix(table, labels, positives)
        self._negatives = _build_matrix(table, labels, (_get_negatives(x, labels) for x in records))
        self.has_label = self._positives.is_nonzero
        self.has_annotation = self.has_label | self._negatives.is_nonzero

    def get_scores(self, rows: np.ndarray) -> np.ndarray:
        """Return (len(rows), label_count): 1 for a given label, a pseudo-label's score, or 0."""
        return self._positives[rows]

    def get_known_negatives(self, rows: np.ndarray) -> np.ndarray:
        """Return (len(rows), label_count): whether the label is annotated as false."""
        return (self._negatives[rows] > 0) & (self._positives[rows] == 0)

    def compute_priors(self, rows: np.ndarray) -> np.ndarray:
        """Return (label_count,): the fraction of `rows` that has each label."""
        counts = np.count_nonzero(self.get_scores(rows[self.has_label[rows]]), axis=0)
        return (counts / max(len(rows), 1)).astype(np.float32)


def _get_negatives(record: Record, labels: Sequence[str]) -> list[RelationRecord]:
    relations = [
        RelationRecord(head, x, tail) for head, tail in record.negative_pairs for x in labels
    ]
    rejected = expand_directions(record.rejected, record.undirected)
    return relations + [RelationRecord(*relation.key) for relation in rejected]


def _build_matrix(
    table: PairTable, labels: Sequence[str], relations: Iterable[Iterable[RelationRecord]]
) -> _SparseRows:
    label_indices = {label: index for index, label in enumerate(labels)}
    entries = np.array(
        [
            (
                document_index,
                relation.head,
                relation.tail,
                label_indices[relation.label],
                relation.score,
            )
            for document_index, document_relations in enumerate(relations)
            for relation in document_relations
            if relation.label in label_indices
        ],
        float,
    ).reshape(-1, 5)
    rows = table.find_rows(entries[:, :3].astype(int)) if len(entries) else np.empty(0, int)
    entries, rows = entries[rows >= 0], rows[rows >= 0]
    return _SparseRows((len(table), len(labels)), rows, entries[:, 3].astype(int), entries[:, 4])
