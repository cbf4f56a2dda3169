"""Interpreting dev scores, which depends on whether dev has all its relations."""

import math
from collections.abc import Sequence
from typing import Protocol

from ..metrics.scores import Scores


class SelectionCriterion(Protocol):
    def compute_score(self, scores: Scores) -> float:
        """Return the selection score, by which a checkpoint is chosen."""

    def select_best[S: Scores](self, candidates: Sequence[S]) -> S:
        """Return the best of `candidates`, which are in the order of training."""

    def describe_best(self, data_name: str) -> str:
        """Return a predicate that states what `select_best` chooses, by scores on `data_name`."""

    def get_precision(self, label: str, scores: Scores) -> float:
        """Return the precision of `label` for the resampler."""


class CompleteDevCriterion:
    """As in the paper: F1 and precision as measured."""

    def compute_score(self, scores: Scores) -> float:
        return scores["rel_f"]

    def select_best[S: Scores](self, candidates: Sequence[S]) -> S:
        return max(candidates, key=self.compute_score)

    def describe_best(self, data_name: str) -> str:
        return f"has the highest F1 on {data_name}"

    def get_precision(self, label: str, scores: Scores) -> float:
        return scores["rel_per_type"][label]["p"]


class IncompleteDevCriterion:
    """Missing labels scale the measured precision by an unknown factor, and leave the recall."""

    def compute_score(self, scores: Scores) -> float:
        """Return √(P · R), whose maximum does not depend on that factor, unlike F1's."""
        return math.sqrt(scores["rel_p"] * scores["rel_r"])

    def select_best[S: Scores](self, candidates: Sequence[S]) -> S:
        """Return the last candidate within one standard error of the best.

        Such a dev set cannot show the gain of a later round, but it does show a loss.
        """
        best_score = max(map(self.compute_score, candidates))
        support = sum(label["support"] for label in candidates[0]["rel_per_type"].values())
        standard_error = math.sqrt(best_score * (1 - best_score) / support)
        return [x for x in candidates if self.compute_score(x) >= best_score - standard_error][-1]

    def describe_best(self, data_name: str) -> str:
        return (
            f"is the last whose √(P · R) on {data_name} is within one standard error of the "
            "highest; incomplete labels show a loss, but can hide a gain"
        )

    def get_precision(self, label: str, scores: Scores) -> float:
        """Return the precision of `label` relative to the overall one, which cancels the factor."""
        precision = scores["rel_per_type"][label]["p"]
        return min(1.0, precision / scores["rel_p"]) if precision else 0.0
