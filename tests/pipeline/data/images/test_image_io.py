import contextlib
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import Mock

import imagecodecs
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from PIL.ExifTags import Base as ExifTag

from pipeline.data.images import image_index, image_io
from pipeline.data.images.image_index import ImageReference, build_image_index
from pipeline.data.images.image_io import MAX_FILE_BYTES, count_frames, load_image, load_indexed_image
from pipeline.errors import InputError
from tests.pipeline.data.images.image_factory import encode_image, generate_png

GRAY_PIXELS = np.array([[0, 51, 102], [153, 204, 255]], np.uint8)


def load_gray_pixels(source, frame=None):
    image = load_image(source, frame)
    assert image.mode == "RGB"
    return np.asarray(image)[..., 0].tolist()


@pytest.mark.parametrize("format", ["PNG", "TIFF"])
@pytest.mark.parametrize("mode", ["L", "P", "LA", "RGB", "RGBA"])
def test_load_image_color_modes(mode, format):
    assert (
        load_gray_pixels(encode_image(Image.fromarray(GRAY_PIXELS).convert(mode), format))
        == GRAY_PIXELS.tolist()
    )


def test_load_image_source_types(tmp_path):
    image = Image.fromarray(GRAY_PIXELS)
    path = tmp_path / "scan.png"
    image.save(path)
    for source in (
        path,
        str(path),
        encode_image(image),
        image,
        GRAY_PIXELS,
        GRAY_PIXELS[..., None],
        GRAY_PIXELS / 255,
    ):
        assert load_gray_pixels(source) == GRAY_PIXELS.tolist()


@pytest.mark.parametrize(
    ("dtype", "format"), [("<u2", "PNG"), ("<u2", "TIFF"), (">u2", "TIFF"), ("i4", "TIFF"), ("f4", "TIFF")]
)
def test_high_bit_depth_is_scaled(dtype, format):
    pixels = (GRAY_PIXELS.astype(int) * 12 + 1000).astype(dtype)
    assert load_gray_pixels(encode_image(Image.fromarray(pixels), format)) == GRAY_PIXELS.tolist()


def test_white_is_zero_tiff_is_inverted():
    content = encode_image(
        Image.fromarray(GRAY_PIXELS.astype(np.uint16) * 257),
        "TIFF",
        tiffinfo={ExifTag.PhotometricInterpretation: 0},
    )
    assert load_gray_pixels(content) == (255 - GRAY_PIXELS).tolist()


def test_non_finite_values_are_clamped():
    assert load_gray_pixels(np.array([[np.nan, 1, 2, 6, np.inf]])) == [[0, 0, 51, 255, 255]]


def test_transparent_pixels_are_black():
    pixels = np.array([[[200, 200, 200, 0], [200, 200, 200, 255]]], np.uint8)
    assert load_gray_pixels(encode_image(Image.fromarray(pixels))) == [[0, 200]]


@pytest.mark.parametrize("format", ["PNG", "TIFF"])
def test_exif_orientation_applied_and_metadata_removed(format):
    exif = Image.Exif()
    exif[ExifTag.Orientation], exif[ExifTag.Artist] = 6, "test artist"
    image = load_image(encode_image(Image.fromarray(GRAY_PIXELS), format, exif=exif))
    assert load_gray_pixels(image) == np.rot90(GRAY_PIXELS, -1).tolist()
    assert not image.info and not image.getexif()


def test_multi_frame_file_requires_frame():
    content = encode_image(
        Image.fromarray(GRAY_PIXELS),
        "TIFF",
        save_all=True,
        append_images=[Image.fromarray(255 - GRAY_PIXELS)],
    )
    assert load_gray_pixels(content, frame=1) == (255 - GRAY_PIXELS).tolist()
    assert count_frames(content) == 2
    with pytest.raises(InputError, match=r"has 2 frames. Specify a frame from 0 to 1"):
        load_image(content)
    with pytest.raises(InputError, match="has no frame 2"):
        load_image(content, frame=2)


def test_mpo_does_not_require_frame():
    content = encode_image(
        Image.new("RGB", (16, 8)), "MPO", save_all=True, append_images=[Image.new("RGB", (4, 2))]
    )
    assert load_image(content).size == (16, 8)
    assert count_frames(content) == 1


@pytest.mark.parametrize("size", [8_100, 14_000])
def test_pixel_limit_is_checked_from_header(size):
    header = encode_image(Image.new("1", (size, size)))[:100]
    with pytest.raises(InputError, match="more than 64 megapixels"):
        load_image(header)


def test_file_size_limit(tmp_path):
    with (tmp_path / "huge.tif").open("wb") as file:
        file.truncate(MAX_FILE_BYTES + 1)
    with pytest.raises(InputError, match=r"huge\.tif: too large"):
        load_image(tmp_path / "huge.tif")


