"""The reliability of the scores, the confusion of labels, and the errors by stage."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from ..data.records import Record
from .attribution import ErrorKind, ErrorStage, find_errors, index_predictions
from .scores import Analysis, ConfusionCell, ReliabilityBin

_MAX_BIN_COUNT, _MIN_MEAN_BIN_SIZE = 10, 15


def analyze_predictions(predicted: Sequence[Record], gold: Sequence[Record]) -> Analysis:
    """Analyse one `predicted` record per `gold` record. Unlabelled documents are skipped."""
    labelled = [pair for pair in zip(predicted, gold, strict=True) if pair[1].relations is not None]
    confusion = Counter[tuple[str | None, str | None]]()
    stage_counts = Counter[tuple[ErrorStage, ErrorKind]]()
    scores, is_correct = [], []
    for record, gold_record in labelled:
        false_keys = set()
        for error in find_errors(record, gold_record):
            stage_counts[error.stage, error.kind] += 1
            if error.kind is ErrorKind.FALSE_POSITIVE:
                false_keys.add(error.relation.key)
                confusion[error.confused_label, error.relation.label] += 1
            elif error.confused_label is None:
                confusion[error.relation.label, None] += 1
        for key, relation in index_predictions(record, gold_record).items():
            scores.append(relation.score)
            is_correct.append(key not in false_keys)
            if key not in false_keys:
                confusion[relation.label, relation.label] += 1
    return {
        "is_incomplete": any(record.incomplete for _, record in labelled),
        "reliability": list(_compute_reliability(np.array(scores), np.array(is_correct))),
        "confusion": [
            ConfusionCell(gold=gold_label, predicted=label, count=count)
            for (gold_label, label), count in confusion.most_common()
        ],
        "errors": {
            stage.value: {
                "false_positives": stage_counts[stage, ErrorKind.FALSE_POSITIVE],
                "false_negatives": stage_counts[stage, ErrorKind.FALSE_NEGATIVE],
            }
            for stage in ErrorStage
        },
    }


def _compute_reliability(scores: np.ndarray, is_correct: np.ndarray) -> Iterator[ReliabilityBin]:
    """Yield bins of about equal size, in ascending order of score. Equal scores share a bin."""
    if not len(scores):
        return
    bin_count = min(_MAX_BIN_COUNT, max(1, len(scores) // _MIN_MEAN_BIN_SIZE))
    edges = np.quantile(scores, np.arange(1, bin_count) / bin_count)
    bin_indices = np.searchsorted(edges, scores)
    for bin_index in np.unique(bin_indices):
        is_member = bin_indices == bin_index
        yield {
            "score": float(scores[is_member].mean()),
            "count": int(is_member.sum()),
            "correct_count": int(is_correct[is_member].sum()),
        }
