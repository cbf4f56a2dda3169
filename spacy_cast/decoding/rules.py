"""Rules by which one label on a pair implies another, on that pair or on its reverse."""

import heapq
import itertools
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

from pydantic import BaseModel, Field

from ..data.direction import canonicalize_key
from ..data.records import KnownNegatives, Premise, Record, RelationRecord
from .step import DecodingContext, FittingData, RelationsByDocument, Step

_MIN_TRAINING_SCORE = 0.3
_MIN_CONFIDENCE = 0.001


class Rule(BaseModel, extra="forbid", frozen=True, validate_by_name=True, serialize_by_alias=True):
    """`premise`(a, b) implies `label`(a, b) or, with `reverse`, `label`(b, a).

    The aliases are the stored keys. `description` is for those who edit `rules.jsonl`.
    """

    premise: str = Field(alias="premise")
    label: str = Field(alias="label")
    reverse: bool = Field(default=False, alias="reverse")
    confidence: float = Field(default=1.0, gt=0, le=1, alias="confidence")
    description: str = Field(default="", alias="reads")

    @property
    def key(self) -> tuple[str, str, bool]:
        """The fields that identify a rule."""
        return self.premise, self.label, self.reverse


@dataclass(frozen=True)
class RuleSet(Step[RelationsByDocument]):
    """Appends the relations that `rules` imply. A document with a given pair gets none."""

    name = "rules"

    rules: Sequence[Rule] = ()

    def apply(
        self, relations: RelationsByDocument, context: DecodingContext
    ) -> RelationsByDocument:
        threshold, names, undirected = (
            context.threshold,
            context.schema.names,
            context.schema.undirected,
        )
        return [
            premises
            if document.is_exclusive
            else premises + self.derive_relations(premises, threshold, names, undirected=undirected)
            for document, premises in zip(context.table.documents, relations, strict=True)
        ]

    def fit(
        self, relations: RelationsByDocument, context: DecodingContext, gold: FittingData
    ) -> Self:
        """Scale the confidences down until the rules add only relations that raise F1.

        After rescoring, a prediction that violates a rule is also evidence against its premise.
        """
        if not (gold.use_context and self.rules):
            return self
        threshold, additions = context.threshold, []
        for premises, record in zip(relations, gold.records, strict=True):
            gold_keys = {relation.key for relation in record.given}
            for relation in self.derive_relations(
                premises, threshold, {}, undirected=record.undirected
            ):
                gain = 1 - threshold if relation.key in gold_keys else -threshold
                additions.append((relation.score, gain))
        additions.sort(reverse=True)
        gains = [0.0, *itertools.accumulate(gain for _, gain in additions)]
        kept_count = gains.index(max(gains))
        if kept_count == len(additions):
            return self
        factor = threshold / additions[kept_count][0]
        return type(self)(
            [
                rule.model_copy(
                    update={"confidence": max(round(rule.confidence * factor, 3), _MIN_CONFIDENCE)}
                )
                for rule in self.rules
            ]
        )

    def complete_record(self, record: Record, names: Mapping[str, str]) -> Record:
        """Return a training `record` with the implied relations that are not known negatives."""
        if not record.relations or record.pair or not self.rules:
            return record
        excluded = KnownNegatives(record)
        implied = self.derive_relations(
            record.relations, _MIN_TRAINING_SCORE, names, excluded, undirected=record.undirected
        )
        return replace(record, relations=[*record.relations, *implied])

    def derive_relations(
        self,
        relations: Sequence[RelationRecord],
        min_score: float,
        names: Mapping[str, str],
        excluded: KnownNegatives | tuple[()] = (),
        *,
        undirected: Collection[str] = (),
    ) -> list[RelationRecord]:
        """Return the new relations that follow from `relations` with a score above `min_score`.

        A score is the premise's times the rule's confidence, along the most probable derivation.

        names: The labels' readable names.
        excluded: Relations that are neither derived nor used as premises.
        undirected: Labels that are premises in both directions, and derived in the canonical one.
        """
        if not self.rules:
            return []
        known = {canonicalize_key(relation.key, undirected) for relation in relations}
        queue: list[tuple[float, int, RelationRecord]] = []
        counter = itertools.count()

        def enqueue_conclusions(premise: RelationRecord) -> None:
            pairs = [(premise.head, premise.tail)]
            if premise.label in undirected:
                pairs.append((premise.tail, premise.head))
            rules = self._rules_by_premise.get(premise.label, ())
            for rule, pair in itertools.product(rules, pairs):
                head, tail = pair[::-1] if rule.reverse else pair
                key = canonicalize_key((head, rule.label, tail), undirected)
                score = premise.score * rule.confidence
                if score > min_score and key not in known and key not in excluded:
                    conclusion = RelationRecord(
                        *key,
                        score=score,
                        name=names.get(rule.label),
                        origin=premise.origin,
                        implied_by=Premise(premise.label, reverse=key[0] != premise.head),
                    )
                    heapq.heappush(queue, (-score, next(counter), conclusion))

        for relation in relations:
            enqueue_conclusions(relation)
        derived = []
        while queue:
            *_, relation = heapq.heappop(queue)
            if relation.key not in known:
                known.add(relation.key)
                derived.append(relation)
                enqueue_conclusions(relation)
        return derived

    def to_json(self) -> list[dict[str, Any]]:
        return [rule.model_dump() for rule in self.rules]

    @classmethod
    def from_json(cls, parameters: list[dict[str, Any]]) -> Self:
        return cls([Rule.model_validate(rule) for rule in parameters])

    @cached_property
    def _rules_by_premise(self) -> dict[str, list[Rule]]:
        rules = defaultdict(list)
        for rule in self.rules:
            rules[rule.premise].append(rule)
        return dict(rules)
