"""A DICOM file's frames, one at a time, as the scanner showed them."""

import io
import struct
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from PIL import Image
from pydicom import Dataset, FileMetaDataset, encaps, uid
from pydicom.pixels import apply_color_lut, as_pixel_options, get_decoder
from pydicom.pixels.utils import get_expected_length, pixel_dtype

from echotrack.errors import FileError
from echotrack.io import calibration, limits
from echotrack.io.formats import video
from echotrack.io.lazy import LazyFrames
from echotrack.io.pixels import Window, cine_pixels, colour_of, luminance

# The decoder that pydicom suggests for lossless JPEG is GPL.
BY_PILLOW = (uid.JPEGBaseline8Bit, uid.JPEG2000Lossless, uid.JPEG2000)
BY_GDCM = (uid.JPEGExtended12Bit, uid.JPEGLossless, uid.JPEGLosslessSV1, *uid.JPEGLSTransferSyntaxes)
PIXEL_FORMAT = ("Rows", "Columns", "SamplesPerPixel", "BitsAllocated", "BitsStored", "HighBit", "PixelRepresentation")
ITEM_HEADER_BYTES = 8
JPEG_FRAME_MARKERS = (0xC0, 0xC1, 0xC2, 0xC3, 0xF7)  # baseline, extended, progressive, lossless and JPEG-LS
GREY_NOISE, CLEAR_MARGIN = 6, 0.1  # grey levels that JPEG adds; the share of pixels that overrules a header
CONTRADICTED = (
    "has pixels that do not fit the size, colour or frame count in its header, as if another program had changed "
    "one and not the other; use the scanner's own export."
)


def read_pixels(path: Path, dataset: Dataset, count: int, times_s: np.ndarray | None) -> dict[str, Any]:
    """A `Cine`'s `frames` and colour, and its timing where the pixels overrule `times_s`."""
    if dataset.file_meta.TransferSyntaxUID in uid.MPEGTransferSyntaxes:
        return _from_video(path, dataset, count, times_s)
    stored = LazyFrames(path, _StoredFrames(path, dataset, count).read, count, keep=False)
    photometric, first = dataset.PhotometricInterpretation, stored[0]
    if photometric == "PALETTE COLOR":
        palette = apply_color_lut(np.arange(2**dataset.BitsStored, dtype=first.dtype), dataset)[:, :3]
        palette = (palette >> 8 if palette.max() > 255 else palette).astype(np.uint8)
        greys = luminance(palette)
        return {
            "frames": LazyFrames(path, lambda number: greys.take(stored[number]), count),
            **colour_of(path, lambda number: palette.take(stored[number], axis=0), count, times_s),
        }
    if photometric == "MONOCHROME1":
        window = Window.of(path, stored)
        return {"frames": LazyFrames(path, lambda number: 255 - window.apply(stored[number]), count)}
    if first.ndim == 3 and first.dtype == np.uint8 and _is_ybr(first, photometric):
        return {
            "frames": LazyFrames(path, lambda number: stored[number][..., 0], count),
            **colour_of(path, lambda number: _ybr_to_rgb(stored[number]), count, times_s),
        }
    return cine_pixels(path, stored, times_s)


def _from_video(path: Path, dataset: Dataset, count: int, times_s: np.ndarray | None) -> dict[str, Any]:
    with pixel_data(path, dataset) as file:
        encaps.parse_basic_offsets(file)
        cine = video.decode(path, b"".join(encaps.generate_fragments(file)))
    if cine.frames.shape[1:] != (dataset.Rows, dataset.Columns):
        raise FileError(path, CONTRADICTED)
    fields = {"frames": cine.frames, "colour_samples": cine.colour_samples, "colour_frames": cine.colour_frames}
    shown = len(cine.frames)
    if times_s is None:
        return fields | {"times_s": cine.times_s, "time_source": cine.time_source, "times_trusted": False}
    if not count - video.MISSING_FRAMES <= shown <= count:
        return fields | calibration.no_timing(f"the DICOM header times {count} frames, and its video holds {shown}")
    return fields | {"times_s": times_s[:shown]}


def _grey_shares(frame: np.ndarray) -> tuple[float, float]:
    """The share of the pixels that are grey if they are YBR, and if they are RGB."""
    sample = frame[::4, ::4].reshape(-1, 3).astype(int)
    return (np.abs(sample[:, 1:] - 128).max(axis=1) < GREY_NOISE).mean(), (np.ptp(sample, axis=1) < GREY_NOISE).mean()


