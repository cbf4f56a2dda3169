"""Continuing the best round's model on its labels, usually with a trainable encoder."""

import time
from dataclasses import replace

import numpy as np

from ...features.table import PairTable
from ...metrics.evaluator import RelationEvaluator
from ...models.targets import Targets
from ..data import build_labelled_table
from ..loop import TrainingTask
from ..publishing import (
    load_round_results,
    publish_best_model,
    select_best_round,
    split_dev,
)
from ..results import TrainingLog
from ..run import Run
from ..run_directory import ModelId, get_checkpoint_path
from ..self_training.steps import load_labels
from ..trainer import Trainer


def fine_tune_model(run: Run) -> None:
    """Run `fine_tune_best_round`, unless the config has no rounds or no fine-tuning."""
    if run.settings.rounds and run.settings.fine_tune.epochs:
        fine_tune_best_round(run)


def fine_tune_best_round(run: Run) -> None:
    directory = run.directory
    round_index = select_best_round(run, load_round_results(directory))["round"]
    model = ModelId(round_index, is_fine_tuned=True)
    if not directory.get_result_path(model).exists():
        _train_model(run, model)
    publish_best_model(run)


def _train_model(run: Run, model: ModelId) -> None:
    directory, data, settings = run.directory, run.load_data(), run.settings.fine_tune
    labels = load_labels(run, model.round_index)
    records, (added, held_out) = labels.records[: data.labelled_count], split_dev(run)
    data = replace(data, train=run.labelled_data.train, extra_count=0)
    if len(added):
        records = [
            *records,
            *(labels.rules.complete_record(x, labels.names) for x in added.records),
        ]
        added_table = run.component.build_table(added.docs, added.records)
        data = replace(
            data,
            train=PairTable([*data.train.documents, *added_table.documents]),
            dev=build_labelled_table(run.component, held_out),
            evaluator=RelationEvaluator(held_out.records, run.train.records),
        )
    trainer = Trainer(run.trainer.architecture, data, run.settings, run.callbacks)
    task = TrainingTask(
        document_indices=np.arange(len(records)),
        targets=Targets(trainer.data.train, trainer.data.decoder.schema.labels, records),
        settings=settings,
        rng=run.create_rng("round", model.round_index),
        initial_state=run.load_state(ModelId(model.round_index)),
        unfreezes_encoder=settings.encoder_learn_rate > 0,
        checkpoint_path=get_checkpoint_path(directory.get_result_path(model)),
    )
    train_stored_model(
        run, model, trainer, task, title="Fine-tuning", label_count=labels.count_labels()
    )


def train_stored_model(
    run: Run, model: ModelId, trainer: Trainer, task: TrainingTask, *, title: str, label_count: int
) -> None:
    """Run `task` with the progress bar `title`, fit the decoder on dev, and store `model`."""
    start_time, step_count = (
        time.perf_counter(),
        task.settings.count_steps(len(task.document_indices)),
    )
    with run.callbacks.open_progress_bar(title, step_count, "steps") as bar:
        state, checkpoints = trainer.train(task, bar.update)
    log = TrainingLog(time.perf_counter() - start_time, checkpoints)
    state, predictions = trainer.fit_decoder(state)
    scores = trainer.data.evaluator.score_triples(predictions.keys())
    run.directory.save_model(model, state, log, label_count=label_count, scores=scores)
