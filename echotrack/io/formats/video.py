"""Video files, through OpenCV's FFmpeg.

A header's frame count and rate are only estimates, and a clip that was trimmed without re-encoding holds packets that
are never shown. So the packets give the times, and the decoder has the last word on how many frames there are.
"""

import os
from pathlib import Path
from typing import Any

import numpy as np

from echotrack.errors import FileError
from echotrack.io import calibration, limits
from echotrack.io.formats.base import Format
from echotrack.io.lazy import LazyFrames
from echotrack.io.pixels import colour_sample_numbers, sample_colour
from echotrack.recordings import Cine

# FFmpeg would print its own complaints beside our one sentence.
os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")

SUFFIXES = (".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".wmv", ".mpg", ".mpeg", ".gif")
# GIF goes to FFmpeg, because Pillow ignores later frames' own palettes in a file that starts grey.
SIGNATURE = rb"....(ftyp(?!hei|mif1|avif|M4A)|moov|mdat|wide)|RIFF....AVI |GIF8[79]a|\x1aE\xdf\xa3|0&\xb2u"
MPEG_SIGNATURE = rb"\x00\x00\x01[\xba\xb3]"
SHORT_CLIP_PIXELS = 128 * 2**20  # a clip this short is decoded at once, in one pass
COUNTING_CONTAINERS = (".avi", ".mp4", ".m4v", ".mov")
FRAMES_WORTH_A_SEEK = 100
REORDERED_FRAMES = 4  # a cut can cost this many at a clip's end
UNDECODABLE = "is damaged, cut short or in a codec that cannot be decoded; export it again as MP4 (H.264) or AVI."


def read_cine(path: Path, slices_are_frames: bool) -> Cine:
    import cv2

    packets = _open(path, cv2.CAP_PROP_FORMAT, -1)
    promised, fps = int(packets.get(cv2.CAP_PROP_FRAME_COUNT)), packets.get(cv2.CAP_PROP_FPS)
    sides = [int(packets.get(side)) for side in (cv2.CAP_PROP_FRAME_HEIGHT, cv2.CAP_PROP_FRAME_WIDTH)]
    if min(sides) == 0:
        raise FileError(path, UNDECODABLE)
    limits.check_shape(path, 1, sides)
    width, height = packets.get(cv2.CAP_PROP_SAR_NUM), packets.get(cv2.CAP_PROP_SAR_DEN)
    stamps_s: list[float] = []
    while len(stamps_s) <= limits.MAX_FRAMES and packets.grab():
        stamps_s.append(packets.get(cv2.CAP_PROP_POS_MSEC) / 1000)
    limits.check_shape(path, len(stamps_s), sides)
    # AVI counts frames that were dropped. Other containers give only a duration, which their sound may set.
    slack = 2 if path.suffix.lower() in COUNTING_CONTAINERS else fps
    if promised - max(len(stamps_s), max(stamps_s) * fps + 1) > max(slack, 0.05 * promised):
        raise FileError(path, limits.DAMAGED)

    times_s, is_even = _frame_times(stamps_s, fps)
    decoder = _Decoder(path, may_seek=is_even)
    is_short = len(times_s) * sides[0] * sides[1] <= SHORT_CLIP_PIXELS
    if is_short or not (is_even and decoder.has(len(times_s) - 1)):
        shown_s = decoder.survey(len(times_s), colour_sample_numbers(len(times_s), times_s), keep=is_short)
        if len(shown_s) != len(times_s):
            times_s, _ = _frame_times(shown_s, fps)
    timing = calibration.timing(times_s, "the video's frame times")
    return Cine(
        colour_samples=sample_colour(decoder.rgb, len(times_s), times_s),
        frames=LazyFrames(path, decoder.grey, len(times_s), keep=not is_short),
        times_trusted=False,
        stated_aspect=height / width if min(width, height) > 0 else 1.0,
        **timing,
        **calibration.no_pixel_spacing(),
    )


def _open(path: Path, *settings: int) -> Any:
    import cv2

    level = cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)
    capture = cv2.VideoCapture(str(path.absolute()), cv2.CAP_FFMPEG, list(settings))
    cv2.utils.logging.setLogLevel(level)
    if not capture.isOpened():
        raise FileError(path, UNDECODABLE)
    return capture


def _frame_times(stamps_s: list[float], fps: float) -> tuple[np.ndarray, bool]:
    """The times, and whether the stamps are exactly those of an even rate."""
    times_s = np.sort(stamps_s) - min(stamps_s)
    even_s = np.arange(len(times_s)) / (fps if fps > 0 else np.nan)
    drift_s = np.abs(times_s - even_s).max()
    # MPEG-1 and 2 stamp only some of their frames.
    is_unstamped = not times_s.any() or ((np.diff(times_s) == 0).any() and drift_s * fps < REORDERED_FRAMES)
    return even_s if drift_s < 0.002 or is_unstamped else times_s, bool(drift_s < 0.002)


class _Decoder:
    def __init__(self, path: Path, *, may_seek: bool) -> None:
        """OpenCV seeks by time, which finds the right frame only at an even rate."""
        self._path, self._may_seek = path, may_seek
        self._capture, self._next = _open(path), 0
        self._greys: list[np.ndarray] = []
        self._colours: dict[int, np.ndarray] = {}

    def has(self, number: int) -> bool:
        return self._bgr(number) is not None

    def grey(self, number: int) -> np.ndarray:
        import cv2

        return self._greys[number].copy() if self._greys else cv2.cvtColor(self._bgr(number), cv2.COLOR_BGR2GRAY)

    def rgb(self, number: int) -> np.ndarray:
        bgr = self._colours.pop(number) if number in self._colours else self._bgr(number)
        return bgr[..., ::-1]

    def survey(self, packet_count: int, colour_numbers: list[int], *, keep: bool) -> list[float]:
        """Decode the whole clip, and give the stamps of the frames that it shows."""
        import cv2

        capture = _open(self._path) if self._next else self._capture
        stamps_s: list[float] = []
        is_trimmed = False
        while len(stamps_s) < packet_count and capture.grab():
            if not stamps_s:
                is_trimmed = capture.get(cv2.CAP_PROP_FRAME_TYPE) in (ord("P"), ord("B"))
            if keep:
                bgr = capture.retrieve()[1]
                self._greys.append(cv2.cvtColor(bgr, cv2.COLOR_BGR2GRAY))
                if len(stamps_s) in colour_numbers:
                    self._colours[len(stamps_s)] = bgr
            stamps_s.append(capture.get(cv2.CAP_PROP_POS_MSEC) / 1000)
        if not stamps_s or (len(stamps_s) < packet_count - REORDERED_FRAMES and not is_trimmed):
            raise FileError(self._path, UNDECODABLE)
        self._capture = None
        return stamps_s

    def _bgr(self, number: int) -> Any:
        """None if the frame cannot be decoded."""
        import cv2

        is_seeking = self._may_seek and number >= FRAMES_WORTH_A_SEEK
        if self._capture is None or (number < self._next and not is_seeking):
            self._capture, self._next = _open(self._path), 0
        if is_seeking and not 0 <= number - self._next < FRAMES_WORTH_A_SEEK:
            self._capture.set(cv2.CAP_PROP_POS_FRAMES, number)
            self._next = number
        for _ in range(number - self._next):
            self._capture.grab()
        self._next = number + 1
        return self._capture.read()[1]


FORMAT = Format("a video", SUFFIXES, SIGNATURE + b"|" + MPEG_SIGNATURE, read_cine)
