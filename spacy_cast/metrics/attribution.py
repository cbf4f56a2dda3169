"""The false positives and false negatives of a document, each with its likely pipeline stage."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from enum import StrEnum
from itertools import product
from typing import NamedTuple

from ..data.direction import canonicalize_record, expand_directions
from ..data.records import UNTYPED, Record, RelationKey, RelationRecord
from .matching import align_relations, has_same_entities


class ErrorKind(StrEnum):
    FALSE_POSITIVE = "false positive"
    FALSE_NEGATIVE = "false negative"


class ErrorStage(StrEnum):
    """Mention detection, coreference and relation classification. The values are stored."""

    MENTION = "mention"
    CLUSTER = "cluster"
    RELATION = "relation"


class RelationError(NamedTuple):
    """relation: From the predicted record if it is a false positive, otherwise from the gold one.

    stage: The first stage whose output explains the error.
    cause: What that stage did, in words.
    confused_label: That of the error of the other kind on the same pair, if there is one.
    """

    kind: ErrorKind
    relation: RelationRecord
    stage: ErrorStage
    cause: str
    confused_label: str | None


def index_predictions(predicted: Record, gold: Record) -> dict[RelationKey, RelationRecord]:
    """Return the distinct `predicted` relations, in the directions of `align_relations`."""
    if has_same_entities(predicted, gold):
        predicted = replace(predicted, pair=gold.pair)
    relations = canonicalize_record(predicted, gold.undirected).relations
    return {relation.key: relation for relation in relations or ()}


def find_errors(predicted: Record, gold: Record) -> list[RelationError]:
    """Return the errors that `RelationEvaluator` counts. An unlabelled `gold` record has none.

    gold: Its undirected relations must be canonical.
    """
    if gold.relations is None:
        return []
    predictions = index_predictions(predicted, gold)
    gold_relations = {relation.key: relation for relation in gold.relations}
    aligned = {triple.key for triple in align_relations(0, predicted, gold)}
    # `align_relations` gives an unmatched prediction the indices -1 - index.
    unmatched = sorted(
        (-1 - head, label, -1 - tail) if head < 0 else (head, label, tail)
        for head, label, tail in aligned - gold_relations.keys()
    )
    missed = sorted(gold_relations.keys() - aligned)
    to_gold, to_predicted = _EntityAlignment(predicted, gold), _EntityAlignment(gold, predicted)
    gold_labels, predicted_labels = _pair_errors(unmatched, missed, to_gold)
    return [
        *(
            _explain_false_positive(predictions[key], to_gold, gold_labels.get(key))
            for key in unmatched
        ),
        *(
            _explain_false_negative(gold_relations[key], to_predicted, predicted_labels.get(key))
            for key in missed
        ),
    ]


class _EntityAlignment:
    """Maps the entities of `source` to those of `target` with which they share a mention."""

    def __init__(self, source: Record, target: Record):
        self._source = source
        self._entities, self._targets = source.entities or (), target.entities or ()
        target_relations = expand_directions(target.relations or (), target.undirected)
        self._target_keys = {relation.key for relation in target_relations}
        self._source_offsets = {x for entity in self._entities for x in entity.offsets}
        self._indices_by_offsets = defaultdict(list)
        for index, entity in enumerate(self._targets):
            for offsets in entity.offsets:
                self._indices_by_offsets[offsets].append(index)

    def find_targets(self, entity_index: int) -> list[int]:
        """Return the indices of the overlapping entities, or only that of an identical one."""
        offsets = self._entities[entity_index].offsets
        indices = sorted({i for x in offsets for i in self._indices_by_offsets.get(x, ())})
        identical = [index for index in indices if self._targets[index].offsets == offsets]
        # A corpus can annotate two entities with the same mentions.
        return [entity_index] if entity_index in identical else identical[:1] or indices

    def project_key(self, key: RelationKey) -> Iterator[RelationKey]:
        head, label, tail = key
        return product(self.find_targets(head), [label], self.find_targets(tail))

    def has_relation(self, key: RelationKey) -> bool:
        return not self._target_keys.isdisjoint(self.project_key(key))

    def find_unmatched_mention(self, relation: RelationRecord) -> str | None:
        """Return the text of one of the two closest mentions, if `target` lacks it."""
        mentions = self._source.get_closest_mentions(relation)
        unmatched = (x for x in mentions if (x.start, x.end) not in self._indices_by_offsets)
        return next((mention.text for mention in unmatched), None)

    def find_mistyped_argument(self, relation: RelationRecord) -> str | None:
        """Return the text of an argument whose type no corresponding entity has."""
        for index in (relation.head, relation.tail):
            entity = self._entities[index]
            labels = {self._targets[i].label for i in self.find_targets(index)}
            if entity.label not in labels and {entity.label, *labels}.isdisjoint(("", UNTYPED)):
                return entity.text
        return None

    def find_divided_argument(self, relation: RelationRecord) -> str | None:
        """Return the text of an argument whose mentions are in several entities of `target`."""
        indices = (i for i in (relation.head, relation.tail) if len(self.find_targets(i)) > 1)
        return next((self._entities[index].text for index in indices), None)

    def find_joined_argument(self, relation: RelationRecord) -> str | None:
        """Return the text of an argument that `target` clusters with another entity's mention."""
        for index in (relation.head, relation.tail):
            entity = self._entities[index]
            for target_index in self.find_targets(index):
                if (self._targets[target_index].offsets - entity.offsets) & self._source_offsets:
                    return entity.text
        return None


