"""The registered losses over a batch of pairs."""

from dataclasses import dataclass
from functools import partial
from typing import Protocol

import numpy as np
import torch
from spacy.util import registry
from torch import Tensor
from torch.nn.functional import pad, softplus

from ..errors import CastError
from ..util.tensors import copy_to_device
from .targets import Targets


@dataclass(frozen=True, kw_only=True)
class LossInput:
    """The argument of a loss.

    logits: (pair_count, 1 + label_count), the threshold's first.
    targets: (pair_count, label_count) whether the pair has the label.
    scores: (pair_count, label_count) 1 for a given label, a pseudo-label's score, or 0.
    known_negatives: (pair_count, label_count) whether the label is annotated as false.
    weights: (pair_count,) `values @ weights` estimates the mean over all pairs, sampled or not.
    shares: (label_count,) the fraction of all training pairs that has each label.
    labelled_rows, negative_rows: The rows with a label, and those with a known negative.
    rows: (pair_count,) each pair's row in the training table.
    """

    logits: Tensor
    targets: Tensor
    scores: Tensor
    known_negatives: Tensor
    weights: Tensor
    shares: Tensor
    labelled_rows: Tensor
    negative_rows: Tensor
    rows: np.ndarray

    def compute_margins(self) -> Tensor:
        """Return (pair_count, label_count): each label's logit minus the threshold's."""
        return self.logits[:, 1:] - self.logits[:, :1]


def build_loss_input(
    logits: Tensor, targets: Targets, rows: np.ndarray, *, weights: np.ndarray, priors: np.ndarray
) -> LossInput:
    """Return the loss input for the `logits` of `rows`. Row lists are computed on the host."""
    scores, known_negatives = targets.get_scores(rows), targets.get_known_negatives(rows)
    copy = partial(copy_to_device, device=logits.device)
    return LossInput(
        logits=logits,
        targets=copy(scores > 0),
        scores=copy(scores),
        known_negatives=copy(known_negatives),
        weights=copy(weights),
        shares=copy(priors),
        labelled_rows=copy(np.flatnonzero(scores.any(1))),
        negative_rows=copy(np.flatnonzero(known_negatives.any(1))),
        rows=rows,
    )


class Loss(Protocol):
    def __call__(self, batch: LossInput, /) -> Tensor:
        """Return the scalar to minimise."""


@registry.misc("spacy_cast.AdaptiveThresholdLoss.v1")
def build_adaptive_threshold() -> Loss:
    return compute_adaptive_threshold_loss


@registry.misc("spacy_cast.SoftThresholdLoss.v1")
def build_soft_threshold(unlabelled: float = 0.25) -> Loss:
    """unlabelled: The weight of a pair without a label."""
    return build_adaptive_focal(0.0, unlabelled)


@registry.misc("spacy_cast.AdaptiveFocalLoss.v1")
def build_adaptive_focal(gamma: float = 0.5, unlabelled: float = 1.0) -> Loss:
    """gamma: The focusing exponent.

    unlabelled: The weight of a pair without a label.
    """
    _check_gamma(gamma)
    if not 0 < unlabelled <= 1:
        raise CastError(f"unlabelled must be above 0 and at most 1, but is {unlabelled}.")
    return SoftThresholdLoss(unlabelled_weight=unlabelled, gamma=gamma)


@registry.misc("spacy_cast.AdaptiveFocalLoss.v2")
def build_adaptive_focal_v2(gamma: float = 1.0) -> Loss:
    """gamma: The focusing exponent."""
    _check_gamma(gamma)
    return AdaptiveFocalLoss(gamma)


@registry.misc("spacy_cast.BinaryCrossEntropyLoss.v1")
def build_binary_cross_entropy() -> Loss:
    return compute_binary_cross_entropy


@registry.misc("spacy_cast.BalancedSoftmaxLoss.v1")
def build_balanced_softmax() -> Loss:
    return compute_balanced_softmax_loss


@registry.misc("spacy_cast.SSRPULoss.v1")
def build_ssr_pu(prior_factor: float = 3.0, margin: float = 0.25) -> Loss:
    """prior_factor: The assumed number of true relations per labelled one.

    margin: Of the squared ranking loss.
    """
    if prior_factor < 1:
        raise CastError(f"prior_factor must be at least 1, but is {prior_factor}.")
    return partial(compute_ssr_pu_loss, prior_factor=prior_factor, margin=margin)


def compute_adaptive_threshold_loss(batch: LossInput) -> Tensor:
    """ATLOP's loss: true labels should exceed the threshold, and the threshold all others."""
    logits, weights, rows = batch.logits, batch.weights, batch.labelled_rows
    is_true = pad(batch.targets, (1, 0))
    negative_terms = logits.masked_fill(is_true, -torch.inf).log_softmax(1)[:, 0]
    is_true_or_threshold = pad(batch.targets[rows], (1, 0), value=True)
    positive_terms = logits.index_select(0, rows).masked_fill(~is_true_or_threshold, -torch.inf)
    positive_terms = positive_terms.log_softmax(1).masked_fill(~is_true[rows], 0).sum(1)
    return -negative_terms @ weights - positive_terms @ weights[rows]


