"""The training loop of one pair model, with its encoder if that is trainable."""

import math
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from itertools import chain, count, islice
from pathlib import Path

import numpy as np
import torch
from torch import nn

from ..encoder.freezing import unfreeze_layers
from ..errors import CastError
from ..features.inputs import Feature
from ..features.vectors import VectorSource
from ..models.losses import Loss
from ..models.targets import Targets
from ..util.arrays import split_rows
from .checkpoints import load_checkpoint, save_checkpoint
from .optimization import OptimizationStep, use_deterministic_algorithms
from .results import Checkpoint, ModelState
from .sampling import RowSampler, Sampler
from .settings import FineTuningSettings, OptimizationSettings
from .snapshots import WeightSnapshot

_MAX_EXTRA_RATIO = 4  # Extra documents per labelled one in a batch.


@dataclass(frozen=True, kw_only=True)
class TrainingTask:
    """One training run.

    document_indices: The training documents to learn from.
    extra_indices: Further documents, which enlarge the batches and add no steps.
    targets: Of all training documents.
    initial_state: By default, a new pair model and the pretrained encoder.
    unfreezes_encoder: Whether an encoder that is otherwise frozen is trained.
    checkpoint_path: Where a run with a trainable encoder saves its progress.
    pair_counts: How often each pair is in the corpus after `draw_with_replacement`. The run draws
        from those again. By default, it has each pair once.
    """

    document_indices: np.ndarray
    extra_indices: np.ndarray = field(default_factory=lambda: np.empty(0, int))
    targets: Targets
    settings: OptimizationSettings
    rng: np.random.Generator
    initial_state: ModelState | None = None
    unfreezes_encoder: bool = False
    checkpoint_path: Path | None = None
    pair_counts: np.ndarray | None = None


def run_training_loop(
    network: nn.ModuleDict,
    source: VectorSource,
    task: TrainingTask,
    *,
    loss: Loss,
    sampler: Sampler,
    score_checkpoint: Callable[[], float],
    report_progress: Callable[[int], object],
) -> list[Checkpoint]:
    """Train `network`, leave it with the weights of its best checkpoint, and return the history.

    network: As for `OptimizationStep`.
    score_checkpoint: Returns the selection score of the current weights.
    report_progress: Receives the number of steps since its previous call.
    """
    settings, has_encoder = task.settings, "encoder" in network
    step = OptimizationStep(
        network,
        source,
        task.targets,
        document_indices=task.document_indices,
        settings=settings,
        loss=loss,
    )
    row_sampler = RowSampler(
        task.targets.has_annotation,
        source.table.document_indices,
        sampler=sampler,
        negative_fraction=settings.negatives,
        rng=task.rng,
        negatives_per_positive=settings.negatives_per_positive,
        pair_counts=task.pair_counts,
    )
    is_sample = row_sampler.omits_rows and Feature.PAIR_TABLE not in source.features
    batches = _generate_batches(source, task, row_sampler, omit_undrawn=is_sample)
    history: list[Checkpoint] = []
    checkpoint_path = task.checkpoint_path if has_encoder else None
    if checkpoint_path and checkpoint_path.exists():
        best, history = load_checkpoint(checkpoint_path, network, step.optimizer)
        replayed = islice(batches, history[-1].step)  # Advances the generator to the same state.
        step.set_completed_steps(sum(1 for _, weights in replayed if weights.any()))
        report_progress(history[-1].step)
    interval_count = min(settings.checkpoints or settings.epochs, step.step_count)
    with ExitStack() as stack:
        stack.enter_context(use_deterministic_algorithms(source.device))
        if has_encoder:
            stack.enter_context(
                unfreeze_layers(
                    network["encoder"],
                    layer_fraction=settings.learn_layers,
                    train_embeddings=settings.learn_embeddings,
                )
            )
        for interval in np.array_split(np.arange(step.step_count), interval_count)[len(history) :]:
            network.train()
            if has_encoder and not settings.encoder_dropout:
                network["encoder"].eval()
            losses = []
            for rows, weights in islice(batches, len(interval)):
                if weights.any():
                    losses.append(step(rows, weights, is_sample=is_sample))
                report_progress(1)
            mean_loss = torch.stack(losses).mean().item() if losses else 0.0
            completed_count = int(interval[-1]) + 1
            _check_loss(mean_loss, completed_count, settings)
            network.eval()
            with step.use_autocast():
                score = score_checkpoint() if interval_count > 1 else None
            is_best = score is None or all(score >= (x.selection_score or 0) for x in history)
            history.append(Checkpoint(completed_count, mean_loss, score))
            if len(history) < interval_count:
                if is_best:
                    best = WeightSnapshot(network)
                if checkpoint_path:
                    save_checkpoint(checkpoint_path, network, step.optimizer, best, history)
            elif not is_best:
                best.restore(network)
    network.zero_grad()
    return history


def _generate_batches(
    source: VectorSource, task: TrainingTask, row_sampler: RowSampler, *, omit_undrawn: bool
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield the rows and loss weights of each step, epoch after epoch."""
    extra_batches = _generate_extra_batches(task)
    while True:
        shuffled = task.rng.permutation(task.document_indices)
        for documents in split_rows(shuffled, task.settings.batch_size):
            rows = source.table.get_rows(np.concatenate([documents, next(extra_batches)]))
            weights = row_sampler.draw_weights(rows)
            yield (rows[weights > 0], weights[weights > 0]) if omit_undrawn else (rows, weights)


def _generate_extra_batches(task: TrainingTask) -> Iterator[np.ndarray]:
    """Yield each step's `extra_indices`: at most a batch, unless one pass over them needs more."""
    settings, labelled_count = task.settings, len(task.document_indices)
    batch_size, extra_count = min(settings.batch_size, labelled_count), len(task.extra_indices)
    proportional_size = batch_size * min(extra_count / labelled_count, 1)
    one_pass_size = extra_count / settings.count_steps(labelled_count)
    size = math.ceil(min(max(proportional_size, one_pass_size), _MAX_EXTRA_RATIO * batch_size))
    indices = chain.from_iterable(task.rng.permutation(task.extra_indices) for _ in count())
    while True:
        yield np.unique(np.fromiter(islice(indices, size), int))


def _check_loss(loss: float, step: int, settings: OptimizationSettings) -> None:
    if not math.isfinite(loss):
        section = "cast.fine_tune" if isinstance(settings, FineTuningSettings) else "cast.fit"
        raise CastError(
            f"The training loss is {loss} at step {step}. Reduce {section}.learn_rate "
            f"({settings.learn_rate}) or, for a trainable encoder, {section}.encoder_learn_rate "
            f"({settings.encoder_learn_rate})."
        )
