"""One self-contained page on the saved model and on self-training, for one run or several."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import matplotlib
from matplotlib.figure import Figure

from ..metrics.bootstrap import CONFIDENCE_LEVEL
from ..metrics.scores import Scores
from . import charts
from .conclusion import METRIC_NAMES, format_bounds
from .confusion import build_confusion_matrix
from .markup import render_template
from .summary import RunSummary, read_run_summaries
from .tables import SCORE_NAMES

_SWEEP_SETTINGS = ("cast.resampler.beta", "system.seed", "training.seed")


class _RunRow(NamedTuple):
    """scores: With gold entities, on the split that all runs have.

    images: The run's own charts by name, as `data:` URIs.
    """

    run: RunSummary
    scores: Scores
    images: dict[str, str]


def render_report(paths: Sequence[Path]) -> str:
    """Return the report's HTML.

    paths: Each is a run directory, or a directory of them.
    """
    runs = read_run_summaries(paths)
    validation_name = " or ".join(sorted({run.meta.validation_name for run in runs}))
    scores = [run.test_scores for run in runs if run.test_scores]
    split = "test"
    if len(scores) < len(runs):
        split, scores = validation_name, [run.fine_tuned or run.best_round for run in runs]
    with matplotlib.rc_context(charts.STYLE):
        images = _encode_figures(_plot_all_runs(runs, scores))
        rows = [
            _RunRow(run, run_scores, _encode_figures(_plot_run(run)))
            for run, run_scores in zip(runs, scores, strict=True)
        ]
    self_trained_rows = [row for row in rows if row.run.is_self_trained]
    return render_template(
        "report.html",
        rows=rows,
        ranked_rows=sorted(rows, key=lambda row: -row.scores["rel_f"]),
        split=split,
        validation_name=validation_name,
        has_same_dev=all(run.dev_label_counts == runs[0].dev_label_counts for run in runs),
        has_raw_text_scores=any(run.raw_text for run in runs),
        main_row=max(self_trained_rows or rows, key=lambda row: row.run.best_round["rel_f"]),
        images=images,
        score_names=SCORE_NAMES,
        metric_names=METRIC_NAMES,
        confidence_level=f"{CONFIDENCE_LEVEL:.0%}",
        format_bounds=format_bounds,
        build_confusion_matrix=build_confusion_matrix,
    )


def _plot_all_runs(runs: Sequence[RunSummary], scores: Sequence[Scores]) -> dict[str, Figure]:
    """Return the charts that have at least two values to compare, not all of them 0."""
    figures = {}
    if len(runs) > 1 and any(run_scores["rel_f"] for run_scores in scores):
        figures["methods"] = charts.plot_methods([run.name for run in runs], scores)
    results = [result for run in runs if run.is_self_trained for result in run.rounds]
    if any(result["rel_f"] for result in results):
        figures["rounds"] = charts.plot_rounds(runs)
        if sweep := _find_beta_sweep(runs):
            figures["beta"] = charts.plot_beta_sweep(sweep)
    if all(any(result[key] for result in results) for key in charts.FREQUENCY_TITLES):
        figures["frequency"] = charts.plot_rounds(runs, charts.FREQUENCY_TITLES)
    return figures


def _plot_run(run: RunSummary) -> dict[str, Figure]:
    """Return the charts of `run` that have at least two values to compare."""
    figures = {}
    measured = [(label.before, label.after) for label in run.labels if label.support]
    if len(measured) > 1 and any(scores and scores["f"] for pair in measured for scores in pair):
        figures["labels"] = charts.plot_labels(run)
    if len([label for label in run.labels if label.missing]) > 1:
        figures["missing"] = charts.plot_missing_fractions(run.labels)
    if run.analysis and len(bins := run.analysis.data["reliability"]) > 1:
        figures["reliability"] = charts.plot_reliability(bins)
    return figures


def _encode_figures(figures: dict[str, Figure]) -> dict[str, str]:
    return {name: charts.encode_data_uri(figure) for name, figure in figures.items()}


def _find_beta_sweep(runs: Sequence[RunSummary]) -> list[RunSummary]:
    """Return the largest group of `runs` that differ only in β and the seed, if β varies in it."""
    groups: dict[str, list[RunSummary]] = defaultdict(list)
    for run in runs:
        if run.beta is not None:
            fixed = [item for item in run.settings.items() if item[0] not in _SWEEP_SETTINGS]
            groups[repr(sorted(fixed))].append(run)
    sweeps = [group for group in groups.values() if len({run.beta for run in group}) > 1]
    return max(sweeps, key=len, default=[])
