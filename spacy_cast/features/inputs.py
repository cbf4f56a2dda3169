"""One document as arrays, and the batch that a pair model receives."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property

import numpy as np
from torch import Tensor

from ..util.arrays import compute_offsets
from ..util.tensors import RowRanges

UNKNOWN_TYPE = 0


class Feature(Enum):
    """An input that a pair model can require. Only required vectors are computed and cached."""

    ENTITIES = auto()  # `PairBatch.entities`
    CONTEXTS = auto()  # `PairBatch.contexts`, from the rows of the last attention layer
    TOKENS = auto()  # `PairBatch.tokens`, with mentions and sentences
    TOKEN_IDS = auto()  # `PairBatch.tokens` with ids, for a model that has its own encoder
    MENTION_PAIRS = auto()  # `PairBatch.mention_pairs`
    PAIR_TABLE = auto()  # Every pair of a document in each training batch, not a sample.


VECTOR_FEATURES = (Feature.ENTITIES, Feature.CONTEXTS, Feature.TOKENS)


@dataclass(frozen=True, kw_only=True)
class DocumentInput:
    """A tokenised document with its entities and candidate pairs.

    token_ids: (token_count,) subword tokens, without special tokens. For a spaCy `tok2vec`, the
        result of `get_token_attributes`.
    word_token_spans: (word_count, 2) each word's range of `token_ids`; empty for white space.
    word_character_spans: (word_count, 2) its character offsets.
    mention_token_spans: (mention_count, 2) the range of `token_ids` that represents each mention.
    mention_entity_indices: (mention_count,) ascending.
    mention_sentence_indices: (mention_count,).
    entity_types: (entity_count,) indices of the model's types, or `UNKNOWN_TYPE`.
    entity_scores: (entity_count,) the greatest score of each entity's detected mentions, or 1.
    pairs: (pair_count, 2) head and tail indices.
    positional_features: (pair_count, feature_count) bucket indices.
    is_exclusive: Whether at most one relation can hold.
    """

    token_ids: np.ndarray
    word_token_spans: np.ndarray
    word_character_spans: np.ndarray
    mention_token_spans: np.ndarray
    mention_entity_indices: np.ndarray
    mention_sentence_indices: np.ndarray
    entity_types: np.ndarray
    entity_scores: np.ndarray
    pairs: np.ndarray
    positional_features: np.ndarray
    is_exclusive: bool = False

    @property
    def unordered_pairs(self) -> np.ndarray:
        """(context_count, 2) the distinct pairs without direction. Each has one context vector."""
        return self._unordered[0]

    @property
    def context_indices(self) -> np.ndarray:
        """(pair_count,) each pair's row in `unordered_pairs`."""
        return self._unordered[1]

    def count_vectors(self, feature: Feature) -> int:
        rows = {
            Feature.ENTITIES: self.entity_types,
            Feature.CONTEXTS: self.unordered_pairs,
            Feature.TOKENS: self.token_ids,
        }
        return len(rows[feature])

    @cached_property
    def _unordered(self) -> tuple[np.ndarray, np.ndarray]:
        base = max(len(self.entity_types), 1)
        keys, inverse = np.unique(self.pairs.min(1) * base + self.pairs.max(1), return_inverse=True)
        return np.stack(np.divmod(keys, base), 1), inverse


def concatenate_mentions(documents: Sequence[DocumentInput]) -> tuple[np.ndarray, np.ndarray]:
    """Return the mention token spans and entity indices of `documents`, numbered through them."""
    token_offsets = compute_offsets([len(document.token_ids) for document in documents])
    entity_offsets = compute_offsets([len(document.entity_types) for document in documents])
    spans = [d.mention_token_spans + token_offsets[i] for i, d in enumerate(documents)]
    entities = [d.mention_entity_indices + entity_offsets[i] for i, d in enumerate(documents)]
    return np.concatenate(spans), np.concatenate(entities)


@dataclass(frozen=True, kw_only=True)
class TokenFeatures:
    """The subword tokens and mentions of a batch's documents, concatenated.

    vectors: (token_count, width); empty without `Feature.TOKENS`.
    ids: (token_count,) in the tokenizer's vocabulary; for a spaCy `tok2vec`, hashes of the words.
    document_offsets: (document_count + 1,) where each document starts in `vectors`.
    mention_token_spans: (mention_count, 2) start and end rows of `vectors`.
    mention_entity_indices: (mention_count,) entity indices, as in `PairBatch.heads`.
    mention_sentence_indices: (mention_count,) within each mention's document.
    """

    vectors: Tensor
    ids: Tensor
    document_offsets: Tensor
    mention_token_spans: Tensor
    mention_entity_indices: Tensor
    mention_sentence_indices: Tensor


@dataclass(frozen=True, kw_only=True)
class MentionPairFeatures:
    """Up to two mention pairs for each pair of a batch, with six text segments each.

    The segments are the head mention, the tail mention, and the tokens before and after the
    earlier and the later of the two.

    vectors: (token_count, width) the subword tokens that lie in any segment.
    segments: (segment_count) ranges of `vectors`, distinct for each role and mention order.
    segment_counts: The number of consecutive `segments` in each of the six roles.
    segment_kinds: (segment_count,) the role, plus 6 if the tail precedes the head.
    segment_indices: (mention_pair_count, 6) into `segments`.
    pair_indices: (mention_pair_count,) rows of the batch: first each row once, in order, and then
        those that have a second mention pair.
    positions: (mention_pair_count,) buckets of the mentions' order and distance.
    """

    vectors: Tensor
    segments: RowRanges
    segment_counts: list[int]
    segment_kinds: Tensor
    segment_indices: Tensor
    pair_indices: Tensor
    positions: Tensor


@dataclass(frozen=True, kw_only=True)
class PairBatch:
    """The input of a pair model. The vectors of a `Feature` that it does not require are empty.

    heads, tails: (pair_count,) entity indices.
    types: (entity_count,) type indices.
    entities: (entity_count, width) the logsumexp of each entity's mention vectors.
    contexts: (context_count, width) ATLOP's localised contexts.
    context_indices: (pair_count,) rows of `contexts`.
    positional_features: (pair_count, feature_count) values below `HeadShape.n_positional`.
    table_indices: (pair_count, 3) each pair's document, and its head and tail index there. None for
        a sample of the pairs, where the presence of a pair would leak its label to the others.
    tokens, mention_pairs: None without their `Feature`.
    """

    heads: Tensor
    tails: Tensor
    types: Tensor
    entities: Tensor
    contexts: Tensor
    context_indices: Tensor
    positional_features: Tensor
    table_indices: np.ndarray | None
    tokens: TokenFeatures | None
    mention_pairs: MentionPairFeatures | None
