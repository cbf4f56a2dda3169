"""Faster CPU implementations of the linear and dropout functions."""

from typing import Any

import torch
from torch import Tensor, nn

from ..private_api.torch_api import HAS_ONEDNN_LINEAR, apply_onednn_linear

_ROW_MULTIPLE = 64


def apply_linear(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`nn.functional.linear` through oneDNN, which takes half of MKL's time on AMD CPUs."""
    if uses_onednn(inputs):
        return _OneDnnLinear.apply(inputs, weight, bias)
    return nn.functional.linear(inputs, weight, bias)


def uses_onednn(inputs: Tensor) -> bool:
    """Return whether `apply_linear` passes `inputs` to oneDNN's float32 operator."""
    is_available = HAS_ONEDNN_LINEAR and bool(torch.backends.mkldnn.enabled) and inputs.is_cpu
    return is_available and not torch.is_autocast_enabled("cpu")


class _OneDnnLinear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, inputs: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        weight = weight.contiguous()
        ctx.save_for_backward(inputs, weight)
        return apply_onednn_linear(inputs, weight, bias)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        inputs, weight = ctx.saved_tensors
        needs_inputs, needs_weight, needs_bias = ctx.needs_input_grad
        rows = gradient.flatten(0, -2).contiguous()
        return (
            apply_onednn_linear(gradient, weight.T) if needs_inputs else None,
            apply_onednn_linear(rows.T, inputs.flatten(0, -2).contiguous().T)
            if needs_weight
            else None,
            rows.sum(0) if needs_bias else None,
        )


def apply_dropout(inputs: Tensor, rate: float) -> Tensor:
    """Dropout with four 16-bit draws per random number, as those are most of the CPU cost."""
    if not inputs.is_cpu or not 0 < rate < 1:
        return nn.functional.dropout(inputs, rate)
    draws = torch.empty(-(-inputs.numel() // 4), dtype=torch.int64).random_(-(2**63), None)
    draws = draws.view(torch.int16)[: inputs.numel()].view(inputs.shape)
    is_kept = draws >= int(2**16 * (rate - 0.5))
    return (inputs * is_kept.view(torch.uint8)).div_(1 - rate)


def pad_row_count(rows: Tensor) -> Tensor:
    """Append zero rows up to a multiple of 64, since oneDNN compiles a kernel for each shape."""
    return torch.cat([rows, rows.new_zeros(-len(rows) % _ROW_MULTIPLE, *rows.shape[1:])])


def pad_for_autocast(rows: Tensor) -> Tensor:
    """`pad_row_count` for PyTorch's own products, which use oneDNN only under CPU autocast."""
    return pad_row_count(rows) if rows.is_cpu and torch.is_autocast_enabled("cpu") else rows
