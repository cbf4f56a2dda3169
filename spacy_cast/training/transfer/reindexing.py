"""Reordering, copying and removing the labels or entity types in a model's weights."""

from collections.abc import Callable, Sequence

import numpy as np
from torch import nn

from ...models.weights import Weights, export_weights


def reindex_weights(
    weights: Weights, build_model: Callable[[int], nn.Module], source_indices: Sequence[int | None]
) -> Weights:
    """Return the weights of a model whose item i is the item `source_indices[i]` of `weights`.

    The items, labels or entity types, take the last entries of each axis that grows with them.

    build_model: Returns a new model for a number of items.
    source_indices: An item with None keeps the initial weights of the new model.
    """
    item_count = len(source_indices)
    reindexed, larger = (export_weights(build_model(item_count + extra)) for extra in (0, 1))
    for key, values in reindexed.items():
        axes = [
            _map_axis(size, larger_size - size, source_indices)
            for size, larger_size in zip(values.shape, larger[key].shape, strict=True)
        ]
        targets, sources = ([axis[side] for axis in axes] for side in (0, 1))
        values.numpy()[np.ix_(*targets)] = weights[key].numpy()[np.ix_(*sources)]
    return reindexed


def _map_axis(
    size: int, item_size: int, source_indices: Sequence[int | None]
) -> tuple[list[int], list[int]]:
    """Return the entries of an axis that are copied, and the source's entry for each."""
    offset = size - item_size * len(source_indices)
    targets, sources = list(range(offset)), list(range(offset))
    for index, source_index in enumerate(source_indices):
        if source_index is not None:
            targets += range(offset + index * item_size, offset + (index + 1) * item_size)
            start = offset + source_index * item_size
            sources += range(start, start + item_size)
    return targets, sources
