"""Selecting the pairs that a training run, and each of its steps, sees."""

from functools import partial
from typing import Protocol

import numpy as np
from spacy.util import registry

from ..errors import CastError
from ..util.arrays import compute_offsets

_MIN_NEGATIVE_COUNT = 20  # For each document under `negatives_per_positive`, as in GAIN's code.


class Sampler(Protocol):
    def __call__(self, labelled: np.ndarray, rng: np.random.Generator, /) -> np.ndarray:
        """Return (pair_count,): whether a training run uses each pair. Called once per run.

        labelled: (pair_count,) whether the pair has a label or a known negative.
        """


@registry.misc("spacy_cast.KeepAll.v1")
def build_keep_all() -> Sampler:
    return keep_all_pairs


@registry.misc("spacy_cast.NegativeSampling.v1")
def build_negative_sampling(gamma: float = 0.1) -> Sampler:
    """gamma: The fraction of unlabelled pairs to keep."""
    if not 0 < gamma <= 1:
        raise CastError(f"gamma must be above 0 and at most 1, but is {gamma}.")
    return partial(sample_negatives, gamma=gamma)


def keep_all_pairs(labelled: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return np.ones_like(labelled)


def sample_negatives(labelled: np.ndarray, rng: np.random.Generator, *, gamma: float) -> np.ndarray:
    return labelled | (rng.random(len(labelled)) < gamma)


def draw_with_replacement(
    counts: np.ndarray,
    has_annotation: np.ndarray,
    document_indices: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    """Return how often each pair is drawn, as by `get_random_mask` in the CAST authors' code.

    A pair with an annotation is drawn once. Each document draws as many of its other pairs as it
    has, with replacement.

    counts: (pair_count,) how often each pair occurs before the draw.
    document_indices: (pair_count,) ascending.
    """
    population = np.repeat(np.arange(len(counts)), np.where(has_annotation, 0, counts))
    documents = document_indices[population]
    offsets = compute_offsets(np.bincount(documents))
    drawn = population[rng.integers(offsets[documents], offsets[documents + 1])]
    return np.bincount(drawn, minlength=len(counts)) + has_annotation


def limit_negatives(
    counts: np.ndarray,
    has_annotation: np.ndarray,
    document_indices: np.ndarray,
    rng: np.random.Generator,
    *,
    ratio: float,
) -> np.ndarray:
    """Return `counts` with a random `ratio` unannotated pairs per annotated one in each document.

    counts, has_annotation, document_indices: (pair_count,) in any order.
    """
    limits = np.maximum(ratio * np.bincount(document_indices, has_annotation), _MIN_NEGATIVE_COUNT)
    shuffled = rng.permutation(np.flatnonzero((counts > 0) & ~has_annotation))
    rows = shuffled[np.argsort(document_indices[shuffled], kind="stable")]
    documents = document_indices[rows]
    ranks = np.arange(len(rows)) - np.searchsorted(documents, documents)
    limited = counts.copy()
    limited[rows[ranks >= limits[documents]]] = 0
    return limited


class RowSampler:
    """Draws each step's rows from those that `sampler` allows.

    To save time, a step sees only `negative_fraction` of the rows without an annotation. They are
    weighted so that the expected loss equals the loss over all allowed rows.

    has_annotation: (pair_count,) as in `Targets`.
    document_indices: (pair_count,) ascending.
    negatives_per_positive: The `ratio` for `limit_negatives` in each step, without reweighting.
    pair_counts: As in `TrainingTask`.
    """

    def __init__(
        self,
        has_annotation: np.ndarray,
        document_indices: np.ndarray,
        *,
        sampler: Sampler,
        negative_fraction: float,
        rng: np.random.Generator,
        negatives_per_positive: float | None = None,
        pair_counts: np.ndarray | None = None,
    ):
        self._has_annotation, self._document_indices = has_annotation, document_indices
        self._ratio, self._rng = negatives_per_positive, rng
        self._counts = np.asarray(sampler(has_annotation, rng), bool)
        if pair_counts is not None:
            self._counts = self._counts * draw_with_replacement(
                pair_counts, has_annotation, document_indices, rng
            )
        allowed_count = np.count_nonzero(self._counts[~has_annotation])
        expected_count = negative_fraction * np.count_nonzero(~has_annotation)
        self._keep_probability = min(1.0, expected_count / allowed_count) if allowed_count else 1.0
        self.omits_rows = bool(self._keep_probability < 1 or self._ratio or not self._counts.all())

    def draw_weights(self, rows: np.ndarray) -> np.ndarray:
        """Return the loss weight of each of `rows`, which is 0 for one that was not drawn."""
        counts, has_annotation = self._counts[rows], self._has_annotation[rows]
        if self._ratio:
            counts = limit_negatives(
                counts, has_annotation, self._document_indices[rows], self._rng, ratio=self._ratio
            )
        allowed = np.flatnonzero(counts)
        is_drawn = self._rng.random(len(allowed)) < self._keep_probability
        inverse_probabilities = np.where(is_drawn, 1 / self._keep_probability, 0)
        factors = np.where(has_annotation[allowed], 1, inverse_probabilities)
        weights = np.zeros(len(rows), np.float32)
        weights[allowed] = factors * counts[allowed] / max(counts.sum(), 1)
        return weights
