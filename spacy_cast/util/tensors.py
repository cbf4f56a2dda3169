"""Tensor operations that do not synchronise with the device."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from .arrays import compute_offsets, concatenate_ranges


def copy_to_device(array: np.ndarray, device: torch.device) -> Tensor:
    """Return `array` as a tensor on `device`.

    A CUDA copy is asynchronous, from pinned memory. On MPS, an asynchronous copy can read a
    temporary array after it is freed.
    """
    tensor = torch.from_numpy(array)
    if device.type == "cuda":
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)


def select_rows(values: Tensor, rows: np.ndarray) -> Tensor:
    """Return `values[rows]`."""
    return values.index_select(0, copy_to_device(rows, values.device))


def sum_by_group(values: Tensor, group_indices: np.ndarray, group_count: int) -> Tensor:
    """Return (group_count, ...): the sum of the rows of `values` with each of `group_indices`."""
    sums = values.new_zeros(group_count, *values.shape[1:])
    indices = copy_to_device(group_indices, values.device)
    if values.is_cuda:  # There, `index_add_` is not deterministic.
        return sums.index_put_((indices,), values, accumulate=True)
    return sums.index_add_(0, indices, values)


def average_by_group(values: Tensor, group_indices: np.ndarray, min_group_count: int = 0) -> Tensor:
    """Return the mean of the rows of `values` with each of `group_indices`; 0 for no rows."""
    counts = np.bincount(group_indices, minlength=min_group_count).clip(min=1)
    sums = sum_by_group(values, group_indices, len(counts))
    return sums.div_(copy_to_device(counts, values.device)[:, None])


def max_by_group(values: Tensor, group_indices: np.ndarray, group_count: int) -> Tensor:
    """Return (group_count, width): the maximum of the rows with each of `group_indices`, or 0."""
    indices = copy_to_device(group_indices, values.device)[:, None].expand_as(values)
    maxima = values.new_zeros(group_count, values.shape[1])
    return maxima.scatter_reduce_(0, indices, values, "amax", include_self=False)


def logsumexp_by_group(values: Tensor, group_indices: np.ndarray, group_count: int) -> Tensor:
    """Return (group_count, width): the logsumexp of the rows with each of `group_indices`."""
    maxima = max_by_group(values.detach(), group_indices, group_count)
    exponentials = (values - select_rows(maxima, group_indices)).exp()
    return maxima + sum_by_group(exponentials, group_indices, group_count).log()


class RowRanges(NamedTuple):
    """Ranges of rows, in the form that `embedding_bag` takes.

    rows: (total_length,) the rows of all ranges, concatenated.
    offsets: (range_count,) where each range starts in `rows`.
    """

    rows: Tensor
    offsets: Tensor

    @classmethod
    def from_array(cls, ranges: np.ndarray, device: torch.device) -> RowRanges:
        """ranges: (..., 2) starts and exclusive ends."""
        starts, ends = ranges.reshape(-1, 2).T
        arrays = concatenate_ranges(starts, ends), compute_offsets(ends - starts)[:-1]
        return cls(*(copy_to_device(array, device) for array in arrays))

    def average_rows(self, values: Tensor) -> Tensor:
        """Return (range_count, width): the mean of `values` over each range; 0 for an empty one."""
        return embedding_bag(self.rows, values.float(), self.offsets, mode="mean")