@dataclass(frozen=True, kw_only=True)
class SoftThresholdLoss:
    """ATLOP's loss with soft targets, and without competition between true labels.

    unlabelled_weight: The weight of a pair without a label, which may have a missing one. Known
        negatives have full weight.
    gamma: A true label with probability p weighs (1 - p)^gamma.
    """

    unlabelled_weight: float
    gamma: float = 0.0

    def __call__(self, batch: LossInput) -> Tensor:
        margins, rows = batch.compute_margins(), batch.labelled_rows
        negative_terms = _compute_negative_terms(
            margins + (1 - batch.scores).clamp(min=1e-20).log()
        )
        labelled = margins.index_select(0, rows)
        focal_weights = (-self.gamma * softplus(labelled)).exp()
        positive_terms = softplus(-labelled) * focal_weights * batch.scores[rows]
        confidence = self.unlabelled_weight + (1 - self.unlabelled_weight) * batch.scores.amax(1)
        weights = batch.weights * confidence
        loss = negative_terms @ weights + positive_terms.sum(1) @ weights[rows]
        if len(batch.negative_rows):  # They get the weight that their pair lacks.
            rows = batch.negative_rows
            known = margins.index_select(0, rows).masked_fill(
                ~batch.known_negatives[rows], -torch.inf
            )
            loss = loss + _compute_negative_terms(known) @ (batch.weights - weights)[rows]
        return loss


@dataclass(frozen=True)
class AdaptiveFocalLoss:
    """The loss in KD-DocRE's code: a true label with probability p weighs 1 + (1 - p)^gamma."""

    gamma: float

    def __call__(self, batch: LossInput) -> Tensor:
        margins = batch.compute_margins()
        focal_weights = 1 + (-self.gamma * softplus(margins)).exp()
        positive_terms = (softplus(-margins) * focal_weights * batch.targets).sum(1)
        negative_terms = _compute_negative_terms(margins.masked_fill(batch.targets, -torch.inf))
        return (positive_terms + negative_terms) @ batch.weights


def compute_binary_cross_entropy(batch: LossInput) -> Tensor:
    """The loss of GAIN, BRAN and MaxPool, summed over labels."""
    margins = batch.compute_margins()
    return softplus(torch.where(batch.targets, -margins, margins)).sum(1) @ batch.weights


def compute_balanced_softmax_loss(batch: LossInput) -> Tensor:
    """DocuNet's loss: the least true label should exceed the threshold, and that all others."""
    margins = batch.compute_margins()
    positive_terms = _compute_negative_terms((-margins).masked_fill(~batch.targets, -torch.inf))
    negative_terms = _compute_negative_terms(margins.masked_fill(batch.targets, -torch.inf))
    return (positive_terms + negative_terms) @ batch.weights


def compute_ssr_pu_loss(batch: LossInput, *, prior_factor: float, margin: float) -> Tensor:
    """The positive-unlabelled loss of Wang et al. (2022), summed over labels."""
    margins = batch.compute_margins()
    positive_loss, negative_loss = (margins - margin).square() / 4, (margins + margin).square() / 4
    labelled = batch.targets * batch.weights[:, None]
    unlabelled = batch.weights[:, None] - labelled

    def average_by_label(values: Tensor, weights: Tensor) -> Tensor:
        """Return (label_count,), with 0 for a label whose `weights` are all 0."""
        return (values * weights).sum(0) / weights.sum(0).clamp(min=1e-12)

    labelled_prior = batch.shares
    prior = (prior_factor * labelled_prior).clamp(max=1)
    negative_risk = (1 - labelled_prior) * average_by_label(negative_loss, unlabelled)
    negative_risk = negative_risk - (prior - labelled_prior) * average_by_label(
        negative_loss, labelled
    )
    positive_risk = (prior * (1 - prior)).sqrt() * average_by_label(positive_loss, labelled)
    return torch.where(negative_risk >= 0, negative_risk + positive_risk, -negative_risk).sum()


def is_additive(loss: Loss) -> bool:
    """Return whether `loss` is a sum over the pairs, which gradient accumulation requires."""
    if hasattr(loss, "is_additive"):  # A loss that wraps another one.
        return loss.is_additive
    return isinstance(loss, SoftThresholdLoss | AdaptiveFocalLoss) or loss in (
        compute_adaptive_threshold_loss,
        compute_binary_cross_entropy,
        compute_balanced_softmax_loss,
    )


def _check_gamma(gamma: float) -> None:
    if gamma < 0:
        raise CastError(f"gamma must be at least 0, but is {gamma}.")


def _compute_negative_terms(margins: Tensor) -> Tensor:
    """Return (pair_count,): the negative log-likelihood of the threshold against `margins`."""
    return -pad(margins, (1, 0)).log_softmax(1)[:, 0]
