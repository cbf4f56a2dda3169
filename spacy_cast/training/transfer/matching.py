"""Finding the label or entity type of a trained model that best predicts each new one."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace

import numpy as np

from ...data.corpus import Corpus
from ...data.records import Record
from ...entities.detection import locate_gold_spans
from ...features.table import PairTable
from ...features.vectors import VectorSource
from ...models.targets import Targets
from ...pipeline.component import RelationExtractor
from ...pipeline.model import get_detector_shim
from .logits import compute_logits

_MAX_SAMPLE_SIZE = 300  # In documents.


def match_entity_types(
    component: RelationExtractor,
    corpus: Corpus,
    new_types: Sequence[str],
    open_tokens: Callable[[PairTable], VectorSource],
) -> dict[str, str]:
    """Return the type that the detector most often finds at the mentions of each of `new_types`.

    open_tokens: Returns the token vectors of a table.
    """
    shim = get_detector_shim(component.model)
    sample = _sample_documents(corpus, new_types, lambda x: (e.label for e in x.entities or ()))
    if not (shim and shim.shape and len(sample)):
        return {}
    table = component.build_table(sample.docs, sample.records)
    detected = shim.detector.detect_spans(open_tokens(table))
    counts: dict[str, Counter[int]] = defaultdict(Counter)
    for document, record, spans in zip(table.documents, sample.records, detected, strict=True):
        for start, end, class_index in locate_gold_spans(document, record, new_types):
            overlaps = (spans.ranges[:, 0] < end) & (spans.ranges[:, 1] > start)
            counts[new_types[class_index - 1]].update(spans.type_indices[overlaps].tolist())
    source_types = component.schema.entity_types
    return {name: source_types[x.most_common(1)[0][0]] for name, x in counts.items() if x}


def match_labels(
    component: RelationExtractor,
    corpus: Corpus,
    new_labels: Sequence[str],
    open_source: Callable[[PairTable], VectorSource],
) -> dict[str, str]:
    """Return the label whose margins have the best average precision for each of `new_labels`.

    corpus: With the entity types of `component`.
    open_source: Returns the vectors that the pair model requires for a table.
    """
    sample = _sample_documents(corpus, new_labels, lambda x: (r.label for r in x.relations or ()))
    if not len(sample) or not len(table := component.build_table(sample.docs, sample.records)):
        return {}
    logits = compute_logits(component.pair_model, open_source(table), len(component.labels))
    ranks = (logits[:, :1] - logits[:, 1:]).argsort(0, kind="stable").argsort(0) + 1
    is_positive = Targets(table, new_labels, sample.records).get_scores(np.arange(len(table))) > 0
    matches = {}
    for label, mask in zip(new_labels, is_positive.T, strict=True):
        if mask.any():
            precisions = np.arange(1, mask.sum() + 1)[:, None] / np.sort(ranks[mask], 0)
            matches[label] = component.labels[precisions.mean(0).argmax()]
    return matches


def rename_entity_types(corpus: Corpus, names: dict[str, str]) -> Corpus:
    """Return `corpus` with the types in `names` replaced. The Docs are not modified."""
    records = [
        replace(x, entities=[e._replace(label=names.get(e.label, e.label)) for e in x.entities])
        if x.entities
        else x
        for x in corpus.records
    ]
    return replace(corpus, records=records)


def _sample_documents(
    corpus: Corpus, names: Collection[str], get_names: Callable[[Record], Iterable[str]]
) -> Corpus:
    """Return the first documents that have each of `names`, with an equal limit for each."""
    limit, counts = max(1, _MAX_SAMPLE_SIZE // max(len(names), 1)), Counter[str]()
    is_selected = []
    for record in corpus.records:
        present = {name for name in get_names(record) if name in names and counts[name] < limit}
        counts.update(present)
        is_selected.append(bool(present))
    return corpus.select(is_selected)
