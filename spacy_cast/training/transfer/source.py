"""Loading a trained pipeline, and giving its model to the component of a new run."""

import hashlib
import json
import logging
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import safetensors.torch
import spacy
from safetensors import SafetensorError
from spacy.language import Language
from spacy.util import is_package

from ...errors import CastError, format_truncated_list
from ...models.ensemble import load_pair_model
from ...models.weights import export_weights
from ...pipeline import ready
from ...pipeline.component import RelationExtractor, find_component
from ...pipeline.model import get_detector_shim, get_encoder_layer, get_pair_model_shim

logger = logging.getLogger(__name__)

# The parameters of a model block that its weights depend on.
_SOURCE_PARAMETERS = ("name", "marker", "depths", "window", "overlap", "head")


class Source(NamedTuple):
    """The trained relation component that a run starts from.

    name: Its pipeline's directory, package or ready model, as the user gave it.
    fingerprint: From `compute_component_fingerprint`.
    has_same_grouper: Whether the run's grouper can read the parameters of the source's.
    """

    name: str
    fingerprint: str
    has_same_grouper: bool


def load_trained_pipeline(name: str) -> Language:
    """Load the directory, installed package or ready model `name`. It must be trained."""
    if (Path(name) / "meta.json").exists() or is_package(name):
        try:
            nlp = spacy.load(name)
        except (OSError, ValueError, SafetensorError) as error:
            raise CastError(f"Cannot load a pipeline from {name}: {error}") from None
    elif (Path(name) / "run.json").exists():
        raise CastError(f"{name} is a run directory. Its pipeline is {Path(name, 'model-best')}.")
    else:
        try:
            nlp = ready.load(name)
        except CastError as error:
            raise CastError(f"{name} is no pipeline directory or package. {error}") from None
    if not find_component(nlp, name).is_initialized:
        raise CastError(f"The cast_relations component of {name} is not trained.")
    return nlp


def get_component_config(nlp: Language) -> dict[str, Any]:
    """Return the interpolated config block of the relation component of `nlp`."""
    return nlp.config.interpolate()["components"][find_component(nlp).name]


def compute_component_fingerprint(component: RelationExtractor, *json_values: object) -> str:
    """Return a hash of `json_values`, the schema, grouping, pair model and detector."""
    schema = component.schema
    content = [schema.labels, schema.entity_types, component.grouping, *json_values]
    digest = hashlib.sha256(json.dumps(content, sort_keys=True).encode())
    digest.update(safetensors.torch.save(export_weights(component.pair_model)))
    if shim := get_detector_shim(component.model):
        digest.update(safetensors.torch.save(export_weights(shim.detector)))
    return digest.hexdigest()


def merge_model_configs(configured: Mapping[str, Any], source_nlp: Language) -> dict[str, Any]:
    """Return the model block `configured`, with the encoder and the shapes of `source_nlp`."""
    trained = get_component_config(source_nlp)["model"]
    if "name" not in trained or "name" not in configured:
        raise CastError(
            "--init-from needs a model with its own encoder, in the config and in the source. To "
            "continue a listener, set `source` in its component and in the upstream one."
        )
    # Fine-tuning can move the last depth, which the config does not record.
    trained = trained | {"depths": find_component(source_nlp).model.attrs["encoder"]["depths"]}
    merged = {**configured, **{key: trained[key] for key in _SOURCE_PARAMETERS if key in trained}}
    if merged.get("detector") and trained.get("detector"):
        merged["detector"] = merged["detector"] | {"hidden": trained["detector"]["hidden"]}
    return merged


def adopt_source_model(nlp: Language, source_nlp: Language) -> None:
    """Give the relation component of `nlp` the state that `source` in its config block would.

    Its model block must be a result of `merge_model_configs`. The encoder is shared, not copied.
    """
    component, source = find_component(nlp), find_component(source_nlp)
    model, shim = component.model, get_pair_model_shim(component.model)
    model.replace_node(get_encoder_layer(model), get_encoder_layer(source.model))
    shape = get_pair_model_shim(source.model).shape
    assert shape is not None
    weights = export_weights(source.pair_model)
    shim.set_pair_model(load_pair_model(shim.builder, shape, weights), shape)
    detector_shim, source_detector_shim = map(get_detector_shim, (model, source.model))
    if detector_shim and source_detector_shim:
        detector_shim.from_bytes(source_detector_shim.to_bytes())
    schema = replace(source.schema, undirected=component.schema.undirected)
    component.decoder = replace(component.decoder, schema=schema)
    component.grouping = source.grouping
    _log_differences(nlp, source_nlp)


def _log_differences(nlp: Language, source_nlp: Language) -> None:
    component, source = find_component(nlp), find_component(source_nlp)
    if other_names := [name for name in source_nlp.pipe_names if name != source.name]:
        logger.info(
            "Only the relation component is continued, not %s.", format_truncated_list(other_names)
        )
    if nlp.lang != source_nlp.lang:
        logger.warning(
            "nlp.lang is %r, and the source's language is %r.", nlp.lang, source_nlp.lang
        )
    if directed := sorted(source.schema.undirected - component.schema.undirected):
        logger.warning(
            "These labels are undirected in the source, and components.%s.undirected lacks them: "
            "%s.",
            component.name,
            format_truncated_list(directed),
        )
    if component.model.attrs["marker"] and nlp.pipe_names == [component.name]:
        logger.warning(
            "The source's model reads markers, so it cannot detect mentions. To predict from raw "
            "text, add `ner` to nlp.pipeline."
        )
