"""Token vectors from a spaCy `tok2vec` layer, such as a listener to a `transformer` component."""

import hashlib
import json
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from spacy.attrs import NORM, ORTH, SPACY
from spacy.pipeline.tok2vec import Tok2VecListener
from spacy.tokens import Doc
from spacy.vocab import Vocab
from spacy_transformers.layers import TransformerListener, TransformerModel
from spacy_transformers.layers.hf_shim import HFShim
from thinc.api import Model, get_torch_default_device, torch2xp, xp2torch
from torch import Tensor

from ..errors import CastError
from ..util.processes import limit_threads_after_fork
from .encoder import Encoder
from .loading import compute_encoder_fingerprint

FROZEN_TOK2VEC_MESSAGE = (
    "`spacy-cast train` cannot train model.tok2vec or its upstream component. Set "
    "cast.fine_tune.encoder_learn_rate = 0, or use `spacy train`."
)


def get_token_attributes(doc: Doc) -> np.ndarray:
    """Return (len(doc), 3): the token ids of `doc` for a `Tok2VecEncoder`."""
    return doc.to_array([ORTH, SPACY, NORM])


def has_transformer(layer: Model) -> bool:
    """Return whether `layer` holds a spacy-transformers model, as opposed to listening to one."""
    return any(isinstance(node, TransformerModel) for node in layer.walk())


def initialize_tok2vec(layer: Model, vocab: Vocab) -> int:
    """Initialise `layer`, and return the width of its vectors."""
    for node in layer.walk():
        if isinstance(node, TransformerListener) and not node.has_dim("nO"):
            raise CastError(
                f"model.tok2vec listens to the upstream {node.upstream_name!r}, and no initialised "
                "`transformer` component before it matches. Add one to nlp.pipeline."
            )
    sample = [Doc(vocab, words=["sample"])]
    return layer.initialize(X=sample).predict(sample)[0].shape[1]


def run_tok2vec(
    layer: Model, docs: Sequence[Doc], width: int, *, is_train: bool = False
) -> tuple[Tensor, Callable[[Tensor], None]]:
    """Return (token_count, `width`) for `docs`, and a callback that backpropagates a gradient."""
    device = get_torch_default_device()
    if not any(map(len, docs)):
        return torch.zeros(0, width, device=device), lambda gradient: None
    limit_threads_after_fork()
    if not is_train:  # In training, a listener raises an error itself.
        _check_upstream_annotations(layer, docs)
    arrays, backpropagate_arrays = layer(list(docs), is_train)
    outputs = [(doc, array) for doc, array in zip(docs, arrays, strict=True) if len(doc)]
    _check_vectors(layer, outputs, width)

    def backpropagate(gradient: Tensor) -> None:
        parts = zip(gradient.split(list(map(len, docs))), arrays, strict=True)
        backpropagate_arrays([torch2xp(x, ops=layer.ops).reshape(y.shape) for x, y in parts])

    vectors = layer.ops.xp.concatenate([array for _, array in outputs])
    return xp2torch(vectors, device=device), backpropagate


@dataclass(frozen=True, kw_only=True)
class Tok2VecEncoder(Encoder):
    """A frozen `layer` and its upstream components. It reads `get_token_attributes`.

    run_upstream: Returns Docs with the annotations that `layer` reads.
    upstream_models: Those of the components that `run_upstream` runs.
    configs: The config blocks of `layer` and of those components.
    """

    layer: Model
    layer_width: int
    vocab: Vocab
    run_upstream: Callable[[Sequence[Doc]], Sequence[Doc]]
    upstream_models: Sequence[Model]
    configs: Sequence[Any]

    @property
    def transformer(self) -> Any:
        raise CastError(FROZEN_TOK2VEC_MESSAGE)

    @property
    def device(self) -> torch.device:
        return get_torch_default_device()

    @property
    def width(self) -> int:
        return self.layer_width

    def encode_documents(self, token_ids: Sequence[np.ndarray]) -> Tensor:
        docs = self.run_upstream(list(map(self._build_doc, token_ids)))
        return run_tok2vec(self.layer, docs, self.width)[0]

    def compute_fingerprint(self) -> str:
        digest = hashlib.sha256(self.vocab.vectors.to_bytes(exclude=["strings"]))
        for model in (*self.upstream_models, self.layer):
            for node in model.walk():
                for data in _serialize_weights(node):
                    digest.update(data)
        return digest.hexdigest()

    def describe_settings(self) -> list[Any]:
        return [json.dumps(self.configs, sort_keys=True), self.device.type]

    def _build_doc(self, attributes: np.ndarray) -> Doc:
        orths, spaces, norms = attributes.T
        words = [self.vocab.strings[orth] for orth in orths.tolist()]
        return Doc(self.vocab, words, spaces.astype(bool).tolist()).from_array(NORM, norms.copy())


def _serialize_weights(node: Model) -> Iterable[bytes]:
    """An `HFShim`'s own bytes also depend on its path and on the library's version."""
    if isinstance(node, TransformerModel):
        yield compute_encoder_fingerprint(node.transformer, node.tokenizer).encode()
    yield from (node.get_param(name).tobytes() for name in node.param_names if node.has_param(name))
    yield from (shim.to_bytes() for shim in node.shims if not isinstance(shim, HFShim))


def _check_upstream_annotations(layer: Model, docs: Sequence[Doc]) -> None:
    """Raise `CastError` where a listener would return zeros."""
    # spacy-curated-transformers' listeners have no class, but read `trf_data` too.
    for listener in (node for node in layer.walk() if node.name.endswith("listener")):
        for doc in filter(len, docs):
            if isinstance(listener, Tok2VecListener):
                attribute, factory, is_missing = "doc.tensor", "tok2vec", not doc.tensor.size
            else:
                attribute, factory = "doc._.trf_data", "transformer"
                is_missing = getattr(doc._, "trf_data", None) is None
            if is_missing:
                raise CastError(
                    f"model.tok2vec reads {attribute}, which {_describe_doc(doc)} lacks. Run the "
                    f"`{factory}` component that the relation component was trained with before "
                    "it, and do not disable or exclude it."
                )


def _check_vectors(layer: Model, outputs: Sequence[tuple[Doc, Any]], width: int) -> None:
    """Raise `CastError` unless each token of each Doc has a vector in its array."""
    can_truncate = any(isinstance(x, TransformerListener | TransformerModel) for x in layer.walk())
    for doc, array in outputs:
        if array.shape != (len(doc), width):
            raise CastError(
                f"model.tok2vec returned the shape {array.shape} for {_describe_doc(doc)}, but "
                f"{(len(doc), width)} is expected. The upstream component must have the width "
                f"{width} and cover all tokens, and no later component may merge or split them."
            )
        zero_rows = (~array.any(axis=1)).nonzero()[0].tolist() if can_truncate else []
        for index in zero_rows:
            # White space and control characters have no subword tokens, and so zero vectors.
            if any(character.isalnum() for character in doc[index].text):
                raise CastError(
                    f"The transformer gave no vector for token {index} of {_describe_doc(doc)}: "
                    "its span getter omits the token, or a span exceeds the transformer's maximum "
                    "length. Use spacy-transformers.strided_spans.v1 as its model.get_spans, with "
                    "a smaller window and stride."
                )


def _describe_doc(doc: Doc) -> str:
    return f"the document that starts {doc[:8].text[:80]!r}"
