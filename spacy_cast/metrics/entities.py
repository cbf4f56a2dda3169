"""Scores for the mentions and clusters that a pipeline finds in raw text."""

from collections.abc import Callable, Hashable, Iterable, Sequence

from ..data.direction import canonicalize_record
from ..data.records import UNTYPED, Record
from .scores import LabelScores, Scores, score_counts


def add_entity_scores(scores: Scores, predicted: Sequence[Record], gold: Sequence[Record]) -> None:
    """Add the scores of typed mentions, whole clusters and relations between exact clusters.

    Documents whose `gold` entities or relations are not annotated are skipped for that score.
    """
    pairs = [
        (canonicalize_record(record, gold_record.undirected), gold_record)
        for record, gold_record in zip(predicted, gold, strict=True)
    ]
    with_entities = [pair for pair in pairs if pair[1].entities is not None]
    with_relations = [pair for pair in pairs if pair[1].relations is not None]
    mention_scores = _score_sets(with_entities, _get_typed_mentions)
    scores["mention_p"] = mention_scores["p"]
    scores["mention_r"] = mention_scores["r"]
    scores["mention_f"] = mention_scores["f"]
    scores["entity_f"] = _score_sets(with_entities, _get_clusters)["f"]
    scores["rel_exact_f"] = _score_sets(with_relations, _get_cluster_relations)["f"]


def _score_sets(
    pairs: Iterable[tuple[Record, Record]], get_items: Callable[[Record], set[Hashable]]
) -> LabelScores:
    sets = [(get_items(predicted), get_items(gold)) for predicted, gold in pairs]
    return score_counts(
        sum(len(predicted & gold) for predicted, gold in sets),
        sum(len(predicted) for predicted, _ in sets),
        sum(len(gold) for _, gold in sets),
    )


def _get_typed_mentions(record: Record) -> set[Hashable]:
    return {
        (mention.start, mention.end, mention.label or entity.label or UNTYPED)
        for entity in record.entities or ()
        for mention in entity.mentions
    }


def _get_clusters(record: Record) -> set[Hashable]:
    return {entity.offsets for entity in record.entities or ()}


def _get_cluster_relations(record: Record) -> set[Hashable]:
    clusters = [entity.offsets for entity in record.entities or ()]
    return {
        (r.label, frozenset((clusters[r.head], clusters[r.tail])))
        if r.label in record.undirected
        else (r.label, clusters[r.head], clusters[r.tail])
        for r in record.relations or ()
    }
