"""Checking that a corpus can be scored against, and that a pipeline can start from raw text."""

from collections.abc import Collection

from spacy.language import Language

from ..data.corpus import Corpus, count_labels
from ..errors import CastError, format_truncated_list
from ..metrics.evaluator import RelationEvaluator
from ..pipeline.component import find_component


def build_evaluator(
    gold: Corpus,
    train: Corpus | None,
    frequent: Collection[str] | None,
    default_frequent: Collection[str] | None = None,
) -> RelationEvaluator:
    """Return an evaluator for `gold`. Raise `CastError` if it can measure nothing.

    train: For Ign F1, and the default of `frequent`.
    frequent: The labels of Freq F1.
    default_frequent: Those labels if there is neither `frequent` nor `train`.
    """
    train_records = None if train is None else train.records
    evaluator = RelationEvaluator(
        gold.records, train_records, frequent or (None if train else default_frequent)
    )
    if not evaluator.triples:
        raise CastError(
            f"{gold.name} has no relations to score against, in {len(gold)} documents. For a file "
            "without labels, use `predict`."
        )
    if frequent and count_labels(gold.records).keys().isdisjoint(frequent):
        raise CastError(
            f"--frequent names {format_truncated_list(list(frequent))}, and {gold.name} has "
            "none of them."
        )
    return evaluator


def has_mention_detector(nlp: Language) -> bool:
    """Return whether a component of `nlp` finds the mentions that its relation component reads."""
    component = find_component(nlp)
    attributes = {"doc.ents", "doc.spans"} if component.spans_key else {"doc.ents"}
    return component.has_detector or any(
        not attributes.isdisjoint(nlp.get_pipe_meta(name).assigns) for name in nlp.pipe_names
    )
