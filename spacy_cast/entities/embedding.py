"""Token vectors for a mention detector, from a frozen encoder that the pipeline only names."""

from collections.abc import Callable
from functools import cache, lru_cache

import numpy as np
from spacy.tokens import Doc
from spacy.util import registry
from thinc.api import Dropout, LayerNorm, Linear, Model, chain, with_array

from ..encoder.encoder import EncoderSettings
from ..encoder.loading import build_encoder_layer, load_pretrained_encoder
from ..encoder.subwords import get_spaced_text, tokenize_words
from ..encoder.transformer import TransformerEncoder
from ..util.tensors import average_by_group

_CACHED_DOCUMENT_COUNT = 10_000  # So that training does not encode them again in each epoch.


@registry.architectures("spacy_cast.EncoderEmbed.v1")
def build_encoder_embed(
    embed: Model, width: int, name: str, revision: str, depth: float = 0.67
) -> Model:
    """Add a projection of each token's encoder vector to the output of `embed`.

    width: Of the output of `embed`.
    name, revision: The encoder on the Hugging Face Hub.
    depth: The layer to read, as a fraction of the encoder's depth.
    """
    source = {"name": name, "revision": revision, "depth": depth}
    vectors: Model = Model("encoder_vectors", _forward_encoder, attrs={"source": source})
    layers: list[Model] = [Dropout(), Linear(width), LayerNorm(width)]
    projection: Model = with_array(chain(*layers))
    return Model(
        "encoder_embed",
        _forward_sum,
        init=_initialize_layers,
        layers=[embed, chain(vectors, projection)],
    )


def _initialize_layers(model: Model, X: list[Doc] | None = None, Y: object = None) -> None:
    for layer in model.layers:
        layer.initialize(X=X)


def _forward_sum(model: Model, docs: list[Doc], is_train: bool) -> tuple[list, Callable]:
    outputs, callbacks = zip(*(layer(docs, is_train) for layer in model.layers), strict=True)

    def backpropagate(gradients: list) -> list:
        for callback in callbacks:
            callback(gradients)
        return []

    return [first + second for first, second in zip(*outputs, strict=True)], backpropagate


def _forward_encoder(model: Model, docs: list[Doc], is_train: bool) -> tuple[list, Callable]:
    encode = _encode_words_cached if is_train else _encode_words
    source = model.attrs["source"]
    options = source["name"], source["revision"], source["depth"]
    vectors = (encode(tuple(map(get_spaced_text, doc)), *options) for doc in docs)
    return [model.ops.xp.asarray(array, np.float32) for array in vectors], lambda gradients: []


def _encode_words(words: tuple[str, ...], name: str, revision: str, depth: float) -> np.ndarray:
    """Return (len(words), width): the mean of each word's subword vectors, or zeros."""
    encoder = _load_encoder(name, revision, depth)
    token_ids, offsets = tokenize_words(encoder.tokenizer, list(words))
    vectors = encoder.encode_documents([token_ids])[: offsets[-1]]
    word_indices = np.repeat(np.arange(len(words)), np.diff(offsets))
    return average_by_group(vectors, word_indices, len(words)).half().cpu().numpy()


_encode_words_cached = lru_cache(_CACHED_DOCUMENT_COUNT)(_encode_words)


@cache
def _load_encoder(name: str, revision: str, depth: float) -> TransformerEncoder:
    layer = build_encoder_layer(name)
    load_pretrained_encoder(layer, revision)
    return TransformerEncoder(layer=layer, settings=EncoderSettings(depths=(depth,)))
