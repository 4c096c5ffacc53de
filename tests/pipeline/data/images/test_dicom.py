import io
from functools import partial
from pathlib import Path
from unittest.mock import Mock

import imagecodecs
import numpy as np
import pydicom
import pytest
from pydicom import uid
from pydicom.encaps import encapsulate
from pydicom.uid import MPEG2MPML, CTImageStorage, ExplicitVRLittleEndian, RLELossless

from pipeline.data.images.image_index import ImageReference, build_image_index
from pipeline.data.images.image_io import load_image, load_indexed_image
from pipeline.errors import InputError

# Air, fat, soft tissue, contrast and bone, stored as Hounsfield units + 1024.
CT_PIXELS = np.array([[-1000, -60, 40, 140, 1000]]) + 1024
RESCALE = {"RescaleSlope": 1, "RescaleIntercept": -1024}
WINDOW = {"WindowCenter": 40, "WindowWidth": 400}
WINDOWED_PIXELS = [0, 64, 128, 192, 255]
RAMP, SCALED_RAMP = [[1000, 1200, 2000]], [0, 51, 255]
PYDICOM_TEST_FILES = Path(pydicom.__file__).parent / "data/test_files"
LOSSLESS_ENCODERS = {
    uid.JPEGLossless: partial(imagecodecs.jpeg8_encode, lossless=True, predictor=4, bitspersample=16),
    uid.JPEGLosslessSV1: partial(imagecodecs.jpeg8_encode, lossless=True, predictor=1, bitspersample=16),
    uid.JPEGLSLossless: imagecodecs.jpegls_encode,
    uid.JPEG2000Lossless: partial(imagecodecs.jpeg2k_encode, codecformat="j2k", reversible=True),
    uid.HTJ2KLossless: partial(imagecodecs.htj2k_encode, reversible=True),
}


def create_dataset(**attributes):
    dataset = pydicom.Dataset()
    dataset.update(attributes)
    return dataset


def create_dicom(pixels, photometric_interpretation="MONOCHROME2", dtype=np.uint16, **attributes):
    dataset = create_dataset(SOPClassUID=CTImageStorage, PatientName="Test^Patient", PatientID="MRN-4711")
    dataset.file_meta = pydicom.dataset.FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
    dataset.set_pixel_data(
        np.asarray(pixels, dtype), photometric_interpretation, bits_stored=8 * np.dtype(dtype).itemsize
    )
    dataset.update(attributes)
    return dataset


def encode_dicom(dataset):
    buffer = io.BytesIO()
    dataset.save_as(buffer, enforce_file_format=True)
    return buffer.getvalue()


def load_first_row(dataset, frame=None):
    return np.asarray(load_image(encode_dicom(dataset), frame))[0, :, 0].tolist()


def test_window_applies_after_rescale():
    assert load_first_row(create_dicom(CT_PIXELS, **RESCALE, **WINDOW)) == WINDOWED_PIXELS


def test_first_of_multiple_windows_is_used():
    assert (
        load_first_row(
            create_dicom(CT_PIXELS - 1024, dtype=np.int16, WindowCenter=[40, -600], WindowWidth=[400, 1500])
        )
        == WINDOWED_PIXELS
    )


def test_windowed_pixels_are_not_rescaled():
    assert load_first_row(create_dicom(CT_PIXELS[:, 1:4], **RESCALE, **WINDOW)) == WINDOWED_PIXELS[1:4]


@pytest.mark.parametrize("window", [{}, {"WindowCenter": 0, "WindowWidth": 0}, {"WindowCenter": None}])
def test_missing_window_uses_min_max_scaling(window):
    assert load_first_row(create_dicom(RAMP, **window)) == SCALED_RAMP


def test_voi_lut():
    lut = create_dataset()
    lut.add_new("LUTDescriptor", "US", [3, 10, 16])
    lut.add_new("LUTData", "US", [0, 4000, 5000])
    assert load_first_row(create_dicom([[10, 11, 12]], VOILUTSequence=[lut])) == [0, 204, 255]


def test_monochrome1_is_inverted_after_window():
    assert load_first_row(create_dicom(CT_PIXELS, "MONOCHROME1", **RESCALE, **WINDOW)) == [
        255 - value for value in WINDOWED_PIXELS
    ]


def test_rgb_pixels():
    dataset = create_dicom([[[255, 0, 0], [0, 0, 200]]], "RGB", np.uint8)
    assert np.asarray(load_image(encode_dicom(dataset))).tolist() == [[[255, 0, 0], [0, 0, 200]]]


def test_one_bit_pixels():
    packed_bits = pydicom.pixels.pack_bits(np.array([0, 1, 1, 0]))
    dataset = create_dicom(
        [[0, 0, 0, 0]], dtype=np.uint8, BitsAllocated=1, BitsStored=1, HighBit=0, PixelData=packed_bits
    )
    assert load_first_row(dataset) == [0, 255, 255, 0]


