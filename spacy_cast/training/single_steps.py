"""The steps of `spacy-cast step`. Each works on the first round that has no model."""

import logging
from pathlib import Path

from ..errors import CastError
from .corpora import check_fold_count
from .publishing import publish_best_model
from .run import Run
from .run_directory import ModelId
from .self_training.out_of_fold import create_round_steps
from .self_training.steps import load_labels
from .stages import evaluate_saved_model, save_self_trained_corpus, train_mention_detector
from .stages.fine_tuning import fine_tune_best_round

logger = logging.getLogger(__name__)


def train_folds(run: Run) -> None:
    """Train the fold models, after round 0 if that is missing."""
    check_fold_count(run.train, run.settings.folds)
    if run.directory.count_rounds() == 0:
        _train_and_publish(run, 0)
    index, steps = run.directory.count_rounds(), create_round_steps(run)
    with steps.track_progress(fold_rounds=range(index, index + 1), model_rounds=range(0)):
        steps.train_folds(index, load_labels(run, index - 1))
    logger.info("Round %d: trained %d fold models.", index, run.settings.folds)


def score_labels(run: Run) -> None:
    index, directory = run.directory.count_rounds(), run.directory
    _require_output(directory.get_fold_path(index, run.settings.folds - 1), index, "train-folds")
    create_round_steps(run).score_labels(
        index, [directory.load_fold(index, i) for i in range(run.settings.folds)]
    )
    logger.info("Round %d: wrote %s.", index, directory.get_statistics_path(index))


def resample_predictions(run: Run) -> None:
    index, directory = run.directory.count_rounds(), run.directory
    _require_output(directory.get_statistics_path(index), index, "score-labels")
    predictions = [directory.load_fold(index, i) for i in range(run.settings.folds)]
    labels, statistics = load_labels(run, index - 1), directory.load_statistics(index)
    kept_count = sum(
        len(x.kept)
        for x in create_round_steps(run).resample(index, labels, predictions, statistics)
    )
    logger.info(
        "Round %d: kept %d pseudo-labels, in %s.",
        index,
        kept_count,
        directory.get_selections_path(index),
    )


def train_round(run: Run) -> None:
    index = run.directory.count_rounds()
    if index > 0:
        _require_output(run.directory.get_selections_path(index), index, "resample")
    _train_and_publish(run, index)
    _finish_run(run)


def fine_tune_round(run: Run) -> None:
    _require_output(run.directory.get_result_path(ModelId(0)), 0, "train-round")
    if not run.settings.fine_tune.epochs:
        logger.info("Nothing to do: cast.fine_tune.epochs is 0, so there is no fine-tuning stage.")
        return
    train_mention_detector(run)
    fine_tune_best_round(run)
    _finish_run(run)


def _train_and_publish(run: Run, round_index: int) -> None:
    train_mention_detector(run)
    steps = create_round_steps(run)
    with steps.track_progress(
        fold_rounds=range(0), model_rounds=range(round_index, round_index + 1)
    ):
        result = steps.train_round(round_index, load_labels(run, round_index))
    publish_best_model(run)
    run.callbacks.on_round_end(result)


def _finish_run(run: Run) -> None:
    save_self_trained_corpus(run)
    evaluate_saved_model(run)


def _require_output(path: Path, round_index: int, step_name: str) -> None:
    if not path.exists():
        raise CastError(
            f"Round {round_index} needs the step `{step_name}` first: there is no {path}."
        )
