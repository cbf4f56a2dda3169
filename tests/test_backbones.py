"""The published pair models that `compare` runs as backbones."""

from itertools import permutations

import numpy as np
import pytest
import torch
from spacy.util import registry

from spacy_cast import HeadShape
from spacy_cast.errors import CastError
from spacy_cast.features.batching import build_batch, iterate_batches
from spacy_cast.features.inputs import VECTOR_FEATURES, DocumentInput
from spacy_cast.features.table import PairTable
from spacy_cast.models import bran
from spacy_cast.util.arrays import get_block_rows

from . import backbone_references as references

SHAPE = HeadShape(width=6, n_labels=3, n_types=3, n_positional=1)
# Each model's settings for the tests, and its reference.
MODELS = {
    "MaxPool": ({"hidden": 8}, references.compute_max_pool_logits),
    "BRAN": ({"hidden": 4}, references.compute_bran_logits),
    "BRANScratch": (
        {"hidden": 8, "rows": 30, "window": 16},
        references.compute_bran_scratch_logits,
    ),
    "GAIN": ({"hidden": 4}, references.compute_gain_logits),
    "DocuNet": ({"hidden": 8, "block": 4, "channels": 4}, references.compute_docunet_logits),
    "KDDocRE": (
        {"hidden": 8, "block": 4, "layers": 2, "heads": 2},
        references.compute_kd_docre_logits,
    ),
}


class RandomVectors:
    """A `VectorSource` of random documents with `entity_counts`, which omit some of their pairs."""

    device = torch.device("cpu")

    def __init__(self, features, entity_counts):
        rng = np.random.default_rng(0)
        self.features = features
        self.table = PairTable([create_document(count, rng) for count in entity_counts])
        self.vectors = {
            feature: torch.randn(self.table.vector_offsets[feature][-1], SHAPE.width)
            for feature in VECTOR_FEATURES
        }

    def load_documents(self, document_indices):
        return self

    def get_vectors(self, feature, rows):
        return self.vectors[feature][rows]

    def get_document_vectors(self, index):
        return {
            feature: self.get_vectors(feature, get_block_rows(offsets, np.array([index])))
            for feature, offsets in self.table.vector_offsets.items()
        }


def create_document(entity_count, rng):
    token_count = 5 * entity_count
    entity_indices = np.repeat(np.arange(entity_count), rng.integers(1, 3, entity_count))
    starts = rng.integers(token_count - 1, size=len(entity_indices))
    pairs = np.array(list(permutations(range(entity_count), 2)), int).reshape(-1, 2)
    pairs = pairs[rng.random(len(pairs)) < 0.9]
    return DocumentInput(
        token_ids=rng.integers(100, size=token_count),
        word_token_spans=np.empty((0, 2), int),
        word_character_spans=np.empty((0, 2), int),
        mention_token_spans=np.stack([starts, starts + rng.integers(1, 3, len(starts))], 1),
        mention_entity_indices=entity_indices,
        mention_sentence_indices=starts // 12,
        entity_types=rng.integers(SHAPE.n_types, size=entity_count),
        entity_scores=np.ones(entity_count),
        pairs=pairs,
        positional_features=np.zeros((len(pairs), 1), int),
    )


def create_model(name, shape=SHAPE, **settings):
    return registry.misc.get(f"spacy_cast.{name}Head.v1")(**settings)(shape)


def create_random_model(name):
    """Return a model in evaluation mode without symmetric initial weights."""
    torch.manual_seed(0)
    model = create_model(name, **MODELS[name][0])
    for parameter in model.parameters():
        parameter.data += 0.1 * torch.randn_like(parameter)
    return model.eval()


@pytest.mark.parametrize("entity_counts", [(5, 1, 9, 2, 4), (2,)], ids=["batch", "two entities"])
@pytest.mark.parametrize("name", MODELS)
def test_logits_and_gradients_follow_the_equations(name, entity_counts, monkeypatch):
    monkeypatch.setattr(bran, "_MAX_CHUNK_SIZE", 300)
    model = create_random_model(name)
    source = RandomVectors(model.required_features, entity_counts)
    actual = model(build_batch(source, np.arange(len(source.table))))
    expected = torch.cat(
        [
            MODELS[name][1](model, document, source.get_document_vectors(index))
            for index, document in enumerate(source.table.documents)
            if len(document.pairs)
        ]
    )
    torch.testing.assert_close(actual, expected, atol=1e-4, rtol=1e-4)
    actual_gradients, expected_gradients = (
        torch.autograd.grad(logits.sin().sum(), list(model.parameters()), materialize_grads=True)
        for logits in (actual, expected)
    )
    torch.testing.assert_close(actual_gradients, expected_gradients, atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("name", ["MaxPool", "BRAN", "BRANScratch", "GAIN"])
def test_a_pair_has_the_same_logits_in_a_sample(name):
    model = create_random_model(name)
    source = RandomVectors(model.required_features, (5, 7, 3))
    rows = np.arange(len(source.table))
    sample = np.random.default_rng(0).permutation(rows)[:10]
    expected = model(build_batch(source, rows))[sample]
    torch.testing.assert_close(model(build_batch(source, sample, is_sample=True)), expected)


@pytest.mark.parametrize("name", MODELS)
@torch.no_grad()
def test_a_large_document_has_the_same_logits_tile_by_tile(name):
    model = create_random_model(name)
    source = RandomVectors(model.required_features, (85,))
    expected = model(build_batch(source, np.arange(len(source.table))))
    batches = list(iterate_batches(source, np.array([0])))
    assert len(batches) == 4
    for rows, batch in batches:
        torch.testing.assert_close(model(batch), expected[rows], atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("name", MODELS)
def test_a_model_trains_on_one_pair_in_mixed_precision(name):
    model = create_random_model(name).train()
    batch = build_batch(RandomVectors(model.required_features, (3,)), np.array([0]))
    with torch.autocast("cpu", torch.bfloat16):
        logits = model(batch)
    logits.float().sum().backward()
    assert all(parameter.grad.isfinite().all() for parameter in model.parameters())


@pytest.mark.parametrize(
    ("name", "key", "expected"),
    [
        ("MaxPool", "hidden.weight", (128, 1536)),
        ("BRAN", "biaffine", (96, 128, 128)),
        ("BRANScratch", "blocks.1.convolution.weight", (512, 512, 5)),
        ("GAIN", "hidden.weight", (2 * 2424, 5 * 2424 + 4 * 808)),
        ("DocuNet", "unet.up_blocks.0.0.convolution.weight", (256, 1024, 3, 3)),
        ("DocuNet", "classifier.head_projection.weight", (768, 768 + 256)),
        ("KDDocRE", "features.bilinear.weight", (768, 1024 * 64)),
        ("KDDocRE", "layers.5.feedforward.weight", (768, 768)),
    ],
)
def test_the_default_widths_are_the_published_ones(name, key, expected):
    with torch.device("meta"):
        assert create_model(name, HeadShape(768, 96, 7, 1)).state_dict()[key].shape == expected


@pytest.mark.parametrize("name", MODELS)
def test_an_invalid_width_is_named(name):
    with pytest.raises(CastError, match="`hidden`"):
        create_model(name, hidden=0)
