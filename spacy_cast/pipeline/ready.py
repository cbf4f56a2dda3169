"""Packed pipelines, which name their encoder in place of holding it, and the ready model."""

from pathlib import Path
from typing import Any

import spacy
from spacy.language import Language

from ..encoder.loading import (
    build_encoder_layer,
    compute_encoder_fingerprint,
    detach_encoder,
    load_pretrained_encoder,
)
from ..errors import CastError, format_truncated_list
from ..util.atomic import write_atomically
from .component import find_component
from .model import get_encoder_layer
from .saving import save_pipeline
from .serialization import is_packed, set_encoder_revision

_READY_DIRECTORY = Path(__file__).parent.parent / "ready"


def load(name: str, **options: Any) -> Language:
    """Return the ready pipeline `name`. Its encoder is downloaded on first use.

    options: As for `spacy.load`.
    """
    names = sorted(path.parent.name for path in _READY_DIRECTORY.glob("*/meta.json"))
    if name not in names:
        raise CastError(
            f"There is no ready model {name!r}. Choose from: {', '.join(names)}. In Python, "
            "spacy.load opens a pipeline that you trained."
        )
    return spacy.load(_READY_DIRECTORY / name, **options)


def pack_pipeline(nlp: Language, directory: Path, revision: str) -> None:
    """Save `nlp` without its encoder, which must equal the Hub `revision` of the one that it names.

    directory: Must be new, be empty, or hold only a packed pipeline.
    """
    component = find_component(nlp)
    if directory.is_file() or (
        any(directory.glob("*")) and not is_packed(directory / component.name)
    ):
        raise CastError(f"{directory} exists and holds no packed pipeline. Name a new directory.")
    layer = get_encoder_layer(component.model)
    published = build_encoder_layer(layer.attrs["name"])
    load_pretrained_encoder(published, revision)
    if (
        len({compute_encoder_fingerprint(x.transformer, x.tokenizer) for x in (layer, published)})
        > 1
    ):
        raise CastError(
            f"The pipeline's encoder is not {layer.attrs['name']!r} at the revision {revision!r}. "
            "A fine-tuned encoder cannot be left out; train with "
            "--cast.fine_tune.encoder_learn_rate 0."
        )
    nlp.config["paths"] = dict.fromkeys(nlp.config["paths"])
    with write_atomically(directory) as temporary_path, detach_encoder(layer):
        save_pipeline(nlp, temporary_path)
        set_encoder_revision(temporary_path / component.name, revision)
        existing = (path.relative_to(directory) for path in sorted(directory.rglob("*")))
        if others := [path for path in existing if not (temporary_path / path).exists()]:
            raise CastError(
                f"{directory} holds {format_truncated_list(others)}, which packing would delete. "
                "Name a new directory."
            )
