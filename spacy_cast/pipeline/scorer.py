"""The scorer behind `nlp.evaluate`, `spacy train` and `spacy evaluate`."""

from collections.abc import Callable, Collection, Iterable
from typing import Any

from spacy.training import Example
from spacy.util import registry

from ..data.direction import canonicalize_record
from ..data.storage import load_record
from ..metrics.evaluator import RelationEvaluator


@registry.scorers("spacy_cast.RelationScorer.v1")
def build_relation_scorer() -> Callable[..., dict[str, Any]]:
    return score_relations


def score_relations(
    examples: Iterable[Example],
    *,
    frequent: Collection[str] | None = None,
    undirected: Collection[str] = (),
    **kwargs: Any,
) -> dict[str, Any]:
    """Return the relation scores of `examples`, each None if there is no gold relation.

    frequent: The labels of Freq F1.
    undirected: The labels whose two directions count as one fact.
    """
    examples = list(examples)
    gold = [canonicalize_record(load_record(x.reference), undirected) for x in examples]
    evaluator = RelationEvaluator(gold, frequent=frequent)
    scores = evaluator.score_records([load_record(x.predicted) for x in examples])
    return dict(scores) if evaluator.triples else dict.fromkeys(scores)
