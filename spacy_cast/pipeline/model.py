"""The Thinc model: an encoder or a spaCy `tok2vec` as a sublayer, and the pair model in a shim."""

from collections.abc import Callable, Sequence, Set
from contextlib import AbstractContextManager
from contextvars import ContextVar
from dataclasses import replace
from typing import Any, Literal

import numpy as np
import safetensors.torch
import srsly
import torch
from spacy.tokens import Doc
from spacy.util import registry
from spacy.vocab import Vocab
from spacy_transformers.layers import TransformerModel
from thinc.api import Model, PyTorchShim, Shim, get_torch_default_device

from ..encoder.encoder import EncoderSettings
from ..encoder.loading import build_encoder_layer, load_pretrained_encoder
from ..encoder.tok2vec import initialize_tok2vec, run_tok2vec
from ..encoder.transformer import TransformerEncoder
from ..entities.detection import SpanDetector
from ..errors import CastError
from ..features.batching import build_batch
from ..features.cache import CachedVectors
from ..features.inputs import Feature
from ..features.positional import BUCKET_COUNT
from ..features.table import PairTable
from ..features.token_vectors import (
    TOKENS_ONLY,
    InMemoryTokenVectors,
    load_token_vectors,
    open_vector_source,
)
from ..features.vectors import EncoderVectors, VectorSource
from ..models.base import HeadShape, PairModelBuilder, get_required_features
from ..models.ensemble import load_pair_model
from ..models.weights import export_weights
from ..util.processes import PickledByValue, limit_threads_after_fork
from .detector_shim import DetectorShim

_cached_encoder_fingerprint = ContextVar[str | None]("cached_encoder_fingerprint", default=None)


@registry.architectures("spacy_cast.RelationModel.v1")
def build_relation_model(
    name: str,
    head: Callable,
    frozen: bool = True,
    marker: str | None = None,
    depths: Sequence[float] = (1.0,),
    window: int = 512,
    overlap: int = 64,
    precision: Literal["auto", "float32", "int8"] = "auto",
) -> Model:
    """Return a model from a `VectorSource` to (pair_count, 1 + label_count) logits.

    name: The encoder's name on the Hugging Face Hub, or its directory.
    head: A `PairModelBuilder`.
    marker: The text to insert before and after each mention, if any.
    frozen, depths, window, overlap, precision: As in `EncoderSettings`.
    """
    if window < 4 or overlap < 0 or not depths or not all(0 < depth <= 1 for depth in depths):
        raise CastError(
            "The model needs window >= 4, overlap >= 0 and depths above 0 and at most 1, but has "
            f"window = {window}, overlap = {overlap} and depths = {list(depths)}."
        )
    if precision not in ("auto", "float32", "int8"):
        raise CastError(f"precision must be auto, float32 or int8, but is {precision}.")
    settings = EncoderSettings(
        frozen=frozen, depths=tuple(depths), window=window, overlap=overlap, precision=precision
    )
    # Loading restores `attrs`, so they hold only what the weights depend on.
    return Model(
        "cast_relations",
        _forward,
        layers=[build_encoder_layer(name)],
        shims=[PairModelShim(head, settings, marker)],
        attrs={"marker": marker, "encoder": {"depths": list(depths)}},
    )


@registry.architectures("spacy_cast.RelationModel.v2")
def build_joint_model(
    name: str,
    head: Callable,
    detector: Any = None,
    frozen: bool = True,
    marker: str | None = None,
    depths: Sequence[float] = (1.0,),
    window: int = 512,
    overlap: int = 64,
    precision: Literal["auto", "float32", "int8"] = "auto",
) -> Model:
    """Return the model of version 1, with a mention detector on the same token vectors.

    Unlike version 1, it reads a tokenised corpus like raw text: see `FeatureExtractor`.

    detector: A `DetectorSettings`, or None to take the mentions from other components. It is
        unused with `marker`, which needs the mentions before the encoder runs.
    """
    model = build_relation_model(name, head, frozen, marker, depths, window, overlap, precision)
    model.attrs["splits_words"] = True
    if detector is not None and marker is None:
        model.shims.append(DetectorShim(detector))
    return model


