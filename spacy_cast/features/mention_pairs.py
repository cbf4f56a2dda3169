"""The closest mention pairs of each entity pair, and the text segments around them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..util.arrays import compute_offsets, concatenate_ranges
from .inputs import DocumentInput, concatenate_mentions

# Saved weights depend on these values. Lengths are in subword tokens.
SEGMENT_COUNT = 6
_OUTER_LENGTH, _INNER_LENGTH = 6, 16
_GAP_EDGES = np.array([1, 2, 4, 8, 16, 32, 64])
POSITION_COUNT = 2 * 2 * (len(_GAP_EDGES) + 1)


class MentionPairs(NamedTuple):
    """The fields of `MentionPairFeatures` as arrays, with segments in the documents' tokens."""

    pair_indices: np.ndarray
    segments: np.ndarray
    segment_kinds: np.ndarray
    segment_indices: np.ndarray
    positions: np.ndarray


def find_mention_pairs(documents: Sequence[DocumentInput], arguments: np.ndarray) -> MentionPairs:
    """Return up to two for each pair, closest in sentences and then in tokens.

    arguments: (pair_count, 2) head and tail, numbered through `documents`.
    """
    spans, entity_indices = concatenate_mentions(documents)
    sentences = np.concatenate([document.mention_sentence_indices for document in documents])
    token_offsets = compute_offsets([len(document.token_ids) for document in documents])
    pair_indices, heads, tails = find_adjacent_mentions(
        entity_indices, spans[:, 0], arguments[:, 0], arguments[:, 1]
    )
    is_distinct = np.stack([np.ones(len(heads), bool), tails[0] != tails[1]])
    pair_indices, heads = (
        np.tile(pair_indices, (2, 1))[is_distinct],
        np.tile(heads, (2, 1))[is_distinct],
    )
    tails = tails[is_distinct]
    is_reversed = spans[tails, 0] < spans[heads, 0]
    first, second = (
        spans[np.where(is_reversed, tails, heads)],
        spans[np.where(is_reversed, heads, tails)],
    )
    gaps = np.maximum(second[:, 0] - first[:, 1], 0)
    sentence_distances = np.abs(sentences[heads] - sentences[tails])

    order = np.lexsort([gaps, sentence_distances, pair_indices])
    ranks = np.arange(len(order)) - np.searchsorted(pair_indices[order], pair_indices[order])
    kept = np.concatenate([order[ranks == 0], order[ranks == 1]])
    first, second, gaps = first[kept], second[kept], gaps[kept]
    document_indices = np.searchsorted(token_offsets, first[:, 0], "right") - 1
    inner_lengths = np.minimum(gaps, _INNER_LENGTH)
    start = np.maximum(first[:, 0] - _OUTER_LENGTH, token_offsets[document_indices])
    end = np.minimum(second[:, 1] + _OUTER_LENGTH, token_offsets[document_indices + 1])
    segments = [
        spans[heads[kept]].T,
        spans[tails[kept]].T,
        (start, first[:, 0]),
        (first[:, 1], first[:, 1] + inner_lengths),
        (second[:, 0] - inner_lengths, second[:, 0]),
        (second[:, 1], end),
    ]
    features = is_reversed[kept], sentence_distances[kept] > 0, np.digitize(gaps, _GAP_EDGES)
    positions = np.ravel_multi_index(features, (2, 2, len(_GAP_EDGES) + 1))
    distinct = _find_distinct_segments(np.array(segments), is_reversed[kept])
    return MentionPairs(pair_indices[kept], *distinct, positions)


def _find_distinct_segments(
    segments: np.ndarray, is_reversed: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the distinct segments, sorted by role, their kinds, and the indices into them.

    segments: (SEGMENT_COUNT, 2, mention_pair_count) starts and ends.
    """
    size, roles = segments.max() + 1, np.arange(SEGMENT_COUNT)[:, None]
    shape = SEGMENT_COUNT, 2, size, size
    keys = np.ravel_multi_index((roles, is_reversed, segments[:, 0], segments[:, 1]), shape)
    distinct, indices = np.unique(keys.T, return_inverse=True)
    roles, directions, starts, ends = np.unravel_index(distinct, shape)
    return np.stack([starts, ends], 1), roles + SEGMENT_COUNT * directions, indices


def find_adjacent_mentions(
    entity_indices: np.ndarray, starts: np.ndarray, heads: np.ndarray, tails: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Join each mention of each pair's head with the tail's mentions directly before and after it.

    Return (count,) pair indices, (count,) head mentions and (2, count) tail mentions. Where the
    tail has mentions on one side only, both rows have the closest one.

    entity_indices, starts: (mention_count,) sorted by entity and then by position.
    heads, tails: (pair_count,) entity indices.
    """
    offsets, base = compute_offsets(np.bincount(entity_indices)), starts.max() + 1
    pair_indices = np.repeat(np.arange(len(heads)), np.diff(offsets)[heads])
    head_mentions = concatenate_ranges(offsets[heads], offsets[heads + 1])
    tails = tails[pair_indices]
    following = np.searchsorted(
        entity_indices * base + starts, tails * base + starts[head_mentions]
    )
    tail_mentions = np.clip([following - 1, following], offsets[tails], offsets[tails + 1] - 1)
    return pair_indices, head_mentions, tail_mentions
