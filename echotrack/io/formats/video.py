"""Video, in a file of its own or inside DICOM, through PyAV."""

from __future__ import annotations

import io
import threading
from bisect import bisect_right
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from echotrack import threads
from echotrack.errors import FileError
from echotrack.io import calibration, limits
from echotrack.io.formats.base import Format
from echotrack.io.lazy import LazyFrames
from echotrack.io.pixels import colour_of, luminance
from echotrack.recordings import Cine

if TYPE_CHECKING:
    from av import VideoFrame
    from av.container import InputContainer

SUFFIXES = (".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".wmv", ".mpg", ".mpeg", ".gif")
# GIF goes to FFmpeg, because Pillow ignores later frames' own palettes in a file that starts grey.
SIGNATURE = (
    rb"....(ftyp(?!hei|mif1|avif|M4A)|moov|mdat|wide)|RIFF....AVI "
    rb"|GIF8[79]a|\x1aE\xdf\xa3|0&\xb2u|\x00\x00\x01[\xba\xb3]"
)
# FFmpeg's names. It also knows playlists, which would have it open other files and addresses.
CONTAINERS = ("mov", "matroska", "avi", "asf", "gif", "mpeg", "mpegts", "mpegvideo", "h264", "hevc")
INDEXED = ("mov", "matroska", "avi", "asf")  # these state their length, and can seek to a key frame
STAMPED = ("mov", "matroska")  # in these, each packet is one frame and has that frame's time

SHORT_CLIP_BYTES = 192 * 2**20  # a clip that decodes to less is kept whole, after one pass
STAMP_ROUNDING_S = 0.002  # Matroska and WMV hold whole milliseconds
MISSING_SHARE, MISSING_FRAMES = 0.05, 3  # a clip that lacks more than both of these is damaged
STUDIO_TO_FULL_RANGE = np.clip(np.rint((np.arange(256) - 16) * 255 / 219), 0, 255).astype(np.uint8).tobytes()
WITH_A_PLANE_OF_LUMA = ("yuv420p", "yuv422p", "yuv444p", "yuvj420p", "yuvj422p", "yuvj444p")
FULL_RANGE = 2  # FFmpeg's AVCOL_RANGE_JPEG
UNDECODABLE = "is damaged, cut short or in a codec that cannot be decoded; export it again as MP4 (H.264) or AVI."


def read_cine(path: Path, slices_are_frames: bool) -> Cine:
    return decode(path, None)


def decode(path: Path, content: bytes | None) -> Cine:
    """The video at `path`, or the one that it wraps as `content`, the way up that a player shows it."""
    with limits.decoding(path, UNDECODABLE):
        video = _Video(path, content)
    count = len(video.times_s)
    timing = calibration.timing(video.times_s, "the video's frame times")
    return Cine(
        frames=LazyFrames(path, video.grey, count),
        **colour_of(path, video.rgb, count, timing["times_s"]),
        stated_aspect=video.aspect,
        times_trusted=False,
        **timing,
        **calibration.no_pixel_spacing(),
    )


class _Stamp(NamedTuple):
    """A frame's time in its stream's own ticks, by which it is known again after a seek."""

    ticks: Any  # None in some frames of a bare stream
    is_key: bool


class _Display(NamedTuple):
    """The quarter turns and flips of a container's display matrix."""

    transposed: bool = False
    x_step: int = 1
    y_step: int = 1

    @classmethod
    def of(cls, frame: VideoFrame) -> _Display:
        matrix = frame.side_data.get("DISPLAYMATRIX")
        if matrix is None:
            return cls()
        (x_from_x, y_from_x), (x_from_y, y_from_y) = np.frombuffer(bytes(matrix), np.int32).reshape(3, 3)[:2, :2]
        transposed = abs(x_from_y) > abs(x_from_x)
        x_gain, y_gain = (x_from_y, y_from_x) if transposed else (x_from_x, y_from_y)
        return cls(bool(transposed), -1 if x_gain < 0 else 1, -1 if y_gain < 0 else 1)

    def apply(self, pixels: np.ndarray) -> np.ndarray:
        return (pixels.swapaxes(0, 1) if self.transposed else pixels)[:: self.y_step, :: self.x_step]


class _Video:
    """A video's frames by number. Any thread may ask for one."""

    def __init__(self, path: Path, content: bytes | None) -> None:
        self._path, self._content, self._lock = path, content, threading.Lock()
        with self._open() as container:
            stream, name = container.streams.video[0], container.format.name.split(",")[0]
            codec = stream.codec_context
            if not codec.width:
                raise FileError(path, UNDECODABLE)
            sides = [codec.height, codec.width]
            limits.check_shape(path, 1, sides)
            pixel_bits = codec.format.padded_bits_per_pixel if codec.format else 32  # some tell only when decoded
            frame_bytes = codec.height * codec.width * pixel_bits / 8
            pixel_width, tick_s = float(stream.sample_aspect_ratio or 1), float(stream.time_base)
            rates = [float(rate) for rate in (stream.guessed_rate, stream.average_rate) if rate]
            packets = self._packets(container, name)
            limits.check_shape(path, len(packets), sides)

        self._kept: list[VideoFrame] = []
        is_short = len(packets) * frame_bytes <= SHORT_CLIP_BYTES
        is_frame_for_packet = name in STAMPED or all(packet.is_key for packet in packets)
        self._may_seek = name in INDEXED
        if is_short or not (is_frame_for_packet and self._takes(packets)):
            self._survey(keep=is_short)
        decodable = len(packets) if packets[0].is_key else 0  # a clip that was trimmed starts with frames that are not
        if name in STAMPED and len(self._stamps) < decodable - max(MISSING_FRAMES, MISSING_SHARE * decodable):
            raise FileError(path, limits.DAMAGED)
        first = self._frame(0)
        self._size, self._display = (first.width, first.height), _Display.of(first)
        self.aspect = pixel_width if self._display.transposed else 1 / pixel_width
        self.times_s = _times_s([stamp.ticks for stamp in self._stamps], tick_s, rates)

    def grey(self, number: int) -> np.ndarray:
        """Nearly every codec stores the luminance itself, which is both quicker and truer than a trip through RGB."""
        frame = self._frame(number)
        if frame.format.name not in WITH_A_PLANE_OF_LUMA or (frame.width, frame.height) != self._size:
            return luminance(self._as_rgb(frame))
        luma = bytes(frame.planes[0])
        if frame.color_range != FULL_RANGE and not frame.format.name.startswith("yuvj"):
            luma = luma.translate(STUDIO_TO_FULL_RANGE)
        rows = np.frombuffer(luma, np.uint8).reshape(frame.height, -1)
        return self._display.apply(rows[:, : frame.width]).copy()

    def rgb(self, number: int) -> np.ndarray:
        return self._as_rgb(self._frame(number))

    def _as_rgb(self, frame: VideoFrame) -> np.ndarray:
        from av.video.reformatter import VideoReformatter

        # A frame's own reformatter would live as long as the frame, and is not for two threads at once.
        rgb = VideoReformatter().reformat(frame, *self._size, "rgb24", src_color_range=frame.color_range)
        return self._display.apply(rgb.to_ndarray())

    def _open(self) -> InputContainer:
        import av

        source = str(self._path.absolute()) if self._content is None else io.BytesIO(self._content)
        allowed = {"format_whitelist": ",".join(CONTAINERS)}
        # Scanners write titles in any encoding. PyAV lets that pass from version 19, and before it only if asked.
        lenient: dict[str, Any] = {"metadata_errors": "ignore"} if int(av.__version__.split(".")[0]) < 19 else {}
        return av.open(source, "r", container_options=allowed, **lenient)

    def _packets(self, container: InputContainer, name: str) -> list[_Stamp]:
        """The video's packets, without those that an edit list trims. Refuses a file that was cut short."""
        stream = container.streams.video[0]
        packets: list[_Stamp] = []
        reached_s, is_cut = 0.0, False
        for packet in container.demux():  # the sound too, which may be what sets the length
            if not packet.size or len(packets) > limits.MAX_FRAMES:
                continue
            end = (packet.pts or packet.dts or 0) + (packet.duration or 0)
            reached_s = max(reached_s, float(end * packet.time_base))
            if packet.stream_index == stream.index and not packet.is_discard:
                packets.append(_Stamp(packet.pts, packet.is_keyframe))
                is_cut = packet.is_corrupt
        if not packets:
            raise FileError(self._path, UNDECODABLE)
        promised_s = (container.duration or 0) / 1e6
        if name == "avi":  # FFmpeg shortens the duration of one that was cut, but not its count of frames
            promised_s = float(stream.frames * (stream.time_base or 0))
        slack_s = promised_s * max(MISSING_SHARE, MISSING_FRAMES / max(len(packets), 2 * MISSING_FRAMES))
        if name in INDEXED and (is_cut or reached_s < promised_s - slack_s):
            raise FileError(self._path, limits.DAMAGED)
        return packets

    def _takes(self, packets: list[_Stamp]) -> bool:
        """Let the packets stand for the frames, if the first and the last decode to them. This saves a whole pass."""
        if not (self._may_seek and _are_distinct(packets)):
            return False
        self._index(sorted(packets))
        try:
            self._frame(len(packets) - 1)
            self._frame(0)
        except EOFError:
            return False
        return True

    def _survey(self, *, keep: bool) -> None:
        """Decode the whole clip, to learn which frames it shows."""
        stamps = []
        for frame in self._decoding_from(0):
            stamps.append(_Stamp(frame.pts, bool(frame.key_frame)))
            if keep:
                self._kept.append(frame)
        self._index(stamps)

    def _index(self, stamps: list[_Stamp]) -> None:
        self._stamps, self._numbers = stamps, {stamp.ticks: number for number, stamp in enumerate(stamps)}
        self._is_told_by_stamp = self._may_seek and _are_distinct(stamps)
        self._starts = [0, *(number for number, stamp in enumerate(stamps) if stamp.is_key and self._is_told_by_stamp)]
        self._decoder: Iterator[VideoFrame] = iter(())
        self._next = len(stamps)

    def _frame(self, number: int) -> VideoFrame:
        if self._kept:
            return self._kept[number]
        with self._lock:
            start = self._starts[bisect_right(self._starts, number) - 1]
            position, self._next = self._next, len(self._stamps)  # so that a failure leaves no decoder in use
            if not start <= position <= number:
                self._decoder, position = self._decoding_from(start), start
            frame = self._advance(position, number)
            if frame is None and start:  # the seek overshot
                self._decoder = self._decoding_from(0)
                frame = self._advance(0, number)
            if frame is None:
                raise EOFError(f"The stream has no frame {number}")
            self._next = number + 1
            return frame

    def _advance(self, position: int, number: int) -> VideoFrame | None:
        """Frame `number`, from a decoder that is about to give frame `position`."""
        for counted, frame in enumerate(self._decoder, position):
            found = self._numbers.get(frame.pts, -1) if self._is_told_by_stamp else counted
            if found >= number:
                return frame if found == number else None
        return None

    def _decoding_from(self, start: int) -> Iterator[VideoFrame]:
        container = self._open()
        if start:
            container.seek(self._stamps[start].ticks, stream=container.streams.video[0])
        return _decoded(container)


def _decoded(container: InputContainer) -> Iterator[VideoFrame]:
    with container:
        stream = container.streams.video[0]
        stream.codec_context.thread_type = "AUTO"
        stream.codec_context.thread_count = threads.decoding_threads()
        yield from container.decode(stream)


def _are_distinct(stamps: list[_Stamp]) -> bool:
    return len({stamp.ticks for stamp in stamps} - {None}) == len(stamps)


def _times_s(ticks: list[int | None], tick_s: float, rates: list[float]) -> np.ndarray:
    """Each frame's own time, or the stated rate's where the stamps only round it or are missing."""
    evenly = [np.arange(len(ticks)) / rate for rate in rates]
    if len(set(ticks) - {None}) < len(ticks):
        return evenly[0] if evenly else np.zeros(len(ticks))
    times_s = np.sort(np.array(ticks)) * tick_s  # AVI stamps frames in the order of decoding
    times_s -= times_s[0]
    return next((even_s for even_s in evenly if np.abs(times_s - even_s).max() < STAMP_ROUNDING_S), times_s)


FORMAT = Format("a video", SUFFIXES, SIGNATURE, read_cine)
