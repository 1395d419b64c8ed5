"""Video files, through OpenCV's FFmpeg."""

import os
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from echotrack.errors import FileError
from echotrack.io import calibration, limits
from echotrack.io.lazy import LazyFrames
from echotrack.io.pixels import sample_colour
from echotrack.recordings import Cine

# FFmpeg would print its own complaints beside our one sentence.
os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")

FRAMES_WORTH_A_SEEK = 100
UNDECODABLE = "is damaged, cut short or in a codec that cannot be decoded; export it again as MP4 (H.264) or AVI."


def read_cine(path: Path) -> Cine:
    packets = _open(path, cv2.CAP_PROP_FORMAT, -1)
    promised, fps = int(packets.get(cv2.CAP_PROP_FRAME_COUNT)), packets.get(cv2.CAP_PROP_FPS)
    sides = [int(packets.get(side)) for side in (cv2.CAP_PROP_FRAME_HEIGHT, cv2.CAP_PROP_FRAME_WIDTH)]
    if min(sides) == 0:
        raise FileError(path, UNDECODABLE)
    limits.check_shape(path, max(promised, 1), sides)
    width, height = packets.get(cv2.CAP_PROP_SAR_NUM), packets.get(cv2.CAP_PROP_SAR_DEN)
    stamps_s = _time_stamps(packets)
    limits.check_shape(path, len(stamps_s), sides)
    # Some containers only estimate their length, and some count frames that were dropped.
    if promised - max(len(stamps_s), stamps_s[-1] * fps + 1) > max(2, 0.05 * promised):
        raise FileError(path, limits.DAMAGED)

    even_s = np.arange(len(stamps_s)) / (fps if fps > 0 else np.nan)
    is_even = np.abs(stamps_s - stamps_s[0] - even_s).max() < 0.002 or not stamps_s.any()
    timing = calibration.timing(even_s if is_even else stamps_s, "the video's frame times")
    decoder = _Decoder(path, may_seek=bool(is_even))
    samples = sample_colour(decoder.rgb, len(stamps_s), timing["times_s"])
    return Cine(
        frames=LazyFrames(path, decoder.grey, len(stamps_s)),
        colour_samples=samples,
        stated_aspect=height / width if min(width, height) > 0 else 1.0,
        **timing,
        **calibration.no_pixel_spacing(),
    )


def _open(path: Path, *settings: int) -> Any:
    level = cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)
    capture = cv2.VideoCapture(str(path.absolute()), cv2.CAP_FFMPEG, list(settings))
    cv2.utils.logging.setLogLevel(level)
    if not capture.isOpened():
        raise FileError(path, UNDECODABLE)
    return capture


def _time_stamps(packets: Any) -> np.ndarray:
    """When each frame is shown, found without decoding it. The header's count and rate are only estimates."""
    stamps_ms: list[float] = []
    while len(stamps_ms) <= limits.MAX_FRAMES and packets.grab():
        stamps_ms.append(packets.get(cv2.CAP_PROP_POS_MSEC))
    stamps_s = np.sort(stamps_ms) / 1000
    return stamps_s[stamps_s >= 0]  # a clip trimmed without re-encoding keeps hidden frames before its start


class _Decoder:
    def __init__(self, path: Path, *, may_seek: bool) -> None:
        """OpenCV seeks by time, which finds the right frame only at an even rate."""
        self._path, self._may_seek = path, may_seek
        self._capture, self._next = _open(path), 0

    def grey(self, number: int) -> np.ndarray:
        return cv2.cvtColor(self._bgr(number), cv2.COLOR_BGR2GRAY)

    def rgb(self, number: int) -> np.ndarray:
        return cv2.cvtColor(self._bgr(number), cv2.COLOR_BGR2RGB)

    def _bgr(self, number: int) -> np.ndarray:
        if not 0 <= number - self._next < FRAMES_WORTH_A_SEEK:
            if self._may_seek and number >= FRAMES_WORTH_A_SEEK:
                self._capture.set(cv2.CAP_PROP_POS_FRAMES, number)
                self._next = number
            elif number < self._next:
                self._capture, self._next = _open(self._path), 0
        for _ in range(number - self._next):
            self._capture.grab()
        self._next = number + 1
        decoded, frame = self._capture.read()
        if not decoded:
            raise FileError(self._path, UNDECODABLE)
        return frame