def _is_ybr(frame: np.ndarray, photometric: str) -> bool:
    """Headers get this wrong both ways. An ultrasound picture is mostly grey or black, which settles it."""
    grey_as_ybr, grey_as_rgb = _grey_shares(frame)
    if abs(grey_as_ybr - grey_as_rgb) > CLEAR_MARGIN:
        return bool(grey_as_ybr > grey_as_rgb)
    return photometric.startswith(("YBR_FULL", "YBR_PARTIAL"))


def _ybr_to_rgb(frame: np.ndarray) -> np.ndarray:
    return np.array(Image.frombytes("YCbCr", frame.shape[1::-1], frame.tobytes()).convert("RGB"))


@contextmanager
def pixel_data(path: Path, dataset: Dataset) -> Iterator[BinaryIO]:
    """The file, at the start of its pixel data."""
    if dataset.file_meta.TransferSyntaxUID == uid.DeflatedExplicitVRLittleEndian:
        yield io.BytesIO(dataset.PixelData)
        return
    element: Any = dataset.get_item("PixelData", keep_deferred=True)
    with path.open("rb") as file:
        file.seek(element.value_tell)
        yield file


class _StoredFrames:
    """Decompresses frames, and leaves their colour space alone."""

    def __init__(self, path: Path, dataset: Dataset, count: int) -> None:
        self._path, self._dataset = path, dataset
        self._syntax = dataset.file_meta.TransferSyntaxUID
        element: Any = dataset.get_item("PixelData", keep_deferred=True)
        self._options = as_pixel_options(dataset, pixel_keyword="PixelData", pixel_vr=element.VR or "OW")
        self._options.pop("extended_offsets", None)
        if self._syntax not in (*uid.UncompressedTransferSyntaxes, uid.RLELossless, *BY_PILLOW, *BY_GDCM):
            raise FileError(path, "is compressed in a way that cannot be decoded; export it as JPEG or uncompressed.")
        with pixel_data(path, dataset) as file:
            if self._syntax.is_encapsulated:
                self._extents = _frame_extents(file, count)
                is_whole = len(self._extents) == count
            else:
                start, length = file.tell(), len(element.value) if element.value else element.length
                is_whole = file.seek(0, io.SEEK_END) - start >= length
        if not is_whole:
            raise FileError(path, limits.DAMAGED)
        if not self._syntax.is_encapsulated:
            self._settle_layout(length, count)
        elif self._is_of_another_size(self._encoded(0)):
            raise FileError(path, CONTRADICTED)

    def _settle_layout(self, length: int, count: int) -> None:
        """pydicom checks neither the length of pixels that it reads from an open file, nor their order."""
        dataset, expected = self._dataset, get_expected_length(self._dataset)
        if dataset.PhotometricInterpretation == "YBR_FULL_422" and length >= expected // 2 * 3:
            # De-identifiers decompress a JPEG, and leave its header.
            self._options["photometric_interpretation"], expected = "YBR_FULL", expected // 2 * 3
        one_line_a_frame = count * min(dataset.Rows, dataset.Columns)  # anything less is padding
        if not expected <= length < expected + one_line_a_frame:
            raise FileError(self._path, CONTRADICTED)
        is_subsampled = self._options["photometric_interpretation"] == "YBR_FULL_422"
        if dataset.SamplesPerPixel == 3 and dataset.BitsAllocated == 8 and not is_subsampled:
            stated, as_stated = self._options["planar_configuration"], max(_grey_shares(self.read(0)))
            self._options["planar_configuration"] = 1 - stated
            if max(_grey_shares(self.read(0))) <= as_stated + CLEAR_MARGIN:
                self._options["planar_configuration"] = stated

    def _is_of_another_size(self, encoded: bytes) -> bool:
        """The decoders would pour a frame of any size into the header's rows and columns."""
        rows, columns = self._dataset.Rows, self._dataset.Columns
        if self._syntax in uid.JPEG2000TransferSyntaxes:
            return Image.open(io.BytesIO(encoded), formats=["JPEG2000"]).size != (columns, rows)
        if self._syntax != uid.RLELossless:
            return _jpeg_size(encoded) != (rows, columns)
        segment = _rle_segments(encoded)[0]
        return not _unpacks_to(segment, rows * columns) or _unpacks_to(segment, rows * columns + min(rows, columns))

    def _encoded(self, number: int) -> bytes:
        start, length = self._extents[number]
        with pixel_data(self._path, self._dataset) as file:
            file.seek(start)
            return b"".join(encaps.generate_fragments(file.read(length)))

    def read(self, number: int) -> np.ndarray:
        if not self._syntax.is_encapsulated:
            with pixel_data(self._path, self._dataset) as file:
                return get_decoder(self._syntax).as_array(file, index=number, raw=True, **self._options)[0]
        encoded = self._encoded(number)
        if self._syntax == uid.RLELossless:
            return self._from_rle(encoded)
        compressed = encaps.encapsulate([encoded])
        if self._syntax in BY_GDCM:
            _jpeg_size(encoded)  # GDCM prints its complaints about what is no JPEG
            return self._through_gdcm(compressed)
        options = {**self._options, "number_of_frames": 1}
        return get_decoder(self._syntax).as_array(compressed, raw=True, decoding_plugin="pillow", **options)[0]

    def _from_rle(self, encoded: bytes) -> np.ndarray:
        """Each byte of each sample is one PackBits segment, which Pillow unpacks far faster than pydicom does."""
        dataset = self._dataset
        planes = np.dstack([_unpacked(segment, dataset.Rows * dataset.Columns) for segment in _rle_segments(encoded)])
        dtype = pixel_dtype(dataset)
        frame = planes.view(dtype.newbyteorder(">")).astype(dtype, copy=False)
        return frame.reshape(dataset.Rows, dataset.Columns, *[3] * (dataset.SamplesPerPixel == 3))

    def _through_gdcm(self, compressed: bytes) -> np.ndarray:
        """SimpleITK reads only files, so it gets a private one that holds this frame and nothing else."""
        import SimpleITK

        frame = Dataset()
        for keyword in PIXEL_FORMAT:
            frame.add(self._dataset[keyword])
        frame.PhotometricInterpretation = "RGB" if frame.SamplesPerPixel == 3 else "MONOCHROME2"
        frame.PlanarConfiguration = 0
        frame.SOPClassUID, frame.SOPInstanceUID = uid.SecondaryCaptureImageStorage, uid.generate_uid()
        frame.add_new("PixelData", "OB", compressed)
        frame.file_meta = FileMetaDataset()
        frame.file_meta.TransferSyntaxUID = self._syntax
        with tempfile.TemporaryDirectory(prefix="echotrack-") as folder:
            frame.save_as(Path(folder) / "frame.dcm", enforce_file_format=True)
            image = SimpleITK.ReadImage(Path(folder) / "frame.dcm", imageIO="GDCMImageIO")
        return SimpleITK.GetArrayFromImage(image)[0]