@registry.architectures("spacy_cast.Tok2VecRelationModel.v1")
def build_tok2vec_model(tok2vec: Model, head: Callable, detector: Any = None) -> Model:
    """Return a model that reads the vectors of a spaCy layer, in place of its own encoder.

    tok2vec: Maps Docs to one vector for each token; usually a listener to an earlier component.
    head: A `PairModelBuilder` whose models require no attention.
    detector: A `DetectorSettings`, or None to take the mentions from other components.
    """
    settings = EncoderSettings()
    shims: list[Shim] = [PairModelShim(head, settings, None)]
    return Model(
        "cast_relations",
        _forward,
        layers=[tok2vec],
        refs={"tok2vec": tok2vec},
        shims=shims if detector is None else [*shims, DetectorShim(detector)],
        attrs={"marker": None, "encoder": {"depths": list(settings.depths)}, "width": 0},
    )


class PairModelShim(PickledByValue, PyTorchShim):
    """Holds a pair model whose shape depends on the data, and the configured settings."""

    def __init__(self, builder: PairModelBuilder, settings: EncoderSettings, marker: str | None):
        super().__init__(torch.nn.Module())
        self.builder, self.configured_settings, self.configured_marker = builder, settings, marker
        self.shape: HeadShape | None = None

    @property
    def pair_model(self) -> torch.nn.Module:
        return self._model

    def set_pair_model(self, pair_model: torch.nn.Module, shape: HeadShape) -> None:
        self._model, self.shape = pair_model.to(get_torch_default_device()), shape

    def copy_with_pair_model(self, pair_model: torch.nn.Module, shape: HeadShape) -> PairModelShim:
        shim = PairModelShim(self.builder, self.configured_settings, self.configured_marker)
        shim.set_pair_model(pair_model, shape)
        return shim

    def to_bytes(self) -> bytes:
        shape = self.shape and {
            "width": self.shape.width,
            "n_labels": self.shape.n_labels,
            "n_types": self.shape.n_types,
            "n_layout": self.shape.n_positional,
        }
        weights = safetensors.torch.save(export_weights(self.pair_model))
        return srsly.msgpack_dumps({"shape": shape, "weights": weights})

    def from_bytes(self, bytes_data: bytes) -> PairModelShim:
        limit_threads_after_fork()
        data: Any = srsly.msgpack_loads(bytes_data)
        if stored := data["shape"]:
            shape = HeadShape(
                stored["width"], stored["n_labels"], stored["n_types"], stored["n_layout"]
            )
            weights = safetensors.torch.load(data["weights"])
            self.set_pair_model(load_pair_model(self.builder, shape, weights), shape)
        return self


def get_pair_model_shim(model: Model) -> PairModelShim:
    return model.shims[0]  # type: ignore[return-value]


def get_detector_shim(model: Model) -> DetectorShim | None:
    return next((shim for shim in model.shims if isinstance(shim, DetectorShim)), None)


def get_detector(model: Model) -> SpanDetector:
    """`model` must have one."""
    shim = get_detector_shim(model)
    assert shim is not None
    return shim.detector


def replace_shim(model: Model, old_shim: Shim, new_shim: Shim) -> None:
    """`new_shim` has a new id, so an optimizer starts new moments for its shapes."""
    model.shims[model.shims.index(old_shim)] = new_shim


def get_tok2vec(model: Model) -> Model | None:
    """Return the spaCy layer that `model` reads, or None if it has its own encoder."""
    return model.get_ref("tok2vec") if model.has_ref("tok2vec") else None


def get_encoder_layer(model: Model) -> TransformerModel:
    if get_tok2vec(model) is not None:
        raise CastError(
            "This needs a relation model with its own encoder, such as "
            "spacy_cast.RelationModel.v2, but the pipeline's model reads model.tok2vec."
        )
    return model.layers[0]  # type: ignore[return-value]


def get_encoder(model: Model) -> TransformerEncoder:
    settings = get_pair_model_shim(model).configured_settings
    settings = replace(settings, depths=tuple(model.attrs["encoder"]["depths"]))
    return TransformerEncoder(layer=get_encoder_layer(model), settings=settings)


def get_subword_tokenizer(model: Model) -> Any:
    """Return the encoder's tokenizer, or None if `model` reads a `tok2vec`."""
    return get_encoder_layer(model).tokenizer if get_tok2vec(model) is None else None


def get_vector_width(model: Model) -> int:
    """Return the width of a token vector. Call `initialize_encoder` first."""
    return get_encoder(model).width if get_tok2vec(model) is None else model.attrs["width"]


