"""The report's charts."""

import base64
import io
import textwrap
import warnings
from collections import defaultdict
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any, Literal

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from matplotlib.typing import ColorType
from scipy.stats import binomtest

from ..metrics.bootstrap import CONFIDENCE_LEVEL
from ..metrics.scores import ReliabilityBin, Scores
from .summary import LabelSummary, RunSummary

type ScoreKey = Literal["rel_p", "rel_r", "rel_f", "rel_freq_f", "rel_tail_f"]

OVERALL_TITLES: Mapping[ScoreKey, str] = {"rel_p": "Precision", "rel_r": "Recall", "rel_f": "F1"}
FREQUENCY_TITLES: Mapping[ScoreKey, str] = {
    "rel_freq_f": "F1 of the frequent labels",
    "rel_tail_f": "F1 of the other labels",
}
_LABEL_TITLES: Mapping[Literal["p", "r"], str] = {"p": "Precision", "r": "Recall"}
_MAX_NAMED_LABELS = 20
_MIN_AXIS_RANGE = 5  # In points, so that noise between rounds does not fill a panel.
_MAX_LINE_LENGTH = 32  # Of a label's name, in characters.
STYLE: Any = {
    "text.parse_math": False,  # A label with dollar signs stays text.
    "svg.fonttype": "none",
    "svg.hashsalt": "spacy-cast",
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e8e8e8",
}


def encode_data_uri(figure: Figure) -> str:
    """Return `figure` as an SVG image in a `data:` URI."""
    svg = io.BytesIO()
    with warnings.catch_warnings():  # The browser draws the text, with its own fonts.
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(svg, format="svg", metadata={"Date": None})
    return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()


def plot_rounds(
    runs: Sequence[RunSummary], titles: Mapping[ScoreKey, str] = OVERALL_TITLES
) -> Figure:
    """Plot the validation scores of `runs` by round, with one panel for each score in `titles`."""
    figure = Figure((10, max(3, 0.22 * len(runs))), layout="constrained")
    for axes, (key, title) in zip(figure.subplots(1, len(titles)), titles.items(), strict=True):
        lines = []
        for run, color in zip(runs, _list_colors(len(runs)), strict=True):
            values = _extract_percentages(run.rounds, key)
            if run.is_self_trained:
                lines += axes.plot(values, "o-", color=color, markersize=4)
            else:
                lines.append(axes.axhline(values[0], color=color, linestyle="--", linewidth=1))
        bottom, top = axes.get_ylim()
        margin = max(0, _MIN_AXIS_RANGE - (top - bottom)) / 2
        axes.set(title=title, xlabel="Round", ylim=(bottom - margin, top + margin))
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    figure.legend(lines, [run.name for run in runs], loc="outside right center", frameon=False)
    return figure


def plot_methods(names: Sequence[str], scores: Sequence[Scores]) -> Figure:
    """Plot precision, recall and F1, with a bar for each of `names` and its entry in `scores`."""
    figure = Figure((10, 0.8 + 0.3 * len(names)), layout="constrained")
    panels, positions = figure.subplots(1, 3, sharey=True), range(len(names))
    for axes, (key, title) in zip(panels, OVERALL_TITLES.items(), strict=True):
        values = _extract_percentages(scores, key)
        bars = axes.barh(positions, values, color=_list_colors(len(names)))
        axes.bar_label(bars, fmt="%.1f", padding=3)
        axes.set(title=title, xlim=(0, 110), ylim=(len(names) - 0.4, -0.6))
        axes.set_yticks(positions, names)
        axes.grid(False, axis="y")
    return figure


