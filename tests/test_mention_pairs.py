"""The default pair model, which reads the text around a pair's mentions."""

import random

import numpy as np
import spacy
import torch
from hypothesis import given
from hypothesis import strategies as st

import spacy_cast
from spacy_cast import Entity, Relation
from spacy_cast.features.batching import build_batch
from spacy_cast.features.mention_pairs import POSITION_COUNT, find_adjacent_mentions
from spacy_cast.pipeline.model import build_vector_source

from .components import build_table, create_trainable_component
from .util import NO_DETECTOR


def generate_docs(count, seed):
    """Only the words between two people state whether the first one pays the second."""
    spacy_cast.register_extensions()
    rng, nlp = random.Random(seed), spacy.blank("en")
    for index in range(count):
        verb = rng.choice(["did a pay", "did not pay", "is paid by"])
        first, second = rng.sample("ABCDEFGH", 2)
        doc = nlp(f"{first} {verb} {second} . {1000 * seed + index}")
        doc._.entities = people = [Entity([doc[i : i + 1]], label="PER") for i in (0, 4)]
        payer, payee = people[::-1] if "by" in verb else people
        doc._.relations = [] if "not" in verb else [Relation(payer, "pays", payee)]
        yield doc


def test_negation_and_direction_are_learned(tiny_overrides):
    overrides = tiny_overrides | NO_DETECTOR | {"cast.rounds": 0, "cast.fit.negatives": 1}
    train, dev = generate_docs(120, seed=1), generate_docs(30, seed=2)
    nlp = spacy_cast.train("fast", train, dev, overrides=overrides).nlp
    assert spacy_cast.evaluate(nlp, generate_docs(60, seed=3))["rel_f"] > 0.95


@given(st.lists(st.integers(0, 2), max_size=12), st.randoms(use_true_random=False))
def test_adjacent_mentions_include_the_closest_pair(additional, rng):
    entity_indices = np.sort([0, 1, 2, *additional])
    starts = np.array(rng.sample(range(100), len(entity_indices)))
    starts = starts[np.lexsort([starts, entity_indices])]
    heads, tails = np.array([[0, 1], [2, 0], [1, 2]]).T
    pair_indices, head_mentions, tail_mentions = find_adjacent_mentions(
        entity_indices, starts, heads, tails
    )
    assert (entity_indices[head_mentions] == heads[pair_indices]).all()
    assert (entity_indices[tail_mentions] == tails[pair_indices]).all()
    distances = abs(starts[head_mentions] - starts[tail_mentions]).min(0)
    for index, (head, tail) in enumerate(zip(heads, tails, strict=True)):
        expected = abs(starts[entity_indices == head, None] - starts[entity_indices == tail]).min()
        assert distances[pair_indices == index].min() == expected


def test_shared_segments_give_the_contexts_of_a_plain_computation(encoder, corpus):
    head = {"@misc": "spacy_cast.MentionPairHead.v1", "hidden": 16}
    component, docs = create_trainable_component(encoder, corpus, frozen=True, head=head)
    source = build_vector_source(component.model, build_table(component, docs))
    context = component.pair_model.eval().context_encoder
    actual = context(build_batch(source, np.arange(len(source.table))))
    mention_pair_counts = set()
    for row in range(0, len(source.table), 7):
        features = build_batch(source, np.array([row])).mention_pairs
        segments = context._pool_segments(features)[features.segment_indices].flatten(1)
        scales = context.direction_scales(features.positions // (POSITION_COUNT // 2))
        expected = context.segment_projection(segments * scales)
        expected = expected + context.position_embedding(features.positions)
        torch.testing.assert_close(actual[row], expected.amax(0), atol=1e-3, rtol=0)
        mention_pair_counts.add(len(expected))
    assert mention_pair_counts == {1, 2}
