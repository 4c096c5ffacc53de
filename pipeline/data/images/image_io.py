"""Decode images to 8-bit RGB. Training and inference both load images through this module."""

import hashlib
import io
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from threading import Lock
from typing import TYPE_CHECKING, Any

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError
from PIL.ExifTags import Base as ExifTag

from ...errors import InputError
from .pixel_scaling import scale_to_uint8

if TYPE_CHECKING:  # pydicom is slow to import, so it is imported on first use
    from .dicom import DicomFile

MAX_PIXELS = 64_000_000
MAX_FILE_BYTES = 512 * 2**20
PILLOW_FORMATS = ("JPEG", "PNG", "TIFF", "BMP", "GIF", "WEBP")
# A DICOM file without a preamble starts with the prefix, or with an element of group 0002 or 0008.
DICOM_PREFIXES = (b"DICM", b"\x02\x00", b"\x08\x00", b"\x00\x08")
PNG_BIT_DEPTH_OFFSET = 24
MISSING_FILE_MESSAGE = "missing"
TOO_MANY_PIXELS_MESSAGE = f"too large: more than {MAX_PIXELS // 10**6} megapixels. Downscale it"

_DECODER_CACHE_LOCK = Lock()


class ImageDecoder:
    """An image file that is parsed once for all its frames. It is thread-safe."""

    def __init__(self, content: bytes) -> None:
        self._content, self._lock = content, Lock()
        self._file: Image.Image | DicomFile | None = None

    def decode(self, frame: int | None) -> Image.Image:
        with self._lock, _translate_decoder_errors():
            if self._file is None:
                self._file = _parse_file(self._content)
            if isinstance(self._file, Image.Image):
                return _convert_pillow_image(self._file, frame, self._content)
            _check_size(*self._file.size)
            frame_index = _resolve_frame_index(frame, self._file.frame_count)
            return _convert_array(self._file.decode_frame(frame_index))


@dataclass(frozen=True)
class _FileVersion:
    """The cache key of an indexed file. Modifying the file changes `modification_time`."""

    digest: str
    path: Path | None
    modification_time: int | None
    content: bytes = field(compare=False)


def load_image(
    source: Path | str | bytes | Image.Image | np.ndarray, frame: int | None = None
) -> Image.Image:
    """Load an image as 8-bit RGB, with its EXIF orientation applied and its metadata removed.

    Args:
        source: A file path, encoded bytes, a PIL image, or an array of shape (H, W) or (H, W, C).
        frame: The zero-based frame index. Required if `source` has more than one frame.

    Raises:
        InputError: If the image cannot be read or decoded.
    """
    with _add_error_context(source if isinstance(source, Path | str) else "The image"):
        if isinstance(source, Path | str):
            return ImageDecoder(read_image_file(Path(source))).decode(frame)
        if isinstance(source, bytes):
            return ImageDecoder(source).decode(frame)
        if isinstance(source, Image.Image):
            return _convert_pillow_image(source, frame)
        if isinstance(source, np.ndarray):
            _resolve_frame_index(frame, frame_count=1)
            return _convert_array(source)
        raise InputError(f"expected a path, bytes, a PIL image or a NumPy array, got {type(source).__name__}")


def load_indexed_image(row: Mapping[str, Any]) -> Image.Image:
    """Load the image of one row of an image index, after verifying the row's `digest`.

    Consecutive rows that refer to frames of one file share one read, digest and parse of it, across threads.
    """
    with _add_error_context(row["path"] or row["image"]):
        if row["problem"]:
            raise InputError(row["problem"])
        path = row["path"] and Path(row["path"])
        modification_time = path.stat().st_mtime_ns if path and path.is_file() else None
        version = _FileVersion(row["digest"], path, modification_time, row["content"])
        if row["frame"] is None:
            return _create_verified_decoder(version).decode(None)
        with _DECODER_CACHE_LOCK:  # lru_cache alone lets concurrent threads each read the file
            decoder = _get_cached_decoder(version)
        return decoder.decode(row["frame"])


def count_frames(content: bytes) -> int:
    """Return the number of frames in an encoded image, without decoding them."""
    with _add_error_context("The image"):
        file = _parse_file(content)
        return _count_pillow_frames(file) if isinstance(file, Image.Image) else file.frame_count


def read_image_file(path: Path) -> bytes:
    """Read a file of at most MAX_FILE_BYTES. Error messages omit `path`, since the index stores them."""
    try:
        if not path.is_file():
            raise InputError("a directory, not an image file" if path.is_dir() else MISSING_FILE_MESSAGE)
        if path.stat().st_size > MAX_FILE_BYTES:
            raise InputError(f"too large: more than {MAX_FILE_BYTES // 2**20} MiB. Export a single frame")
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"unreadable: {error.strerror}") from None


def compute_digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _create_verified_decoder(version: _FileVersion) -> ImageDecoder:
    content = read_image_file(version.path) if version.path else version.content
    if compute_digest(content) != version.digest:
        raise InputError("changed since it was indexed. Run `dvc repro` to index it again")
    return ImageDecoder(content)


_get_cached_decoder = lru_cache(maxsize=2)(_create_verified_decoder)