def plot_labels(run: RunSummary) -> Figure:
    """Plot each label's precision and recall in round 0 and in the best round of `run`."""
    measured = {
        rank: (label.before, label.after)
        for rank, label in enumerate(run.labels, 1)
        if label.before and label.after
    }
    ranks, best_index = list(measured), run.best_round["round"]
    figure = Figure((10, 4.8), layout="constrained")
    panels = figure.subplots(2, 1, sharex=True)
    for axes, (key, title) in zip(panels, _LABEL_TITLES.items(), strict=True):
        before = [100 * scores[key] for scores, _ in measured.values()]
        after = [100 * scores[key] for _, scores in measured.values()]
        axes.vlines(ranks, before, after, "#bbbbbb")
        axes.scatter(ranks, before, 18, "white", edgecolors="#555555", label="round 0", zorder=2)
        if best_index > 0:
            axes.scatter(ranks, after, 18, "C0", label=f"round {best_index}", zorder=3)
        axes.set(ylabel=title, ylim=(-5, 105), xlim=(0.4, len(run.labels) + 0.6))
    axes.set_xlabel("Labels in descending order of frequency in train")
    if len(run.labels) <= _MAX_NAMED_LABELS:
        names = [textwrap.fill(label.name, _MAX_LINE_LENGTH) for label in run.labels]
        axes.set_xticks(range(1, len(names) + 1), names, rotation=30, ha="right")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside upper right", ncols=2)
    return figure


def plot_beta_sweep(runs: Sequence[RunSummary]) -> Figure:
    """Plot the best round's validation scores, as a mean over those of `runs` that share a β."""
    results_by_beta = defaultdict(list)
    for run in runs:
        results_by_beta[run.beta or 0.0].append(run.best_round)
    betas = sorted(results_by_beta)
    figure = Figure((10, 2.6), layout="constrained")
    for axes, (key, title) in zip(figure.subplots(1, 3), OVERALL_TITLES.items(), strict=True):
        means = [fmean(_extract_percentages(results_by_beta[beta], key)) for beta in betas]
        axes.plot(betas, means, "o-")
        axes.set(title=title, xlabel="β", xticks=betas)
    return figure


def plot_missing_fractions(labels: Sequence[LabelSummary]) -> Figure:
    """Plot the estimates of the first of `labels` that have one, with their intervals."""
    named = [(x.name, x.missing) for x in labels if x.missing][:_MAX_NAMED_LABELS]
    names = [textwrap.fill(name, 2 * _MAX_LINE_LENGTH) for name, _ in named]
    fractions, lows, highs = 100 * np.array([missing for _, missing in named]).T
    line_count = max(len(name.splitlines()) for name in names)
    figure = Figure((10, 0.7 + (0.08 + 0.16 * line_count) * len(names)), layout="constrained")
    axes, positions = figure.subplots(), range(len(names))
    axes.hlines(positions, lows, highs, "#888888")
    axes.scatter(fractions, positions, 24, "C0", zorder=3)
    axes.set(xlabel="Missing, in % of the true relations", xlim=(-1, 101))
    axes.set_ylim(len(names) - 0.4, -0.6)
    axes.set_yticks(positions, names)
    return figure


def plot_reliability(bins: Sequence[ReliabilityBin]) -> Figure:
    """Plot each bin's precision against its mean score, with a Wilson interval."""
    scores = [x["score"] for x in bins]
    tests = [binomtest(x["correct_count"], x["count"]) for x in bins]
    lows, highs = np.array([test.proportion_ci(CONFIDENCE_LEVEL, "wilson") for test in tests]).T
    figure = Figure((4.8, 4.2), layout="constrained")
    axes = figure.subplots()
    axes.plot([0, 1], [0, 1], "--", color="#888888", linewidth=1, label="Perfect calibration")
    axes.vlines(scores, lows, highs, "C0", alpha=0.4)
    axes.plot(scores, [test.statistic for test in tests], "o-", markersize=4, label="Saved model")
    axes.set(xlabel="Mean score", ylabel="Fraction that is labelled as true")
    axes.set(xlim=(0, 1.02), ylim=(0, 1.02))
    axes.legend(loc="best", frameon=False)
    return figure


def _extract_percentages(results: Sequence[Scores], key: ScoreKey) -> np.ndarray:
    """A score of None becomes nan, which Matplotlib does not draw."""
    return 100 * np.array([result[key] for result in results], float)


def _list_colors(count: int) -> list[ColorType]:
    palette = matplotlib.colormaps["tab10" if count <= 10 else "tab20"]
    return [palette(index % palette.N) for index in range(count)]
