"""Decode DICOM frames and apply the modality, VOI and presentation transforms. No metadata is returned."""

import io
import math
from collections.abc import MutableSequence

import numpy as np
import pydicom
from pydicom import Dataset, uid
from pydicom.encaps import encapsulate, generate_frames
from pydicom.pixels import apply_color_lut, apply_modality_lut, apply_voi, as_pixel_options

from ...errors import InputError
from .dicom_codecs import create_decoder
from .pixel_scaling import scale_to_uint8

PIXEL_KEYWORDS = ("PixelData", "FloatPixelData", "DoubleFloatPixelData")
REQUIRED_KEYWORDS = ("Rows", "Columns", "BitsAllocated", "SamplesPerPixel")
INTEGER_PIXEL_KEYWORDS = ("BitsStored", "PixelRepresentation")
IMAGE_ATTRIBUTE_GROUP = 0x0028
# (is implicit VR, is little endian): transfer syntax
NATIVE_SYNTAXES = {
    (True, True): uid.ImplicitVRLittleEndian,
    (False, True): uid.ExplicitVRLittleEndian,
    (False, False): uid.ExplicitVRBigEndian,
}


class DicomFile:
    """A DICOM file that is parsed once, after which decoding a frame costs time proportional to that frame.

    Raises:
        InputError: If pixel data or a required attribute is missing, or the compression is unsupported.
    """

    def __init__(self, content: bytes) -> None:
        self._dataset = dataset = pydicom.dcmread(io.BytesIO(content), force=True)
        self._pixel_keyword = next((keyword for keyword in PIXEL_KEYWORDS if keyword in dataset), "")
        self._validate_attributes()
        if not dataset.file_meta.get("TransferSyntaxUID"):
            dataset.file_meta.TransferSyntaxUID = NATIVE_SYNTAXES[dataset.original_encoding]  # type: ignore[index]
        self.size: tuple[int, int] = dataset.Columns, dataset.Rows
        self.frame_count = int(dataset.get("NumberOfFrames") or 1)
        self._decoder = create_decoder(dataset.file_meta.TransferSyntaxUID, dataset.get("BitsStored"))
        self._options = as_pixel_options(dataset, pixel_keyword=self._pixel_keyword)
        self._compressed_frames: list[bytes] = []
        if self._decoder.is_encapsulated:
            # Without an offset table, pydicom would scan all fragments again for each frame.
            offsets = self._options.pop("extended_offsets", None)
            self._options["number_of_frames"] = 1
            pixel_data = dataset.PixelData
            del dataset.PixelData
            self._compressed_frames += generate_frames(
                pixel_data, number_of_frames=self.frame_count, extended_offsets=offsets
            )

    def decode_frame(self, frame_index: int) -> np.ndarray:
        """Return one frame's display values, as uint8 of shape (H, W) or (H, W, C)."""
        stored_values = self._decode_stored_values(frame_index)
        if self._dataset.PhotometricInterpretation == "PALETTE COLOR":
            return scale_to_uint8(apply_color_lut(stored_values, self._dataset))
        if stored_values.ndim == 3:
            return scale_to_uint8(stored_values)

        attributes = self._get_frame_attributes(frame_index)
        image_mask = ~_compute_padding_mask(stored_values, attributes)
        values = _apply_modality_transform(stored_values[image_mask], attributes)
        display_values = _apply_voi_transform(values, attributes)
        # Both attributes describe the same inversion, so a file that has both is inverted once.
        is_inverted = (
            self._dataset.PhotometricInterpretation == "MONOCHROME1"
            or self._dataset.get("PresentationLUTShape") == "INVERSE"
        )
        pixels = np.zeros(stored_values.shape, np.uint8)
        pixels[image_mask] = 255 - display_values if is_inverted else display_values
        return pixels

    def _validate_attributes(self) -> None:
        if not self._pixel_keyword:
            raise InputError("a DICOM file without pixel data: a report, a DICOMDIR or a truncated copy")
        keywords = [*REQUIRED_KEYWORDS, *(INTEGER_PIXEL_KEYWORDS if "PixelData" in self._dataset else ())]
        for keyword in (*keywords, "PhotometricInterpretation"):
            if self._dataset.get(keyword) in (None, ""):
                raise InputError(f"the DICOM attribute {keyword} is missing. Export the file again")
        if not str(self._dataset.get("NumberOfFrames") or 1).lstrip("+").isdecimal():
            raise InputError("the DICOM attribute NumberOfFrames is not an integer. Export the file again")

    def _decode_stored_values(self, frame_index: int) -> np.ndarray:
        if self._decoder.is_encapsulated:
            pixel_data = encapsulate([self._compressed_frames[frame_index]])
            return self._decoder.as_array(pixel_data, index=0, **self._options)[0]
        return self._decoder.as_array(self._dataset, index=frame_index, **self._options)[0]

    def _get_frame_attributes(self, frame_index: int) -> Dataset:
        """Return the top-level image attributes, overridden by the shared and per-frame functional groups."""
        attributes = self._dataset.group_dataset(IMAGE_ATTRIBUTE_GROUP)
        attributes.file_meta = self._dataset.file_meta
        shared_groups = self._dataset.get("SharedFunctionalGroupsSequence") or []
        frame_groups = self._dataset.get("PerFrameFunctionalGroupsSequence") or []
        for group in (*shared_groups, *frame_groups[frame_index : frame_index + 1]):
            for keyword in ("PixelValueTransformationSequence", "FrameVOILUTSequence"):
                for sequence_item in (group.get(keyword) or [])[:1]:
                    attributes.update(sequence_item)
        return attributes