def test_load_error_names_file_and_cause(tmp_path):
    (tmp_path / "partial.png").write_bytes(generate_png()[:200])
    (tmp_path / "page.jpg").write_text("<html>Not found</html>")
    expected_messages = {"partial.png": "truncated", "page.jpg": "not an image", "absent.png": "missing"}
    for name, expected_message in expected_messages.items():
        with pytest.raises(InputError, match=f"{name}: {expected_message}"):
            load_image(tmp_path / name)
    with pytest.raises(InputError, match=r"shape \(3, 8, 8\)"):
        load_image(np.zeros((3, 8, 8)))


@pytest.mark.filterwarnings("ignore")
@given(st.sampled_from(["PNG", "JPEG", "TIFF"]), st.integers(0, 400), st.binary(max_size=8))
def test_corrupt_file_raises_only_input_error(format, offset, replacement):
    content = encode_image(Image.fromarray(GRAY_PIXELS), format)
    offset %= len(content)
    with contextlib.suppress(InputError):
        assert load_image(content[:offset] + replacement + content[offset + 4 :]).mode == "RGB"


def test_load_indexed_image_detects_modified_file(tmp_path):
    path = tmp_path / "a.png"
    path.write_bytes(generate_png(1))
    index = build_image_index([ImageReference("b", content=generate_png(2)), ImageReference("a", path)])
    file_row, embedded_row = index.iter_rows(named=True)
    assert load_gray_pixels(load_indexed_image(file_row)) == load_gray_pixels(generate_png(1))
    assert load_gray_pixels(load_indexed_image(embedded_row)) == load_gray_pixels(generate_png(2))
    path.write_bytes(generate_png(3))
    with pytest.raises(InputError, match=r"a\.png: changed since it was indexed"):
        load_indexed_image(file_row)


def test_import_does_not_load_heavy_libraries(pytestconfig):
    code = (
        "import sys, pipeline.data.images.image_io, pipeline.data.images.image_index\n"
        "print(*{'imagecodecs', 'polars', 'pyarrow', 'pydicom', 'torch'} & sys.modules.keys())"
    )
    assert not subprocess.check_output([sys.executable, "-c", code], cwd=pytestconfig.rootpath).strip()


@pytest.mark.parametrize("format", ["PNG", "TIFF", "planar TIFF"])
def test_16_bit_color_is_scaled(format):
    colors = np.dstack([GRAY_PIXELS, 255 - GRAY_PIXELS, GRAY_PIXELS // 3])
    pixels = colors.astype(np.uint16) * 16
    if format == "PNG":
        content = imagecodecs.png_encode(pixels)
    elif format == "TIFF":
        content = imagecodecs.tiff_encode(pixels, photometric="rgb")
    else:
        planes = np.moveaxis(pixels, -1, 0).copy()
        content = imagecodecs.tiff_encode(planes, photometric="rgb", planarconfig="separate")
    assert np.asarray(load_image(content)).tolist() == colors.tolist()


@pytest.mark.parametrize("channel_count", [1, 3])
def test_16_bit_alpha_is_composited(channel_count):
    gray_pixels = GRAY_PIXELS.astype(np.uint16)
    pixels = np.dstack([gray_pixels * 16] * channel_count + [np.where(gray_pixels == 51, 0, 65535)])
    assert load_gray_pixels(imagecodecs.png_encode(pixels.astype(np.uint16))) == [
        [0, 0, 102],
        [153, 204, 255],
    ]


def test_multi_frame_file_is_read_and_parsed_once(tmp_path, monkeypatch):
    path, frames = tmp_path / "stack.tif", [Image.new("L", (4, 4), value) for value in range(24)]
    frames[0].save(path, save_all=True, append_images=frames[1:])
    spies = {name: Mock(wraps=getattr(image_io, name)) for name in ("read_image_file", "compute_digest")}
    for name, spy in spies.items():
        monkeypatch.setattr(image_io, name, spy)
        monkeypatch.setattr(image_index, name, spy)
    monkeypatch.setattr(Image, "open", open_spy := Mock(wraps=Image.open))

    rows = build_image_index(ImageReference("a", path).with_frame(frame) for frame in range(25)).to_dicts()
    assert [row["frame"] for row in rows if row["problem"]] == [24]
    rows = [row for row in rows if not row["problem"]]
    with ThreadPoolExecutor(8) as executor:
        values = [image.getpixel((0, 0))[0] for image in executor.map(load_indexed_image, rows)]
    assert values == [row["frame"] for row in rows]
    assert [spy.call_count for spy in (*spies.values(), open_spy)] == [2, 2, 2]  # indexing, then loading

    frames[1].save(path, save_all=True, append_images=frames)
    with pytest.raises(InputError, match="changed since it was indexed"):
        load_indexed_image(rows[0])


def test_index_depends_on_directory_only_in_path_column(tmp_path):
    indexes = []
    for directory in (tmp_path / "first", tmp_path / "second"):
        (directory / "directory.png").mkdir(parents=True)
        (directory / "valid.png").write_bytes(generate_png())
        (directory / "partial.png").write_bytes(generate_png()[:200])
        names = ("valid.png", "partial.png", "directory.png", "absent.png")
        indexes.append(build_image_index(ImageReference(name, directory / name) for name in names))
    assert indexes[0].drop("path").equals(indexes[1].drop("path"))
