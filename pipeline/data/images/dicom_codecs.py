"""A pydicom decoder plugin that uses imagecodecs for the JPEG variants that Pillow cannot decode.

Among pydicom's own plugins, pylibjpeg-libjpeg is GPL, and GDCM supports neither HTJ2K nor 12-bit JPEG.
"""

from typing import Any

import imagecodecs
from pydicom import uid
from pydicom.pixels import get_decoder
from pydicom.pixels.decoders.base import Decoder, DecodeRunner

from ...errors import InputError

JPEG_SYNTAXES = (uid.JPEGBaseline8Bit, uid.JPEGExtended12Bit, uid.JPEGLossless, uid.JPEGLosslessSV1)
JPEG_2000_SYNTAXES = (uid.JPEG2000Lossless, uid.JPEG2000, uid.HTJ2KLossless, uid.HTJ2KLosslessRPCL, uid.HTJ2K)
END_OF_IMAGE_MARKER = b"\xff\xd9"


def create_decoder(transfer_syntax: uid.UID, bits_stored: int | None) -> Decoder:
    """Return a decoder for `transfer_syntax`, without modifying pydicom's global decoders."""
    if is_available(transfer_syntax):
        decoder = Decoder(transfer_syntax)
        # Pillow resolves the color space of 8-bit lossy JPEG from its Adobe marker.
        if transfer_syntax in (uid.JPEGBaseline8Bit, uid.JPEGExtended12Bit) and bits_stored == 8:
            decoder.add_plugin("pillow", ("pydicom.pixels.decoders.pillow", "_decode_frame"))
        else:
            decoder.add_plugin("imagecodecs", (__name__, decode_frame.__name__))
        return decoder
    try:
        return get_decoder(transfer_syntax)
    except NotImplementedError:
        name = transfer_syntax.name if transfer_syntax.keyword else "a private transfer syntax"
        raise InputError(
            f"its DICOM compression ({name}) is not supported. Export it uncompressed or as PNG"
        ) from None


def is_available(transfer_syntax: str) -> bool:
    """Return whether the plugin supports `transfer_syntax`. pydicom requires this function name."""
    return transfer_syntax in (*JPEG_SYNTAXES, *uid.JPEGLSTransferSyntaxes, *JPEG_2000_SYNTAXES)


def decode_frame(codestream: bytes, runner: DecodeRunner) -> bytes:
    """Return one frame's interleaved samples. pydicom then corrects their sign and color space."""
    # A fixed buffer rejects a codestream that declares a larger image than Rows and Columns do.
    buffer: Any = bytearray(runner.rows * runner.columns * runner.samples_per_pixel * 4)
    if runner.transfer_syntax in JPEG_2000_SYNTAXES:
        pixels = imagecodecs.jpeg2k_decode(codestream, out=buffer)
        if runner.photometric_interpretation in ("YBR_ICT", "YBR_RCT"):
            runner.set_option("photometric_interpretation", "RGB")
    elif runner.transfer_syntax in uid.JPEGLSTransferSyntaxes:
        pixels = imagecodecs.jpegls_decode(codestream, out=buffer)
    elif END_OF_IMAGE_MARKER not in codestream:  # libjpeg would pad the missing rows without an error
        raise ValueError("the JPEG codestream is truncated")
    else:
        # Equal input and output color spaces disable libjpeg's color conversion.
        color_space = "RGB" if runner.samples_per_pixel == 3 else None
        pixels = imagecodecs.jpeg8_decode(
            codestream, colorspace=color_space, outcolorspace=color_space, out=buffer
        )
    if pixels.shape[:2] != (runner.rows, runner.columns):
        raise ValueError(f"the codestream's shape {pixels.shape} does not match Rows and Columns")
    runner.set_option("planar_configuration", 0)
    runner.set_option("bits_allocated", 8 * pixels.itemsize)
    return pixels.tobytes()
