"""Where the picture beats: evidence for a heart that needs no training, and holds on any scanner."""

import cv2
import numpy as np
from scipy import fft, ndimage

from echotrack.fetal.image.clip import Clip
from echotrack.fetal.image.working_frames import resized

MAP_EXTENT = 64  # pixels
WINDOW_S, SHORTEST_WINDOW = 2.5, 48
FEWEST_FRAMES = 16
LOG_ODDS_RANGE = (-2.0, 4.0)  # bounded, so that a beat alone, such as the cord's, cannot make a heart
MOVING_SHARES = (0.2, 0.35)  # of a heart's disc: from where a beat counts for nothing to where it counts in full


class Pulse:
    """Temporal spectra of the stabilised clip in overlapping windows. Poses are in the recording's own scale."""

    def __init__(self, clip: Clip) -> None:
        self.small = clip.scaled(MAP_EXTENT / clip.reduction.extent_px)
        self.length = min(len(clip), max(round(WINDOW_S * clip.fps), SHORTEST_WINDOW))
        count = int(np.ceil(2 * (len(clip) - self.length) / self.length)) + 1 if len(clip) >= FEWEST_FRAMES else 0
        self.starts = np.linspace(0, len(clip) - self.length, count).astype(int)
        self._inside = cv2.erode(self.small.reduction.mask, np.ones((3, 3), np.uint8)) > 0
        self.windows = [self._window(start) for start in self.starts]
        self._usual_changes = [changes.mean(axis=0) for _, changes in self.windows]
        self._maps: dict[tuple[int, float], np.ndarray] = {}

    def _window(self, start: int) -> tuple[np.ndarray, np.ndarray]:
        """Power by (frequency, row, col) and change by (frame, row, col), as the window's middle frame sees them."""
        small, middle = self.small, start + self.length // 2
        stabilised = []
        for frame in range(start, start + self.length):
            turn = small.probe.turns[frame] / small.probe.turns[middle]
            shift = small.probe.shifts[frame] - turn * small.probe.shifts[middle]
            matrix = np.array([[turn.real, -turn.imag, shift.real], [turn.imag, turn.real, shift.imag]])
            image = np.where(
                self._inside, cv2.GaussianBlur(small.frames[frame].astype(np.float32), (3, 3), 0.7), np.float32(np.nan)
            )
            stabilised.append(
                cv2.warpAffine(
                    image,
                    matrix,
                    small.reduction.size,
                    flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
                    borderValue=(np.nan,),
                )
            )
        changes = np.nan_to_num(np.diff(stabilised, axis=0, prepend=stabilised[:1]))
        # Jolts, cuts and changes of gain would spread over every frequency.
        changes -= changes.mean(axis=(1, 2), keepdims=True)
        sizes = changes.std(axis=(1, 2), keepdims=True) + 1e-6
        changes *= np.minimum(1, 1.5 * np.percentile(sizes, 70) / sizes)
        spectra = fft.rfft(
            changes * np.hanning(self.length + 2)[1:-1, None, None].astype(np.float32), 2 * self.length, axis=0
        )
        highest = int(3 * self.length / small.period_limits[0]) + 2
        half = tuple(side // 2 for side in small.reduction.size)
        return np.array([resized(power, half) for power in np.abs(spectra[:highest]) ** 2]), np.array(
            [resized(change**2, half) for change in changes]
        )

    def _log_odds_map(self, window: int, radius: float) -> np.ndarray:
        """A heart's power stands above that at half and one and a half times its rate, and above its surroundings':
        breathing and a rocking probe move the surroundings too. And much of a heart moves, but of a cord only the
        arteries' walls."""
        if (window, radius) not in self._maps:
            power, sigma = self.windows[window][0], radius * self.small.reduction.scale / 2
            inner, outer = _blurred(power, 0.55 * sigma), _blurred(power, 1.6 * sigma)
            fewest, most = self.small.period_limits
            bins = np.arange(
                max(int(2 * self.length / most), 3), min(int(2 * self.length / fewest), len(power) - 1) + 1
            )
            valleys = (inner[bins // 2] + inner[np.minimum(3 * bins // 2, len(power) - 1)]) / 2
            noise_floor = 0.02 * self.length
            ratio = inner[bins] / (valleys + outer[bins] + noise_floor)
            moving_share = inner[bins] ** 2 / (_blurred(power[bins] ** 2, 0.55 * sigma) + 1e-9)
            ceiling = np.interp(moving_share, MOVING_SHARES, (0, LOG_ODDS_RANGE[1]))
            self._maps[window, radius] = np.minimum(5 * np.log(ratio + 1e-3), ceiling).max(
                axis=0, initial=LOG_ODDS_RANGE[0]
            )
        return self._maps[window, radius]

    def _nearest(self, frame: int) -> tuple[int, int]:
        window = int(np.abs(self.starts + self.length // 2 - frame).argmin())
        return window, self.starts[window] + self.length // 2

    def log_odds(self, frame: int, centres: np.ndarray, radius: float) -> np.ndarray:
        """What the beat adds to the log odds of a heart at each (x, y) of the recording."""
        if not self.windows:
            return np.zeros(len(centres))
        window, middle = self._nearest(frame)
        evidence, changes = self._log_odds_map(window, radius), self.windows[window][1]
        places = self.small.probe.moved(self.small.reduction.to_working(centres) @ (1, 1j), frame, middle) / 2
        rows, cols = (
            along.clip(0, side - 1).astype(int)
            for along, side in zip((places.imag, places.real), evidence.shape, strict=True)
        )
        # The window is long, so its word counts only while this place is really moving.
        reach, now = max(round(0.3 * radius * self.small.reduction.scale), 1), frame - self.starts[window]
        moment = changes[max(now - self.length // 12, 0) : now + self.length // 12 + 1].mean(axis=0)
        current, usual = (
            cv2.blur(activity, (2 * reach + 1,) * 2, borderType=cv2.BORDER_CONSTANT)[rows, cols]
            for activity in (moment, self._usual_changes[window])
        )
        return LOG_ODDS_RANGE[0] + (evidence[rows, cols] - LOG_ODDS_RANGE[0]) * np.minimum(
            current / (0.7 * usual + 1e-6), 1
        )

    def peak(self, frame: int, radius: float) -> np.ndarray:
        """The (x, y) in the recording that beats most like a heart of this radius: one row, or none."""
        if not self.windows:
            return np.empty((0, 2))
        window, middle = self._nearest(frame)
        evidence = cv2.blur(self._log_odds_map(window, radius), (3, 3))
        row, col = np.unravel_index(evidence.argmax(), evidence.shape)
        centre = self.small.probe.moved(2 * (col + 1j * row) + 0.5 + 0.5j, middle, frame)
        return self.small.reduction.to_recording(np.array([[centre.real, centre.imag]]))[: int(evidence.max() > 0)]


def _blurred(planes: np.ndarray, sigma: float) -> np.ndarray:
    """A Gaussian blur of each plane, as two matrix products."""
    down, across = (
        ndimage.gaussian_filter1d(np.eye(side, dtype=np.float32), sigma, axis=0) for side in planes.shape[1:]
    )
    return down @ planes @ across.T
