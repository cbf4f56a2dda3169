"""What a comparison with round 0 supports."""

from enum import StrEnum
from typing import NamedTuple

from ..metrics.bootstrap import CONFIDENCE_LEVEL
from ..metrics.scores import BaselineComparison, Interval
from .tables import format_percent

METRIC_NAMES = {"p": "Precision", "r": "Recall", "f": "F1", "g": "√(P·R)"}
# With fewer, a percentile bootstrap excludes 0 far more often than its confidence level states.
_MIN_DIFFERING_COUNT = 10


class Outcome(StrEnum):
    BETTER = "better"
    WORSE = "worse"
    UNDECIDED = "can't tell"


class Conclusion(NamedTuple):
    """metric: The key in `METRIC_NAMES` that decides. evidence: Sentences with its figures."""

    outcome: Outcome
    metric: str
    evidence: str


def draw_conclusion(comparison: BaselineComparison) -> Conclusion:
    """Judge by the interval of the difference in F1 or, on an incomplete corpus, in √(P·R).

    Labels that are missing at random multiply both models' √(P·R) by the same factor.
    """
    metric = "g" if comparison["is_incomplete"] else "f"
    scores, differing_count = comparison["metrics"][metric], comparison["differing_count"]
    difference = scores["difference"]
    low, high = difference["low"], difference["high"]
    evidence = (
        f"{METRIC_NAMES[metric]} is {format_percent(scores['baseline']['value'])} in round 0 and "
        f"{format_percent(scores['model']['value'])} for the saved model, a difference of "
        f"{100 * difference['value']:+.2f} points"
    )
    if low is None or high is None or differing_count < _MIN_DIFFERING_COUNT:
        outcome = Outcome.UNDECIDED
        evidence += (
            f". The two score differently in {differing_count} of {comparison['document_count']:,} "
            f"documents, and a conclusion needs {_MIN_DIFFERING_COUNT}."
        )
    else:
        outcome = Outcome.BETTER if low > 0 else Outcome.WORSE if high < 0 else Outcome.UNDECIDED
        evidence += (
            f". Its {CONFIDENCE_LEVEL:.0%} interval, {format_bounds(difference, '+')}, "
            f"{'includes' if outcome is Outcome.UNDECIDED else 'excludes'} 0."
        )
    if comparison["is_incomplete"]:
        evidence += (
            " The evaluated documents lack labels too, so F1 would punish a model for finding the "
            "missing relations. Labels that are missing at random lower both models' √(P·R) by "
            "the same factor."
        )
    return Conclusion(outcome, metric, evidence)


def format_bounds(interval: Interval, sign: str = "") -> str:
    """Return the bounds of `interval` in points. `sign` is that of a format specification."""
    low, high = interval["low"], interval["high"]
    if low is None or high is None:
        return "no interval"
    return f"{100 * low:{sign}.2f} to {100 * high:{sign}.2f}"
