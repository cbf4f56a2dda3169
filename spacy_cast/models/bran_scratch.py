"""BRAN with its own small encoder, which starts from random weights (Verga et al. 2018)."""

from dataclasses import replace
from functools import partial

import numpy as np
import torch
from spacy.util import registry
from torch import Tensor, nn

from ..features.inputs import Feature, PairBatch
from ..util.arrays import group_by_length, pad_rows, split_rows
from ..util.tensors import copy_to_device, select_rows
from .base import HeadShape, PairModel, PairModelBuilder
from .bran import BRANHead
from .parameters import check_multiple, check_positive

_KERNEL_SIZE, _EXPANSION_FACTOR = 5, 4
_MAX_BATCH_TOKENS = 2048


@registry.misc("spacy_cast.BRANScratchHead.v1")
def build_bran_scratch_head(
    hidden: int = 128,
    blocks: int = 2,
    heads: int = 4,
    dropout: float = 0.1,
    rows: int = 50000,
    window: int = 512,
) -> PairModelBuilder:
    """hidden: The width of the embeddings, the encoder and the classifier.

    blocks, heads: The numbers of encoder blocks and of their attention heads.
    dropout: On the embeddings, and on the output of each attention and convolution stack.
    rows: Of the embedding table. Token ids that are equal modulo `rows` share one.
    window: The number of subword tokens that are encoded together.
    """
    check_multiple("hidden", hidden, "heads", heads)
    check_positive(blocks=blocks, rows=rows, window=window)
    return partial(
        BRANScratchHead,
        hidden=hidden,
        block_count=blocks,
        head_count=heads,
        dropout=dropout,
        row_count=rows,
        window_size=window,
    )


class BRANScratchHead(PairModel):
    """Encodes the token ids in independent windows, and applies `BRANHead`."""

    required_features = frozenset({Feature.TOKEN_IDS})

    def __init__(
        self,
        shape: HeadShape,
        *,
        hidden: int,
        block_count: int,
        head_count: int,
        dropout: float,
        row_count: int,
        window_size: int,
    ):
        super().__init__()
        self.token_embedding = nn.Embedding(row_count, hidden)
        self.position_embedding = nn.Embedding(window_size, hidden)
        self.dropout = nn.Dropout(dropout)
        self.blocks = nn.ModuleList(
            _EncoderBlock(hidden, head_count, dropout) for _ in range(block_count)
        )
        self.classifier = BRANHead(shape._replace(width=hidden), hidden=hidden)
        for embedding in (self.token_embedding, self.position_embedding):
            nn.init.normal_(embedding.weight, std=0.02)

    def forward(self, batch: PairBatch) -> Tensor:
        tokens = batch.tokens
        assert tokens is not None
        embeddings = self.token_embedding(tokens.ids % self.token_embedding.num_embeddings)
        documents = np.split(np.arange(len(embeddings)), tokens.document_offsets[1:-1].tolist())
        window_size = self.position_embedding.num_embeddings
        windows = [window for rows in documents for window in split_rows(rows, window_size)]
        encoded, encoded_rows = [], []
        for group in group_by_length(list(map(len, windows)), _MAX_BATCH_TOKENS):
            rows, value_indices = pad_rows([windows[index] for index in group])
            mask = np.isin(np.arange(rows.size), value_indices).reshape(rows.shape)
            padded = select_rows(embeddings, rows.ravel()).unflatten(0, rows.shape)
            vectors = self._encode_windows(padded, copy_to_device(mask, padded.device))
            encoded.append(select_rows(vectors.flatten(0, 1), value_indices))
            encoded_rows.append(rows[mask])
        vectors = select_rows(torch.cat(encoded), np.argsort(np.concatenate(encoded_rows)))
        return self.classifier(replace(batch, tokens=replace(tokens, vectors=vectors)))

    def _encode_windows(self, embeddings: Tensor, mask: Tensor) -> Tensor:
        """embeddings: (window_count, length, hidden). mask: False for padding."""
        _, length, width = embeddings.shape
        vectors = self.dropout(embeddings + self.position_embedding.weight[:length]) * width**0.5
        for block in self.blocks:
            vectors = block(vectors, mask)
        return vectors


class _EncoderBlock(nn.Module):
    """Self-attention, then convolutions of the widths 1, 5 and 1. Each is residual."""

    def __init__(self, width: int, head_count: int, dropout: float):
        super().__init__()
        self.head_count, inner_width = head_count, _EXPANSION_FACTOR * width
        self.attention_projection = nn.Linear(width, 3 * width)
        self.attention_norm = nn.LayerNorm(width)
        self.expansion = nn.Linear(width, inner_width)
        self.convolution = nn.Conv1d(inner_width, inner_width, _KERNEL_SIZE, padding="same")
        self.contraction = nn.Linear(inner_width, width)
        self.output_norm = nn.LayerNorm(width)
        self.dropout = nn.Dropout(dropout)

    def forward(self, vectors: Tensor, mask: Tensor) -> Tensor:
        projected = self.attention_projection(vectors).relu().unflatten(2, (3, self.head_count, -1))
        query, key, value = projected.permute(2, 0, 3, 1, 4)
        attended = nn.functional.scaled_dot_product_attention(
            query, key, value, mask[:, None, None]
        )
        vectors = self.attention_norm(vectors + self.dropout(attended.transpose(1, 2).flatten(2)))
        inner = self.expansion(vectors).relu() * mask[:, :, None]
        inner = self.convolution(inner.mT).mT.relu()
        return self.output_norm(vectors + self.dropout(self.contraction(inner)))
