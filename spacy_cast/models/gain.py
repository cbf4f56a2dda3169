"""GAIN (Zeng et al. 2020): convolutions on a mention graph, and paths in an entity graph."""

from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from scipy.sparse import csr_array
from spacy.util import registry
from torch import Tensor, nn

from ..features.inputs import Feature, PairBatch
from ..util.tensors import (
    average_by_group,
    copy_to_device,
    logsumexp_by_group,
    select_rows,
    sum_by_group,
)
from .base import INITIAL_LABEL_BIAS, HeadShape, PairModel, PairModelBuilder, prepend_zero_threshold
from .mention_tokens import MentionTokens
from .parameters import check_positive

_EMBEDDING_WIDTH = 20  # Of an entity's type, and of its index.
_ENTITY_INDEX_COUNT = 80  # Greater indices wrap around.
_MAX_PATHS_PER_PAIR = 40  # Bounds the memory for a sentence with hundreds of entities.


@registry.misc("spacy_cast.GAINHead.v1")
def build_gain_head(
    hidden: int | None = None, layers: int = 2, dropout: float = 0.6
) -> PairModelBuilder:
    """hidden: The width to which token vectors are projected. None keeps them, as published.

    layers: The number of graph convolutions.
    dropout: After each hidden layer.
    """
    check_positive(hidden=hidden, layers=layers)
    return partial(GAINHead, hidden=hidden, layer_count=layers, dropout=dropout)


class _MentionGraph(NamedTuple):
    """Each array has the shape (mention_count,). Mentions with one value are neighbours.

    entities, sentences, documents: Numbered through the batch.
    occurrences: One value for each combination of an entity and a sentence.
    """

    entities: np.ndarray
    sentences: np.ndarray
    occurrences: np.ndarray
    documents: np.ndarray


class GAINHead(PairModel):
    """Classifies a pair by its entities, its document and its two-hop paths."""

    required_features = frozenset({Feature.TOKENS})

    def __init__(self, shape: HeadShape, *, hidden: int | None, layer_count: int, dropout: float):
        super().__init__()
        node_width = (hidden or shape.width) + 2 * _EMBEDDING_WIDTH
        entity_width, path_width = (1 + layer_count) * node_width, 4 * node_width
        self.projection = nn.Linear(shape.width, hidden) if hidden else nn.Identity()
        self.type_embedding = nn.Embedding(shape.n_types, _EMBEDDING_WIDTH)
        self.index_embedding = nn.Embedding(_ENTITY_INDEX_COUNT, _EMBEDDING_WIDTH)
        # The input is a node joined with its neighbours' mean for each of the three edge types.
        self.convolutions = nn.ModuleList(
            nn.Linear(4 * node_width, node_width) for _ in range(layer_count)
        )
        self.edge_projection = nn.Linear(2 * node_width, node_width)
        self.path_query = nn.Linear(2 * entity_width, path_width, bias=False)
        self.path_projection = nn.Linear(path_width, path_width)
        self.hidden = nn.Linear(5 * entity_width + path_width, 2 * entity_width)
        self.output = nn.Linear(2 * entity_width, shape.n_labels)
        self.activation = nn.Sequential(nn.ReLU(), nn.Dropout(dropout))
        nn.init.constant_(self.output.bias, INITIAL_LABEL_BIAS)

    def forward(self, batch: PairBatch) -> Tensor:
        assert batch.tokens is not None
        mentions = MentionTokens.from_features(batch.tokens)
        graph = _build_graph(mentions, batch.tokens.mention_sentence_indices.numpy(force=True))
        layers = [self._embed_nodes(batch, mentions)]
        for convolution in self.convolutions:
            layers.append(self.activation(convolution(_join_neighbours(layers[-1], graph))).float())
        mention_nodes, documents = torch.cat(layers, 1).tensor_split([len(graph.entities)])
        entities = average_by_group(mention_nodes, graph.entities)
        pairs = torch.stack([batch.heads, batch.tails], 1).numpy(force=True)
        heads, tails = entities.index_select(0, batch.heads), entities.index_select(0, batch.tails)
        paths = self._pool_paths(
            entities[:, -layers[-1].shape[1] :],
            self.path_query(torch.cat([heads, tails], 1)),
            pairs,
            graph,
        )
        features = [
            heads,
            tails,
            (heads - tails).abs(),
            heads * tails,
            select_rows(documents, mentions.entity_document_indices[pairs[:, 0]]),
            self.activation(self.path_projection(paths)),
        ]
        hidden = self.activation(self.hidden(torch.cat(features, 1)))
        return prepend_zero_threshold(self.output(hidden))

    def _embed_nodes(self, batch: PairBatch, mentions: MentionTokens) -> Tensor:
        """Return (mention_count + document_count, node_width)."""
        assert batch.tokens is not None
        vectors, documents = batch.tokens.vectors, mentions.entity_document_indices
        lengths = batch.tokens.document_offsets.diff().numpy(force=True)
        means = [
            average_by_group(select_rows(vectors, mentions.rows), mentions.mention_indices),
            average_by_group(vectors, np.repeat(np.arange(len(lengths)), lengths)),
        ]
        indices = np.arange(len(documents)) - np.searchsorted(documents, documents)
        entity_embeddings = [
            self.type_embedding(batch.types),
            self.index_embedding(copy_to_device(indices % _ENTITY_INDEX_COUNT, vectors.device)),
        ]
        embeddings = select_rows(torch.cat(entity_embeddings, 1), mentions.mention_entity_indices)
        embeddings = nn.functional.pad(embeddings, (0, 0, 0, len(lengths)))
        return torch.cat([self.projection(torch.cat(means)).float(), embeddings], 1)

    def _pool_paths(
        self, entities: Tensor, queries: Tensor, pairs: np.ndarray, graph: _MentionGraph
    ) -> Tensor:
        """Return (pair_count, path_width): the attention-weighted paths, or 0 without one.

        entities: (entity_count, node_width) from the last convolution.
        queries: (pair_count, path_width).
        """
        pair_indices, middles = _find_paths(pairs, graph)
        heads, tails = pairs[pair_indices].T
        sources = np.stack([heads, middles, tails, middles], 1)
        targets = np.stack([middles, tails, middles, heads], 1)
        keys, edge_indices = np.unique(sources * len(entities) + targets, return_inverse=True)
        endpoints = [select_rows(entities, x) for x in np.divmod(keys, len(entities))]
        edges = self.activation(self.edge_projection(torch.cat(endpoints, 1))).float()
        paths = select_rows(edges, edge_indices.ravel()).view(len(middles), queries.shape[1])
        scores = (select_rows(queries, pair_indices) * paths).sum(1, keepdim=True)
        distinct_pairs, groups = np.unique(pair_indices, return_inverse=True)
        totals = logsumexp_by_group(scores, groups, len(distinct_pairs))
        weights = (scores - select_rows(totals, groups)).exp()
        return sum_by_group(weights * paths, pair_indices, len(pairs))


