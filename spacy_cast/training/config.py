"""Reading a config: the pipeline that it describes, and its `[cast]` section."""

import logging
from collections.abc import Mapping
from configparser import Error as ConfigSyntaxError
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from confection import Config, ConfigValidationError
from pydantic import BaseModel, Field, ValidationError
from spacy.language import Language
from spacy.util import (
    dict_to_dot,
    dot_to_object,
    get_sourced_components,
    load_config,
    load_config_from_str,
    load_model_from_config,
    registry,
    set_dot_to_object,
)

from ..corpora.project import MULTILINGUAL_ENCODER
from ..corpora.template import get_template_directory
from ..errors import CastError
from ..pipeline.component import RelationExtractor, find_component
from ..pipeline.factory import DEFAULT_MODEL
from ..util.text_io import format_validation_error
from .settings import DEFAULT_FUNCTIONS, CastSettings
from .transfer.source import (
    Source,
    adopt_source_model,
    compute_component_fingerprint,
    get_component_config,
    load_trained_pipeline,
    merge_model_configs,
)
from .transfer.teacher import DistillationSettings, Teacher

logger = logging.getLogger(__name__)

type ConfigSource = str | Path | Config

_RESULT_SECTIONS = ("system", "nlp", "components", "training", "initialize")
ENCODER_SETTING = "components.cast_relations.model.name"  # What `--encoder` sets.
INIT_FROM_SETTING = "paths.init_from"  # What `--init-from` sets. A config need not declare it.
DISTILLATION_PREFIX = "cast.distill."  # A config need not have this section either.


@dataclass(frozen=True, kw_only=True)
class TrainingConfig:
    """A config with its pipeline created, but not yet initialised.

    cast_section: `[cast]` with its defaults. It is not in `nlp.config`, so that a saved pipeline
        loads without the code of a user's resampler or loss.
    sourced_components: The names of the components that come trained from another pipeline.
    source: What `component` continues, by `paths.init_from` or by `source` in its block.
    teacher: From `[cast.distill]`. A run with one is a distillation.
    has_corpora: Whether the config states `[corpora]`; otherwise spaCy has filled in its default.
    """

    nlp: Language
    component: RelationExtractor
    cast: CastSettings
    cast_section: dict[str, Any]
    seed: int
    sourced_components: list[str]
    source: Source | None
    teacher: Teacher | None
    has_corpora: bool

    def flatten_settings(self) -> dict[str, Any]:
        """Return the settings by their dotted names, as `run.json` records them."""
        config = self.nlp.config.interpolate()
        sections = {name: config[name] for name in _RESULT_SECTIONS}
        settings = dict_to_dot(sections | {"cast": self.cast_section})
        if self.source:
            settings["fingerprint.source"] = self.source.fingerprint
        if self.teacher:
            settings |= dict_to_dot({"cast": {"distill": self.teacher.settings.model_dump()}})
            settings["fingerprint.teacher"] = self.teacher.compute_fingerprint()
        return settings


class _Sections(BaseModel):
    """The sections that training reads besides the pipeline."""

    class System(BaseModel):
        seed: int = Field(ge=0, lt=2**32)

    cast: CastSettings
    system: System


