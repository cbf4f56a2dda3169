"""Loading and saving an encoder, without running code from its files."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from safetensors import SafetensorError
from spacy_transformers.data_classes import HFObjects
from spacy_transformers.layers import TransformerModel
from spacy_transformers.layers.hf_shim import HFShim
from spacy_transformers.span_getters import get_doc_spans
from thinc.api import get_torch_default_device
from transformers import AutoModel, AutoTokenizer
from transformers.initialization import no_init_weights
from transformers.utils import logging as transformers_logging

from ..errors import CastError
from ..private_api.spacy_transformers_api import (
    get_shim,
    get_shim_contents,
    sanitize_shim_bytes,
    set_shim_contents,
)
from ..private_api.srsly_api import preserve_json_floats
from ..util.environment import override_environment
from ..util.processes import PickledByValue, limit_threads_after_fork
from ..util.tensor_files import write_tensors_atomically
from .attention import install_capture
from .precision import replace_linear_layers

_TOKENIZER_OPTIONS = {"use_fast": True, "trust_remote_code": False}
_MODEL_OPTIONS: dict[str, Any] = {"dtype": "float32", "trust_remote_code": False}
_NO_HUB_KERNELS = {"USE_HUB_KERNELS": "0"}  # By default, transformers may download and run some.
_UNUSED_PREFIX = "pooler."  # Random where a checkpoint lacks it.


def build_encoder_layer(name: str) -> TransformerModel:
    """Return an empty spacy-transformers layer for the model `name`.

    The layer holds and serialises the encoder. Its forward pass is not used: that accepts no
    markers, and gives the attention no gradient.
    """
    layer = TransformerModel(name, get_doc_spans, dict(_TOKENIZER_OPTIONS), dict(_MODEL_OPTIONS))
    layer.layers[0].shims[0] = _SafeShim(get_shim_contents(get_shim(layer)))
    return layer


def load_pretrained_encoder(layer: TransformerModel, revision: str | None = None) -> None:
    """Load the Hub `revision` of the model that `layer` names, unless `layer` has a model."""
    if layer.transformer is None:
        _load_encoder(layer, layer.attrs["name"], revision=revision)


def load_saved_encoder(layer: TransformerModel, directory: Path) -> None:
    """Load into `layer` what `save_encoder` wrote to `directory`."""
    if not directory.is_dir():  # The path would be taken for the name of a model to download.
        raise CastError(f"{directory}: no such file.")
    _load_encoder(layer, str(directory), use_safetensors=True)


def save_encoder(layer: TransformerModel, directory: Path) -> None:
    """Write a Hugging Face `directory`. Thinc's nested bytes would copy the weights repeatedly."""
    with write_tensors_atomically(directory) as temporary_path, _silence_transformers():
        layer.transformer.save_pretrained(temporary_path)
        layer.tokenizer.save_pretrained(temporary_path)
        for path in temporary_path.glob("*.safetensors"):  # They are created with mode 600.
            path.chmod((temporary_path / "config.json").stat().st_mode)


@contextmanager
def detach_encoder(layer: TransformerModel) -> Iterator[None]:
    """Leave the encoder out of the serialised `layer` inside the block."""
    shim = get_shim(layer)
    contents = get_shim_contents(shim)
    set_shim_contents(shim, HFObjects(None, None, None, {}, {}))
    try:
        yield
    finally:
        set_shim_contents(shim, contents)


def compute_encoder_fingerprint(transformer: Any, tokenizer: Any) -> str:
    """Return a hash of the weights of `transformer` and the vocabulary of `tokenizer`."""
    digest = hashlib.sha256(json.dumps(tokenizer.get_vocab(), sort_keys=True).encode())
    for name, weights in sorted(transformer.state_dict().items()):
        if not name.startswith(_UNUSED_PREFIX):
            digest.update(weights.cpu().contiguous().numpy().data)
    return digest.hexdigest()


def _load_encoder(
    layer: TransformerModel, name: str, *, revision: str | None = None, **options: Any
) -> None:
    limit_threads_after_fork()
    try:
        with override_environment(_NO_HUB_KERNELS), _silence_transformers():
            tokenizer = AutoTokenizer.from_pretrained(name, revision=revision, **_TOKENIZER_OPTIONS)
            transformer, report = AutoModel.from_pretrained(
                name, revision=revision, output_loading_info=True, **_MODEL_OPTIONS, **options
            )
    except (OSError, ValueError, SafetensorError) as error:
        advice = f"Give a model's name or a directory. ({str(error).splitlines()[0]})"
        if "tiktoken" in str(error):  # What transformers tries after SentencePiece is missing.
            advice = "It has no tokenizer.json. Run `pip install sentencepiece protobuf`."
        raise CastError(f"Cannot load the encoder {name!r}. {advice}") from None
    if cause := _find_incompatibility(tokenizer, transformer.config):
        raise CastError(f"The encoder {name!r} {cause}. Use a BERT-style encoder.")
    if missing := sorted(k for k in report["missing_keys"] if not k.startswith(_UNUSED_PREFIX)):
        raise CastError(f"The encoder {name!r} lacks {len(missing)} tensors, such as {missing[0]}.")
    for weights in transformer.parameters():  # They map a file that could be overwritten.
        weights.data = weights.data.clone()
    _prepare_transformer(transformer.to(get_torch_default_device()))
    # A fast tokenizer needs no vocabulary file.
    set_shim_contents(get_shim(layer), HFObjects(tokenizer, transformer, b"", {}, {}))
    layer.attrs["has_transformer"] = True


def _find_incompatibility(tokenizer: Any, config: Any) -> str | None:
    """Return why an encoder with `tokenizer` and `config` cannot be used, if it cannot."""
    if not tokenizer.is_fast:
        return "has no fast tokenizer, which aligns subword tokens with words"
    if len(tokenizer) <= len(tokenizer.all_special_tokens):
        return "has no tokenizer files"
    if tokenizer.cls_token_id is None or tokenizer.sep_token_id is None:
        return "has no CLS and SEP token"
    if getattr(config, "max_position_embeddings", 0) < 1:
        return "states no max_position_embeddings, the length of a window"
    if (
        hasattr(config, "attention_window")
        or getattr(config, "attention_type", "") == "block_sparse"
    ):
        return "has sparse attention, which is not needed: long texts are read in windows"
    return None


def _prepare_transformer(transformer: Any) -> None:
    replace_linear_layers(transformer)
    install_capture(transformer)


@contextmanager
def _silence_transformers() -> Iterator[None]:
    """Disable progress bars, and the report on a checkpoint's unused task head."""
    verbosity = transformers_logging.get_verbosity()
    hook = transformers_logging.set_tqdm_hook(
        lambda bar, args, options: bar(*args, **options | {"disable": True})
    )
    transformers_logging.set_verbosity_error()
    try:
        yield
    finally:
        transformers_logging.set_tqdm_hook(hook)
        transformers_logging.set_verbosity(verbosity)


class _SafeShim(PickledByValue, HFShim):
    """An `HFShim` that accepts no file names or loader options from its serialised form."""

    def from_bytes(self, bytes_data: bytes) -> HFShim:
        limit_threads_after_fork()
        previous = get_shim_contents(self).transformer
        # Initialising random weights takes longer than loading the saved ones.
        with override_environment(_NO_HUB_KERNELS), no_init_weights(), preserve_json_floats():
            super().from_bytes(sanitize_shim_bytes(bytes_data, _TOKENIZER_OPTIONS))
        transformer = get_shim_contents(self).transformer
        if transformer is not None and transformer is not previous:
            _prepare_transformer(transformer)
        return self
