"""Recordings: pixels, with their calibration where it is known."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Protocol, Self

import numpy as np

from echotrack.errors import InputError, Remedy

# What a user may give. These are wider than any scanner's, and catch micrometres, metres or seconds given by mistake.
POSSIBLE_SPACING_MM = (0.002, 5.0)
POSSIBLE_FPS = (0.5, 20_000.0)
PAUSE_INTERVALS = 4.5  # times the usual interval. A screen capture's own unevenness stays under this

SAMPLE_COUNT = 6


class Frames(Protocol):
    """An array with time first, or something lazy that reads like one. Reading in order is the fast way."""

    @property
    def shape(self) -> tuple[int, ...]: ...
    def __len__(self) -> int: ...
    def __getitem__(self, index: Any, /) -> Any: ...
    def __iter__(self) -> Iterator[Any]: ...


@dataclass(frozen=True, eq=False, kw_only=True)
class _Timed:
    frames: Frames
    times_s: np.ndarray | None = None
    times_trusted: bool = True  # False for a video or an animation, whose rate may be the export's, not the scanner's
    # Where each calibration came from or, if it is unknown, why.
    time_source: str | None = None
    spacing_source: str | None = None
    stored_range: tuple[float, float] = (0.0, 255.0)  # the file's values that became black and white
    first_frame: int = 0  # the number, in the whole recording, of frames[0]

    @classmethod
    def required(cls, recording: object, message: str) -> Self:
        """`recording`, if it is of this kind."""
        if not isinstance(recording, cls):
            raise InputError(message)
        return recording

    @property
    def frame_numbers(self) -> np.ndarray:
        return self.first_frame + np.arange(len(self.frames))

    @property
    def fps(self) -> float | None:
        """The mean frame rate, leaving out pauses and stretches of lost frames."""
        if self.times_s is None or len(self.times_s) < 2:
            return None
        intervals_s = np.diff(self.times_s)
        pauses_s = intervals_s[intervals_s > PAUSE_INTERVALS * np.median(intervals_s)]
        return float((len(intervals_s) - len(pauses_s)) / (self.times_s[-1] - self.times_s[0] - pauses_s.sum()))

    def with_fps(self, fps: float | None) -> Self:
        """This recording at an even frame rate that the user gave."""
        if fps is None:
            return self
        _require_within("fps", [fps], 1, POSSIBLE_FPS, "frames a second")
        times_s = np.round(self.frame_numbers / fps, 9)
        return replace(self, times_s=times_s, times_trusted=True, time_source="given by the user")

    def excerpt(self, frames: tuple[int, int] | None) -> Self:
        """Frames FIRST to LAST, both included. They keep their numbers."""
        if frames is None:
            return self
        first, last = frames
        numbers = self.frame_numbers
        if not numbers[0] <= first <= last <= numbers[-1]:
            raise InputError(
                f"There are no frames {first}:{last}", Remedy(f"keep within {numbers[0]}:{numbers[-1]}", "frames")
            )
        kept = slice(first - self.first_frame, last - self.first_frame + 1)
        times_s = None if self.times_s is None else self.times_s[kept]
        return replace(self, times_s=times_s, first_frame=first, **self._pixels_of(kept))

    def without_frames(self) -> Self:
        """Only what is known of the recording, which unlike lazy frames can pass to another process."""
        pixels: dict[str, Any] = dict.fromkeys(self._pixels_of(slice(0)))
        pixels["frames"] = np.empty(0)
        return replace(self, **pixels)

    def _pixels_of(self, kept: slice) -> dict[str, Any]:
        return {"frames": self.frames[kept]}


@dataclass(frozen=True, eq=False, kw_only=True)
class Cine(_Timed):
    """A 2D recording. `frames` is (T, rows, cols), grey, uint8."""

    AXES: ClassVar = "xy"
    MAY_SHOW_TEXT: ClassVar = True
    lacks_spacing: ClassVar = False  # it can be tracked in pixels

    mm_per_pixel: tuple[float, float] | None = None  # x, y
    # Where the file has colour, a few frames as (N, rows, cols, 3) RGB: they tell a Doppler pane from a grey one.
    colour_samples: np.ndarray | None = None
    colour_frames: Frames | None = None  # (T, rows, cols, 3) RGB, decoded on demand, to show. None for a grey clip
    # Where the file says that the scan is: left, top, right and bottom, all included.
    stated_box: tuple[int, int, int, int] | None = None
    stated_aspect: float = 1.0  # some files give a pixel's shape without its size

    @property
    def pixel_aspect(self) -> float:
        """A pixel's height over its width."""
        return self.stated_aspect if self.mm_per_pixel is None else self.mm_per_pixel[1] / self.mm_per_pixel[0]

    @property
    def known_spacing_mm(self) -> tuple[float, ...] | None:
        return self.mm_per_pixel

    @property
    def ijk_to_ras(self) -> np.ndarray:
        """As Slicer's DICOM module places a cine: the first pixel shows at the top left of an axial view."""
        across, down = self.mm_per_pixel or (1.0, self.pixel_aspect)
        return np.diag([-across, -down, 1.0, 1.0])

    def with_spacing(self, spacing: Sequence[float] | None) -> Self:
        """This recording with the millimetres per pixel (x, y) that the user gave."""
        if spacing is None:
            return self
        _require_within("spacing", spacing, 2, POSSIBLE_SPACING_MM, "millimetres")
        return replace(self, mm_per_pixel=(float(spacing[0]), float(spacing[1])), spacing_source="given by the user")

    def _pixels_of(self, kept: slice) -> dict[str, Any]:
        colour_frames = None if self.colour_frames is None else self.colour_frames[kept]
        return {"frames": self.frames[kept], "colour_frames": colour_frames}