def test_rle_compression():
    dataset = create_dicom(CT_PIXELS, **RESCALE, **WINDOW)
    dataset.compress(RLELossless)
    assert load_first_row(dataset) == WINDOWED_PIXELS


def test_unsupported_compression_error():
    dataset = create_dicom(CT_PIXELS)
    dataset.compress(RLELossless)
    dataset.file_meta.TransferSyntaxUID = MPEG2MPML
    with pytest.raises(InputError, match=r"compression \(MPEG2 .*\) is not supported"):
        load_first_row(dataset)


def test_per_frame_window():
    dataset = create_dicom(
        [CT_PIXELS, CT_PIXELS],
        SharedFunctionalGroupsSequence=[
            create_dataset(PixelValueTransformationSequence=[create_dataset(**RESCALE)])
        ],
        PerFrameFunctionalGroupsSequence=[
            create_dataset(FrameVOILUTSequence=[create_dataset(**window)])
            for window in ({"WindowCenter": -600, "WindowWidth": 100}, WINDOW)
        ],
    )
    assert load_first_row(dataset, frame=0) == [0, 255, 255, 255, 255]
    assert load_first_row(dataset, frame=1) == WINDOWED_PIXELS
    with pytest.raises(InputError, match="has 2 frames"):
        load_first_row(dataset)


def test_metadata_is_not_exposed():
    encoded_file = encode_dicom(create_dicom(CT_PIXELS))
    assert not load_image(encoded_file).info
    files = {"complete": encoded_file, "truncated": encoded_file[:-4]}
    index = build_image_index(ImageReference(name, content=content) for name, content in files.items()).drop(
        "content"
    )
    assert index["problem"].is_null().to_list() == [True, False]
    assert "Patient" not in repr(index.rows()) and "MRN" not in repr(index.rows())


@pytest.mark.parametrize(
    "attributes",
    [
        {"RescaleSlope": None, "RescaleIntercept": None},
        {"RescaleSlope": 0, "RescaleIntercept": 0},
        {"WindowCenter": 1500.5, "WindowWidth": 1001, "VOILUTFunction": ""},
        {"WindowCenter": 1500, "WindowWidth": 1000, "VOILUTFunction": "LINEAR_EXACT"},
        {"WindowCenter": [0, 0], "WindowWidth": [0, 0]},
        {"WindowCenter": 0.15, "WindowWidth": 0.1, "RescaleSlope": 0.0001, "RescaleIntercept": 0},
        {"WindowCenter": 1.5, "WindowWidth": 1, "RescaleSlope": 0.001},
    ],
    ids=str,
)
def test_irregular_rescale_and_window_attributes(attributes):
    assert load_first_row(create_dicom(RAMP, **attributes)) == SCALED_RAMP


@pytest.mark.parametrize(
    ("attributes", "expected"),
    [
        ({"WindowCenter": [0, 1100], "WindowWidth": [0, 1]}, [0, 255, 255]),
        ({"WindowCenter": 1000, "WindowWidth": 800, "VOILUTFunction": "SIGMOID"}, [128, 186, 253]),
    ],
)
def test_threshold_and_sigmoid_windows(attributes, expected):
    assert load_first_row(create_dicom(RAMP, **attributes)) == expected


def test_float_pixels_with_window():
    dataset = create_dicom(RAMP, BitsAllocated=32, WindowCenter=1500.5, WindowWidth=1001)
    del dataset.PixelData, dataset.BitsStored, dataset.HighBit, dataset.PixelRepresentation
    dataset.FloatPixelData = np.array([np.nan, 1200, 2000], "<f4").tobytes()
    assert load_first_row(dataset) == SCALED_RAMP


@pytest.mark.parametrize(("implicit_vr", "little_endian"), [(True, True), (False, True), (False, False)])
def test_file_without_preamble_or_meta_information(implicit_vr, little_endian):
    dataset, buffer = create_dicom(RAMP), io.BytesIO()
    del dataset.file_meta
    dataset.PixelData = np.array(RAMP, "<u2" if little_endian else ">u2").tobytes()
    dataset.save_as(buffer, implicit_vr=implicit_vr, little_endian=little_endian)
    assert np.asarray(load_image(buffer.getvalue()))[0, :, 0].tolist() == SCALED_RAMP


@pytest.mark.parametrize(
    ("pixel", "dtype", "padding_limits", "photometric_interpretation", "expected"),
    [
        (60000, np.uint16, [60000], "MONOCHROME2", [0, 0, 51, 255]),
        (60000, np.uint16, [65535, 50000], "MONOCHROME2", [0, 0, 51, 255]),
        (-2000, np.int16, [63536], "MONOCHROME2", [0, 0, 51, 255]),
        (0, np.uint16, [0], "MONOCHROME1", [0, 255, 204, 0]),
        (1400, np.uint16, [1400], "MONOCHROME2", [102, 0, 51, 255]),
    ],
    ids=["value", "range", "wrong sign", "inverted", "within the image's range"],
)
def test_padding_is_black_and_excluded_from_scaling(
    pixel, dtype, padding_limits, photometric_interpretation, expected
):
    dataset = create_dicom([[pixel, *RAMP[0]]], photometric_interpretation, dtype)
    for keyword, padding_limit in zip(
        ("PixelPaddingValue", "PixelPaddingRangeLimit"), padding_limits, strict=False
    ):
        dataset.add_new(keyword, "US", padding_limit)
    assert load_first_row(dataset) == expected


