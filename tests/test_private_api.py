"""Each private API of a library is still where `spacy_cast.private_api` expects it."""

import pytest
import torch
from transformers import AutoModel

from spacy_cast.encoder.loading import build_encoder_layer, load_pretrained_encoder
from spacy_cast.private_api import (
    ray_api,
    spacy_api,
    spacy_transformers_api,
    torch_api,
    transformers_api,
)


@pytest.mark.skipif(
    not torch.backends.mkl.is_available(), reason="This build has no MKL to replace"
)
def test_the_onednn_operator_computes_a_linear_layer():
    inputs, layer = torch.rand(5, 3), torch.nn.Linear(3, 4).requires_grad_(False)
    assert torch_api.HAS_ONEDNN_LINEAR
    for weight in (layer.weight, torch_api.pack_onednn_weight(layer.weight)):
        actual = torch_api.apply_onednn_linear(inputs, weight, layer.bias)
        torch.testing.assert_close(actual, layer(inputs))
    integers, weight, scales = (
        torch.randint(256, (5, 3)),
        torch.randint(-63, 64, (4, 3)),
        layer.bias,
    )
    actual = torch_api.OneDnnInt8Weights(weight.char(), scales).multiply(integers.byte())
    torch.testing.assert_close(actual, integers @ weight.T * scales)


def test_the_attention_implementation_can_be_selected(encoder):
    transformer = AutoModel.from_pretrained(encoder)
    assert transformers_api.supports_sdpa(transformer)
    transformers_api.set_attention_implementation(transformer, "unregistered")
    with pytest.raises(KeyError, match="unregistered"):
        transformer(torch.zeros(1, 3, dtype=torch.long))


def test_the_shim_holds_and_serialises_the_encoder(encoder):
    layer = build_encoder_layer(encoder)
    load_pretrained_encoder(layer)
    shim = spacy_transformers_api.get_shim(layer)
    assert spacy_transformers_api.get_shim_contents(shim).transformer is layer.transformer
    restored = build_encoder_layer("other").from_bytes(layer.to_bytes())
    torch.testing.assert_close(restored.transformer.state_dict(), layer.transformer.state_dict())
    assert restored.transformer.config.layer_norm_eps == 1e-12


def test_rays_api_server_can_be_disabled():
    node = pytest.importorskip("ray._private.node").Node
    with ray_api.disable_api_server() as replacement:
        assert node.start_api_server is replacement


def test_overrides_are_parsed_as_spacy_parses_them():
    assert spacy_api.parse_config_overrides(["--a.b", "1", "--a.c=x"]) == {"a.b": 1, "a.c": "x"}
