"""Training one fold model, in this process or on a worker."""

import math
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from spacy.language import Language

from ...decoding.predictions import Predictions
from ...encoder.encoder import EncoderSettings
from ...models.base import HeadShape
from ...pipeline.component import find_component
from ...pipeline.model import get_pair_model_shim
from ...pipeline.portable import PortablePipeline
from ...pipeline.upstream import build_pipeline_encoder, link_upstream_components
from ..callbacks import Callbacks
from ..data import TrainingData
from ..loop import TrainingTask
from ..results import FoldPredictions, ModelState, TrainingLog
from ..settings import CastSettings
from ..trainer import Architecture, Trainer


class FoldResult(NamedTuple):
    """`state` is None if no later step needs the model."""

    predictions: FoldPredictions
    log: TrainingLog
    state: ModelState | None


class FoldMargins(NamedTuple):
    """`state` is None if no later step needs the model."""

    margins: Predictions
    log: TrainingLog
    state: ModelState | None


def train_fold(
    trainer: Trainer,
    task: TrainingTask,
    report_progress: Callable[[int], object] = lambda count: None,
) -> FoldResult:
    """Run `task`, and predict dev and the training documents that it left out."""
    start_time, table = time.perf_counter(), trainer.data.train
    state, checkpoints = trainer.train(task, report_progress)
    state, dev_predictions = trainer.fit_decoder(state)
    held_out = _get_held_out_indices(trainer, task)
    predictions = FoldPredictions(trainer.predict(state, table, held_out), dev_predictions)
    is_needed = trainer.settings.warm_start or trainer.builds_ensembles or trainer.data.extra_count
    log = TrainingLog(time.perf_counter() - start_time, checkpoints)
    return FoldResult(predictions, log, state if is_needed else None)


def train_fold_for_margins(
    trainer: Trainer,
    task: TrainingTask,
    report_progress: Callable[[int], object] = lambda count: None,
    *,
    candidate_count: int,
) -> FoldMargins:
    """Run `task`, and return the greatest margins in the training documents that it left out.

    candidate_count: The number of margins for all folds together.
    """
    start_time, table = time.perf_counter(), trainer.data.train
    state, checkpoints = trainer.train(task, report_progress)
    held_out = _get_held_out_indices(trainer, task)
    count = math.ceil(candidate_count * len(held_out) / trainer.data.labelled_count)
    margins = trainer.predict_margins(state, table, held_out, count)
    is_frozen = trainer.architecture.encoder.settings.frozen
    is_needed = trainer.settings.warm_start or is_frozen or trainer.data.extra_count
    log = TrainingLog(time.perf_counter() - start_time, checkpoints)
    return FoldMargins(margins, log, state if is_needed else None)


def serialize_trainer(trainer: Trainer, nlp: Language) -> Callable[[], Trainer]:
    """Return a picklable function that rebuilds `trainer`, whose encoder is that of `nlp`."""
    architecture = trainer.architecture
    names = (*link_upstream_components(nlp), find_component(nlp).name)
    return partial(
        _rebuild_trainer,
        PortablePipeline(nlp, [other for other in nlp.component_names if other not in names]),
        encoder_settings=architecture.encoder.settings,
        encoder_fingerprint=architecture.encoder_fingerprint,
        shape=architecture.shape,
        data=trainer.data,
        settings=trainer.settings,
    )


def _get_held_out_indices(trainer: Trainer, task: TrainingTask) -> np.ndarray:
    return np.setdiff1d(np.arange(trainer.data.labelled_count), task.document_indices)


def _rebuild_trainer(
    pipeline: PortablePipeline,
    *,
    encoder_settings: EncoderSettings,
    encoder_fingerprint: str,
    shape: HeadShape,
    data: TrainingData,
    settings: CastSettings,
) -> Trainer:
    nlp = pipeline()
    model = find_component(nlp).model
    encoder = replace(build_pipeline_encoder(nlp), settings=encoder_settings)
    architecture = Architecture(
        encoder, encoder_fingerprint, get_pair_model_shim(model).builder, shape
    )
    return Trainer(architecture, data, settings, Callbacks())
