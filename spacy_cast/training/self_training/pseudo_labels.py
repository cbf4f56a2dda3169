"""Selecting pseudo-labels from a fold model's predictions."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping
from itertools import permutations

import numpy as np

from ...data.corpus import count_labels
from ...data.direction import expand_directions
from ...data.records import KnownNegatives, Record
from ...errors import CastError
from ...metrics.evaluator import RelationEvaluator
from ...metrics.scores import Triple
from ..data import TrainingData
from ..results import FoldSelection, LabelStatistics, ScoredTriples
from .labels import TrainingLabels

type LabelPairs = set[tuple[str, str]]

_PRIOR_COUNT = 10  # The weight of the overall precision or recall in a label's, in relations.


def compute_label_statistics(
    dev_predictions: ScoredTriples, data: TrainingData, given_counts: Counter[str]
) -> dict[str, LabelStatistics]:
    """Return the statistics of each of the model's labels.

    given_counts: The number of given training relations of each label.
    """
    scores, statistics = data.evaluator.score_triples(dev_predictions.keys()), {}
    for label in data.decoder.schema.labels:
        statistics[label] = LabelStatistics(0.0, 0.0, 0, given_counts[label])
        if measured := scores["rel_per_type"].get(label):
            precision = data.criterion.get_precision(label, scores)
            statistics[label] = LabelStatistics(
                precision, measured["r"], measured["support"], given_counts[label]
            )
    return statistics


def estimate_label_statistics(
    predictions: ScoredTriples, evaluator: RelationEvaluator, labels: Iterable[str]
) -> dict[str, LabelStatistics]:
    """Return the statistics of `labels` from out-of-fold `predictions` on incomplete labels.

    Precision is the mean score, which is corrected for missing labels. Recall needs no correction.
    Both are shrunk towards their overall values.
    """
    scores, counts = evaluator.score_triples(predictions.keys()), count_labels(evaluator.gold)
    scores_by_label = defaultdict(list)
    for triple, score in predictions.items():
        scores_by_label[triple.label].append(score)
    overall_precision, statistics = sum(predictions.values()) / max(len(predictions), 1), {}
    for label in labels:
        label_scores, support = scores_by_label[label], counts[label]
        found_count = scores["rel_per_type"][label]["r"] * support if support else 0
        statistics[label] = LabelStatistics(
            precision=shrink_rate(sum(label_scores), len(label_scores), overall_precision),
            recall=shrink_rate(found_count, support, scores["rel_r"]),
            support=support,
            given=support,
        )
    return statistics


def shrink_rate(success_count: float, trial_count: int, prior_rate: float) -> float:
    return (success_count + _PRIOR_COUNT * prior_rate) / (trial_count + _PRIOR_COUNT)


def find_cooccurring_labels(records: Iterable[Record]) -> LabelPairs:
    """Return the ordered pairs of labels that some entity pair in `records` has together."""
    cooccurring: LabelPairs = set()
    for record in records:
        labels_by_pair = defaultdict(set)
        for relation in expand_directions(record.relations or (), record.undirected):
            labels_by_pair[relation.head, relation.tail].add(relation.label)
        for labels in labels_by_pair.values():
            cooccurring.update(permutations(labels, 2))
    return cooccurring


def select_pseudo_labels(
    predictions: ScoredTriples,
    labels: TrainingLabels,
    keep_probabilities: Mapping[str, float],
    *,
    rng: np.random.Generator,
    withdrawing_documents: Collection[int],
    cooccurring_labels: LabelPairs | None,
) -> FoldSelection:
    """Keep each admissible one of `predictions` with the probability of its label.

    labels: As at the start of the round.
    withdrawing_documents: Those that lose the pseudo-labels that are not among `predictions`.
    cooccurring_labels: Which labels may share a pair. None allows all.
    """
    for label, probability in keep_probabilities.items():
        if not 0 <= probability <= 1:
            raise CastError(
                f"The resampler gave the label {label!r} the probability {probability}. "
                "Return 0 to 1."
            )
    withdrawn = sorted(
        Triple(index, *relation.key)
        for index in withdrawing_documents
        for relation in labels.records[index].relations or ()
        if relation.origin and not relation.implied_by
    )
    withdrawn = [triple for triple in withdrawn if triple not in predictions]
    proposed = sorted(_find_admissible(predictions, labels, set(withdrawn), cooccurring_labels))
    draws = rng.random(len(proposed))
    return FoldSelection(
        keep_probabilities={label: float(x) for label, x in keep_probabilities.items()},
        proposed_counts=Counter(triple.label for triple in proposed),
        kept={
            t: predictions[t]
            for t, draw in zip(proposed, draws, strict=True)
            if draw < keep_probabilities[t.label]
        },
        withdrawn=withdrawn,
        distant_scores={},
    )


def _find_admissible(
    predictions: ScoredTriples,
    labels: TrainingLabels,
    withdrawn: set[Triple],
    cooccurring_labels: LabelPairs | None,
) -> list[Triple]:
    """Return the new `predictions` that contradict neither a label nor a better prediction."""
    records = {index: labels.records[index] for index in {triple.doc for triple in predictions}}
    known_negatives = {index: KnownNegatives(record) for index, record in records.items()}
    labels_by_pair = defaultdict(set)
    for index, record in records.items():
        for relation in record.relations or ():
            if Triple(index, *relation.key) not in withdrawn:
                labels_by_pair[index, relation.head, relation.tail].add(relation.label)
    admissible = []
    for triple in sorted(predictions, key=lambda x: (-predictions[x], x)):
        record, existing = records[triple.doc], labels_by_pair[triple.doc, triple.head, triple.tail]
        if triple.label in existing or triple.key in known_negatives[triple.doc]:
            continue
        if triple in labels.distant_scores:  # A removed distant label returns as such.
            continue
        if record.pair and record.relations:  # A given pair has at most one label.
            continue
        if cooccurring_labels is None or all(
            (triple.label, x) in cooccurring_labels for x in existing
        ):
            existing.add(triple.label)
            admissible.append(triple)
    return admissible
