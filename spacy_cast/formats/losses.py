"""The features of a document that not every format can hold, and the count of their loss."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from enum import StrEnum

from spacy.tokens import Doc

from ..data.records import Record
from ..data.storage import load_record


class Feature(StrEnum):
    """Each value is the plural phrase that reports the loss."""

    EVIDENCE = "relations' evidence"
    SCORES = "scores"
    ORIGINS = "pseudo-labels' origins"
    PREMISES = "implied relations' premises"
    DISTANT = "relations' distant marks"
    LABEL_NAMES = "readable label names"
    REJECTED = "rejected relations"
    NEGATIVES = "known negatives"
    PAIRS = "given pairs"
    UNDIRECTED = "relations' undirected marks"
    ENTITY_IDS = "entity ids"
    SPELLINGS = "mentions' spellings in the source"
    SPACING = "texts' spacing"
    META = "documents' metadata"
    INCOMPLETE = "documents' incomplete marks"
    REVIEW_ONLY = "documents' review-only marks"
    UNLABELLED = "documents' unlabelled states"


ALL_FEATURES = frozenset(Feature)
# For a graph or table of relations, which is not expected to hold the rest of a document.
SUMMARY_FEATURES = ALL_FEATURES - {Feature.DISTANT}


def count_losses(
    docs: Iterable[Doc], holds: Collection[Feature], notes: Counter[str]
) -> Iterator[Doc]:
    """Yield `docs`, and count in `notes` each of their features that is not in `holds`."""
    lost_features = [feature for feature in Feature if feature not in holds]
    for doc in docs:
        if lost_features:
            counts = _count_features(doc, load_record(doc))
            for feature in lost_features:
                notes[f"{feature} left out: the format cannot hold them"] += counts[feature]
        yield doc


def _count_features(doc: Doc, record: Record) -> Counter[Feature]:
    occurrences = [
        (Feature.PAIRS, record.pair is not None),
        (Feature.SPACING, not doc.to_array("SPACY")[:-1].all()),
        (Feature.META, bool(record.meta)),
        (Feature.INCOMPLETE, record.incomplete),
        (Feature.REVIEW_ONLY, record.is_review_only),
        (Feature.UNLABELLED, record.relations is None),
    ]
    for relation in record.relations or ():
        occurrences += [
            (Feature.EVIDENCE, bool(relation.evidence)),
            (Feature.SCORES, relation.score != 1),
            (Feature.ORIGINS, relation.origin is not None),
            (Feature.PREMISES, relation.implied_by is not None),
            (Feature.DISTANT, relation.is_distant),
            (Feature.LABEL_NAMES, bool(relation.name)),
            (Feature.UNDIRECTED, relation.label in record.undirected),
        ]
    for entity in record.entities or ():
        occurrences.append((Feature.ENTITY_IDS, entity.id is not None))
        occurrences += [(Feature.SPELLINGS, m.name is not None) for m in entity.mentions]
    counts = Counter(feature for feature, is_present in occurrences if is_present)
    counts[Feature.REJECTED] = len(record.rejected)
    counts[Feature.NEGATIVES] = len(record.negatives)
    return counts