def _frame_extents(file: BinaryIO, count: int) -> list[tuple[int, int]]:
    """Where each frame's fragments start, and their length. Without this, each read would scan from the start."""
    table = file.tell()
    encaps.parse_basic_offsets(file)
    start, extents = file.tell(), []
    file.seek(table)
    for fragments in encaps.generate_fragmented_frames(file, number_of_frames=count):
        extents.append((start, sum(len(fragment) + ITEM_HEADER_BYTES for fragment in fragments)))
        start += extents[-1][1]
    return extents


def _rle_segments(encoded: bytes) -> list[bytes]:
    count, *starts = struct.unpack_from("<16I", encoded)
    return [encoded[start:end] for start, end in pairwise([*starts[:count], len(encoded)])]


def _unpacked(segment: bytes, size: int) -> np.ndarray:
    return np.asarray(Image.frombytes("L", (size, 1), segment, "packbits", "L"))


def _unpacks_to(segment: bytes, size: int) -> bool:
    try:
        return _unpacked(segment, size).size == size
    except ValueError:
        return False


def _jpeg_size(encoded: bytes) -> tuple[int, ...]:
    """Rows and columns, from the frame header of any kind of JPEG. Raises `struct.error` if there is none."""
    place = encoded.index(b"\xff\xd8") + 2
    while True:
        marker, length = struct.unpack_from(">xBH", encoded, place)
        if marker in JPEG_FRAME_MARKERS:
            return struct.unpack_from(">HH", encoded, place + 5)
        place += 1 if marker == 0xFF else 2 + length  # a marker may be padded
