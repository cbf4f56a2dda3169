"""Fitting the decoder on held-out margins, with predictions that ignore their own labels."""

from collections.abc import Sequence
from dataclasses import replace

from ..data.records import Record
from ..decoding.decoder import Decoder
from ..decoding.predictions import Predictions
from ..decoding.rule_mining import mine_rules
from ..decoding.step import FittingData, RelationsByDocument
from ..features.table import PairTable
from ..metrics.scores import Triple
from ..models.targets import Targets
from .results import ScoredTriples
from .settings import CastSettings

_CANDIDATES_PER_RELATION, _MIN_CANDIDATE_COUNT = 4, 1000


def cross_fit_decoder(
    decoder: Decoder,
    margins: Predictions,
    table: PairTable,
    gold: FittingData,
    settings: CastSettings,
) -> tuple[Decoder, ScoredTriples]:
    """Return the unfitted `decoder` fitted on all documents, and the cross-fitted predictions.

    The even and the odd documents of `table` are each decoded with what the others have fitted.
    """
    records, labels = gold.records, decoder.schema.labels
    rules = [mine_rules(records[x::2] if settings.rules else (), labels) for x in (0, 1)]
    halves = [margins.select(table.document_indices[margins.rows] % 2 == x) for x in (0, 1)]
    fitted = decoder.fit(margins, table, gold) if settings.calibrate else decoder
    if settings.calibrate and gold.is_complete:
        decoders = [
            decoder.replace_step(rules[x]).fit(
                halves[x], table, replace(gold, relation_count=count_relations(records[x::2]))
            )
            for x in (0, 1)
        ]
    else:  # Incomplete labels share one line, and there are too few verdicts to halve them.
        decoders = [fitted.replace_step(half_rules) for half_rules in rules]
    relations = [decoders[1 - parity].decode(halves[parity], table) for parity in (0, 1)]
    return fitted, convert_to_triples([relations[i % 2][i] for i in range(len(records))])


def build_fitting_data(
    table: PairTable,
    records: Sequence[Record],
    labels: Sequence[str],
    *,
    is_complete: bool,
    use_context: bool,
    missing_fraction: float | None = None,
) -> FittingData:
    """Return the given labels of `records`, and apart from them the reviewers' verdicts.

    is_complete, use_context, missing_fraction: As in `FittingData`.
    """
    annotated, reviewed = [], []
    for record in records:
        accepted = [] if is_complete else [x for x in record.given if x.is_reviewed]
        annotated.append(replace(record, relations=[x for x in record.given if x not in accepted]))
        rejected = [x for x in record.rejected if x.is_reviewed]
        reviewed.append(replace(record, relations=accepted, rejected=rejected, negatives=()))
    return FittingData(
        records=records,
        targets=Targets(table, labels, annotated),
        verdicts=Targets(table, labels, reviewed),
        relation_count=count_relations(annotated),
        is_complete=is_complete,
        use_context=use_context and is_complete,
        missing_fraction=None if is_complete else missing_fraction,
    )


def count_relations(records: Sequence[Record]) -> int:
    return sum(len({relation.key for relation in record.given}) for record in records)


def count_candidates(relation_count: int) -> int:
    """Return the number of top margins to fit a decoder on."""
    return max(_CANDIDATES_PER_RELATION * relation_count, _MIN_CANDIDATE_COUNT)


def convert_to_triples(relations: RelationsByDocument) -> ScoredTriples:
    return {
        Triple(index, *relation.key): relation.score
        for index, document_relations in enumerate(relations)
        for relation in document_relations
    }
