import numpy as np
import pytest
import torch
from torch import nn

from pipeline.modules import quantization
from pipeline.modules.backbone_config import VisionConfig
from pipeline.modules.backbones import BackboneLoader
from pipeline.modules.int8_linear import Int8Linear
from pipeline.modules.quantization import prefers_int8, quantize_encoder
from pipeline.modules.vision_encoder import VisionEncoder
from tests.model_factory import create_pixels

pytestmark = pytest.mark.skipif(not torch.cpu.get_capabilities().get("avx2"), reason="requires AVX2")


@pytest.fixture
def encoder(checkpoints, monkeypatch):
    monkeypatch.setattr(quantization, "MIN_LAYER_SIZE", 1)
    monkeypatch.setattr("pipeline.modules.image_encoder.supports_bf16", lambda device: False)
    return VisionEncoder(VisionConfig(checkpoint=str(checkpoints / "vit"), size=32, grid=2), BackboneLoader())


@pytest.mark.parametrize("has_bias", [True, False])
@torch.no_grad()
def test_int8_linear_approximates_rows_of_any_scale(has_bias):
    torch.manual_seed(0)
    layer = nn.Linear(256, 32, bias=has_bias)
    layer.weight[0], layer.weight[1] = 1, 0
    inputs = torch.randn(2, 4, 256) * torch.tensor([0, 1e-3, 1, 1e3])[:, None]
    inputs[1, 2] = 1  # with weight row 0, the largest possible products
    error = (Int8Linear(layer)(inputs) - layer(inputs)).norm(dim=-1)
    assert (error <= 0.03 * (inputs @ layer.weight.T).norm(dim=-1) + 0.02 * inputs.norm(dim=-1)).all()


@torch.no_grad()
def test_fused_gelu_matches_exact_gelu():
    layer = nn.Linear(8, 4001)
    layer.bias.copy_(torch.linspace(-20, 20, 4001))
    outputs = Int8Linear(layer, applies_gelu=True)(torch.zeros(1, 8))
    torch.testing.assert_close(outputs[0], nn.functional.gelu(layer.bias), atol=5e-4, rtol=1e-4)


def test_quantized_encoder_changes_only_reduced_precision_views(encoder):
    pixels = create_pixels(3).numpy()
    options = {"view_count": 1, "quantized_encoder": quantize_encoder(encoder, create_pixels(2))}
    expected = encoder.compute_cached_features(pixels, view_count=1)
    actual = encoder.compute_cached_features(pixels, **options)
    np.testing.assert_array_equal(actual[:, 0], expected[:, 0])
    assert 0 < np.abs(actual[:, 1] - expected[:, 1]).max() < 0.1
    np.testing.assert_allclose(encoder.compute_cached_features(pixels[2:], **options), actual[2:], atol=4e-3)
    assert (encoder.compute_cached_features(pixels, full_precision=False, **options) != actual)[:, 0].any()


def test_inaccurate_quantization_is_rejected(encoder, monkeypatch):
    monkeypatch.setattr(quantization, "MAX_RELATIVE_ERROR", 1e-6)
    assert quantize_encoder(encoder, create_pixels(2)) is encoder


def test_int8_is_preferred_only_on_cpu_without_bfloat16(monkeypatch):
    for has_bf16 in (True, False):
        monkeypatch.setattr(quantization, "supports_bf16", lambda device, value=has_bf16: value)
        assert prefers_int8(torch.device("cpu")) is not has_bf16
        assert not prefers_int8(torch.device("cuda"))
