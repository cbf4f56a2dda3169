"""The estimated fraction of true relations that the training labels lack, with 90% intervals."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..data.corpus import count_labels
from ..data.records import Record
from ..decoding.label_gaps import GapModel, MarginCounter
from ..decoding.predictions import Predictions
from ..decoding.step import FittingData
from ..features.table import PairTable

_BOOTSTRAP_COUNT, _QUANTILES = 40, (0.05, 0.95)
_Z_SCORE = 1.645

# The `cast_missing_labels` of a pipeline's meta.json.
type MissingLabelsEstimate = dict[str, Any]
# Takes a generator for a bootstrap replicate or None, and returns the overall and each label's.
type _Estimator = Callable[[np.random.Generator | None], np.ndarray]


def estimate_from_margins(
    margins: Predictions, table: PairTable, gold: FittingData, labels: Sequence[str]
) -> MissingLabelsEstimate:
    """Estimate the missing labels of `gold` from out-of-fold `margins`, and from its verdicts."""
    counter, documents = MarginCounter(margins, gold, labels), table.document_indices
    is_reviewed = gold.get_verdicts(margins)[0]
    is_counted = is_reviewed | ~_find_conflicts(margins, table, gold.records, labels)

    def estimate_fractions(rng: np.random.Generator | None) -> np.ndarray:
        weights = _draw_weights(len(table.documents), rng)[documents[margins.rows]]
        model = GapModel.fit(counter.count(weights * is_counted))
        return np.append(model.compute_missing_fraction(), model.compute_missing_fraction(1))

    source = "review" if is_reviewed.any() else "out-of-fold"
    estimate, counts = _summarize(source, labels, estimate_fractions), count_labels(gold.records)
    # A rare label's fraction is mostly that of the others, so the bootstrap hardly varies it.
    for label, row in estimate["labels"].items():
        radius = _Z_SCORE / (2 * math.sqrt(counts[label] + 1))
        row["low"] = min(row["low"], round(max(row["fraction"] - radius, 0.0), 3))
        row["high"] = max(row["high"], round(min(row["fraction"] + radius, 1.0), 3))
    return estimate


def estimate_from_dev(train: Sequence[Record], dev: Sequence[Record]) -> MissingLabelsEstimate:
    """Compare the number of relations per entity in `train` with that in a complete `dev` set."""
    labels = sorted(count_labels(dev))
    train_counts, dev_counts = (_count_by_document(records, labels) for records in (train, dev))

    def estimate_fractions(rng: np.random.Generator | None) -> np.ndarray:
        totals = [_draw_weights(len(x), rng) @ x for x in (train_counts, dev_counts)]
        train_rates, dev_rates = (x[1:] / x[0] for x in totals)
        return np.maximum(1 - train_rates / dev_rates, 0)

    return _summarize("dev", labels, estimate_fractions)


def _find_conflicts(
    margins: Predictions, table: PairTable, records: Sequence[Record], labels: Sequence[str]
) -> np.ndarray:
    """Return whether each candidate's pair has a label that never occurs with the candidate's.

    An annotator has judged such a pair, so the candidate is an error and no missing label.
    """
    # For each (document, head, tail), its labels and whether each is on the reversed pair.
    given = defaultdict(set)
    for index, record in enumerate(records):
        for head, label, tail in (relation.key for relation in record.given):
            given[index, head, tail].add((label, False))
            given[index, tail, head].add((label, True))
    compatible: dict[str, set[tuple[str, bool]]] = defaultdict(set)
    for pair_labels in given.values():
        for label, is_reversed in pair_labels:
            if not is_reversed:
                compatible[label] |= pair_labels
    pairs = map(tuple, table.get_table_indices(margins.rows).tolist())
    return np.array(
        [
            not given.get(pair, set()) <= compatible[labels[label_index]]
            for pair, label_index in zip(pairs, margins.labels.tolist(), strict=True)
        ],
        bool,
    )


def _count_by_document(records: Sequence[Record], labels: Sequence[str]) -> np.ndarray:
    """Return (len(records), 2 + len(labels)): entities, all relations, and those of each label."""
    rows = []
    for record in records:
        counts = count_labels([record])
        rows.append([len(record.entities or ()), counts.total(), *(counts[x] for x in labels)])
    return np.array(rows, float)


def _draw_weights(document_count: int, rng: np.random.Generator | None) -> np.ndarray:
    """Return the document weights of a Bayesian bootstrap, which are never 0, or else ones."""
    return np.ones(document_count) if rng is None else rng.exponential(size=document_count)


def _summarize(source: str, labels: Sequence[str], estimate: _Estimator) -> MissingLabelsEstimate:
    fractions, rng = estimate(None), np.random.default_rng(0)
    lows, highs = np.quantile([estimate(rng) for _ in range(_BOOTSTRAP_COUNT)], _QUANTILES, axis=0)
    rows = np.column_stack([fractions, np.minimum(lows, fractions), np.maximum(highs, fractions)])
    overall, *by_label = (
        {"fraction": fraction, "low": low, "high": high}
        for fraction, low, high in rows.round(3).tolist()
    )
    return {
        "source": source,
        "overall": overall,
        "labels": dict(zip(labels, by_label, strict=True)),
    }
