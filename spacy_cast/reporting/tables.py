"""Scores as plain-text tables."""

from collections.abc import Mapping, Sequence
from typing import Any

from wasabi import table

SCORE_NAMES = {
    "rel_p": "P",
    "rel_r": "R",
    "rel_f": "F1",
    "rel_ign_f": "Ign F1",
    "rel_freq_f": "Freq F1",
    "rel_tail_f": "Tail F1",
}
RAW_TEXT_SCORE_NAMES = {
    "mention_f": "Mention F1",
    "entity_f": "Entity F1",
    "rel_exact_f": "Exact F1",
}


def format_percent(score: float | None) -> str:
    return "-" if score is None else f"{100 * score:.2f}"


def format_table(header: Sequence[str], rows: Sequence[Sequence[object]], left: int = 0) -> str:
    """Return `rows` under `header`, with the first `left` columns aligned to the left."""
    alignments: Any = ["l" if index < left else "r" for index in range(len(header))]
    return table(rows, header=header, divider=True, aligns=alignments, max_col=80)


def format_scores(scores: Mapping[str, Any]) -> str:
    """Return a table of the relation scores in `scores`, and those from raw text if it has them."""
    names = {
        key: name for key, name in (SCORE_NAMES | RAW_TEXT_SCORE_NAMES).items() if key in scores
    }
    return format_table(list(names.values()), [[format_percent(scores[key]) for key in names]])


def format_round_header() -> str:
    """Return the lines above those of `format_round_row`."""
    header = _format_fixed_row("", ["Labels", "Seconds", *SCORE_NAMES.values()])
    return f"{header}\n{'-' * len(header)}"


def format_round_row(title: str, result: Mapping[str, Any]) -> str:
    """Return a line with fixed column widths, so that it can be printed before later rounds end."""
    scores = (format_percent(result[key]) for key in SCORE_NAMES)
    return _format_fixed_row(
        title, [f"{result['n_labels']:,}", f"{result['seconds']:.0f}", *scores]
    )


def _format_fixed_row(title: str, cells: Sequence[str]) -> str:
    return title.ljust(10) + "".join(f" {cell:>8}" for cell in cells)
