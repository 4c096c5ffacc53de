from types import SimpleNamespace

import numpy as np

from pipeline.data.batching.collators import collate_images, load_question_samples


def test_collate_images_augments_only_pixels():
    pixels, features = np.full((1, 3, 8, 8), 100, np.uint8), np.ones((1, 5, 4), np.float16)
    pixel_batch, feature_batch = (collate_images(x, np.random.default_rng(0)) for x in (pixels, features))
    assert pixel_batch.features is None and not np.array_equal(pixel_batch.pixels, pixels)
    assert feature_batch.pixels is None and np.array_equal(feature_batch.features, features)
    assert np.array_equal(collate_images(pixels).pixels, pixels)


def test_repeated_image_is_loaded_once():
    cache = SimpleNamespace(read=lambda keys, view_offset: np.array(list(map(float, keys))))
    samples = load_question_samples({"vision": cache}, ["7", "3", "7"], ["a", "b", "c"])
    assert samples.images["vision"].features.tolist() == [7, 3]
    assert samples.image_indices == [0, 1, 0]
