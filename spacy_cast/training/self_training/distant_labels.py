"""Scoring the distant labels that a held-out prediction does not confirm."""

from collections.abc import Container, Iterable, Iterator, Sequence

from ...data.records import Record
from ...metrics.scores import Triple
from ..results import ScoredTriples
from .pseudo_labels import shrink_rate

_ASSUMED_PRECISION = 0.75  # Of distant labels, where no other labels show the model's recall.
_MIN_SCORE = 0.2  # A distant label with a lower score is removed.
_MIN_REFERENCE_COUNT = 20


def score_distant_labels(
    records: Sequence[Record], predictions: Container[Triple], dev_hits: Sequence[bool] = ()
) -> ScoredTriples:
    """Return P(true) of each distant label in `records` that is not predicted; 0 to remove it.

    A model predicts a true label with its recall R, and hardly any false one. If it predicts the
    fraction D of a label's distant relations, their precision is D / R.

    predictions: Out of fold, for all of `records`.
    dev_hits: Whether each of dev's relations that is not distant was predicted.
    """
    hits: dict[str, list[bool]] = {}
    for triple in list_given_triples(records, is_distant=True):
        hits.setdefault(triple.label, []).append(triple in predictions)
    if not hits:
        return {}
    reference = [x in predictions for x in list_given_triples(records, is_distant=False)]
    reference += dev_hits
    overall_rate = _compute_rate(hit for values in hits.values() for hit in values)
    precision = _ASSUMED_PRECISION
    if len(reference) >= _MIN_REFERENCE_COUNT:
        precision = min(overall_rate / _compute_rate(reference), 1.0)
    scores = {}
    for label, values in hits.items():
        rate = shrink_rate(sum(values), len(values), overall_rate)
        # Rare labels have a lower recall too, so the precision is shared by all labels.
        recall = min(rate / precision, (1 + rate) / 2)
        score = rate / recall * (1 - recall) / (1 - rate)
        scores[label] = score if score >= _MIN_SCORE else 0.0
    return {
        triple: scores[triple.label]
        for triple in list_given_triples(records, is_distant=True)
        if triple not in predictions
    }


def list_given_triples(records: Iterable[Record], *, is_distant: bool) -> Iterator[Triple]:
    """Reviewed relations are left out: a model suggested them, so they overstate its recall."""
    for index, record in enumerate(records):
        for relation in record.given:
            if relation.is_distant == is_distant and not relation.is_reviewed:
                yield Triple(index, *relation.key)


def _compute_rate(hits: Iterable[bool]) -> float:
    """Return the fraction of true values by Laplace's rule, which is never 0 or 1."""
    values = list(hits)
    return (sum(values) + 1) / (len(values) + 2)
