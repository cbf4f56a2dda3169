"""The config overrides with which `distill` turns a preset into a student's config."""

from collections.abc import Mapping
from typing import Any

from ..config import DISTILLATION_PREFIX

_FROZEN_SETTING = "components.cast_relations.model.frozen"
_LEARN_RATE, _ENCODER_LEARN_RATE = 0.001, 0.0001
_FINE_TUNING_RATE_FACTOR = 0.1  # As in KD-DocRE.


def build_student_overrides(overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Return `overrides`, and the defaults that make the preset `fast` train a small encoder.

    With `model.frozen`, the preset's own schedule applies.
    """
    defaults: dict[str, Any] = {}
    if not overrides.get(_FROZEN_SETTING):
        defaults = {
            _FROZEN_SETTING: False,
            "components.cast_relations.model.depths": [1.0],
            "cast.fit.epochs": 20,
            "cast.fit.checkpoints": 10,
            "cast.fit.batch_size": 4,
            "cast.fit.learn_rate": _LEARN_RATE,
            "cast.fit.encoder_learn_rate": _ENCODER_LEARN_RATE,
            "cast.fit.learn_embeddings": False,
            "cast.fit.encoder_dropout": False,
            "cast.fit.weight_decay": 0.02,
            "cast.fit.negatives": 0.3,
        }
    if overrides.get(f"{DISTILLATION_PREFIX}method") == "logits":
        settings = defaults | dict(overrides)
        defaults |= {"cast.fine_tune.epochs": 5, "cast.fine_tune.learn_layers": 1.0}
        for key, rate in (("learn_rate", _LEARN_RATE), ("encoder_learn_rate", _ENCODER_LEARN_RATE)):
            rate = settings.get(f"cast.fit.{key}", rate)
            defaults[f"cast.fine_tune.{key}"] = _FINE_TUNING_RATE_FACTOR * rate
        if settings[_FROZEN_SETTING]:
            defaults["cast.fine_tune.encoder_learn_rate"] = 0
    return defaults | dict(overrides)
