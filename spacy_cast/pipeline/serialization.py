"""The stored form of the component.

    cfg           JSON: the format version, label schema, name rules, decoder and loss
    model         Thinc's bytes, with the weights of the pair model and the mention detector
    rules.jsonl   The decoder's rules, which users can edit
    encoder/      A Hugging Face directory. A packed pipeline has a `revision` in `cfg` instead.
                  A model with a `tok2vec` has none: that layer is part of `model`.

In bytes, the rules are part of `cfg` and the encoder is part of `model`.
"""

import json
from collections.abc import Collection, Iterable
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from spacy import util

from ..data.schema import LabelSchema
from ..decoding.rules import Rule, RuleSet
from ..encoder.loading import (
    detach_encoder,
    load_pretrained_encoder,
    load_saved_encoder,
    save_encoder,
)
from ..errors import CastError
from ..migrations.pipeline import FORMAT_VERSION, migrate_component_state
from ..util.atomic import write_json
from ..util.text_io import read_validated_records, write_json_lines
from .model import check_loaded_settings, get_encoder_layer, get_tok2vec

if TYPE_CHECKING:
    from .component import RelationExtractor

STATE_FILE, RULES_FILE, ENCODER_DIRECTORY = "cfg", "rules.jsonl", "encoder"


def save_component(component: RelationExtractor, directory: Path, exclude: Iterable[str]) -> None:
    model, state = component.model, _encode_state(component)
    layer = get_encoder_layer(model) if get_tok2vec(model) is None else None
    write_json(directory / STATE_FILE, state | {"decoder": _omit_rules(state["decoder"])})
    write_rules(directory / RULES_FILE, component.decoder.get_step(RuleSet))
    with nullcontext() if layer is None else detach_encoder(layer):
        util.to_disk(directory, {"vocab": component.vocab.to_disk, "model": model.to_disk}, exclude)
    if layer is not None and layer.transformer is not None:
        save_encoder(layer, directory / ENCODER_DIRECTORY)


def load_component(component: RelationExtractor, directory: Path, exclude: Iterable[str]) -> None:
    state = _read_state(directory)
    _decode_state(component, state, directory)
    util.from_disk(
        directory, {"vocab": component.vocab.from_disk, "model": component.model.from_disk}, exclude
    )
    check_loaded_settings(component.model)
    if "revision" in state:
        load_pretrained_encoder(get_encoder_layer(component.model), state["revision"])
    elif component.is_initialized and get_tok2vec(component.model) is None:
        load_saved_encoder(get_encoder_layer(component.model), directory / ENCODER_DIRECTORY)
    component.decoder = component.decoder.replace_step(
        read_rules(directory / RULES_FILE, component.labels)
    )


def serialize_component(component: RelationExtractor, exclude: Iterable[str]) -> bytes:
    getters = {
        "cfg": lambda: json.dumps(_encode_state(component)),
        "vocab": lambda: component.vocab.to_bytes(exclude=exclude),
        "model": component.model.to_bytes,
    }
    return util.to_bytes(getters, exclude)


def deserialize_component(
    component: RelationExtractor, data: bytes, exclude: Iterable[str]
) -> None:
    setters = {
        "cfg": lambda text: _decode_state(component, json.loads(text), component.name),
        "vocab": lambda content: component.vocab.from_bytes(content, exclude=exclude),
        "model": component.model.from_bytes,
    }
    util.from_bytes(data, setters, exclude)
    check_loaded_settings(component.model)


def set_encoder_revision(directory: Path, revision: str) -> None:
    """Make the component in `directory`, saved without its encoder, load that `revision`."""
    write_json(directory / STATE_FILE, _read_state(directory) | {"revision": revision})


def is_packed(directory: Path) -> bool:
    """Return whether `directory` holds a component that names its encoder's revision."""
    return (directory / RULES_FILE).is_file() and "revision" in _read_state(directory)


def write_rules(path: Path, rules: RuleSet) -> None:
    write_json_lines(rules.to_json(), path)


def read_rules(path: Path, labels: Collection[str]) -> RuleSet:
    """Read the rules in `path`. A premise must be one of `labels`, or another rule's label."""
    rules = list(read_validated_records(path, Rule, "premise", lambda rule: rule))
    known = {*labels, *(rule.label for rule in rules)}
    for number, rule in enumerate(rules, 1):
        if rule.premise not in known:
            raise CastError(
                f"{path}, rule {number}: the model has no label {rule.premise!r} for the premise."
            )
    return RuleSet(rules)


def _omit_rules(steps: dict[str, Any]) -> dict[str, Any]:
    return {name: parameters for name, parameters in steps.items() if name != RuleSet.name}


def _read_state(directory: Path) -> dict[str, Any]:
    return json.loads((directory / STATE_FILE).read_bytes())


def _encode_state(component: RelationExtractor) -> dict[str, Any]:
    schema = component.schema
    return {
        "version": FORMAT_VERSION,
        "labels": schema.labels,
        "names": dict(schema.names),
        "types": schema.entity_types,
        "pairs": schema.type_pairs,
        "frequent": schema.frequent_labels,
        "grouping": component.grouping,
        "loss": component.loss_config,
        "decoder": component.decoder.to_json(),
        "detected_decoder": replace(component.decoder, steps=component.detected_steps).to_json(),
    }


def _decode_state(component: RelationExtractor, state: dict[str, Any], source: object) -> None:
    state = migrate_component_state(state, source)
    schema = LabelSchema(
        labels=tuple(state["labels"]),
        names=state["names"],
        entity_types=tuple(state["types"]),
        type_pairs=tuple((head, tail) for head, tail in state["pairs"]),
        frequent_labels=tuple(state["frequent"]),
    )
    component.decoder = replace(component.decoder, schema=schema).load_steps(state["decoder"])
    component.detected_steps = component.decoder.load_steps(state["detected_decoder"]).steps
    component.grouping, component.loss_config = state["grouping"], state["loss"]
