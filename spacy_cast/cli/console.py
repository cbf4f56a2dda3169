"""Showing the log messages, the progress and the results of training."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tqdm import tqdm

from ..reporting.model_meta import read_model_meta
from ..reporting.tables import format_round_header, format_round_row, format_scores
from ..training.callbacks import Callbacks
from ..training.publishing import load_round_results
from ..training.results import RoundResult
from ..training.run_directory import ModelId, RunDirectory
from .progress import create_progress_bar


class ConsoleCallbacks(Callbacks):
    """Prints a table of the rounds, one row as each ends.

    run_path: The directory of the one run that is trained. Its stored rounds get rows too.
    """

    def __init__(self, run_path: Path | None):
        self._directory = None if run_path is None else RunDirectory(run_path)
        self._last_round: int | None = None

    def open_progress_bar(self, title: str, total: float, unit: str) -> tqdm:
        return create_progress_bar(
            unit,
            desc=title,
            total=total,
            bar_format="{l_bar}{bar}| {n_fmt}/{total_fmt}{unit} in {elapsed}, {remaining} left",
            smoothing=0,
        )

    def on_round_end(self, result: RoundResult) -> None:
        if self._directory:
            self._print_stored_rounds(self._directory)
        else:
            self._print_round(result, "Validation scores")

    def print_run_summary(self, directory: RunDirectory) -> None:
        """Complete the table, and print which model is saved, why, and its scores from raw text."""
        model, meta = directory.get_published_model(), read_model_meta(directory)
        assert model is not None
        self._print_stored_rounds(directory)
        fine_tuned = ModelId(model.round_index, is_fine_tuned=True)
        if directory.get_result_path(fine_tuned).exists():
            print(format_round_row("Fine-tuned", directory.load_result(fine_tuned)))
        kind = "fine-tuned model" if model.is_fine_tuned else "model"
        print(f"\nSaved the {kind} of round {model.round_index} as {directory.model_best}.")
        print(meta.explain_selection(load_round_results(directory), model.round_index))
        if meta.missing_labels:
            print(meta.missing_labels.describe())
        if scores := directory.read_raw_text_dev_scores():
            print(f"\nIts dev scores from raw text:\n{format_scores(scores)}")

    def _print_stored_rounds(self, directory: RunDirectory) -> None:
        # Only the saved model's meta.json records what the rounds are scored on.
        is_saved = directory.model_meta.exists()
        name = read_model_meta(directory).validation_title if is_saved else "Validation scores"
        first = 0 if self._last_round is None else self._last_round + 1
        for result in load_round_results(directory)[first:]:
            self._print_round(result, name)

    def _print_round(self, result: RoundResult, validation_title: str) -> None:
        if self._last_round is None or result["round"] <= self._last_round:
            _print_line(f"\n{validation_title} with gold entities:\n\n{format_round_header()}")
        _print_line(format_round_row(f"Round {result['round']}", result))
        self._last_round = result["round"]


@contextmanager
def open_console(run_path: Path | None = None) -> Iterator[ConsoleCallbacks]:
    """Print the package's log messages inside the block, and yield callbacks that show progress.

    run_path: As for `ConsoleCallbacks`.
    """
    logger, handler = logging.getLogger("spacy_cast"), _ConsoleHandler()
    level = logger.level
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    try:
        yield ConsoleCallbacks(run_path)
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)


class _ConsoleHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno >= logging.WARNING:
            tqdm.write(f"Warning: {record.getMessage()}", file=sys.stderr)
        else:
            _print_line(record.getMessage())


def _print_line(message: str) -> None:
    """Print `message` above any progress bar."""
    tqdm.write(message)
    sys.stdout.flush()