def _parse_file(content: bytes) -> Image.Image | DicomFile:
    if content[128:132] == b"DICM" or content.startswith(DICOM_PREFIXES):
        from .dicom import DicomFile

        return DicomFile(content)
    return Image.open(io.BytesIO(content), formats=PILLOW_FORMATS)


@contextmanager
def _add_error_context(image_name: object) -> Iterator[None]:
    try:
        with _translate_decoder_errors():
            yield
    except InputError as error:
        raise InputError(f"{image_name}: {error}.") from None


@contextmanager
def _translate_decoder_errors() -> Iterator[None]:
    """Convert decoder exceptions to InputError, omitting their messages, which may contain DICOM headers."""
    try:
        yield
    except InputError, MemoryError, ImportError:
        raise
    except UnidentifiedImageError:
        raise InputError(f"not an image in a known format ({', '.join(PILLOW_FORMATS)} or DICOM)") from None
    except Image.DecompressionBombError:
        raise InputError(TOO_MANY_PIXELS_MESSAGE) from None
    except Exception:
        raise InputError("truncated or corrupt. Copy or download it again") from None


def _check_size(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise InputError(TOO_MANY_PIXELS_MESSAGE)


def _resolve_frame_index(frame: int | None, frame_count: int) -> int:
    if frame is None and frame_count > 1:
        raise InputError(f"has {frame_count} frames. Specify a frame from 0 to {frame_count - 1}")
    if frame is not None and not 0 <= frame < frame_count:
        raise InputError(f"has no frame {frame}. Specify a frame from 0 to {frame_count - 1}")
    return frame or 0


def _count_pillow_frames(image: Image.Image) -> int:
    # The second frame of a camera JPEG (MPO) is its preview.
    return 1 if image.format == "MPO" else getattr(image, "n_frames", 1)


def _convert_pillow_image(image: Image.Image, frame: int | None, content: bytes | None = None) -> Image.Image:
    frame_count = _count_pillow_frames(image)
    frame_index = _resolve_frame_index(frame, frame_count)
    if frame_count > 1:
        image.seek(frame_index)
    _check_size(*image.size)
    if content and _is_16_bit_color(image, content):
        return _decode_16_bit_color(image, content, frame_index)
    oriented_image = ImageOps.exif_transpose(image)
    if image.mode == "F" or image.mode.startswith("I"):
        # Pillow applies TIFF's WhiteIsZero to 8-bit images only, and `convert` clips at 255.
        is_inverted = image.format == "TIFF" and image.getexif().get(ExifTag.PhotometricInterpretation) == 0
        scaled_image = _convert_array(np.asarray(oriented_image))
        return ImageOps.invert(scaled_image) if is_inverted else scaled_image
    return _convert_to_rgb(oriented_image)


def _is_16_bit_color(image: Image.Image, content: bytes) -> bool:
    if image.mode not in ("RGB", "RGBA"):
        return False
    if image.format == "TIFF":
        return np.max(image.getexif().get(ExifTag.BitsPerSample, 8)) == 16
    return image.format == "PNG" and content[PNG_BIT_DEPTH_OFFSET] == 16


def _decode_16_bit_color(image: Image.Image, content: bytes, frame_index: int) -> Image.Image:
    """Decode all 16 bits and min-max scale them. Pillow keeps the upper 8, so 12-bit data is nearly black."""
    import imagecodecs

    exif = image.getexif()
    if image.format == "PNG":
        pixels = imagecodecs.apng_decode(content, index=frame_index)
    else:
        pixels = imagecodecs.tiff_decode(content, index=frame_index)
        if exif.get(ExifTag.PlanarConfiguration) == 2:
            pixels = np.moveaxis(pixels, 0, -1)
    colors, alpha = np.split(pixels, [3 if pixels.shape[2] >= 3 else 1], axis=2)
    scaled_image = Image.fromarray(np.dstack([scale_to_uint8(colors), (alpha >> 8).astype(np.uint8)]))
    scaled_image.getexif()[ExifTag.Orientation] = exif.get(ExifTag.Orientation, 1)
    return _convert_to_rgb(ImageOps.exif_transpose(scaled_image))


def _convert_array(pixels: np.ndarray) -> Image.Image:
    if pixels.ndim == 3 and pixels.shape[2] == 1:
        pixels = pixels[..., 0]
    has_image_shape = pixels.ndim == 2 or (pixels.ndim == 3 and pixels.shape[2] in (3, 4))
    if not has_image_shape or not pixels.size or pixels.dtype.kind not in "buif":
        raise InputError(
            "expected a numeric array of shape (height, width) or (height, width, 3), "
            f"got {pixels.dtype} with shape {pixels.shape}"
        )
    _check_size(*pixels.shape[:2])
    return _convert_to_rgb(Image.fromarray(scale_to_uint8(pixels)))


def _convert_to_rgb(image: Image.Image) -> Image.Image:
    """Composite `image` onto a new black RGB image, which drops its alpha channel and metadata."""
    rgb_image = Image.new("RGB", image.size)
    if image.has_transparency_data:
        image = image.convert("RGBA")
        rgb_image.paste(image, mask=image)
    else:
        rgb_image.paste(image.convert("RGB"))
    return rgb_image