def _pair_errors(
    unmatched: list[RelationKey], missed: list[RelationKey], to_gold: _EntityAlignment
) -> tuple[dict[RelationKey, str], dict[RelationKey, str]]:
    """Pair errors of both kinds one to one. Return each side's keys with the other's labels."""
    missed_by_pair = defaultdict(list)
    for head, label, tail in missed:
        missed_by_pair[head, tail].append(label)
    gold_labels, predicted_labels = {}, {}
    for key in unmatched:
        for head, label, tail in to_gold.project_key(key):
            if others := [other for other in missed_by_pair[head, tail] if other != label]:
                missed_by_pair[head, tail].remove(others[0])
                gold_labels[key], predicted_labels[head, others[0], tail] = others[0], label
                break
    return gold_labels, predicted_labels


def _explain_false_positive(
    relation: RelationRecord, to_gold: _EntityAlignment, gold_label: str | None
) -> RelationError:
    stage, cause = ErrorStage.RELATION, "the relation is not annotated"
    if text := to_gold.find_unmatched_mention(relation):
        stage, cause = ErrorStage.MENTION, f'"{text}" is not an annotated mention'
    elif text := to_gold.find_divided_argument(relation):
        stage, cause = ErrorStage.CLUSTER, f'"{text}" merges several annotated entities'
    elif to_gold.has_relation(relation.key):
        stage, cause = ErrorStage.CLUSTER, "a split entity repeats a correct prediction"
    elif text := to_gold.find_mistyped_argument(relation):
        stage, cause = ErrorStage.MENTION, f'"{text}" has the wrong entity type'
    elif gold_label:
        cause = f"the pair is annotated as {gold_label}"
    elif to_gold.has_relation((relation.tail, relation.label, relation.head)):
        cause = "the opposite direction is annotated"
    return RelationError(ErrorKind.FALSE_POSITIVE, relation, stage, cause, gold_label)


def _explain_false_negative(
    relation: RelationRecord, to_predicted: _EntityAlignment, predicted_label: str | None
) -> RelationError:
    stage, cause = ErrorStage.RELATION, "the relation was not predicted"
    if text := to_predicted.find_unmatched_mention(relation):
        stage, cause = ErrorStage.MENTION, f'"{text}" was not detected with these offsets'
    elif text := to_predicted.find_joined_argument(relation):
        stage, cause = ErrorStage.CLUSTER, f'"{text}" was merged with another entity'
    elif text := to_predicted.find_divided_argument(relation):
        stage, cause = ErrorStage.CLUSTER, f'"{text}" was split into several entities'
    elif text := to_predicted.find_mistyped_argument(relation):
        stage, cause = ErrorStage.MENTION, f'"{text}" was detected with the wrong entity type'
    elif predicted_label:
        cause = f"the pair was predicted as {predicted_label}"
    elif to_predicted.has_relation((relation.tail, relation.label, relation.head)):
        cause = "the opposite direction was predicted"
    return RelationError(ErrorKind.FALSE_NEGATIVE, relation, stage, cause, predicted_label)
