"""A linear layer that multiplies in 8-bit integers on an x86 CPU."""

import torch
from torch import Tensor, nn

from ..private_api.torch_api import OneDnnInt8Weights

# Without VNNI, two products are summed in 16 bits, which 2 * 255 * 63 does not overflow.
_MAX_INPUT, _MAX_WEIGHT = 255, 63
_SMOOTHING_EXPONENT = 0.25
_EPSILON = 1e-12


class Int8Linear:
    """Approximates `layer` with one scale per output channel and one range per token.

    A token's result therefore does not depend on the other tokens of its batch.

    sample_inputs: (..., input_width) typical inputs. A few channels of a transformer are far larger
        than the rest, so each channel's mean and part of its spread are moved into the weights.
    """

    @torch.no_grad()
    def __init__(self, layer: nn.Linear, sample_inputs: Tensor):
        spreads, means = torch.std_mean(sample_inputs.flatten(0, -2), 0, correction=0)
        channel_scales = spreads.clamp(min=spreads.mean() / 2 + _EPSILON) ** _SMOOTHING_EXPONENT
        self._input_factors, self._input_offsets = 1 / channel_scales, -means / channel_scales
        self._bias = nn.functional.linear(means, layer.weight, layer.bias)
        weight = layer.weight * channel_scales
        weight_scales = weight.abs().amax(1).clamp(min=_EPSILON) / _MAX_WEIGHT
        weight = weight.div_(weight_scales[:, None]).round_()
        self._weight_sums = weight.sum(1) * weight_scales
        self._weights = OneDnnInt8Weights(weight.to(torch.int8), weight_scales)

    def __call__(self, inputs: Tensor) -> Tensor:
        inputs = torch.addcmul(self._input_offsets, inputs, self._input_factors)
        minima = inputs.amin(-1, keepdim=True)
        steps = (inputs.amax(-1, keepdim=True) - minima).clamp_(min=_EPSILON) / _MAX_INPUT
        quantized = inputs.sub_(minima - steps / 2).div_(steps).to(torch.uint8)
        outputs = self._weights.multiply(quantized).mul_(steps)
        return outputs.addcmul_(minima, self._weight_sums).add_(self._bias)
