"""ATLOP's entity vectors and entity attention, from subword tokens."""

from collections.abc import Iterator, Sequence

import numpy as np
from torch import Tensor

from ..encoder.attention import AttentionQuery
from ..util.arrays import concatenate_ranges
from ..util.tensors import average_by_group, logsumexp_by_group, select_rows


def pool_entities(
    token_vectors: Tensor, mention_token_spans: np.ndarray, mention_entity_indices: np.ndarray
) -> Tensor:
    """Return (entity_count, width): the logsumexp of each entity's mean mention vectors."""
    tokens, mention_indices = get_mention_tokens(mention_token_spans)
    mentions = average_by_group(select_rows(token_vectors, tokens), mention_indices)
    return logsumexp_by_group(mentions, mention_entity_indices, mention_entity_indices[-1] + 1)


def build_attention_queries(
    mention_token_spans: np.ndarray,
    mention_entity_indices: np.ndarray,
    window_ranges: Sequence[tuple[int, int]],
) -> Iterator[tuple[np.ndarray, AttentionQuery]]:
    """Yield for each window its entities, ascending, and a query with one group for each.

    An entity's attention is a mean over its mentions, their tokens, and the tokens' windows.
    """
    tokens, mention_indices = get_mention_tokens(mention_token_spans)
    token_entities = mention_entity_indices[mention_indices]
    selections = [
        np.flatnonzero((start <= tokens) & (tokens < end)) for start, end in window_ranges
    ]
    window_counts = np.bincount(np.concatenate(selections))
    mention_counts = np.bincount(mention_entity_indices)[token_entities]
    weights = 1 / (mention_counts * np.bincount(mention_indices)[mention_indices] * window_counts)
    for (start, _), selected in zip(window_ranges, selections, strict=True):
        entities, groups = np.unique(token_entities[selected], return_inverse=True)
        positions = tokens[selected] - start + 1
        yield entities, AttentionQuery(positions, weights[selected], groups, len(entities))


def get_mention_tokens(mention_token_spans: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the index of every token of every mention, and the index of that mention."""
    starts, ends = mention_token_spans.T
    return concatenate_ranges(starts, ends), np.repeat(np.arange(len(starts)), ends - starts)