def _get_numbers(attributes: Dataset, keyword: str) -> list[float]:
    """Return an attribute's values, or an empty list if it is absent, empty or not finite."""
    value = attributes.get(keyword)
    values = value if isinstance(value, MutableSequence) else [value]
    try:
        numbers = [float(value) for value in values if value not in (None, "")]
    except ValueError:
        raise InputError(f"the DICOM attribute {keyword} is not a number. Export the file again") from None
    return numbers if all(map(math.isfinite, numbers)) else []


def _compute_padding_mask(stored_values: np.ndarray, attributes: Dataset) -> np.ndarray:
    """Return the mask of padding pixels. A padding value within the range of the other pixels is ignored."""
    is_float = stored_values.dtype.kind == "f"
    prefix = {4: "Float", 8: "DoubleFloat"}[stored_values.itemsize] if is_float else ""
    limits = np.array(
        _get_numbers(attributes, f"{prefix}PixelPaddingValue")
        + _get_numbers(attributes, f"{prefix}PixelPaddingRangeLimit")
    )
    if limits.size:
        if not is_float:  # scanners confuse the VRs US and SS, and write -2000 as 63536
            limits = limits.astype(np.int64).astype(stored_values.dtype)
        is_below, is_above = stored_values < limits.min(), stored_values > limits.max()
        if is_below.any() != is_above.any():
            return ~(is_below | is_above)
    return np.zeros(stored_values.shape, bool)


def _apply_modality_transform(stored_values: np.ndarray, attributes: Dataset) -> np.ndarray:
    if attributes.get("ModalityLUTSequence"):
        return apply_modality_lut(stored_values, attributes)
    slopes = _get_numbers(attributes, "RescaleSlope")
    intercepts = _get_numbers(attributes, "RescaleIntercept")
    if not slopes and not intercepts:
        return stored_values
    return stored_values.astype(np.float64) * next(filter(None, slopes), 1) + next(iter(intercepts), 0)


def _apply_voi_transform(values: np.ndarray, attributes: Dataset) -> np.ndarray:
    """Map `values` to uint8 by the first valid window, else the VOI LUT, else min-max scaling."""
    centers, widths = _get_numbers(attributes, "WindowCenter"), _get_numbers(attributes, "WindowWidth")
    for center, width in zip(centers, widths, strict=False):
        if width > 0:  # some scanners write 0 when there is no window
            return _apply_window(values, center, width, str(attributes.get("VOILUTFunction")).upper())
    if attributes.get("VOILUTSequence"):
        values = apply_voi(values.astype(np.int32), attributes)
    return scale_to_uint8(values.astype(bool) if attributes.BitsAllocated == 1 else values)


def _apply_window(values: np.ndarray, center: float, width: float, function: str) -> np.ndarray:
    """Apply a window as in PS3.3 C.11.2.1. pydicom's version rejects float pixels and widths below 1."""
    values = np.nan_to_num(values.astype(np.float64), nan=center - 1000 * width)
    if function == "SIGMOID":
        fractions = 0.5 + 0.5 * np.tanh(2 * (values - center) / width)
    elif function == "LINEAR_EXACT" or width < 1 or (width == 1 and (values % 1).any()):
        fractions = (values - center) / width + 0.5
    elif width == 1:  # LINEAR is then a threshold
        fractions = np.heaviside(values - (center - 0.5), 0)
    else:
        fractions = (values - (center - 0.5)) / (width - 1) + 0.5
    return np.rint(fractions.clip(0, 1) * 255).astype(np.uint8)
