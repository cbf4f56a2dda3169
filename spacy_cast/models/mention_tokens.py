"""The mention structure of a batch as arrays on the host, for index arithmetic."""

from typing import NamedTuple, Self

import numpy as np

from ..features.inputs import TokenFeatures
from ..features.pooling import get_mention_tokens


class MentionTokens(NamedTuple):
    """The subword tokens of all mentions of a batch. Each array is ordered by entity.

    rows: (mention_token_count,) rows of `TokenFeatures.vectors`.
    mention_indices, entity_indices: (mention_token_count,) each token's mention and entity.
    mention_entity_indices: (mention_count,).
    entity_document_indices: (entity_count,) as in `TokenFeatures.document_offsets`.
    """

    rows: np.ndarray
    mention_indices: np.ndarray
    entity_indices: np.ndarray
    mention_entity_indices: np.ndarray
    entity_document_indices: np.ndarray

    @classmethod
    def from_features(cls, tokens: TokenFeatures) -> Self:
        """On a GPU, this synchronises with the device."""
        spans = tokens.mention_token_spans.numpy(force=True)
        entity_indices = tokens.mention_entity_indices.numpy(force=True)
        rows, mention_indices = get_mention_tokens(spans)
        entity_starts = spans[np.unique(entity_indices, return_index=True)[1], 0]
        document_ends = tokens.document_offsets.numpy(force=True)[1:]
        return cls(
            rows=rows,
            mention_indices=mention_indices,
            entity_indices=entity_indices[mention_indices],
            mention_entity_indices=entity_indices,
            entity_document_indices=np.searchsorted(document_ends, entity_starts, "right"),
        )
