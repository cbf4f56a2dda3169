"""BRAN's biaffine classifier (Verga et al. 2018)."""

from functools import partial

import numpy as np
import torch
from spacy.util import registry
from torch import Tensor, nn

from ..features.inputs import Feature, PairBatch
from ..util.tensors import logsumexp_by_group, select_rows
from .base import INITIAL_LABEL_BIAS, HeadShape, PairModel, PairModelBuilder, prepend_zero_threshold
from .mention_tokens import MentionTokens
from .parameters import check_positive

_MAX_CHUNK_SIZE = 2**23  # The token pairs times the labels that are scored at once.


@registry.misc("spacy_cast.BRANHead.v1")
def build_bran_head(hidden: int = 128) -> PairModelBuilder:
    """hidden: The width of a token's head vector and of its tail vector."""
    check_positive(hidden=hidden)
    return partial(BRANHead, hidden=hidden)


class BRANHead(PairModel):
    """A pair's logit is the logsumexp of the biaffine scores of its mentions' token pairs."""

    required_features = frozenset({Feature.TOKENS})

    def __init__(self, shape: HeadShape, *, hidden: int):
        super().__init__()
        self.head_mlp, self.tail_mlp = (
            nn.Sequential(
                nn.Linear(shape.width, shape.width), nn.ReLU(), nn.Linear(shape.width, hidden)
            )
            for _ in range(2)
        )
        matrix = nn.init.orthogonal_(torch.empty(hidden, hidden))
        self.biaffine = nn.Parameter(matrix.repeat(shape.n_labels, 1, 1))
        self.bias = nn.Parameter(torch.full([shape.n_labels], INITIAL_LABEL_BIAS))

    def forward(self, batch: PairBatch) -> Tensor:
        assert batch.tokens is not None
        mentions = MentionTokens.from_features(batch.tokens)
        vectors = select_rows(batch.tokens.vectors, mentions.rows)
        head_vectors, tail_vectors = self.head_mlp(vectors), self.tail_mlp(vectors)
        heads, tails = batch.heads.numpy(force=True), batch.tails.numpy(force=True)
        pair_documents = mentions.entity_document_indices[heads]
        logits = []
        for document_index in np.unique(pair_documents):
            rows = pair_documents == document_index
            head_entities, head_indices = np.unique(heads[rows], return_inverse=True)
            tail_entities, tail_indices = np.unique(tails[rows], return_inverse=True)
            table = self._score_entities(
                *_select_entity_tokens(head_vectors, mentions, head_entities),
                *_select_entity_tokens(tail_vectors, mentions, tail_entities),
            )
            logits.append(select_rows(table, head_indices * len(tail_entities) + tail_indices))
        pair_indices = np.argsort(np.argsort(pair_documents, kind="stable"))
        return prepend_zero_threshold(select_rows(torch.cat(logits), pair_indices) + self.bias)

    def _score_entities(
        self, heads: Tensor, head_indices: np.ndarray, tails: Tensor, tail_indices: np.ndarray
    ) -> Tensor:
        """Return (head_entity_count * tail_entity_count, label_count).

        heads, tails: (token_count, hidden).
        head_indices, tail_indices: (token_count,) each token's entity, ascending from 0.
        """
        label_count, hidden, _ = self.biaffine.shape
        head_count, tail_count = head_indices[-1] + 1, tail_indices[-1] + 1
        chunk_length = max(1, _MAX_CHUNK_SIZE // (max(len(heads), hidden) * label_count))
        by_tail_token = []
        for chunk in tails.split(chunk_length):
            transformed = (chunk @ self.biaffine.flatten(0, 1).T).view(-1, hidden)
            scores = (heads @ transformed.T).float()
            by_tail_token.append(logsumexp_by_group(scores, head_indices, head_count))
        scores = torch.cat(by_tail_token, 1).unflatten(1, (-1, label_count)).transpose(0, 1)
        table = logsumexp_by_group(scores.flatten(1), tail_indices, tail_count)
        return table.unflatten(1, (-1, label_count)).transpose(0, 1).flatten(0, 1)


def _select_entity_tokens(
    vectors: Tensor, mentions: MentionTokens, entities: np.ndarray
) -> tuple[Tensor, np.ndarray]:
    """Return the `vectors` of the tokens of the ascending `entities`, and their indices there."""
    rows = np.flatnonzero(np.isin(mentions.entity_indices, entities))
    return select_rows(vectors, rows), np.searchsorted(entities, mentions.entity_indices[rows])