@dataclass(frozen=True, eq=False, kw_only=True)
class Volumes(_Timed):
    """A 3D recording. `frames` is (T, K, J, I), uint8, and 0 outside the sector."""

    AXES: ClassVar = "ijk"
    MAY_SHOW_TEXT: ClassVar = False

    ijk_to_ras: np.ndarray  # (4, 4), millimetres
    spacing_known: bool = True  # if not, `ijk_to_ras` holds only the directions and the origin

    @property
    def spacing_mm(self) -> np.ndarray:
        """Along I, J and K."""
        return np.linalg.norm(self.ijk_to_ras[:3, :3], axis=0)

    @property
    def known_spacing_mm(self) -> tuple[float, ...] | None:
        return tuple(self.spacing_mm.tolist()) if self.spacing_known else None

    @property
    def lacks_spacing(self) -> bool:
        return not self.spacing_known

    def with_spacing(self, spacing: Sequence[float] | None) -> Self:
        """This recording with the spacing (I, J, K) that the user gave."""
        if spacing is None:
            return self
        _require_within("spacing", spacing, 3, POSSIBLE_SPACING_MM, "millimetres")
        ijk_to_ras = self.ijk_to_ras.astype(float)
        ijk_to_ras[:3, :3] *= np.asarray(spacing) / self.spacing_mm
        return replace(self, ijk_to_ras=ijk_to_ras, spacing_known=True, spacing_source="given by the user")

    def to_ras(self, ijk: np.ndarray) -> np.ndarray:
        return ijk @ self.ijk_to_ras[:3, :3].T + self.ijk_to_ras[:3, 3]

    def to_ijk(self, ras: np.ndarray) -> np.ndarray:
        return (ras - self.ijk_to_ras[:3, 3]) @ np.linalg.inv(self.ijk_to_ras[:3, :3]).T


Recording = Cine | Volumes


def sample_frames(cine: Cine) -> list[np.ndarray]:
    """A few frames from all over the recording."""
    return [cine.frames[int(index)] for index in np.unique(np.linspace(0, len(cine.frames) - 1, SAMPLE_COUNT).round())]


def _require_within(setting: str, values: Sequence[float], count: int, bounds: tuple[float, float], unit: str) -> None:
    if len(values) != count or not all(bounds[0] <= value <= bounds[1] for value in values):
        wanted = "a positive number" if count == 1 else f"{count} positive numbers"
        remedy = Remedy(f"give {wanted}, from {bounds[0]:g} to {bounds[1]:g} {unit}", setting)
        raise InputError(f"The {setting} cannot be {' '.join(map(str, values))}", remedy)
