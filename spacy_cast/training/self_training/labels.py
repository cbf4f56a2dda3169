"""The labels of the training documents in one round."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from ...data.corpus import Supervision, get_supervision
from ...data.records import KnownNegatives, Origin, Record, RelationRecord
from ...decoding.rules import RuleSet
from ...metrics.scores import Triple
from ..results import FoldSelection


@dataclass(frozen=True)
class TrainingLabels:
    """The given labels, of which only distant ones can be removed, and the pseudo-labels so far.

    names: The labels' readable names.
    distant_scores: As in `FoldSelection`, from the last round.
    """

    given_records: Sequence[Record]
    rules: RuleSet
    names: Mapping[str, str]
    pseudo_labels: Mapping[Triple, RelationRecord] = field(default_factory=dict)
    distant_scores: Mapping[Triple, float] = field(default_factory=dict)

    def add_round(self, round_index: int, selections: Sequence[FoldSelection]) -> TrainingLabels:
        """Return the labels after the `selections` of each fold of a round."""
        pseudo_labels = dict(self.pseudo_labels)
        for fold_index, selection in enumerate(selections):
            for triple in selection.withdrawn:
                pseudo_labels.pop(triple, None)
            origin = Origin(round_index, fold_index)
            for triple, score in selection.kept.items():
                pseudo_labels[triple] = RelationRecord(
                    *triple.key, score, self.names.get(triple.label), origin=origin
                )
        scores = {triple: x for fold in selections for triple, x in fold.distant_scores.items()}
        return replace(self, pseudo_labels=pseudo_labels, distant_scores=scores)

    @cached_property
    def records(self) -> list[Record]:
        """Each document with its given labels, its pseudo-labels, and what the rules imply."""
        relations = [
            list(self._score_given_relations(index)) for index in range(len(self.given_records))
        ]
        known_negatives = [KnownNegatives(record) for record in self.given_records]
        for triple, relation in self.pseudo_labels.items():
            # A stored round can predate its corpus's known negatives.
            if triple.key not in known_negatives[triple.doc]:
                relations[triple.doc].append(relation)
        return [
            self.rules.complete_record(replace(record, relations=document_relations), self.names)
            for record, document_relations in zip(self.given_records, relations, strict=True)
        ]

    def has_evidence(self, document_index: int) -> bool:
        """Return whether to train on a document. An unlabelled one needs pseudo-labels."""
        if get_supervision(self.given_records[document_index]) is not Supervision.NONE:
            return True
        # Its reviewed relations wait for the first round too.
        return bool(self.pseudo_labels and self.records[document_index].relations)

    def count_labels(self) -> int:
        """Return the number of distinct given labels and pseudo-labels, without implied ones."""
        return sum(
            len({r.key for r in x.relations or () if not r.implied_by}) for x in self.records
        )

    def _score_given_relations(self, document_index: int) -> Iterator[RelationRecord]:
        for relation in self.given_records[document_index].relations or ():
            score = self.distant_scores.get(Triple(document_index, *relation.key))
            if score is None:
                yield relation
            elif score > 0:
                yield relation._replace(score=score)
