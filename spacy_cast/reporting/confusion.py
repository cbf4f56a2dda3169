"""A confusion matrix of a readable size."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ..metrics.scores import ConfusionCell

_MAX_LABEL_COUNT = 12
_MAX_CONFUSION_COUNT = 8


class ConfusionMatrix(NamedTuple):
    """names: Of the labels that have their own row and column, in descending order of support.

    other_count: The number of other labels. If there are any, they share the next row and column.
    counts: By gold row and predicted column. The last of each is for no relation.
    confusions: The gold name, predicted name and count of the most common confusions of all labels.
    """

    names: list[str]
    other_count: int
    counts: list[list[int]]
    confusions: list[tuple[str, str, int]]


def build_confusion_matrix(
    cells: Sequence[ConfusionCell], names: Mapping[str, str]
) -> ConfusionMatrix:
    """names: The labels' readable names."""
    supports, confusions = Counter[str](), []
    for cell in sorted(cells, key=lambda cell: -cell["count"]):
        gold, predicted = cell["gold"], cell["predicted"]
        if gold is not None:
            supports[gold] += cell["count"]
        if predicted is not None:
            supports[predicted] += 0
        if gold is not None and predicted is not None and gold != predicted:
            confusions.append(
                (names.get(gold, gold), names.get(predicted, predicted), cell["count"])
            )
    labels = [label for label, _ in supports.most_common(_MAX_LABEL_COUNT)]
    other_count = len(supports) - len(labels)
    size = len(labels) + (2 if other_count else 1)
    indices: dict[str | None, int] = {label: index for index, label in enumerate(labels)}
    indices[None] = size - 1
    counts = [[0] * size for _ in range(size)]
    for cell in cells:
        row, column = (indices.get(x, len(labels)) for x in (cell["gold"], cell["predicted"]))
        counts[row][column] += cell["count"]
    return ConfusionMatrix(
        names=[names.get(label, label) for label in labels],
        other_count=other_count,
        counts=counts,
        confusions=confusions[:_MAX_CONFUSION_COUNT],
    )
