"""The interface of a pair model."""

from collections.abc import Mapping, Set
from typing import ClassVar, NamedTuple, Protocol

from torch import Tensor, nn

from ..features.inputs import Feature, PairBatch

# Of a label's logit relative to the threshold's, in the backbones. Most pairs have no label, and
# a short training run would spend its steps on learning that.
INITIAL_LABEL_BIAS = -4.0


class HeadShape(NamedTuple):
    """The dimensions of a pair model's input and output.

    width: Of a token, entity or context vector.
    n_labels: Without the threshold.
    n_types: With the unknown type.
    n_positional: The number of distinct values in `PairBatch.positional_features`.
    """

    width: int
    n_labels: int
    n_types: int
    n_positional: int


class PairModel(nn.Module):
    """Classifies the pairs of a batch.

    required_features: The inputs that `forward` reads.
    stored_names: From attribute names to their keys in saved weights; see `weights.py`.
    learn_rate_factors: From the names of submodules to multiples of `learn_rate`.
    """

    required_features: Set[Feature] = frozenset({Feature.ENTITIES, Feature.CONTEXTS})
    stored_names: ClassVar[Mapping[str, str]] = {}
    learn_rate_factors: ClassVar[Mapping[str, float]] = {}

    def forward(self, batch: PairBatch) -> Tensor:
        """Return (pair_count, 1 + n_labels) logits. The first column is the threshold's."""
        raise NotImplementedError


class PairModelBuilder(Protocol):
    def __call__(self, shape: HeadShape, /) -> nn.Module:
        """Return a new `PairModel`, or another module with its `forward` method."""


def get_required_features(model: nn.Module) -> Set[Feature]:
    return getattr(model, "required_features", PairModel.required_features)


def prepend_zero_threshold(label_logits: Tensor) -> Tensor:
    """Return the result of `forward` for a model that learns no threshold."""
    return nn.functional.pad(label_logits, (1, 0))
