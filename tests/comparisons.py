"""Comparisons of two models whose counts in each document are given."""

from spacy_cast.data.records import Record, RelationRecord
from spacy_cast.metrics.bootstrap import compare_predictions
from spacy_cast.metrics.scores import Triple

GOLD_COUNT = 10  # In each document.


def compare_counts(baseline, model, *, is_incomplete=False):
    """baseline, model: The numbers of correct and of all predictions in each document."""

    def create_triples(counts):
        return {
            Triple(index, 0, "a" if tail < correct_count else "b", tail)
            for index, (correct_count, predicted_count) in enumerate(counts)
            for tail in range(predicted_count)
        }

    relations = [RelationRecord(0, "a", tail) for tail in range(GOLD_COUNT)]
    gold = [Record(relations=relations, incomplete=is_incomplete)] * len(baseline)
    return compare_predictions(create_triples(baseline), create_triples(model), gold)
