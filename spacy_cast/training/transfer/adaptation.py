"""Adapting a trained component to the labels and entity types of a new corpus."""

import logging
from collections.abc import Mapping, Sequence, Set
from dataclasses import replace
from typing import Any

from spacy.language import Language
from torch import nn

from ...data.annotations import get_mention_spans
from ...data.corpus import Corpus
from ...data.schema import LabelSchema
from ...encoder.encoder import freeze_encoder
from ...entities.detection import SpanDetector
from ...errors import format_truncated_list
from ...features.cache import CachedVectors
from ...features.inputs import UNKNOWN_TYPE, Feature
from ...features.table import PairTable
from ...features.token_vectors import TOKENS_ONLY, open_vector_source
from ...features.vectors import EncoderVectors, VectorSource
from ...models.base import get_required_features
from ...models.ensemble import get_first_member, load_pair_model
from ...models.weights import export_weights, import_weights
from ...pipeline.component import RelationExtractor, find_component
from ...pipeline.model import get_detector_shim, get_pair_model_shim, replace_shim
from ...pipeline.upstream import build_pipeline_encoder
from ..callbacks import Callbacks
from .matching import match_entity_types, match_labels, rename_entity_types
from .reindexing import reindex_weights

logger = logging.getLogger(__name__)


def adapt_component(
    nlp: Language, schema: LabelSchema, corpus: Corpus, callbacks: Callbacks
) -> None:
    """Give the trained relation component of `nlp` exactly the labels and types of `schema`.

    A shared one keeps its weights and its order. A new one starts from the weights of the previous
    one that best predicts it in `corpus`. Of an ensemble, the first member is kept.
    """
    component = find_component(nlp)
    previous, shim = component.schema, get_pair_model_shim(component.model)
    assert shim.shape is not None
    weights = get_first_member(export_weights(shim.pair_model))
    shim.set_pair_model(load_pair_model(shim.builder, shim.shape, weights), shim.shape)
    schema = replace(
        schema,
        labels=_order_shared_first(schema.labels, previous.labels),
        entity_types=_order_shared_first(schema.entity_types, previous.entity_types),
    ).add_names({key: name for key, name in previous.names.items() if key in schema.labels})
    types, labels = _match_schema(nlp, schema, corpus, callbacks)
    _log_changes("labels", previous.labels, schema.labels, labels, previous.names)
    _log_changes("entity types", previous.entity_types, schema.entity_types, types, {})
    type_indices = _find_indices(schema.entity_types, types, previous.entity_types)
    _reindex_pair_model(
        component, _find_indices(schema.labels, labels, previous.labels), type_indices
    )
    _reindex_detector(component, type_indices)
    component.decoder = replace(component.decoder, schema=schema)


def select_grouping(component: RelationExtractor, source_grouping: Any, dev: Corpus) -> Any:
    """Return `source_grouping` if it has more of dev's clusters right than the component's own."""

    def count_errors(grouping: Any) -> int:
        finder, error_count = replace(component.entity_finder, grouping=grouping), 0
        for doc, record in zip(dev.docs, dev.records, strict=True):
            grouped = finder.group_mentions(doc, record, get_mention_spans(doc, record))
            predicted, gold = ({e.offsets for e in x.entities or ()} for x in (grouped, record))
            error_count += len(predicted ^ gold)
        return error_count

    if count_errors(source_grouping) >= count_errors(component.grouping):
        return component.grouping
    logger.info("The source's coreference is kept: on dev it is better than one learned anew.")
    return source_grouping


def _match_schema(
    nlp: Language, schema: LabelSchema, corpus: Corpus, callbacks: Callbacks
) -> tuple[dict[str, str], dict[str, str]]:
    """Return the component's type for each type of `schema`, and its label for each label."""
    component, encoder = find_component(nlp), freeze_encoder(build_pipeline_encoder(nlp))

    def open_cache(table: PairTable, features: Set[Feature] = TOKENS_ONLY) -> VectorSource:
        source = EncoderVectors(table, features, encoder)
        cached = CachedVectors(source, encoder.compute_fingerprint())
        with callbacks.open_progress_bar("Encoding a sample", len(table.documents), "docs") as bar:
            cached.fill_cache(bar.update)
        return cached

    def open_source(table: PairTable) -> VectorSource:
        required = get_required_features(component.pair_model)
        return open_vector_source(table, required, lambda features: open_cache(table, features))

    mapped = {name: component.feature_extractor.map_type(name) for name in schema.entity_types}
    types = {name: x for name, x in mapped.items() if x in component.schema.entity_types}
    new_types = [name for name in schema.entity_types if name not in types]
    types |= match_entity_types(component, corpus, new_types, open_cache)
    labels = {label: label for label in schema.labels if label in component.labels}
    new_labels = [label for label in schema.labels if label not in labels]
    labels |= match_labels(component, rename_entity_types(corpus, types), new_labels, open_source)
    return types, labels


def _reindex_pair_model(
    component: RelationExtractor,
    label_indices: Sequence[int | None],
    type_indices: Sequence[int | None],
) -> None:
    """An entity type without a source index starts from the unknown type."""
    shim = get_pair_model_shim(component.model)
    assert shim.shape is not None
    shape = shim.shape._replace(n_labels=len(label_indices))
    weights = reindex_weights(
        export_weights(shim.pair_model),
        lambda count: shim.builder(shape._replace(n_labels=count)),
        label_indices,
    )
    weights = reindex_weights(
        weights,
        lambda count: shim.builder(shape._replace(n_types=count)),
        [UNKNOWN_TYPE, *(UNKNOWN_TYPE if index is None else index + 1 for index in type_indices)],
    )
    resized = shape._replace(n_types=1 + len(type_indices))
    shim.set_pair_model(load_pair_model(shim.builder, resized, weights), resized)


def _reindex_detector(component: RelationExtractor, type_indices: Sequence[int | None]) -> None:
    shim, shape = get_detector_shim(component.model), get_pair_model_shim(component.model).shape
    if shim is None or shape is None:
        return

    def build_detector(type_count: int) -> nn.Module:
        return SpanDetector(shim.settings, shape.width, type_count)

    resized = shim.copy_with_shape(shape.width, len(type_indices), keep_weights=False)
    if shim.shape:
        weights = reindex_weights(export_weights(shim.detector), build_detector, type_indices)
        import_weights(resized.detector, weights)
    else:
        logger.info("The source's model has no mention detector, so a new one is trained.")
    replace_shim(component.model, shim, resized)


def _order_shared_first(names: Sequence[str], previous: Sequence[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys([*(name for name in previous if name in names), *names]))


def _find_indices(
    names: Sequence[str], matches: Mapping[str, str], previous: Sequence[str]
) -> list[int | None]:
    return [previous.index(matches[name]) if name in matches else None for name in names]


def _log_changes(
    kind: str,
    previous: Sequence[str],
    current: Sequence[str],
    matches: Mapping[str, str],
    readable_names: Mapping[str, str],
) -> None:
    added = [
        f"{name} (from {readable_names.get(matches[name], matches[name])})"
        if name in matches
        else name
        for name in current
        if name not in previous
    ]
    if added:
        logger.info("New %s: %s.", kind, format_truncated_list(added))
    if removed := [name for name in previous if name not in current]:
        logger.warning(
            "The training corpus lacks %d of the source's %d %s, so they are removed and will not "
            "be predicted: %s.",
            len(removed),
            len(previous),
            kind,
            format_truncated_list(removed),
        )
