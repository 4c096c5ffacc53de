"""Store an image index separately from its file paths, so that moving the files triggers no retraining."""

from collections.abc import Sequence

import polars as pl

from pipeline.paths import ARTIFACTS, SourceKind

LOCATION_COLUMNS = ("path", "content")
IDENTITY_SCHEMA = {"image": pl.String, "digest": pl.String, "signature": pl.Binary}


def write_image_index(kind: SourceKind, name: str, images: pl.DataFrame) -> None:
    images.drop(LOCATION_COLUMNS).write_parquet(ARTIFACTS.get_image_index(kind, name))
    images.select("image", *LOCATION_COLUMNS).write_parquet(ARTIFACTS.get_image_locations(kind, name))


def read_image_index(kind: SourceKind, name: str) -> pl.DataFrame:
    return pl.read_parquet(ARTIFACTS.get_image_index(kind, name))


def read_located_images(kind: SourceKind, name: str) -> pl.DataFrame:
    """Join the image index with its locations. They need no DVC dependency: loading verifies each digest."""
    locations = pl.read_parquet(ARTIFACTS.get_image_locations(kind, name))
    return read_image_index(kind, name).join(locations, on="image", maintain_order="left")


def read_image_identities(kind: SourceKind, names: Sequence[str]) -> pl.DataFrame:
    """Return the keys, digests and signatures of the images of all the sources in `names`."""
    indexes = (read_image_index(kind, name).select(*IDENTITY_SCHEMA) for name in names)
    return pl.concat([pl.DataFrame(schema=IDENTITY_SCHEMA), *indexes])
