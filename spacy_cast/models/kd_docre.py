"""KD-DocRE's classifier (Tan et al. 2022): axial attention over ATLOP's bilinear features."""

from functools import partial
from typing import NamedTuple

import numpy as np
from spacy.util import registry
from torch import Tensor, nn

from ..features.inputs import Feature, PairBatch
from ..features.tiles import TILE_SIZE
from ..util.arrays import compute_offsets, pad_rows
from ..util.tensors import copy_to_device, select_rows
from .base import INITIAL_LABEL_BIAS, HeadShape, PairModel, PairModelBuilder
from .bilinear import BilinearHead
from .parameters import check_multiple, check_positive


@registry.misc("spacy_cast.KDDocREHead.v1")
def build_kd_docre_head(
    hidden: int = 1024, block: int = 64, width: int | None = None, layers: int = 6, heads: int = 8
) -> PairModelBuilder:
    """hidden, block: As for `spacy_cast.BilinearHead.v1`.

    width: Of a pair's vector. None is the encoder's width, as published.
    layers, heads: The numbers of axial attention layers and of their attention heads.
    """
    check_multiple("hidden", hidden, "block", block)
    check_positive(width=width, layers=layers, heads=heads)
    return partial(
        KDDocREHead, hidden=hidden, block=block, width=width, layer_count=layers, head_count=heads
    )


class _Axis(NamedTuple):
    """The pairs of a batch as padded sequences: the rows, or the columns, of each tile.

    pair_indices, mask: (sequence_count, length). `mask` is false for padding.
    positions: (pair_count,) each pair's index in the flattened sequences.
    """

    pair_indices: np.ndarray
    mask: np.ndarray
    positions: np.ndarray


class KDDocREHead(PairModel):
    """Each pair attends to the pairs with its head, and to those with its tail."""

    required_features = frozenset({Feature.ENTITIES, Feature.CONTEXTS, Feature.PAIR_TABLE})
    learn_rate_factors = {"layers": 0.3}

    def __init__(
        self,
        shape: HeadShape,
        *,
        hidden: int,
        block: int,
        width: int | None,
        layer_count: int,
        head_count: int,
    ):
        super().__init__()
        width = width or shape.width
        check_multiple("width", width, "heads", head_count)
        self.features = BilinearHead(shape, hidden=hidden, block=block, output_width=width)
        self.layers = nn.ModuleList(_AxialLayer(width, head_count) for _ in range(layer_count))
        self.output = nn.Linear(width, 1 + shape.n_labels)
        nn.init.constant_(self.output.bias[1:], INITIAL_LABEL_BIAS)

    def forward(self, batch: PairBatch) -> Tensor:
        assert batch.table_indices is not None
        divisors = [1, 1, TILE_SIZE], [1, TILE_SIZE, 1]
        axes = [_build_axis(batch.table_indices // divisor) for divisor in divisors]
        pairs = features = self.features(batch)
        for layer in self.layers:
            pairs = layer(pairs, axes)
        return self.output(features + pairs)


def _build_axis(keys: np.ndarray) -> _Axis:
    """keys: (pair_count, key_length). The pairs with equal keys form one sequence."""
    _, sequence_indices, lengths = np.unique(keys, axis=0, return_inverse=True, return_counts=True)
    order = np.argsort(sequence_indices, kind="stable")
    pair_indices, value_indices = pad_rows(np.split(order, compute_offsets(lengths)[1:-1]))
    mask = np.arange(pair_indices.shape[1]) < lengths[:, None]
    return _Axis(pair_indices, mask, value_indices[np.argsort(order)])


class _AxialLayer(nn.Module):
    """Adds the attention along both axes to its input, then applies a linear layer and a norm."""

    def __init__(self, width: int, head_count: int):
        super().__init__()
        self.head_count = head_count
        self.inputs = nn.ModuleList(nn.Linear(width, 3 * width, bias=False) for _ in range(2))
        self.outputs = nn.ModuleList(nn.Linear(width, width) for _ in range(2))
        self.feedforward = nn.Linear(width, width)
        self.norm = nn.LayerNorm(width)

    def forward(self, pairs: Tensor, axes: list[_Axis]) -> Tensor:
        total = pairs
        for axis, input_layer, output_layer in zip(axes, self.inputs, self.outputs, strict=True):
            projected = select_rows(input_layer(pairs), axis.pair_indices.ravel())
            projected = projected.view(*axis.mask.shape, 3, self.head_count, -1)
            query, key, value = projected.permute(2, 0, 3, 1, 4)
            mask = copy_to_device(axis.mask, pairs.device)[:, None, None]
            attended = nn.functional.scaled_dot_product_attention(query, key, value, mask)
            attended = attended.transpose(1, 2).reshape(axis.mask.size, -1)
            total = total + output_layer(select_rows(attended, axis.positions))
        return self.norm(self.feedforward(total))
