"""The steps of a round on a run directory. A step whose output is stored only loads it."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property, partial

import numpy as np
from tqdm import tqdm

from ...data.corpus import count_labels
from ...decoding.rules import RuleSet
from ...metrics.scores import Scores
from ...models.ensemble import join_members
from ...models.targets import Targets
from ..loop import TrainingTask
from ..results import (
    FoldPredictions,
    FoldSelection,
    LabelStatistics,
    ModelState,
    RoundResult,
    ScoredTriples,
    TrainingLog,
)
from ..run import Run
from ..run_directory import ModelId, get_checkpoint_path, load_model_state
from ..settings import OptimizationSettings
from .distant_labels import list_given_triples, score_distant_labels
from .fold_plan import FoldPlan
from .folds import FoldMargins, FoldResult, train_fold
from .labels import TrainingLabels
from .pseudo_labels import (
    LabelPairs,
    compute_label_statistics,
    find_cooccurring_labels,
    select_pseudo_labels,
)


class StoredRoundSteps:
    """The `RoundSteps` of `run`."""

    def __init__(self, run: Run):
        self._run, self._directory, self._settings, self._trainer = (
            run,
            run.directory,
            run.settings,
            run.trainer,
        )
        self._plan, self._bar = FoldPlan(run, load_labels(run, 0)), tqdm(disable=True)

    def train_folds(self, round_index: int, labels: TrainingLabels) -> list[FoldPredictions]:
        for index, result in self._run_missing_folds(train_fold, round_index, labels):
            self._directory.save_fold(round_index, index, *result)
        return self._load_folds(round_index)

    def score_labels(
        self, round_index: int, predictions: Sequence[FoldPredictions]
    ) -> list[dict[str, LabelStatistics]]:
        if not self._directory.get_statistics_path(round_index).exists():
            self._directory.save_statistics(round_index, self._compute_statistics(predictions))
        return self._directory.load_statistics(round_index)

    def resample(
        self,
        round_index: int,
        labels: TrainingLabels,
        predictions: Sequence[FoldPredictions],
        statistics: Sequence[dict[str, LabelStatistics]],
    ) -> list[FoldSelection]:
        if not self._directory.get_selections_path(round_index).exists():
            held_out = [
                fold.held_out | self._predict_extra_documents(round_index, index)
                for index, fold in enumerate(predictions)
            ]
            distant_scores = score_distant_labels(
                labels.given_records,
                {triple for fold in held_out for triple in fold},
                self._list_dev_hits(predictions),
            )
            selections = []
            for index, fold in enumerate(self._plan.split_labelled(round_index)):
                documents = {*fold.tolist(), *self._plan.get_extra_fold(index).tolist()}
                selection = select_pseudo_labels(
                    self._plan.select_drawn_pairs(held_out[index]),
                    labels,
                    dict.fromkeys(statistics[index], 0.0)
                    | dict(self._settings.resampler(statistics[index])),
                    rng=self._run.create_rng("resample", round_index, index),
                    withdrawing_documents=documents if self._settings.withdraw else (),
                    cooccurring_labels=self._cooccurring_labels,
                )
                scores = {x: score for x, score in distant_scores.items() if x.doc in documents}
                selections.append(selection._replace(distant_scores=scores))
            self._directory.save_selections(round_index, selections)
        return self._directory.load_selections(round_index)

    def train_round(self, round_index: int, labels: TrainingLabels) -> RoundResult:
        model, directory, trainer = ModelId(round_index), self._directory, self._trainer
        if not directory.get_result_path(model).exists():
            self._bar.set_description(f"Round {round_index}", refresh=False)
            initial_state = self._run.source_state
            if self._settings.warm_start and round_index > 0:
                initial_state = load_model_state(
                    directory.get_weights_path(ModelId(round_index - 1))
                )
            task = TrainingTask(
                document_indices=np.arange(len(self._run.training_corpus)),
                extra_indices=self._plan.select_extra_documents(labels),
                targets=self._build_targets(labels),
                settings=self._get_optimization_settings(is_first=round_index == 0),
                rng=self._run.create_rng("round", round_index),
                initial_state=initial_state,
                checkpoint_path=get_checkpoint_path(directory.get_result_path(model)),
                pair_counts=self._plan.pair_counts,
            )
            start_time = time.perf_counter()
            state, checkpoints = trainer.train(task, self._bar.update)
            log = TrainingLog(time.perf_counter() - start_time, checkpoints)
            state, scores = self._complete_model(round_index, labels, state)
            directory.save_model(
                model, state, log, label_count=labels.count_labels(), scores=scores
            )
        return directory.load_result(model)

    @contextmanager
    def track_progress(
        self, *, fold_rounds: Sequence[int], model_rounds: Sequence[int]
    ) -> Iterator[None]:
        """Show one bar for the missing fold models and round models of these rounds."""
        document_count, step_count = len(self._run.training_corpus), 0
        for round_index in self._find_missing_models(model_rounds):
            settings = self._get_optimization_settings(is_first=round_index == 0)
            step_count += settings.count_steps(document_count)
        for round_index in fold_rounds:
            settings, folds = (
                self._get_optimization_settings(is_first=round_index == 1),
                self._plan.split_labelled(round_index),
            )
            step_count += sum(
                settings.count_steps(document_count - len(folds[i]))
                for i in self._find_missing_folds(round_index)
            )
        if step_count:
            self._trainer.fill_cache()  # Before the bar starts its clock.
        with self._run.callbacks.open_progress_bar("Training", step_count, "steps") as self._bar:
            yield

    def _compute_statistics(
        self, predictions: Sequence[FoldPredictions]
    ) -> list[dict[str, LabelStatistics]]:
        counts = count_labels(self._run.train.records)
        return [compute_label_statistics(x.dev, self._trainer.data, counts) for x in predictions]

    def _complete_model(
        self, round_index: int, labels: TrainingLabels, state: ModelState
    ) -> tuple[ModelState, Scores]:
        """Return the round's model with its decoder, from the `state` that `labels` trained."""
        if round_index > 0:
            state = self._join_fold_models(state, round_index)
        state, predictions = self._trainer.fit_decoder(state)
        return state, self._trainer.data.evaluator.score_triples(predictions.keys())

    def _join_fold_models(self, state: ModelState, round_index: int) -> ModelState:
        """Return an ensemble of `state` and the folds of `round_index`, if the run builds one."""
        if not self._trainer.builds_ensembles:
            return state
        indices = range(self._settings.folds)
        members = [state.weights, *(self._load_fold_model(round_index, i).weights for i in indices)]
        return replace(state, weights=join_members(members))

    def _find_missing_models(self, round_indices: Sequence[int]) -> list[int]:
        get_path = self._directory.get_result_path
        return [index for index in round_indices if not get_path(ModelId(index)).exists()]

    def _find_missing_folds(self, round_index: int) -> list[int]:
        indices = range(self._settings.folds)
        return [i for i in indices if not self._directory.get_fold_path(round_index, i).exists()]

    def _load_folds(self, round_index: int) -> list[FoldPredictions]:
        return [self._directory.load_fold(round_index, i) for i in range(self._settings.folds)]

    def _predict_extra_documents(self, round_index: int, fold_index: int) -> ScoredTriples:
        """Return a fold model's predictions for its extra documents. The first call stores them."""
        data, directory = self._trainer.data, self._directory
        indices = self._plan.get_extra_fold(fold_index)
        if not len(indices):
            return {}
        if not directory.get_extra_predictions_path(round_index, fold_index).exists():
            self._bar.set_description(f"Round {round_index}, extra documents")
            state = self._load_calibrated_fold_model(round_index, fold_index)
            predictions = self._trainer.predict(state, data.train, indices)
            directory.save_extra_predictions(
                round_index, fold_index, _shift_documents(predictions, -data.labelled_count)
            )
        stored = directory.load_extra_predictions(round_index, fold_index)
        return _shift_documents(stored, data.labelled_count)

    def _load_fold_model(self, round_index: int, fold_index: int) -> ModelState:
        return load_model_state(self._directory.get_fold_weights_path(round_index, fold_index))

    def _load_calibrated_fold_model(self, round_index: int, fold_index: int) -> ModelState:
        return self._load_fold_model(round_index, fold_index)

    def _list_dev_hits(self, predictions: Sequence[FoldPredictions]) -> list[bool]:
        """Return whether each fold model found each relation of dev that is not distant."""
        triples = list(list_given_triples(self._run.dev.records, is_distant=False))
        return [triple in fold.dev for fold in predictions if fold.dev for triple in triples]

    def _build_targets(self, labels: TrainingLabels) -> Targets:
        data = self._trainer.data
        return Targets(data.train, data.decoder.schema.labels, labels.records)

    def _get_optimization_settings(self, *, is_first: bool) -> OptimizationSettings:
        settings, factor = self._settings.fit, self._settings.warm_start
        return settings.scale_length(factor) if factor and not is_first else settings

    def _build_fold_task(
        self, round_index: int, fold_index: int, labels: TrainingLabels, targets: Targets
    ) -> TrainingTask:
        directory, initial_state = self._directory, self._run.source_state
        if self._settings.warm_start and round_index > 1:
            initial_state = self._load_fold_model(round_index - 1, fold_index)
        held_out = self._plan.split_labelled(round_index)[fold_index]
        return TrainingTask(
            document_indices=np.setdiff1d(np.arange(len(self._run.training_corpus)), held_out),
            extra_indices=self._plan.select_extra_documents(labels, fold_index),
            targets=targets,
            settings=self._get_optimization_settings(is_first=round_index == 1),
            rng=self._run.create_rng("fold", round_index, fold_index),
            initial_state=initial_state,
            checkpoint_path=get_checkpoint_path(directory.get_fold_path(round_index, fold_index)),
            pair_counts=self._plan.pair_counts,
        )

    def _run_missing_folds[Result: (FoldResult, FoldMargins)](
        self,
        train: Callable[..., Result],
        round_index: int,
        labels: TrainingLabels,
        **options: int,
    ) -> Iterator[tuple[int, Result]]:
        """Yield the index of each missing fold, and the result of `train` with `options`."""
        missing, cluster = self._find_missing_folds(round_index), self._run.cluster
        if not missing:
            return
        self._bar.set_description(f"Round {round_index}, folds", refresh=False)
        train, targets = partial(train, **options), self._build_targets(labels)
        tasks = (self._build_fold_task(round_index, i, labels, targets) for i in missing)
        if cluster is None:
            for index, task in zip(missing, tasks, strict=True):
                yield index, train(self._trainer, task, self._bar.update)
            return
        results = cluster.train_folds(train, tasks, self._trainer.list_cache_files())
        for index, result in zip(missing, results, strict=True):
            self._bar.update(result.log.checkpoints[-1].step)
            yield index, result

    @cached_property
    def _cooccurring_labels(self) -> LabelPairs | None:
        if not self._settings.label_cooccurrence:
            return None
        labelled = load_labels(self._run, 0).records[: self._trainer.data.labelled_count]
        return find_cooccurring_labels([*labelled, *self._run.dev.records])


def load_labels(run: Run, round_index: int) -> TrainingLabels:
    """Return the labels on which the model of `round_index` trains."""
    decoder = run.trainer.data.decoder
    records = [*run.training_corpus.records, *run.extra_records]
    labels = TrainingLabels(records, decoder.get_step(RuleSet), decoder.schema.names)
    for index in range(1, round_index + 1):
        labels = labels.add_round(index, run.directory.load_selections(index))
    return labels


def _shift_documents(predictions: ScoredTriples, offset: int) -> ScoredTriples:
    return {triple._replace(doc=triple.doc + offset): x for triple, x in predictions.items()}
