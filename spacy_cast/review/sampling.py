"""Stratified random sampling of scored relations, by label and by score."""

from collections import defaultdict
from collections.abc import Mapping

import numpy as np
from scipy.optimize import brentq

from ..metrics.scores import Triple


def sample_triples(scores: Mapping[Triple, float], sample_size: int, seed: int) -> list[Triple]:
    """Return `sample_size` distinct keys of `scores` in random order, or all if there are fewer.

    A triple's inclusion probability depends only on its label, so a label's accepted fraction is
    an unbiased estimate of its precision. A label's triples are drawn at equally spaced quantiles
    of its scores, from a random offset.
    """
    rng = np.random.default_rng(seed)
    triples = sorted(scores)
    # The sort by score is stable, so ties remain in random order.
    shuffled = [triples[index] for index in rng.permutation(len(triples))]
    if sample_size >= len(shuffled):
        return shuffled
    triples_by_label: dict[str, list[Triple]] = defaultdict(list)
    for triple in sorted(shuffled, key=scores.__getitem__):
        triples_by_label[triple.label].append(triple)
    strata = list(triples_by_label.values())
    counts = _allocate_sample(np.array([len(stratum) for stratum in strata]), sample_size, rng)
    sample = []
    for stratum, count in zip(strata, counts, strict=True):
        offset = rng.integers(len(stratum))
        sample += [stratum[(offset + index * len(stratum)) // count] for index in range(count)]
    return [sample[index] for index in rng.permutation(len(sample))]


def _allocate_sample(
    stratum_sizes: np.ndarray, sample_size: int, rng: np.random.Generator
) -> np.ndarray:
    """Return a count per stratum, proportional to the square root of its size and at most its size.

    The square root is between proportional allocation, which is best for the overall precision,
    and equal allocation, which is best for each label's. Every stratum gets at least 1 if that
    takes at most half of `sample_size`, which must be less than the sum of `stratum_sizes`.
    """
    min_quota = min(1.0, sample_size / (2 * len(stratum_sizes)))

    def compute_quotas(scale: float) -> np.ndarray:
        return np.clip(scale * np.sqrt(stratum_sizes), min_quota, stratum_sizes)

    scale = brentq(lambda x: compute_quotas(x).sum() - sample_size, 0, stratum_sizes.max())
    # Systematic rounding preserves the sum, and each quota is its count's expected value.
    bounds = np.floor(compute_quotas(scale).cumsum() + rng.random()).astype(int)
    return np.diff(bounds, prepend=0)
