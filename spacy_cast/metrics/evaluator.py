"""Scoring predicted records against gold records."""

from collections.abc import Collection, Iterator, Sequence, Set
from itertools import product

from ..data.corpus import get_frequent_labels
from ..data.direction import canonicalize_key, canonicalize_record, expand_directions
from ..data.records import Record, RelationRecord
from .matching import align_relations, get_triples, has_same_entities
from .scores import Scores, Triple, score_triples


class RelationEvaluator:
    """Scores predictions for a fixed list of documents.

    gold: The true record of each document. A fact with one of its undirected labels counts once.
    train: The training records. Ign F1 is None without them.
    frequent: The labels of Freq F1. The default is the frequent labels of `train`.
    """

    def __init__(
        self,
        gold: Sequence[Record],
        train: Sequence[Record] | None = None,
        frequent: Collection[str] | None = None,
    ):
        self.gold = gold = [canonicalize_record(record, record.undirected) for record in gold]
        self.triples = {t for index, record in enumerate(gold) for t in get_triples(index, record)}
        self.frequent = frequent or (get_frequent_labels(train) if train else None)
        self.seen = None
        if train is not None:
            facts = {f for record in train for r in record.given for f in _get_facts(record, r)}
            self.seen = {
                Triple(index, *relation.key)
                for index, record in enumerate(gold)
                for relation in record.relations or ()
                for directed in expand_directions([relation], record.undirected)
                if not facts.isdisjoint(_get_facts(record, directed))
            }

    def score_triples(self, predicted: Set[Triple]) -> Scores:
        """Score `predicted` triples whose arguments are indices of the gold entities."""
        predicted = set(map(self._canonicalize_triple, predicted))
        return score_triples(predicted, self.triples, seen=self.seen, frequent=self.frequent)

    def score_records(self, predicted: Sequence[Record]) -> Scores:
        """Score one `predicted` record per gold document. Unlabelled documents are skipped."""
        labelled = [
            (index, record, gold)
            for index, (record, gold) in enumerate(zip(predicted, self.gold, strict=True))
            if gold.relations is not None
        ]
        scores = self.score_triples({t for item in labelled for t in align_relations(*item)})
        scores["rel_gold_entities"] = all(has_same_entities(p, gold) for _, p, gold in labelled)
        return scores

    def _canonicalize_triple(self, triple: Triple) -> Triple:
        gold = self.gold[triple.doc]
        if triple.label not in gold.undirected:
            return triple
        return Triple(triple.doc, *canonicalize_key(triple.key, gold.undirected, gold.pair))


def _get_facts(record: Record, relation: RelationRecord) -> Iterator[tuple[str, str, str]]:
    entities = record.entities or ()
    return product(entities[relation.head].names, [relation.label], entities[relation.tail].names)
