import numpy as np
import pytest
import torch
import transformers as hf

from pipeline.data.batching.batches import ImageBatch
from pipeline.errors import InputError
from pipeline.modules.backbone_config import VisionConfig
from pipeline.modules.backbones import BackboneLoader
from pipeline.modules.vision_encoder import VisionEncoder
from tests.model_factory import create_pixels
from tests.tiny_checkpoints import ENCODER_SIZES, save_vision_checkpoint

VIT_SIZES = ENCODER_SIZES | {"image_size": 32, "patch_size": 8}
NETWORK_FACTORIES = {
    "clip": lambda: hf.CLIPModel(hf.CLIPConfig(vision_config=VIT_SIZES, text_config=ENCODER_SIZES)),
    "vit": lambda: hf.ViTModel(hf.ViTConfig(**VIT_SIZES)),
    "dinov2": lambda: hf.Dinov2Model(hf.Dinov2Config(**VIT_SIZES)),
    "resnet": lambda: hf.ResNetModel(hf.ResNetConfig(embedding_size=8, hidden_sizes=[16, 16], depths=[1, 1])),
}


def create_encoder(checkpoints, **settings):
    config = VisionConfig(checkpoint=str(checkpoints / "vit"), size=32, **settings)
    return VisionEncoder(config, BackboneLoader())


def assert_trains_and_reloads(encoder, backbones, images, directory):
    features = encoder(images)
    features.sin().sum().backward()
    assert [name for name, p in encoder.named_parameters() if p.requires_grad and p.grad is None] == []
    backbones.save_pretrained(directory)
    config = encoder.config.model_copy(update={"checkpoint": "nonexistent"})
    reloaded_encoder = VisionEncoder(config, BackboneLoader(directory, offline=True))
    assert (reloaded_encoder.token_count, reloaded_encoder.hidden_size) == features.shape[1:]
    reloaded_encoder.load_state_dict(encoder.state_dict())
    assert torch.equal(reloaded_encoder(images), features)


@pytest.mark.parametrize(
    ("architecture", "layers"),
    [*((name, None) for name in NETWORK_FACTORIES), ("clip", 1), ("vit", 1), ("dinov2", 1)],
)
def test_encoder_trains_at_new_image_size_and_reloads(architecture, layers, tmp_path):
    checkpoint = tmp_path / "checkpoint"
    save_vision_checkpoint(NETWORK_FACTORIES[architecture](), checkpoint)
    config = VisionConfig(checkpoint=str(checkpoint), size=48, layers=layers, taps=[1], train=True)
    backbones = BackboneLoader()
    encoder, images = VisionEncoder(config, backbones), ImageBatch(pixels=create_pixels(2, 48))
    assert encoder(images).shape == (2, 1 + 6 * 6, 32)
    assert_trains_and_reloads(encoder, backbones, images, tmp_path / "saved")


@pytest.mark.slow
def test_timm_encoder_trains_and_reloads(tmp_path):
    """Use the papers' CLIP ResNet-50, with random weights, in the layout of timm's Hub repositories."""
    import timm

    network = timm.create_model("resnet50_clip.openai", zero_init_last=False).eval()
    timm.models.save_for_hf(network, tmp_path / "checkpoint", safe_serialization=True)
    backbones, images = BackboneLoader(), ImageBatch(pixels=create_pixels(2, 64))
    encoder = VisionEncoder(
        VisionConfig(checkpoint=str(tmp_path / "checkpoint"), size=64, train=True), backbones
    )
    mean, std = (torch.tensor(network.pretrained_cfg[name]).view(3, 1, 1) for name in ("mean", "std"))
    expected = network.forward_features((images.pixels / 255 - mean) / std).flatten(2).mT
    torch.testing.assert_close(encoder(images)[:, 1:], expected, rtol=1e-3, atol=1e-4 * expected.max().item())
    assert_trains_and_reloads(encoder, backbones, images, tmp_path / "saved")


def test_cached_features_match_forward_and_views_are_seeded_by_image(checkpoints):
    encoder, pixels = create_encoder(checkpoints, grid=2), create_pixels(3)
    features = encoder.compute_cached_features(pixels.numpy(), view_count=2)
    assert features.shape == (3, 3, 5, 16)
    np.testing.assert_allclose(features[:, 0], encoder(ImageBatch(pixels=pixels)), atol=2e-3)
    last_image_features = encoder.compute_cached_features(pixels.numpy()[2:], view_count=2)
    np.testing.assert_allclose(features[2:], last_image_features, atol=2e-2)
    assert np.abs(features[:, 1] - features[:, 2]).max() > 0.1


@pytest.mark.parametrize(
    ("settings", "message"), [({"taps": [3]}, "no block 3"), ({"layers": 3}, "has 2 transformer")]
)
def test_out_of_range_block_is_rejected(checkpoints, settings, message):
    with pytest.raises(InputError, match=message):
        create_encoder(checkpoints, **settings)


def test_dropout_overrides_zero_rate_of_checkpoint(checkpoints):
    assert create_encoder(checkpoints, dropout=0.3).network.config.hidden_dropout_prob == 0.3
