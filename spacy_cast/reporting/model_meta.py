"""What a saved pipeline's `meta.json` says about its training. Earlier runs lack every key."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from ..training.results import RoundResult
from ..training.run_directory import RunDirectory, read_run_file

_SOURCE_NAMES = {
    "out-of-fold": "out-of-fold scores, which can mistake a model's errors for missing labels",
    "review": "reviewers' verdicts",
    "dev": "a complete dev set",
}


class MissingFraction(NamedTuple):
    """The estimated fraction of true relations that are not labelled, with its 90% interval."""

    fraction: float
    low: float
    high: float


class MissingLabels(NamedTuple):
    """source: What informed the estimate: "out-of-fold", "review" or "dev"."""

    source: str
    overall: MissingFraction
    labels: Mapping[str, MissingFraction]

    def describe(self) -> str:
        fraction, low, high = self.overall
        return (
            f"The training labels lack an estimated {fraction:.0%} of the true relations "
            f"(90% interval {low:.0%} to {high:.0%}). The estimate is based on "
            f"{_SOURCE_NAMES.get(self.source, self.source)}."
        )


@dataclass(frozen=True, kw_only=True)
class ModelMeta:
    """selection: A sentence that says why the saved round was chosen.

    is_out_of_fold: Whether the rounds were scored on held-out predictions for train and dev.
    """

    selection: str | None = None
    is_out_of_fold: bool = False
    missing_labels: MissingLabels | None = None

    @property
    def validation_name(self) -> str:
        """What the rounds were scored on, to follow the word "on"."""
        return "out-of-fold predictions for train and dev" if self.is_out_of_fold else "dev"

    @property
    def validation_title(self) -> str:
        return "Out-of-fold scores on train and dev" if self.is_out_of_fold else "Dev scores"

    def explain_selection(self, rounds: Sequence[RoundResult], round_index: int) -> str:
        """Return `selection`, or else what the scores of `rounds` show about `round_index`."""
        if self.selection:
            return self.selection
        if len(rounds) == 1:
            return "It is the only round."
        if rounds[round_index]["rel_f"] == max(result["rel_f"] for result in rounds):
            return f"That round has the highest F1 on {self.validation_name}."
        return (
            "Dev lacks labels, so F1 did not decide: that round is the last whose √(P·R) is within "
            "one standard error of the best eligible round's."
        )


def read_model_meta(directory: RunDirectory) -> ModelMeta:
    """Return the metadata of the `model-best` in `directory`, or the defaults if there is none."""
    meta = read_run_file(directory.model_meta) if directory.model_meta.exists() else {}
    missing_labels = None
    if estimate := meta.get("cast_missing_labels"):
        missing_labels = MissingLabels(
            source=estimate["source"],
            overall=_decode_fraction(estimate["overall"]),
            labels={label: _decode_fraction(x) for label, x in estimate["labels"].items()},
        )
    return ModelMeta(
        selection=meta.get("cast_selection"),
        is_out_of_fold=meta.get("cast_validation") == "out-of-fold",
        missing_labels=missing_labels,
    )


def _decode_fraction(data: Mapping[str, Any]) -> MissingFraction:
    return MissingFraction(data["fraction"], data["low"], data["high"])
