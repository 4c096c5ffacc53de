import numpy as np
import torch
from PIL import Image

from pipeline.data.images.transforms import augment_pixels, resize_to_pixels


def test_resize_does_not_crop():
    image = Image.new("RGB", (64, 16))
    image.paste("red", (0, 0, 16, 16))
    pixels = resize_to_pixels(image, 16)
    assert pixels.shape == (3, 16, 16)
    assert pixels[:, 8, 0].tolist() == [255, 0, 0] and not pixels[:, :, 8:].any()


def test_augmentation_is_seeded_and_does_not_flip():
    pixels = torch.zeros(16, 3, 32, 32, dtype=torch.uint8)
    pixels[..., 6:10, 6:10] = 200
    augmented_pixels = augment_pixels(pixels, np.random.default_rng(0))
    assert torch.equal(augmented_pixels, augment_pixels(pixels, np.random.default_rng(0)))
    assert len(augmented_pixels.unique(dim=0)) == 16 and augmented_pixels.flatten(1).any(1).all()
    assert not augmented_pixels[..., 16:].any() and not augmented_pixels[..., 16:, :].any()
