"""Rounds whose decoder is fitted on the held-out predictions of all folds.

The fold models of round N + 1 train on the labels of round N. They therefore join round N's
ensemble, and their held-out margins stand for its margins on new documents.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property

from ...decoding.predictions import Predictions, concatenate_predictions
from ...decoding.step import FittingData
from ...metrics.evaluator import RelationEvaluator
from ...metrics.scores import Scores
from ...util.atomic import write_json
from ..cross_fitting import build_fitting_data, count_candidates, count_relations, cross_fit_decoder
from ..incompleteness import estimate_from_margins
from ..results import FoldPredictions, LabelStatistics, ModelState, ScoredTriples
from ..run import Run
from ..run_directory import read_run_file
from .folds import train_fold_for_margins
from .labels import TrainingLabels
from .pseudo_labels import estimate_label_statistics
from .steps import StoredRoundSteps


class OutOfFoldSteps(StoredRoundSteps):
    def train_folds(self, round_index: int, labels: TrainingLabels) -> list[FoldPredictions]:
        if super()._find_missing_folds(round_index):
            self._train_fold_models(round_index, labels)
            self._decode_folds(round_index)
        return self._load_folds(round_index)

    @contextmanager
    def track_progress(
        self, *, fold_rounds: Sequence[int], model_rounds: Sequence[int]
    ) -> Iterator[None]:
        following = (index + 1 for index in self._find_missing_models(model_rounds))
        fold_rounds = sorted({*fold_rounds, *following})
        with super().track_progress(fold_rounds=fold_rounds, model_rounds=model_rounds):
            yield

    def _compute_statistics(
        self, predictions: Sequence[FoldPredictions]
    ) -> list[dict[str, LabelStatistics]]:
        statistics = estimate_label_statistics(
            _join_held_out(predictions), self._evaluator, self._run.component.labels
        )
        return [statistics] * len(predictions)

    def _complete_model(
        self, round_index: int, labels: TrainingLabels, state: ModelState
    ) -> tuple[ModelState, Scores]:
        predictions, data = self.train_folds(round_index + 1, labels), self._trainer.data
        parameters = read_run_file(self._directory.get_decoder_path(round_index + 1))
        state = self._join_fold_models(state, round_index + 1)
        state = replace(state, decoder_parameters=parameters)
        if self._run.plan.trains_on_dev:
            return state, self._evaluator.score_triples(_join_held_out(predictions).keys())
        return state, data.evaluator.score_triples(self._trainer.predict(state, data.dev).keys())

    def _load_calibrated_fold_model(self, round_index: int, fold_index: int) -> ModelState:
        state = self._load_fold_model(round_index, fold_index)
        parameters = read_run_file(self._directory.get_decoder_path(round_index))
        return replace(state, decoder_parameters=parameters)

    def _find_missing_folds(self, round_index: int) -> list[int]:
        if not super()._find_missing_folds(round_index):
            return []
        indices, get_path = range(self._settings.folds), self._directory.get_margins_path
        return [index for index in indices if not get_path(round_index, index).exists()]

    def _train_fold_models(self, round_index: int, labels: TrainingLabels) -> None:
        candidate_count = count_candidates(count_relations(self._run.training_corpus.records))
        results = self._run_missing_folds(
            train_fold_for_margins, round_index, labels, candidate_count=candidate_count
        )
        for index, result in results:
            self._directory.save_margins(round_index, index, self._trainer.data.train, *result)

    def _decode_folds(self, round_index: int) -> None:
        """Fit the decoder on the margins of all folds, and store it and each fold's predictions."""
        directory, margins = self._directory, self._load_margins(round_index)
        data = self._trainer.data
        # Only the first folds estimate it, as pseudo-labels make a model repeat its errors.
        if not directory.missing_labels.exists():
            gold, labels = self._build_gold(is_complete=False), self._run.component.labels
            estimate = estimate_from_margins(margins, data.train, gold, labels)
            write_json(directory.missing_labels, estimate)
        data = self._run.load_data()
        gold = self._build_gold(
            is_complete=data.is_dev_complete, missing_fraction=data.missing_fraction
        )
        decoder, predictions = cross_fit_decoder(
            data.decoder, margins, data.train, gold, self._settings
        )
        write_json(directory.get_decoder_path(round_index), decoder.to_json(), indent=None)
        for index, fold in enumerate(self._plan.split_labelled(round_index)):
            documents = set(fold.tolist())
            held_out = {x: score for x, score in predictions.items() if x.doc in documents}
            log = directory.load_margins(round_index, index, data.train)[1]
            directory.save_fold(round_index, index, FoldPredictions(held_out, {}), log, None)

    def _load_margins(self, round_index: int) -> Predictions:
        table, indices = self._trainer.data.train, range(self._settings.folds)
        return concatenate_predictions(
            *(self._directory.load_margins(round_index, index, table)[0] for index in indices)
        )

    def _build_gold(
        self, *, is_complete: bool, missing_fraction: float | None = None
    ) -> FittingData:
        return build_fitting_data(
            self._trainer.data.train,
            self._run.training_corpus.records,
            self._run.component.labels,
            is_complete=is_complete,
            use_context=self._settings.clues,
            missing_fraction=missing_fraction,
        )

    @cached_property
    def _evaluator(self) -> RelationEvaluator:
        frequent = self._trainer.data.evaluator.frequent
        return RelationEvaluator(self._run.training_corpus.records, frequent=frequent)


def create_round_steps(run: Run) -> StoredRoundSteps:
    return OutOfFoldSteps(run) if run.plan.is_out_of_fold else StoredRoundSteps(run)


def _join_held_out(predictions: Sequence[FoldPredictions]) -> ScoredTriples:
    return {triple: score for fold in predictions for triple, score in fold.held_out.items()}