def initialize_encoder(model: Model, vocab: Vocab) -> None:
    """Load the pretrained encoder of `model`, or initialise its `tok2vec`."""
    tok2vec = get_tok2vec(model)
    if tok2vec is None:
        load_pretrained_encoder(get_encoder_layer(model))
        return
    model.attrs["width"] = initialize_tok2vec(tok2vec, vocab)
    shape = HeadShape(model.attrs["width"], n_labels=1, n_types=1, n_positional=BUCKET_COUNT)
    if Feature.CONTEXTS in get_required_features(get_pair_model_shim(model).builder(shape)):
        raise CastError(
            "model.head requires the encoder's attention, which model.tok2vec does not provide. "
            "Use spacy_cast.MentionPairHead.v1, or spacy_cast.RelationModel.v2 for this head."
        )


def set_encoder_mode(model: Model, *, is_train: bool) -> None:
    """Set the mode of the model's own encoder. A frozen one stays in evaluation mode.

    Training mode also discards the low-precision copies of the weights.
    """
    if get_tok2vec(model) is None:
        encoder = get_encoder(model)
        is_train = is_train and not encoder.settings.frozen
        if is_train or encoder.transformer.training:
            encoder.transformer.train(is_train)


def set_depths(model: Model, depths: Sequence[float]) -> None:
    """Record the encoder `depths` on which the pair model was trained."""
    model.attrs["encoder"] = {"depths": list(depths)}


def check_loaded_settings(model: Model) -> None:
    """Raise `CastError` if the config contradicts a setting that the loaded weights depend on."""
    shim, depths = get_pair_model_shim(model), tuple(model.attrs["encoder"]["depths"])
    configured = shim.configured_settings
    value: object
    if model.attrs["marker"] != shim.configured_marker:
        name, trained, value = "marker", model.attrs["marker"], shim.configured_marker
    elif depths not in (configured.depths, configured.extend_to_last_layer().depths):
        name, trained, value = "depths", list(depths), list(configured.depths)
    else:
        return
    raise CastError(
        f"The pipeline was trained with model.{name} = {trained!r}, and cannot run with {value!r}."
    )


def encode_tokens(model: Model, table: PairTable, docs: Sequence[Doc]) -> InMemoryTokenVectors:
    """Run the encoder or the `tok2vec` once on `docs`, the documents of `table`."""
    if (tok2vec := get_tok2vec(model)) is not None:
        vectors = run_tok2vec(tok2vec, docs, get_vector_width(model))[0]
        return InMemoryTokenVectors(table, vectors.half())  # The cache's type.
    source = EncoderVectors(table, TOKENS_ONLY, get_encoder(model))
    indices = np.arange(len(table.documents))
    if (fingerprint := _cached_encoder_fingerprint.get()) is None:
        return InMemoryTokenVectors(table, load_token_vectors(source, indices))
    cached = CachedVectors(source, fingerprint)
    cached.fill_cache(lambda count: None)
    return InMemoryTokenVectors(table, load_token_vectors(cached, indices))


def use_feature_cache(encoder_fingerprint: str | None) -> AbstractContextManager:
    """Make `encode_tokens` read and fill the feature cache inside the block.

    encoder_fingerprint: Of the frozen encoder that runs in the block. None disables the cache.
    """
    return _cached_encoder_fingerprint.set(encoder_fingerprint)


def build_vector_source(
    model: Model, table: PairTable, tokens: VectorSource | None = None
) -> VectorSource:
    """Return the source of the features that the pair model requires for `table`.

    tokens: Has the token vectors of the same documents, if they are computed already. A model
        with a `tok2vec` requires it.
    """

    def open_source(features: Set[Feature]) -> VectorSource:
        if tokens is not None and features == TOKENS_ONLY:
            return tokens
        return EncoderVectors(table, features, get_encoder(model))

    return open_vector_source(
        table, get_required_features(get_pair_model_shim(model).pair_model), open_source
    )


def _forward(model: Model, source: VectorSource, is_train: bool) -> tuple[torch.Tensor, Callable]:
    pair_model = get_pair_model_shim(model).pair_model.train(is_train)
    set_encoder_mode(model, is_train=is_train)
    with torch.set_grad_enabled(is_train):
        logits = pair_model(build_batch(source, np.arange(len(source.table))))
    return logits.detach(), logits.backward
