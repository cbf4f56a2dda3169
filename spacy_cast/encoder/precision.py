"""Encoder layers that keep float32 weights, and run inference in a lower precision."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any, Literal
from weakref import WeakKeyDictionary

import torch
from torch import Tensor, nn

from ..private_api.torch_api import HAS_ONEDNN_LINEAR, apply_onednn_linear, pack_onednn_weight
from .int8 import Int8Linear
from .kernels import apply_dropout, apply_linear, uses_onednn

type Precision = Literal["auto", "float32", "int8"]
type _LinearFunction = Callable[[Tensor], Tensor]

# Up to this row count, converting a float32 weight to oneDNN's layout is a large part of a product.
_MAX_PACKED_ROWS = 128

_inference_dtype = ContextVar[torch.dtype | None]("inference_dtype", default=None)
# Outside the layers, so that a saved or pickled model has only its float32 weights.
_converted_layers: WeakKeyDictionary[nn.Module, dict[torch.dtype, _LinearFunction]] = (
    WeakKeyDictionary()
)


def get_half_dtype(device_type: str) -> torch.dtype | None:
    """Return the 16-bit type that the hardware supports natively, if there is one."""
    if device_type == "cuda":
        return torch.bfloat16 if torch.cuda.is_bf16_supported(False) else torch.float16
    is_native = device_type == "cpu" and torch.cpu.get_capabilities().get("avx512_bf16")
    return torch.bfloat16 if is_native else None


def get_inference_dtype(precision: Precision, device_type: str) -> torch.dtype:
    """Return the type that the setting `precision` selects on `device_type`."""
    if precision == "int8" and device_type == "cpu" and HAS_ONEDNN_LINEAR:
        return torch.int8
    if precision != "float32" and get_half_dtype(device_type) == torch.bfloat16:
        return torch.bfloat16
    return torch.float32


@contextmanager
def use_inference_dtype(dtype: torch.dtype, device_type: str) -> Iterator[None]:
    """Compute in `dtype` inside the block. Only for passes without a gradient."""
    autocast = torch.autocast(device_type, torch.bfloat16, enabled=dtype == torch.bfloat16)
    with _inference_dtype.set(dtype), autocast:
        yield


def replace_linear_layers(model: nn.Module) -> None:
    """Replace the linear and dropout layers of `model` by this module's, with the same weights."""
    for name, module in list(model.named_modules()):
        if type(module) is nn.Linear:
            layer = _build_linear(MultiPrecisionLinear, module.weight, module.bias)
            layer.register_load_state_dict_post_hook(_discard_converted_layers)
            model.set_submodule(name, layer.train(module.training))
        elif type(module) is nn.Dropout:
            model.set_submodule(name, FastDropout(module.p).train(module.training))


def has_int8_weights(model: nn.Module) -> bool:
    return any(torch.int8 in _converted_layers.get(module, ()) for module in model.modules())


class MultiPrecisionLinear(nn.Linear):
    """Uses a cached copy of its weights in the type that `use_inference_dtype` sets.

    An int8 copy is calibrated on the first inputs that it receives.
    """

    def forward(self, inputs: Tensor) -> Tensor:
        dtype = _inference_dtype.get()
        if dtype is None:
            return apply_linear(inputs, self.weight, self.bias)
        is_first_use = self not in _converted_layers
        converted = _converted_layers.setdefault(self, {})
        # Packing float32 weights pays off only over repeated short inputs. It changes no result.
        if dtype == torch.float32 and (is_first_use or not _is_faster_packed(inputs)):
            return apply_linear(inputs, self.weight, self.bias)
        if dtype not in converted:
            converted[dtype] = _convert_layer(self, dtype, inputs)
        return converted[dtype](inputs)

    def train(self, mode: bool = True) -> MultiPrecisionLinear:
        if mode:
            _discard_converted_layers(self)
        return super().train(mode)


class FastDropout(nn.Dropout):
    def forward(self, inputs: Tensor) -> Tensor:
        return apply_dropout(inputs, self.p if self.training else 0.0)


def _build_linear(layer_type: type[nn.Linear], weight: Any, bias: Any) -> nn.Linear:
    layer = layer_type(weight.shape[1], weight.shape[0], device="meta")
    layer.weight, layer.bias = weight, bias
    return layer


def _discard_converted_layers(layer: nn.Module, *hook_arguments: object) -> None:
    _converted_layers.pop(layer, None)


def _is_faster_packed(inputs: Tensor) -> bool:
    return inputs.shape[:-1].numel() <= _MAX_PACKED_ROWS and uses_onednn(inputs)


def _convert_layer(layer: nn.Linear, dtype: torch.dtype, inputs: Tensor) -> _LinearFunction:
    if dtype == torch.int8:
        return Int8Linear(layer, inputs)
    if dtype == torch.float32:
        return partial(
            apply_onednn_linear, weight=pack_onednn_weight(layer.weight), bias=layer.bias
        )
    bias = None if layer.bias is None else layer.bias.to(dtype)
    return partial(nn.functional.linear, weight=layer.weight.to(dtype), bias=bias)
