"""Vector sources for models that need no attention. They share one set of token vectors."""

from collections.abc import Callable, Set
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from thinc.api import get_torch_default_device
from torch import Tensor

from ..util.arrays import compact_ranges, get_block_rows
from ..util.tensors import select_rows
from .inputs import Feature, concatenate_mentions
from .pooling import pool_entities
from .table import PairTable
from .vectors import DocumentVectors, VectorSource

TOKENS_ONLY = frozenset({Feature.TOKENS})


def open_vector_source(
    table: PairTable, features: Set[Feature], open_source: Callable[[Set[Feature]], VectorSource]
) -> VectorSource:
    """Return a source of `features` for `table`, which reads only token vectors if it can.

    open_source: Returns a source of the given features for documents with the same tokens.
    """
    if features == {Feature.TOKEN_IDS}:  # The encoder does not run.
        return InMemoryTokenVectors(
            table, torch.empty(0, 0, device=get_torch_default_device()), features
        )
    if Feature.CONTEXTS in features:
        return open_source(features)
    return PooledTokenVectors(table, features, open_source(TOKENS_ONLY))


def load_token_vectors(source: VectorSource, document_indices: np.ndarray) -> Tensor:
    """Return (token_count, width) for the ascending `document_indices` of `source.table`."""
    rows = get_block_rows(source.table.vector_offsets[Feature.TOKENS], document_indices)
    return source.load_documents(document_indices).get_vectors(Feature.TOKENS, rows)


@dataclass(frozen=True)
class InMemoryTokenVectors:
    """A `VectorSource` that holds `vectors`, (token_count, width) for all of `table`."""

    table: PairTable
    vectors: Tensor
    features: Set[Feature] = TOKENS_ONLY

    @property
    def device(self) -> torch.device:
        return self.vectors.device

    def load_documents(self, document_indices: np.ndarray) -> DocumentVectors:
        return self

    def get_vectors(self, feature: Feature, rows: np.ndarray) -> Tensor:
        return select_rows(self.vectors, rows)


@dataclass(frozen=True)
class PooledTokenVectors:
    """A `VectorSource` that pools entity vectors from those of `token_source` on each request."""

    table: PairTable
    features: Set[Feature]
    token_source: VectorSource

    @property
    def device(self) -> torch.device:
        return self.token_source.device

    def load_documents(self, document_indices: np.ndarray) -> DocumentVectors:
        return _PooledDocuments(
            self.table, document_indices, self.token_source.load_documents(document_indices)
        )


@dataclass(frozen=True)
class _PooledDocuments:
    table: PairTable
    document_indices: np.ndarray
    token_vectors: DocumentVectors

    def get_vectors(self, feature: Feature, rows: np.ndarray) -> Tensor:
        if feature is Feature.TOKENS:
            return self.token_vectors.get_vectors(feature, rows)
        return select_rows(
            self._entity_vectors, np.searchsorted(self._get_rows(Feature.ENTITIES), rows)
        )

    @cached_property
    def _entity_vectors(self) -> Tensor:
        spans, entity_indices = concatenate_mentions(
            [self.table.documents[i] for i in self.document_indices]
        )
        tokens, spans = compact_ranges(spans)
        vectors = self.token_vectors.get_vectors(
            Feature.TOKENS, self._get_rows(Feature.TOKENS)[tokens]
        )
        with torch.autocast(vectors.device.type, enabled=False):
            return pool_entities(vectors.float(), spans, entity_indices)

    def _get_rows(self, feature: Feature) -> np.ndarray:
        return get_block_rows(self.table.vector_offsets[feature], self.document_indices)
