"""oneDNN's matrix products, which PyTorch exposes only as private operators."""

import torch
from torch import Tensor

HAS_ONEDNN_LINEAR = torch.backends.mkl.is_available() and hasattr(
    torch.ops.mkldnn, "_linear_pointwise"
)
_TYPICAL_ROW_COUNT = 32


def apply_onednn_linear(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """Return `inputs @ weight.T + bias`, without a gradient."""
    return torch.ops.mkldnn._linear_pointwise(inputs, weight, bias, "none", [], "")


def pack_onednn_weight(weight: Tensor) -> Tensor:
    """Return a copy of `weight` in the layout to which `apply_onednn_linear` would convert it."""
    return torch.ops.mkldnn._reorder_linear_weight(weight.detach(), _TYPICAL_ROW_COUNT)


class OneDnnInt8Weights:
    """weight: (output_width, input_width) int8. scales: (output_width,)."""

    def __init__(self, weight: Tensor, scales: Tensor):
        shape = [_TYPICAL_ROW_COUNT, weight.shape[1]]
        packed = torch.ops.onednn.qlinear_prepack(weight, shape)
        self._arguments = packed, scales, torch.zeros(len(scales), dtype=torch.long)

    def multiply(self, inputs: Tensor) -> Tensor:
        """Return `inputs @ weight.T * scales` in float32, for uint8 `inputs`."""
        return torch.ops.onednn.qlinear_pointwise(
            inputs, 1.0, 0, *self._arguments, None, 1.0, 0, torch.float32, "none", [], ""
        )
