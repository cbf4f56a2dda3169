"""Finding rules in labelled documents."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable

from ..data.direction import expand_directions
from ..data.records import Record
from .rules import Rule, RuleSet

_MIN_DOCUMENT_COUNT, _MIN_CONFIDENCE = 3, 0.8
_Z_SCORE = 1.28  # One-sided, for 90%.


def mine_rules(records: Iterable[Record], premise_labels: Collection[str]) -> RuleSet:
    """Return the rules from `premise_labels` that nearly always hold in `records`.

    The cases in one document are correlated, so the confidence bound counts documents.
    """
    case_counts, document_counts = Counter[str](), Counter[str]()
    rule_counts = Counter[tuple[str, str, bool]]()
    names = {}
    for record in records:
        labels_by_pair = defaultdict(set)
        for relation in expand_directions(record.given, record.undirected):
            labels_by_pair[relation.head, relation.tail].add(relation.label)
            names[relation.label] = relation.name or relation.label
        document_counts.update(set().union(*labels_by_pair.values()))
        for (head, tail), labels in labels_by_pair.items():
            # With an undirected label, a reverse rule would repeat the rule on the same pair.
            reverse_labels = labels_by_pair.get((tail, head), set()) - record.undirected
            case_counts.update(labels)
            rule_counts.update((a, b, False) for a in labels for b in labels - {a})
            rule_counts.update(
                (a, b, True) for a in labels - record.undirected for b in reverse_labels
            )
    rules = []
    for (premise, label, reverse), count in sorted(rule_counts.items()):
        fraction, document_count = count / case_counts[premise], document_counts[premise]
        if (
            premise in premise_labels
            and document_count >= _MIN_DOCUMENT_COUNT
            and fraction >= _MIN_CONFIDENCE
            and _compute_wilson_lower_bound(fraction, document_count) >= 0.5
        ):
            conclusion = f"Y {names[label]} X" if reverse else f"X {names[label]} Y"
            rule = Rule(
                premise=premise,
                label=label,
                reverse=reverse,
                confidence=round(count / (case_counts[premise] + 1), 3),
                reads=f"X {names[premise]} Y implies {conclusion}",
            )
            rules.append(rule)
    return RuleSet(rules)


def _compute_wilson_lower_bound(fraction: float, sample_size: int) -> float:
    correction = _Z_SCORE / (2 * sample_size)
    radius = _Z_SCORE * math.sqrt(fraction * (1 - fraction) / sample_size + correction**2)
    return (fraction + _Z_SCORE * correction - radius) / (1 + _Z_SCORE**2 / sample_size)
