"""The interface to a table's vectors, and its implementation that runs the encoder."""

from collections.abc import Set
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from ..encoder.encoder import Encoder
from ..encoder.transformer import TransformerEncoder
from ..encoder.windows import merge_windows
from ..util.arrays import compute_offsets, get_block_rows
from ..util.tensors import select_rows
from .contexts import merge_attention, pool_contexts
from .inputs import Feature, concatenate_mentions
from .pooling import build_attention_queries, pool_entities
from .table import PairTable


class DocumentVectors(Protocol):
    def get_vectors(self, feature: Feature, rows: np.ndarray) -> Tensor:
        """Return (len(rows), width) for ascending `rows`, numbered by `table.vector_offsets`."""


class VectorSource(Protocol):
    """Provides the vectors of `features` for the documents of `table`."""

    @property
    def table(self) -> PairTable: ...

    @property
    def features(self) -> Set[Feature]: ...

    @property
    def device(self) -> torch.device: ...

    def load_documents(self, document_indices: np.ndarray) -> DocumentVectors:
        """Make the vectors of the ascending `document_indices` available."""


@dataclass(frozen=True)
class EncoderVectors:
    """A `VectorSource` that runs `encoder` on each request."""

    table: PairTable
    features: Set[Feature]
    encoder: Encoder

    @property
    def device(self) -> torch.device:
        return self.encoder.device

    def load_documents(self, document_indices: np.ndarray) -> DocumentVectors:
        return _EncodedDocuments(self, document_indices)


class _EncodedDocuments:
    """Holds token vectors and attention, and pools only the requested rows."""

    def __init__(self, source: EncoderVectors, document_indices: np.ndarray):
        encoder = source.encoder
        documents = [source.table.documents[index] for index in document_indices]
        # Frozen vectors are cached in float16. A pair model gets the same values without a cache.
        self._dtype = torch.float16 if encoder.settings.frozen else torch.float32
        self._table_rows = {
            feature: get_block_rows(offsets, document_indices)
            for feature, offsets in source.table.vector_offsets.items()
        }
        self._mentions = concatenate_mentions(documents)
        entity_offsets = compute_offsets([len(document.entity_types) for document in documents])
        self._unordered_pairs = np.concatenate(
            [document.unordered_pairs + entity_offsets[i] for i, document in enumerate(documents)]
        )
        token_ids = [document.token_ids for document in documents]
        if Feature.CONTEXTS in source.features:
            assert isinstance(encoder, TransformerEncoder)
            ranges = encoder.get_window_ranges(list(map(len, token_ids)))
            entities, queries = zip(*build_attention_queries(*self._mentions, ranges), strict=True)
            windows = encoder.encode_windows(np.concatenate(token_ids), ranges, queries)
            self._token_vectors, token_rows = merge_windows(windows)
            self._attention = merge_attention(windows, entities, token_rows)
        else:
            self._token_vectors = encoder.encode_documents(token_ids)

    def get_vectors(self, feature: Feature, rows: np.ndarray) -> Tensor:
        rows = np.searchsorted(self._table_rows[feature], rows)
        with torch.autocast(self._token_vectors.device.type, enabled=False):
            if feature is Feature.CONTEXTS:
                pairs = self._unordered_pairs[rows]
                vectors = pool_contexts(self._token_vectors, self._attention, pairs)
            elif feature is Feature.ENTITIES:
                vectors = select_rows(self._entity_vectors, rows)
            else:
                vectors = select_rows(self._token_vectors, rows)
        return vectors.to(self._dtype)

    @cached_property
    def _entity_vectors(self) -> Tensor:
        return pool_entities(self._token_vectors, *self._mentions)
