"""Open the image caches that earlier stages wrote for a dataset."""

from pipeline.data.images.image_cache import KEYS_FILE, ImageCache
from pipeline.paths import ARTIFACTS


def open_image_caches(dataset: str, model: str | None = None) -> dict[str, ImageCache]:
    """Return the caches of `encode_images` and of `model`'s `encode_model_images`, by encoder name."""
    directories = {"vision": ARTIFACTS.get_image_cache("questions", dataset)}
    if model:
        directories |= {
            path.name: path for path in ARTIFACTS.get_model_image_caches(model, dataset).glob("*/")
        }
    return {name: ImageCache(path) for name, path in directories.items() if (path / KEYS_FILE).is_file()}