def load_training_config(
    source: ConfigSource, overrides: Mapping[str, Any], paths: Mapping[str, str] | None = None
) -> TrainingConfig:
    """Create the pipeline of `source`: a preset's name, a path or a `Config`.

    overrides: Values by their dotted names.
    paths: Values for the keys that `[paths]` has.
    """
    name = "The config" if isinstance(source, Config) else source
    if not (isinstance(source, Config) or Path(source).is_file()):
        source = _find_preset(str(source))
    try:
        declared = _read_config(source, {})
        init_from = overrides.get(INIT_FROM_SETTING, declared.get("paths", {}).get("init_from"))
        teacher = _load_teacher(declared, overrides)
        overrides = {
            key: value
            for key, value in overrides.items()
            if key != INIT_FROM_SETTING and not key.startswith(DISTILLATION_PREFIX)
        }
        if teacher is not None:
            source = declared = _apply_teacher_settings(declared, teacher)
            overrides["cast.rounds"] = 0
        source_nlp = load_trained_pipeline(str(init_from)) if init_from else None
        if source_nlp is not None:
            source = declared = _apply_source_model(declared, source_nlp, overrides)
        elif ENCODER_SETTING in overrides and "source" in _find_relation_block(declared):
            raise CastError("The encoder is part of the sourced component, so omit --encoder.")
        overrides = _redirect_encoder_override(declared, overrides)
        declared_paths = declared.get("paths", {})
        path_overrides = {f"paths.{k}": x for k, x in (paths or {}).items() if k in declared_paths}
        config = _read_config(source, {**overrides, **path_overrides})
        _remove_replaced_parameters(config, declared, overrides)
        if source_nlp is None:
            _select_encoder_for_language(config, declared, overrides)
        sourced_components = list(get_sourced_components(config))
        nlp = load_model_from_config(config, auto_fill=True)
        if source_nlp is not None:
            adopt_source_model(nlp, source_nlp)
        filled = nlp.config.interpolate()
        defaults = {part: {"@misc": function} for part, function in DEFAULT_FUNCTIONS.items()}
        cast_section = registry.fill({"cast": defaults | filled.get("cast", {})})["cast"]
        sections = _Sections(**registry.resolve({"cast": cast_section}), system=filled["system"])
    except ValidationError as error:
        raise CastError(f"{name}: {format_validation_error(error)}") from None
    except (ConfigValidationError, ConfigSyntaxError, ValueError, TypeError, ImportError) as error:
        if isinstance(error, ConfigValidationError):
            error = ConfigValidationError.from_error(error, show_config=False)
        raise CastError(f"{name}: {str(error).strip()}") from None
    for key in overrides:
        if key.startswith(("paths.", "system.")) and key not in dict_to_dot(declared):
            raise CastError(f"{name} has no setting {key!r}.")
    _remove_cast_section(nlp.config, filled)
    # `Language.create_optimizer` resolves this section alone, so it cannot refer to another one.
    nlp.config["training"]["optimizer"] = filled["training"]["optimizer"]
    component, continued = find_component(nlp, name), None
    if source_nlp is not None:
        sourced_components.append(component.name)
    if component.name in sourced_components and component.is_initialized:
        groupers = [get_component_config(x)["grouper"] for x in (nlp, source_nlp or nlp)]
        continued = Source(
            name=str(init_from or config.interpolate()["components"][component.name]["source"]),
            fingerprint=compute_component_fingerprint(component),
            has_same_grouper=groupers[0] == groupers[1],
        )
    return TrainingConfig(
        nlp=nlp,
        component=component,
        cast=sections.cast,
        cast_section=cast_section | sections.cast.model_dump(exclude={*DEFAULT_FUNCTIONS}),
        seed=sections.system.seed,
        sourced_components=sourced_components,
        source=continued,
        teacher=teacher,
        has_corpora=bool(config.get("corpora")),
    )


def _read_config(source: ConfigSource, overrides: Mapping[str, Any]) -> Config:
    if isinstance(source, Config):
        return load_config_from_str(source.to_str(interpolate=False), dict(overrides))
    return load_config(source, dict(overrides))


def _find_relation_block(config: Config) -> dict[str, Any]:
    """Return the block of the relation component, or an empty one."""
    components = config.get("components", {})
    blocks = (x for x in components.values() if x.get("factory") == "cast_relations")
    return next(blocks, components.get("cast_relations", {}))


def _load_teacher(declared: Config, overrides: Mapping[str, Any]) -> Teacher | None:
    section = dict(declared.get("cast", {}).get("distill", {}))
    for key, value in overrides.items():
        if key.startswith(DISTILLATION_PREFIX):
            section[key.removeprefix(DISTILLATION_PREFIX)] = value
    if not section:
        return None
    if not (name := section.pop("teacher", None)):
        raise CastError("cast.distill names no teacher. Use it with the command `distill`.")
    try:
        settings = DistillationSettings(**section)
    except ValidationError as error:
        raise CastError(f"{DISTILLATION_PREFIX}{format_validation_error(error)}") from None
    return Teacher(str(name), load_trained_pipeline(str(name)), settings)


