"""A small classifier for frozen vectors, which also reads entity types and positions."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from spacy.util import registry
from torch import Tensor, nn

from ..encoder.kernels import pad_for_autocast
from ..features.inputs import UNKNOWN_TYPE, Feature, PairBatch
from .base import HeadShape, PairModel, PairModelBuilder
from .pair_layers import PairLayerBuilder


@registry.misc("spacy_cast.MLPHead.v1")
def build_mlp_head(
    hidden: int = 256,
    dropout: float = 0.1,
    type_dropout: float = 0.1,
    threshold_start: float = 0.0,
    layer: Callable | None = None,
) -> PairModelBuilder:
    """hidden: The width of a pair's representation.

    dropout: On the entity vectors.
    type_dropout: The probability that training replaces an entity's type by the unknown type.
    threshold_start: The initial bias of the threshold's logit.
    layer: Builds a pair layer, which lets the pairs of a document interact.
    """
    return partial(
        MLPHead,
        hidden=hidden,
        dropout=dropout,
        type_dropout=type_dropout,
        threshold_start=threshold_start,
        build_layer=layer,
        build_context_encoder=AttentionContext,
    )


class AttentionContext(nn.Linear):
    """Projects ATLOP's localised context."""

    required_feature = Feature.CONTEXTS

    def __init__(self, width: int, hidden: int):
        super().__init__(width, hidden, bias=False)

    def forward(self, batch: PairBatch) -> Tensor:  # type: ignore[override]
        contexts = super().forward(pad_for_autocast(normalize_rows(batch.contexts)))
        return contexts.index_select(0, pad_for_autocast(batch.context_indices))


class MLPHead(PairModel):
    """Sums terms for the two entities, their positions and their context, and applies an MLP.

    build_context_encoder: Takes the input width and `hidden`. Its module has a `required_feature`,
        and maps a batch to (pair_count, hidden), padded by `pad_for_autocast`.
    """

    stored_names = {
        "argument_projection": "ends",
        "context_encoder": "context",
        "position_embedding": "layout",
        "residual": "inner",
        "output": "output",
        "pair_layer": "layer",
    }

    def __init__(
        self,
        shape: HeadShape,
        *,
        hidden: int,
        dropout: float,
        type_dropout: float,
        threshold_start: float,
        build_layer: PairLayerBuilder | None,
        build_context_encoder: Callable[[int, int], Any],
    ):
        super().__init__()
        self.shape, self.type_dropout = shape, type_dropout
        self.dropout = nn.Dropout(dropout)
        self.argument_projection = nn.Linear(shape.width + shape.n_types, 4 * hidden)
        self.context_encoder = build_context_encoder(shape.width, hidden)
        self.required_features = {Feature.ENTITIES, self.context_encoder.required_feature}
        self.position_embedding = nn.Linear(shape.n_positional, hidden, bias=False)
        self.residual = nn.Linear(hidden, hidden)
        self.output = nn.Linear(hidden, 1 + shape.n_labels)
        nn.init.normal_(self.position_embedding.weight, std=0.2)
        self.output.bias.data[0] += threshold_start  # Most pairs have no label.
        self.pair_layer = build_layer(hidden) if build_layer else None

    def forward(self, batch: PairBatch) -> Tensor:
        types = batch.types
        if self.training:  # So that it also works behind a mention detector with other types.
            is_dropped = torch.rand(len(types), device=types.device) < self.type_dropout
            types = types.masked_fill(is_dropped, UNKNOWN_TYPE)
        entities = self.dropout(normalize_rows(batch.entities))
        # Scaled to the norm of the entity vector.
        types = _encode_multi_hot(types[:, None], self.shape.n_types) * math.sqrt(self.shape.width)
        arguments = self.argument_projection(pad_for_autocast(torch.cat([entities, types], 1)))
        indices = 2 * [pad_for_autocast(batch.heads), pad_for_autocast(batch.tails)]
        head, tail, head_gate, tail_gate = (
            part.index_select(0, rows)
            for part, rows in zip(arguments.chunk(4, 1), indices, strict=True)
        )
        positions = _encode_multi_hot(
            pad_for_autocast(batch.positional_features), self.shape.n_positional
        )
        pairs = self.position_embedding(positions)
        pairs = pairs.add_(self.context_encoder(batch))
        pairs = pairs.add_(head).add_(tail).addcmul_(head_gate, tail_gate).relu_()
        pairs = pairs + self.residual(pairs).relu_()
        if self.pair_layer and batch.table_indices is not None:
            pairs = self.pair_layer(pairs, batch.table_indices)
        return self.output(pairs)[: len(batch.heads)]


def normalize_rows(vectors: Tensor) -> Tensor:
    return nn.functional.layer_norm(vectors, vectors.shape[-1:])


def _encode_multi_hot(columns: Tensor, width: int) -> Tensor:
    """Return (len(columns), width) with ones in each row's `columns`."""
    return torch.zeros(len(columns), width, device=columns.device).scatter_(1, columns, 1.0)
