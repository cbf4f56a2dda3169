"""Assembling a `PairBatch` from rows of a table and their vectors."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from ..util.arrays import compact_ranges, compute_offsets, get_block_rows
from ..util.tensors import RowRanges, copy_to_device
from .inputs import Feature, MentionPairFeatures, PairBatch, TokenFeatures, concatenate_mentions
from .mention_pairs import SEGMENT_COUNT, find_mention_pairs
from .table import MAX_BATCH_PAIRS
from .tiles import group_by_tile
from .vectors import DocumentVectors, VectorSource


def build_batch(source: VectorSource, rows: np.ndarray, *, is_sample: bool = False) -> PairBatch:
    """Return the batch for `rows` of `source.table`.

    is_sample: Whether `rows` omit some of their documents' pairs depending on the labels.
    """
    vectors = source.load_documents(np.unique(source.table.document_indices[rows]))
    return _assemble_batch(source, vectors, rows, is_sample=is_sample)


def iterate_batches(
    source: VectorSource, document_indices: np.ndarray
) -> Iterator[tuple[np.ndarray, PairBatch]]:
    """Yield rows and their batch for one group from `PairTable.group_documents`.

    A large document is encoded once, and yields one batch per tile.
    """
    rows, vectors = source.table.get_rows(document_indices), source.load_documents(document_indices)
    parts = [rows]
    if len(document_indices) == 1 and len(rows) > MAX_BATCH_PAIRS:
        parts = [rows[tile] for tile in group_by_tile(source.table.get_table_indices(rows))]
    for part in parts:
        yield part, _assemble_batch(source, vectors, part, is_sample=False)


def _assemble_batch(
    source: VectorSource, vectors: DocumentVectors, rows: np.ndarray, *, is_sample: bool
) -> PairBatch:
    table, device = source.table, source.device
    documents, arguments = table.document_indices[rows], table.get_arguments(rows)
    tokens, mention_pairs = None, None
    if Feature.MENTION_PAIRS in source.features:
        mention_pairs = _assemble_mention_pairs(source, vectors, np.unique(documents), arguments)
    if source.features & {Feature.TOKENS, Feature.TOKEN_IDS}:  # Each mention needs an entity index.
        distinct_documents = np.unique(documents)
        tokens = _assemble_tokens(source, vectors, distinct_documents)
        entity_rows = get_block_rows(table.vector_offsets[Feature.ENTITIES], distinct_documents)
    else:
        entity_rows = np.unique(arguments)
    heads, tails = np.searchsorted(entity_rows, arguments.T)
    context_rows, context_indices = np.unique(
        table.context_indices[rows] + table.vector_offsets[Feature.CONTEXTS][documents],
        return_inverse=True,
    )
    return PairBatch(
        heads=copy_to_device(heads, device),
        tails=copy_to_device(tails, device),
        types=copy_to_device(table.entity_types[entity_rows], device),
        entities=_get_required_vectors(source, vectors, Feature.ENTITIES, entity_rows),
        contexts=_get_required_vectors(source, vectors, Feature.CONTEXTS, context_rows),
        context_indices=copy_to_device(context_indices, device),
        positional_features=copy_to_device(table.positional_features[rows].astype(int), device),
        table_indices=None if is_sample else table.get_table_indices(rows),
        tokens=tokens,
        mention_pairs=mention_pairs,
    )


def _get_required_vectors(
    source: VectorSource, vectors: DocumentVectors, feature: Feature, rows: np.ndarray
) -> Tensor:
    if feature not in source.features:
        return torch.empty(0, 0, device=source.device)
    return vectors.get_vectors(feature, rows).float()


def _assemble_tokens(
    source: VectorSource, vectors: DocumentVectors, document_indices: np.ndarray
) -> TokenFeatures:
    documents = [source.table.documents[index] for index in document_indices]
    token_rows = get_block_rows(source.table.vector_offsets[Feature.TOKENS], document_indices)
    token_spans, entity_indices = concatenate_mentions(documents)
    offsets = compute_offsets([len(document.token_ids) for document in documents])
    sentences = np.concatenate([document.mention_sentence_indices for document in documents])
    token_ids = np.concatenate([document.token_ids for document in documents]).astype(np.int64)
    return TokenFeatures(
        vectors=_get_required_vectors(source, vectors, Feature.TOKENS, token_rows),
        ids=copy_to_device(token_ids.reshape(len(token_rows), -1)[:, 0], source.device),
        document_offsets=copy_to_device(offsets, source.device),
        mention_token_spans=copy_to_device(token_spans, source.device),
        mention_entity_indices=copy_to_device(entity_indices, source.device),
        mention_sentence_indices=copy_to_device(sentences, source.device),
    )


def _assemble_mention_pairs(
    source: VectorSource,
    vectors: DocumentVectors,
    document_indices: np.ndarray,
    arguments: np.ndarray,
) -> MentionPairFeatures:
    table = source.table
    entity_rows = get_block_rows(table.vector_offsets[Feature.ENTITIES], document_indices)
    documents = [table.documents[index] for index in document_indices]
    pairs = find_mention_pairs(documents, np.searchsorted(entity_rows, arguments))
    tokens, segments = compact_ranges(pairs.segments)
    token_rows = get_block_rows(table.vector_offsets[Feature.TOKENS], document_indices)[tokens]
    return MentionPairFeatures(
        vectors=vectors.get_vectors(Feature.TOKENS, token_rows).float(),
        segments=RowRanges.from_array(segments, source.device),
        segment_counts=np.bincount(pairs.segment_kinds % SEGMENT_COUNT).tolist(),
        segment_kinds=copy_to_device(pairs.segment_kinds, source.device),
        segment_indices=copy_to_device(pairs.segment_indices, source.device),
        pair_indices=copy_to_device(pairs.pair_indices, source.device),
        positions=copy_to_device(pairs.positions, source.device),
    )