def _apply_teacher_settings(declared: Config, teacher: Teacher) -> Config:
    """Return `declared` with the teacher's language, and its relation settings besides `model`."""
    config = declared.copy()
    config.setdefault("cast", {}).pop("distill", None)
    config["nlp"]["lang"], block = teacher.nlp.lang, _find_relation_block(config)
    block |= {key: x for key, x in get_component_config(teacher.nlp).items() if key != "model"}
    return config


def _apply_source_model(
    declared: Config, source_nlp: Language, overrides: Mapping[str, Any]
) -> Config:
    """Return `declared` with the encoder and the shapes of `source_nlp` in its model block."""
    config = declared.copy()
    block = _find_relation_block(config)
    if "source" in block:
        raise CastError("The relation component has a `source` already, so omit --init-from.")
    block["model"] = merge_model_configs(block.get("model", DEFAULT_MODEL), source_nlp)
    for key, value in overrides.items():
        prefix, _, parameter = key.rpartition(".model.")
        is_fixed = prefix and parameter in ("name", "marker", "depths")
        if is_fixed and value != block["model"].get(parameter):
            option = "--encoder" if key == ENCODER_SETTING else f"--{key}"
            raise CastError(
                f"{option} is {value!r}, and the pipeline of --init-from was trained with "
                f"{block['model'].get(parameter)!r}. Omit {option}; `distill` moves a pipeline to "
                "another encoder."
            )
    return config


def _find_upstream_transformer(config: Config) -> str | None:
    """Return the name of the `transformer` component that `cast_relations` listens to, if any."""
    components = config.get("components", {})
    listener = components.get("cast_relations", {}).get("model", {}).get("tok2vec", {})
    if "TransformerListener" not in listener.get("@architectures", ""):
        return None
    names = (name for name, block in components.items() if block.get("factory") == "transformer")
    return next((name for name in names if listener.get("upstream", "*") in ("*", name)), None)


def _redirect_encoder_override(declared: Config, overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Return `overrides`, with the encoder's name applied to an upstream transformer if any."""
    name = _find_upstream_transformer(declared)
    setting = f"components.{name}.model.name" if name else ENCODER_SETTING
    return {setting if key == ENCODER_SETTING else key: x for key, x in overrides.items()}


def _select_encoder_for_language(
    config: Config, declared: Config, overrides: Mapping[str, Any]
) -> None:
    """Replace the default English encoder if `overrides` change only the language."""
    language = overrides.get("nlp.lang", "en")
    if language in ("en", declared.get("nlp", {}).get("lang")):
        return
    upstream_name = _find_upstream_transformer(config)
    for name, component in config["components"].items():
        model = component.get("model", {})
        is_encoder = name == upstream_name or (
            model.get("@architectures") == DEFAULT_MODEL["@architectures"]
        )
        is_default = is_encoder and model.get("name") == DEFAULT_MODEL["name"]
        if is_default and f"components.{name}.model.name" not in overrides:
            model["name"] = MULTILINGUAL_ENCODER
            logger.info("The encoder for the language %r is %s.", language, MULTILINGUAL_ENCODER)


def _remove_cast_section(config: Config, interpolated: Config) -> None:
    """Remove `[cast]` from `config`, and replace the references to it by their values."""
    config.pop("cast", None)
    for key, value in dict_to_dot(config).items():
        if isinstance(value, str) and "${cast." in value:
            set_dot_to_object(config, key, dot_to_object(interpolated, key))


def _find_preset(name: str) -> Path:
    presets = {path.stem: path for path in sorted(get_template_directory().glob("configs/*.cfg"))}
    if name not in presets:
        raise CastError(f"{name}: no such file, and none of the presets {', '.join(presets)}.")
    return presets[name]


def _remove_replaced_parameters(
    config: Config, declared: Config, overrides: Mapping[str, Any]
) -> None:
    """The declared parameters of a resampler, sampler or loss do not pass to another function."""
    for part in DEFAULT_FUNCTIONS:
        original, current = (x.get("cast", {}).get(part, {}) for x in (declared, config))
        if original and original.get("@misc") != current.get("@misc"):
            kept = (key for key in current if f"cast.{part}.{key}" in overrides)
            config["cast"][part] = {key: current[key] for key in kept}