def _build_graph(mentions: MentionTokens, sentence_indices: np.ndarray) -> _MentionGraph:
    entities = mentions.mention_entity_indices
    documents = mentions.entity_document_indices[entities]
    sentences, occurrences = (
        np.unique([group_indices, sentence_indices], axis=1, return_inverse=True)[1]
        for group_indices in (documents, entities)
    )
    return _MentionGraph(entities, sentences, occurrences, documents)


def _join_neighbours(nodes: Tensor, graph: _MentionGraph) -> Tensor:
    """Return each node, and its neighbours' mean by entity, by sentence and by document."""
    mentions, documents = nodes.tensor_split([len(graph.entities)])
    of_mentions = [
        _average_neighbours(mentions, graph.entities, np.arange(len(mentions))),
        _average_neighbours(mentions, graph.sentences, graph.occurrences),
        select_rows(documents, graph.documents),
    ]
    no_neighbours = torch.zeros_like(documents)
    of_documents = [no_neighbours, no_neighbours, average_by_group(mentions, graph.documents)]
    return torch.cat([nodes, torch.cat([torch.cat(of_mentions, 1), torch.cat(of_documents, 1)])], 1)


def _average_neighbours(vectors: Tensor, groups: np.ndarray, subgroups: np.ndarray) -> Tensor:
    """Return for each row the mean of its group without its subgroup, or 0 if that is empty."""
    counted = nn.functional.pad(vectors, (0, 1), value=1.0)
    group_sums, subgroup_sums = (
        select_rows(sum_by_group(counted, indices, indices.max() + 1), indices)
        for indices in (groups, subgroups)
    )
    sums, counts = (group_sums - subgroup_sums).tensor_split([-1], 1)
    return sums / counts.clamp(min=1)


def _find_paths(pairs: np.ndarray, graph: _MentionGraph) -> tuple[np.ndarray, np.ndarray]:
    """Return each path's row in `pairs`, and its entity that shares a sentence with both."""
    incidence = csr_array((np.ones(len(graph.entities), bool), (graph.entities, graph.sentences)))
    head_neighbours, tail_neighbours = (incidence[x] @ incidence.T for x in pairs.T)
    rows, middles = (head_neighbours * tail_neighbours).sorted_indices().nonzero()
    is_third = (middles[:, None] != pairs[rows]).all(1)
    rows, middles = rows[is_third].astype(int), middles[is_third].astype(int)
    is_kept = np.arange(len(rows)) - np.searchsorted(rows, rows) < _MAX_PATHS_PER_PAIR
    return rows[is_kept], middles[is_kept]
