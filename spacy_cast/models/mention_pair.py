"""A classifier that reads the text between and around a pair's closest mentions."""

from collections.abc import Callable
from functools import partial

import torch
from spacy.util import registry
from torch import Tensor, nn
from torch.nn import functional

from ..encoder.kernels import apply_dropout, pad_for_autocast
from ..errors import CastError
from ..features.inputs import Feature, MentionPairFeatures, PairBatch
from ..features.mention_pairs import POSITION_COUNT, SEGMENT_COUNT
from .base import PairModelBuilder
from .mlp import MLPHead, normalize_rows

_ATTENTION_HEAD_COUNT = 4
_MAX_ATTENTION_LOGIT = 4.0


@registry.misc("spacy_cast.MentionPairHead.v1")
def build_mention_pair_head(
    hidden: int = 512,
    token_width: int = 64,
    dropout: float = 0.1,
    type_dropout: float = 0.1,
    threshold_start: float = 4.0,
    layer: Callable | None = None,
) -> PairModelBuilder:
    """token_width: The width to which token vectors are projected; a multiple of 4.

    hidden, dropout, type_dropout, threshold_start, layer: As for `spacy_cast.MLPHead.v1`.
    """
    if token_width < 1 or token_width % _ATTENTION_HEAD_COUNT:
        raise CastError(
            f"token_width must be a positive multiple of {_ATTENTION_HEAD_COUNT}, "
            f"but is {token_width}."
        )
    return partial(
        MLPHead,
        hidden=hidden,
        dropout=dropout,
        type_dropout=type_dropout,
        threshold_start=threshold_start,
        build_layer=layer,
        build_context_encoder=partial(MentionPairContext, token_width=token_width, dropout=dropout),
    )


class MentionPairContext(nn.Module):
    """Pools each segment by learned attention, and a pair's mention pairs by their maximum."""

    required_feature = Feature.MENTION_PAIRS
    stored_names = {
        "token_projection": "tokens",
        "direction_scales": "directions",
        "position_embedding": "positions",
        "segment_projection": "segments",
    }

    def __init__(self, width: int, hidden: int, *, token_width: int, dropout: float):
        super().__init__()
        self.dropout_rate = dropout
        self.token_projection = nn.Linear(width, _ATTENTION_HEAD_COUNT + token_width)
        # The same words have another meaning if the tail precedes the head.
        self.direction_scales = nn.Embedding(2, SEGMENT_COUNT * token_width)
        self.position_embedding = nn.Embedding(POSITION_COUNT, hidden)
        self.segment_projection = nn.Linear(SEGMENT_COUNT * token_width, hidden)
        nn.init.normal_(self.direction_scales.weight, mean=1.0, std=0.5)
        nn.init.normal_(self.position_embedding.weight, std=0.2)
        # No `replace_linear_layers`: its kernels for each row count would take a gigabyte.

    def forward(self, batch: PairBatch) -> Tensor:
        features = batch.mention_pairs
        assert features is not None
        # Most segments belong to several mention pairs, so each is projected before it is gathered.
        segments = self._pool_segments(features)
        scales = self.direction_scales.weight.view(2 * SEGMENT_COUNT, -1)
        segments = segments * functional.embedding(features.segment_kinds, scales)
        weights = self.segment_projection.weight.chunk(SEGMENT_COUNT, 1)
        terms = [
            functional.linear(pad_for_autocast(rows), weight)[: len(rows)]
            for rows, weight in zip(segments.split(features.segment_counts), weights, strict=True)
        ]
        terms.append(self.position_embedding.weight + self.segment_projection.bias)
        indices = [features.segment_indices, features.positions[:, None] + len(segments)]
        contexts = functional.embedding_bag(torch.cat(indices, 1), torch.cat(terms), mode="sum")
        closest, second = contexts.tensor_split([len(batch.heads)])
        rows = features.pair_indices[len(closest) :]
        maxima = torch.maximum(closest.index_select(0, rows), second)
        return pad_for_autocast(closest.index_copy(0, rows, maxima))

    def _pool_segments(self, features: MentionPairFeatures) -> Tensor:
        """Return (segment_count, token_width): a softmax-weighted mean per head; 0 if empty."""
        vectors = normalize_rows(features.vectors)
        if self.training:
            vectors = apply_dropout(vectors, self.dropout_rate)
        projected = self.token_projection(pad_for_autocast(vectors)).float()
        logits, values = projected.tensor_split([_ATTENTION_HEAD_COUNT], 1)
        # Bounded logits need no maximum per segment, so one weight per token serves all segments.
        weights = (_MAX_ATTENTION_LOGIT * (logits / _MAX_ATTENTION_LOGIT).tanh()).exp()
        values = functional.gelu(values.contiguous()).unflatten(1, (_ATTENTION_HEAD_COUNT, -1))
        weighted = torch.cat([weights, (values * weights[:, :, None]).flatten(1)], 1)
        totals, sums = features.segments.average_rows(weighted).tensor_split(
            [_ATTENTION_HEAD_COUNT], 1
        )
        sums = sums.unflatten(1, (_ATTENTION_HEAD_COUNT, -1))
        return (sums / totals.clamp(min=1e-6)[:, :, None]).flatten(1)
