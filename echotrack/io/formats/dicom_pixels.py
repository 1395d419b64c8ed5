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
from echotrack.io import limits
from echotrack.io.lazy import LazyFrames
from echotrack.io.pixels import Window, cine_pixels, luminance, sample_colour

# The decoder that pydicom suggests for lossless JPEG is GPL.
BY_PILLOW = (uid.JPEGBaseline8Bit, uid.JPEG2000Lossless, uid.JPEG2000)
BY_GDCM = (uid.JPEGExtended12Bit, uid.JPEGLossless, uid.JPEGLosslessSV1, *uid.JPEGLSTransferSyntaxes)
PIXEL_FORMAT = ("Rows", "Columns", "SamplesPerPixel", "BitsAllocated", "BitsStored", "HighBit", "PixelRepresentation")
ITEM_HEADER_BYTES = 8


def read_pixels(path: Path, dataset: Dataset, count: int, times_s: np.ndarray | None) -> dict[str, Any]:
    """A `Cine`'s `frames` and `colour_samples`."""
    stored = LazyFrames(path, _StoredFrames(path, dataset, count).read, count, keep=False)
    photometric, first = dataset.PhotometricInterpretation, stored[0]
    if photometric == "PALETTE COLOR":
        palette = apply_color_lut(np.arange(2**dataset.BitsStored, dtype=first.dtype), dataset)[:, :3]
        palette = (palette >> 8 if palette.max() > 255 else palette).astype(np.uint8)
        greys = luminance(palette)
        return {
            "frames": LazyFrames(path, lambda number: greys.take(stored[number]), count),
            "colour_samples": sample_colour(lambda number: palette.take(stored[number], axis=0), count, times_s),
        }
    if photometric == "MONOCHROME1":
        window = Window.of(path, stored)
        return {"frames": LazyFrames(path, lambda number: 255 - window.apply(stored[number]), count)}
    if first.ndim == 3 and first.dtype == np.uint8 and _is_ybr(first, photometric):
        return {
            "frames": LazyFrames(path, lambda number: stored[number][..., 0], count),
            "colour_samples": sample_colour(lambda number: _ybr_to_rgb(stored[number]), count, times_s),
        }
    return cine_pixels(path, stored, times_s)


def _is_ybr(frame: np.ndarray, photometric: str) -> bool:
    """Headers get this wrong both ways. An ultrasound picture is mostly grey or black, which settles it."""
    sample = frame[::4, ::4].reshape(-1, 3).astype(int)
    grey_as_ybr = (np.abs(sample[:, 1:] - 128).max(axis=1) < 6).mean()
    grey_as_rgb = (np.ptp(sample, axis=1) < 6).mean()
    if abs(grey_as_ybr - grey_as_rgb) > 0.1:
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
                start = file.tell()
                is_whole = file.seek(0, io.SEEK_END) - start >= get_expected_length(dataset)
        if not is_whole:
            raise FileError(path, limits.DAMAGED)

    def read(self, number: int) -> np.ndarray:
        with pixel_data(self._path, self._dataset) as file:
            if not self._syntax.is_encapsulated:
                return get_decoder(self._syntax).as_array(file, index=number, raw=True, **self._options)[0]
            start, length = self._extents[number]
            file.seek(start)
            encoded = b"".join(encaps.generate_fragments(file.read(length)))
        if self._syntax == uid.RLELossless:
            return self._from_rle(encoded)
        compressed = encaps.encapsulate([encoded])
        if self._syntax in BY_GDCM:
            return self._through_gdcm(compressed)
        options = {**self._options, "number_of_frames": 1}
        return get_decoder(self._syntax).as_array(compressed, raw=True, decoding_plugin="pillow", **options)[0]

    def _from_rle(self, encoded: bytes) -> np.ndarray:
        """Each byte of each sample is one PackBits segment, which Pillow unpacks far faster than pydicom does."""
        dataset = self._dataset
        count, *starts = struct.unpack_from("<16I", encoded)
        segments = (encoded[start:end] for start, end in pairwise([*starts[:count], len(encoded)]))
        size = (dataset.Rows * dataset.Columns, 1)
        planes = np.dstack([np.asarray(Image.frombytes("L", size, segment, "packbits", "L")) for segment in segments])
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
