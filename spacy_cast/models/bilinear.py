"""ATLOP's classifier (Zhou et al. 2021)."""

from functools import partial

import torch
from spacy.util import registry
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from ..encoder.kernels import apply_linear, pad_row_count
from ..features.inputs import PairBatch
from .base import HeadShape, PairModel, PairModelBuilder
from .parameters import check_multiple

# In pairs. The CPU's size keeps a chunk's largest activation in its cache.
_CPU_CHUNK_SIZE, _GPU_CHUNK_SIZE = 256, 4096
_MAX_PAIRS_WITHOUT_CHECKPOINTING = 512


@registry.misc("spacy_cast.BilinearHead.v1")
def build_bilinear_head(hidden: int = 768, block: int = 64) -> PairModelBuilder:
    """hidden: The width of each argument's representation.

    block: The width of each group of the bilinear layer.
    """
    check_multiple("hidden", hidden, "block", block)
    return partial(BilinearHead, hidden=hidden, block=block)


class BilinearHead(PairModel):
    """Combines each argument with the context, and applies a grouped bilinear layer.

    context_width, output_width: For use inside another pair model. The defaults are `shape.width`
        and the number of logits.
    """

    stored_names = {"head_projection": "head", "tail_projection": "tail", "bilinear": "bilinear"}

    def __init__(
        self,
        shape: HeadShape,
        *,
        hidden: int,
        block: int,
        context_width: int | None = None,
        output_width: int | None = None,
    ):
        super().__init__()
        self.block = block
        input_width = shape.width + (context_width or shape.width)
        self.head_projection = nn.Linear(input_width, hidden)
        self.tail_projection = nn.Linear(input_width, hidden)
        self.bilinear = nn.Linear(hidden * block, output_width or 1 + shape.n_labels)

    def forward(self, batch: PairBatch) -> Tensor:
        heads = self._project_arguments(self.head_projection, batch, batch.heads)
        tails = self._project_arguments(self.tail_projection, batch, batch.tails)
        weights = self.bilinear.weight.unflatten(1, (-1, self.block, self.block))
        logits: Tensor = self.bilinear.bias
        for head, tail, weight in zip(
            heads.unbind(1), tails.unbind(1), weights.unbind(1), strict=True
        ):
            logits = logits + self._score_group(head, weight.flatten(0, 1), tail)
        return logits[: len(batch.heads)]

    def _project_arguments(self, layer: nn.Linear, batch: PairBatch, arguments: Tensor) -> Tensor:
        """Return (pair_count, group_count, block): tanh(W [entity; context])."""
        entity_weight, context_weight = layer.weight.tensor_split([batch.entities.shape[1]], 1)
        entities = apply_linear(pad_row_count(batch.entities), entity_weight, layer.bias)
        contexts = apply_linear(pad_row_count(batch.contexts), context_weight)
        projected = entities.index_select(0, pad_row_count(arguments))
        projected = projected + contexts.index_select(0, pad_row_count(batch.context_indices))
        return projected.tanh().unflatten(1, (-1, self.block))

    def _score_group(self, heads: Tensor, weight: Tensor, tails: Tensor) -> Tensor:
        """Return (pair_count, output_width): one group's hᵀ(W t), without an outer product."""

        def score_chunk(head_chunk: Tensor, tail_chunk: Tensor) -> Tensor:
            transformed = apply_linear(tail_chunk, weight).unflatten(1, (-1, self.block))
            return head_chunk[:, None] @ transformed.mT

        score = score_chunk
        if torch.is_grad_enabled() and len(heads) > _MAX_PAIRS_WITHOUT_CHECKPOINTING:
            # W t is the largest activation, and cheap to recompute.
            score = partial(checkpoint, score_chunk, use_reentrant=False, preserve_rng_state=False)
        size = _CPU_CHUNK_SIZE if heads.is_cpu else _GPU_CHUNK_SIZE
        return torch.cat(list(map(score, heads.split(size), tails.split(size), strict=True)))[:, 0]
