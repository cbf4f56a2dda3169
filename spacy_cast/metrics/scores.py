"""Precision, recall and F1 on sets of triples."""

from collections import Counter
from collections.abc import Collection, Iterable, Set
from typing import NamedTuple, NotRequired, TypedDict


class Triple(NamedTuple):
    """A relation in a corpus: the indices of its document, head and tail, and its label."""

    doc: int
    head: int
    label: str
    tail: int

    @property
    def key(self) -> tuple[int, str, int]:
        """The fields that identify the relation within its document."""
        return self.head, self.label, self.tail


class LabelScores(TypedDict):
    p: float
    r: float
    f: float
    support: int


class ReliabilityBin(TypedDict):
    """Predictions with similar scores. `score` is their mean."""

    score: float
    count: int
    correct_count: int


class ConfusionCell(TypedDict):
    """A label of None means that the pair has no corresponding relation on that side."""

    gold: str | None
    predicted: str | None
    count: int


class ErrorCounts(TypedDict):
    false_positives: int
    false_negatives: int


class Analysis(TypedDict):
    """is_incomplete: Whether a gold document is marked as lacking relations.

    errors: By the values of `ErrorStage`.
    """

    is_incomplete: bool
    reliability: list[ReliabilityBin]
    confusion: list[ConfusionCell]
    errors: dict[str, ErrorCounts]


class Interval(TypedDict):
    """An estimate with its confidence interval, which a single document does not have."""

    value: float
    low: float | None
    high: float | None


class MetricComparison(TypedDict):
    baseline: Interval
    model: Interval
    difference: Interval


class BaselineComparison(TypedDict):
    """Round 0 and a later model on the same documents, with gold entities.

    differing_count: The documents in which their numbers of correct or total predictions differ.
    is_incomplete: As in `Analysis`.
    metrics: By `p`, `r`, `f`, and `g` for √(P · R).
    """

    document_count: int
    differing_count: int
    is_incomplete: bool
    metrics: dict[str, MetricComparison]


class Scores(TypedDict):
    """Micro-averaged scores between 0 and 1. A score that cannot be measured is None."""

    rel_p: float
    rel_r: float
    rel_f: float
    rel_ign_f: float | None
    rel_freq_f: float | None
    rel_tail_f: float | None
    rel_per_type: dict[str, LabelScores]
    rel_gold_entities: NotRequired[bool]
    # From raw text only.
    mention_p: NotRequired[float]
    mention_r: NotRequired[float]
    mention_f: NotRequired[float]
    entity_f: NotRequired[float]
    rel_exact_f: NotRequired[float]
    # With `evaluate --analyze` only.
    analysis: NotRequired[Analysis]
    comparison: NotRequired[BaselineComparison]


def score_triples(
    predicted: Set[Triple],
    gold: Set[Triple],
    *,
    seen: Set[Triple] | None = None,
    frequent: Collection[str] | None = None,
) -> Scores:
    """Score `predicted` against `gold`.

    seen: The gold triples that the training labels also state, which Ign F1 discounts.
    frequent: The labels of Freq F1. Tail F1 covers the others.
    """
    correct = predicted & gold
    counts = [Counter(triple.label for triple in triples) for triples in (correct, predicted, gold)]

    def score_labels(labels: Iterable[str]) -> LabelScores:
        labels = list(labels)
        return score_counts(*(sum(count[label] for label in labels) for count in counts))

    def compute_subset_f1(labels: set[str]) -> float | None:
        return score_labels(labels)["f"] if labels else None

    labels = {triple.label for triple in predicted | gold}
    total = score_labels(labels)
    ign_f1 = None
    if seen is not None:
        seen_count = len(correct & seen)
        precision = _divide_or_zero(len(correct) - seen_count, len(predicted) - seen_count)
        ign_f1 = _compute_f1(precision, total["r"])
    return {
        "rel_p": total["p"],
        "rel_r": total["r"],
        "rel_f": total["f"],
        "rel_ign_f": ign_f1,
        "rel_freq_f": None if frequent is None else compute_subset_f1(labels & {*frequent}),
        "rel_tail_f": None if frequent is None else compute_subset_f1(labels - {*frequent}),
        "rel_per_type": {label: score_labels([label]) for label in sorted(labels)},
    }


def score_counts(correct_count: int, predicted_count: int, gold_count: int) -> LabelScores:
    """Return precision, recall, F1 and support. A ratio with a denominator of 0 is 0."""
    precision = _divide_or_zero(correct_count, predicted_count)
    recall = _divide_or_zero(correct_count, gold_count)
    return {"p": precision, "r": recall, "f": _compute_f1(precision, recall), "support": gold_count}


def _divide_or_zero(numerator: float, denominator: float) -> float:
    return numerator / denominator if denominator else 0.0


def _compute_f1(precision: float, recall: float) -> float:
    return _divide_or_zero(2 * precision * recall, precision + recall)
