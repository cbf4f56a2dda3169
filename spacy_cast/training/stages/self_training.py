"""Running the rounds that a run directory lacks."""

import logging

from ...data.storage import store_record
from ...formats import write_docs
from ..publishing import publish_best_model, select_best_round
from ..results import RoundResult
from ..round_logger import open_round_logger
from ..run import Run
from ..self_training.algorithm import run_self_training
from ..self_training.out_of_fold import create_round_steps
from ..self_training.steps import load_labels

logger = logging.getLogger(__name__)


def train_rounds(run: Run) -> None:
    """Train the missing rounds up to `cast.rounds`, and update `model-best` after each."""
    data, patience = run.trainer.data, run.settings.patience
    logger.info(
        "Candidate pairs: %s in train and %s in dev. They hold %.2f%% of dev's relations.",
        f"{len(data.train):,}",
        f"{len(data.dev):,}",
        100 * data.compute_candidate_recall(),
    )
    steps, stored_count = create_round_steps(run), run.directory.count_rounds()
    last_round = max(run.settings.rounds, stored_count - 1)
    if last_round > run.settings.rounds:
        logger.info(
            "cast.rounds is %d, and the run already has %d. All are kept.",
            run.settings.rounds,
            last_round,
        )
    results: list[RoundResult] = []
    with (
        open_round_logger(run) as log_round,
        steps.track_progress(
            fold_rounds=range(1, last_round + 1), model_rounds=range(last_round + 1)
        ),
    ):
        for result in run_self_training(steps, load_labels(run, 0), last_round):
            results.append(result)
            if len(results) < stored_count:
                continue
            publish_best_model(run)
            if len(results) > stored_count:
                log_round(result)
                run.callbacks.on_round_end(result)
            if patience and result["round"] - select_best_round(run, results)["round"] >= patience:
                break


def save_self_trained_corpus(run: Run) -> None:
    """Write the training corpus with the last round's pseudo-labels."""
    labels = load_labels(run, run.directory.count_rounds() - 1)
    for doc, record in zip(run.train.docs, labels.records[: len(run.train)], strict=True):
        store_record(doc, record)
    write_docs(run.train.docs, run.directory.corpus)