@pytest.mark.parametrize("photometric_interpretation", ["MONOCHROME1", "MONOCHROME2"])
def test_inverse_presentation_lut_inverts_once(photometric_interpretation):
    assert load_first_row(create_dicom(RAMP, photometric_interpretation, PresentationLUTShape="INVERSE")) == [
        255,
        204,
        0,
    ]


def replace_pixel_data(dataset, transfer_syntax, codestreams):
    dataset.file_meta.TransferSyntaxUID = transfer_syntax
    dataset.PixelData = encapsulate([bytes(codestream) for codestream in codestreams], has_bot=False)
    dataset["PixelData"].VR, dataset["PixelData"].is_undefined_length = "OB", True
    return dataset


@pytest.mark.parametrize("transfer_syntax", LOSSLESS_ENCODERS, ids=lambda syntax: syntax.keyword)
def test_lossless_compression_of_signed_frames(transfer_syntax):
    frames = np.tile([CT_PIXELS[:, ::-1], CT_PIXELS], (1, 8, 1)).astype(np.int16) - 1024
    # JPEG and JPEG-LS have no signed samples, so they store the two's complement bits.
    samples = frames if transfer_syntax in uid.JPEG2000TransferSyntaxes else frames.view(np.uint16)
    dataset = create_dicom(frames, dtype=np.int16, **WINDOW)
    replace_pixel_data(dataset, transfer_syntax, map(LOSSLESS_ENCODERS[transfer_syntax], samples))
    assert load_first_row(dataset, frame=1) == WINDOWED_PIXELS


@pytest.mark.parametrize("corruption_type", ["truncated", "transposed", "oversized"])
def test_inconsistent_codestream_is_rejected(corruption_type):
    pixels = np.random.default_rng(0).integers(0, 4096, (16, 32), np.uint16)
    samples = {"truncated": pixels, "transposed": pixels.T.copy(), "oversized": np.tile(pixels, (4, 4))}[
        corruption_type
    ]
    codestream = LOSSLESS_ENCODERS[uid.JPEGLosslessSV1](samples)[
        : -100 if corruption_type == "truncated" else None
    ]
    with pytest.raises(InputError, match="truncated or corrupt"):
        load_first_row(replace_pixel_data(create_dicom(pixels), uid.JPEGLosslessSV1, [codestream]))


def test_multi_frame_file_is_parsed_once_and_frames_are_independent(tmp_path, monkeypatch):
    groups = [
        create_dataset(FrameVOILUTSequence=[create_dataset(**WINDOW)]),
        *map(pydicom.Dataset, [{}] * 11),
    ]
    path = tmp_path / "series.dcm"
    path.write_bytes(encode_dicom(create_dicom([RAMP] * 12, PerFrameFunctionalGroupsSequence=groups)))
    monkeypatch.setattr(pydicom, "dcmread", read_spy := Mock(wraps=pydicom.dcmread))
    index = build_image_index(ImageReference("a", path).with_frame(frame) for frame in range(12))
    first_rows = [np.asarray(load_indexed_image(row))[0, :, 0].tolist() for row in index.to_dicts()]
    assert first_rows == [[255] * 3] + [SCALED_RAMP] * 11
    assert read_spy.call_count == 2  # indexing, then loading


@pytest.mark.filterwarnings("ignore")
def test_pydicom_test_files_load_or_report_cause():
    errors, images = {}, {}
    for path in PYDICOM_TEST_FILES.glob("*.dcm"):
        try:
            images[path.stem] = load_image(path, frame=0)
        except InputError as error:
            if "PixelData" in pydicom.dcmread(path, force=True):
                errors[path.stem] = str(error).removeprefix(f"{path}: ").partition(".")[0]
    assert errors == {
        "JPEG2000-embedded-sequence-delimiter": "truncated or corrupt",  # its image size is overwritten
        "MR_truncated": "truncated or corrupt",
        "badVR": "the DICOM attribute NumberOfFrames is not an integer",
        "meta_missing_tsyntax": "the DICOM attribute Rows is missing",
        "nested_priv_SQ": "the DICOM attribute Rows is missing",
    }
    assert images["MR_small_jpeg_ls_lossless"] == images["MR_small_jp2klossless"] == images["MR_small"]
    assert images["SC_rgb_jpeg_gdcm"] == images["SC_rgb_rle"]
    assert np.abs(np.asarray(images["SC_rgb_jls_lossy_line"], int) - images["SC_rgb_rle"]).max() <= 2
