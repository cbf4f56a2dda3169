"""The schema of a config's `[cast]` section. docs/config.md describes each setting."""

import math
from collections.abc import Callable
from typing import Literal

from pydantic import BaseModel, Field

# The registered function of each pluggable part, if the config names none.
DEFAULT_FUNCTIONS = {
    "resampler": "spacy_cast.CAST.v1",
    "sampler": "spacy_cast.KeepAll.v1",
    "loss": "spacy_cast.AdaptiveThresholdLoss.v1",
}


class OptimizationSettings(BaseModel, extra="forbid", frozen=True):
    """`[cast.fit]`: how one model is trained."""

    epochs: int = Field(default=10, ge=1)
    min_steps: int = Field(default=0, ge=0)
    checkpoints: int | None = Field(default=None, ge=1)  # By default, one for each epoch.
    batch_size: int = Field(default=4, ge=1)
    learn_rate: float = Field(default=1e-4, gt=0)
    encoder_learn_rate: float = Field(default=5e-5, ge=0)
    learn_embeddings: bool = True
    learn_layers: float = Field(default=1.0, gt=0, le=1)
    encoder_dropout: bool = True
    weight_decay: float = Field(default=0.0, ge=0)
    eps: float = Field(default=1e-6, gt=0)
    warmup: float = Field(default=0.06, ge=0, lt=1)
    max_grad_norm: float = Field(default=1.0, gt=0)
    negatives: float = Field(default=1.0, gt=0, le=1)
    negatives_per_positive: float | None = Field(default=None, gt=0)  # By default, no limit.
    mixed_precision: bool = False

    def count_steps(self, document_count: int) -> int:
        return max(self.epochs * math.ceil(document_count / self.batch_size), self.min_steps)

    def scale_length(self, factor: float) -> OptimizationSettings:
        """Return the settings with `epochs` and `min_steps` multiplied by `factor`."""
        epochs, min_steps = math.ceil(factor * self.epochs), math.ceil(factor * self.min_steps)
        return self.model_copy(update={"epochs": epochs, "min_steps": min_steps})


class FineTuningSettings(OptimizationSettings, frozen=True):
    """`[cast.fine_tune]`."""

    epochs: int = Field(default=0, ge=0)  # 0 skips the stage.
    last_layer: bool = False  # Whether the greatest of the model's `depths` becomes 1.
    dev_share: float = Field(default=0.0, ge=0, lt=1)  # The fraction of dev to train on.


class CastSettings(BaseModel, extra="forbid", frozen=True):
    """`[cast]`, with its registered functions resolved."""

    rounds: int = Field(default=5, ge=0)
    folds: int = Field(default=5, ge=2)
    shuffle_folds: bool = True
    patience: int | None = Field(default=None, ge=1)
    warm_start: float | None = Field(default=None, gt=0, le=1)
    withdraw: bool = False
    label_cooccurrence: bool = True
    committee: bool = False  # Whether a round's model is an ensemble with its fold models.
    rules: bool = False
    calibrate: bool = False
    threshold_search: Literal["global", "per_label"] | None = None  # Unused with `calibrate`.
    clues: bool = False  # Whether to rescore by context features.
    dev_complete: bool | None = None  # By default, the dev corpus states it.
    pair_draw: Literal["with_replacement"] | None = None  # Of the pairs without a label.
    resampler: Callable
    sampler: Callable
    loss: Callable
    fit: OptimizationSettings = OptimizationSettings()
    fine_tune: FineTuningSettings = FineTuningSettings()
