"""The plain classifier of ChemDisGene (Zhang et al. 2022)."""

from functools import partial

import torch
from spacy.util import registry
from torch import Tensor, nn

from ..features.inputs import Feature, PairBatch
from ..util.tensors import max_by_group, select_rows
from .base import INITIAL_LABEL_BIAS, HeadShape, PairModel, PairModelBuilder, prepend_zero_threshold
from .mention_tokens import MentionTokens
from .parameters import check_positive


@registry.misc("spacy_cast.MaxPoolHead.v1")
def build_max_pool_head(hidden: int = 128, dropout: float = 0.1) -> PairModelBuilder:
    """hidden, dropout: Of the hidden layer."""
    check_positive(hidden=hidden)
    return partial(MaxPoolHead, hidden=hidden, dropout=dropout)


class MaxPoolHead(PairModel):
    """Classifies two entities, each the maximum over the subword tokens of all its mentions."""

    required_features = frozenset({Feature.TOKENS})

    def __init__(self, shape: HeadShape, *, hidden: int, dropout: float):
        super().__init__()
        self.hidden = nn.Linear(2 * shape.width, hidden)
        self.dropout = nn.Dropout(dropout)
        self.output = nn.Linear(hidden, shape.n_labels)
        nn.init.constant_(self.output.bias, INITIAL_LABEL_BIAS)

    def forward(self, batch: PairBatch) -> Tensor:
        assert batch.tokens is not None
        mentions = MentionTokens.from_features(batch.tokens)
        vectors = select_rows(batch.tokens.vectors, mentions.rows)
        entities = max_by_group(vectors, mentions.entity_indices, len(batch.types))
        # The layer is applied to each entity once, rather than to each pair.
        weight = torch.cat(self.hidden.weight.chunk(2, 1))
        as_head, as_tail = nn.functional.linear(entities, weight).chunk(2, 1)
        pairs = as_head.index_select(0, batch.heads) + as_tail.index_select(0, batch.tails)
        return prepend_zero_threshold(self.output(self.dropout((pairs + self.hidden.bias).relu())))
