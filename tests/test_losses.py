"""Each registered loss against values worked out from its formula."""

import math

import pytest
import torch
from scipy.special import expit
from spacy.util import registry

from spacy_cast.models.losses import LossInput


def compute_loss(name, logits, scores, weights, priors=(), version=1, **settings):
    scores = torch.tensor(scores, dtype=torch.float32)
    batch = LossInput(
        logits=logits,
        targets=scores > 0,
        scores=scores,
        known_negatives=torch.zeros_like(scores, dtype=torch.bool),
        weights=torch.tensor(weights),
        shares=torch.tensor(priors),
        labelled_rows=scores.any(1).nonzero()[:, 0],
        negative_rows=torch.empty(0, dtype=torch.int64),
        rows=torch.arange(len(logits)).numpy(),
    )
    return registry.misc.get(f"spacy_cast.{name}.v{version}")(**settings)(batch)


def test_the_soft_threshold_loss_follows_its_formula():
    logits = torch.tensor([[1.0, 3.0, 0.0], [0.0, -1.0, 2.0]])
    first = math.log(1 + 0.4 * math.exp(2) + math.exp(-1)) + 0.6 * math.log(1 + math.exp(-2))
    second = math.log(1 + math.exp(-1) + math.exp(2))
    loss = compute_loss("SoftThresholdLoss", logits, [[0.6, 0], [0, 0]], [0.5, 2], unlabelled=0.25)
    assert loss.item() == pytest.approx(0.5 * 0.7 * first + 2 * 0.25 * second)


def test_the_focal_loss_follows_its_formula():
    logits, probability = torch.tensor([[1.0, 3.0, 0.0]]), 1 / (1 + math.exp(-2))
    expected = math.log(1 + math.exp(-1)) - (1 - probability) ** 0.5 * math.log(probability)
    loss = compute_loss("AdaptiveFocalLoss", logits, [[1, 0]], [1.0], gamma=0.5)
    assert loss.item() == pytest.approx(expected)


@pytest.mark.parametrize(
    ("name", "version", "positive_term", "negative_term"),
    [
        (
            "AdaptiveFocalLoss",
            2,
            sum(-(2 - p) * math.log(p) for p in (expit(2), expit(-0.5))),
            lambda margins: math.log(1 + sum(map(math.exp, margins))),
        ),
        (
            "BalancedSoftmaxLoss",
            1,
            math.log(1 + math.exp(-2) + math.exp(0.5)),
            lambda margins: math.log(1 + sum(map(math.exp, margins))),
        ),
        (
            "BinaryCrossEntropyLoss",
            1,
            -math.log(expit(2) * expit(-0.5)),
            lambda margins: -sum(math.log(1 - expit(margin)) for margin in margins),
        ),
    ],
)
def test_a_backbones_loss_follows_its_formula(name, version, positive_term, negative_term):
    logits = torch.tensor([[1.0, 3.0, 0.5, 0.0], [0.0, -1.0, 2.0, -200.0]], requires_grad=True)
    loss = compute_loss(name, logits, [[1, 0.6, 0], [0, 0, 0]], [0.5, 2], version=version)
    expected = 0.5 * (positive_term + negative_term([-1])) + 2 * negative_term([-1, 2, -200])
    assert loss.item() == pytest.approx(expected)
    loss.backward()
    assert logits.grad.isfinite().all()


def test_the_ssr_pu_loss_follows_its_formula():
    # The four labels have a positive negative risk, a negative one, no label here, and no prior.
    margins = torch.tensor(
        [[1.25, 3.75, 0.75, 0.75], [0.75, -0.25, -0.25, 0.75], [1.75, -0.25, -0.25, 0.75]]
    )
    logits = torch.cat([torch.zeros(3, 1), margins], 1).add(5).requires_grad_()
    scores = [[1, 1, 0, 0], [0, 0, 0, 0], [0, 0, 0, 0]]
    loss = compute_loss("SSRPULoss", logits, scores, [1 / 3] * 3, [0.1, 0.2, 0.1, 0.0])
    first = 0.9 * (0.25 + 1) / 2 - 0.2 * 1.5**2 / 4 + math.sqrt(0.3 * 0.7) * 0.25
    second = -(0.8 * 0 - 0.4 * 4)
    assert loss.item() == pytest.approx(first + second + 0.9 * 0.25 / 3 + 0.25)
    loss.backward()
    assert logits.grad.isfinite().all()
