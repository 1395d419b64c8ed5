"""A freehand scan of a simulated fetus: the probe's path, the fan, the image and the labels."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import cv2
import numpy as np
from scipy import fft, ndimage

from echotrack import speckle
from echotrack.fetal.phantoms.anatomy import BEATING, SWEEP, VIEW_OF_PLANE, Fetus, cord
from echotrack.fetal.phantoms.beat import Squeeze, random_rhythm
from echotrack.fetal.phantoms.painting import Part, paint
from echotrack.recordings import Cine
from echotrack.tracks import HIDDEN, OBSCURED, OTHER_VIEW, VISIBLE, FetalTrack

TEST_SEEDS = tuple(range(900_000, 900_024))
BEAM_SHAPE = (300, 176)  # depths, lines
TEXTURE_SIZE = 512
IRREGULARITY_TEXELS = 14  # in a radius


def phantom(
    seed: int,
    *,
    size: tuple[int, int] = (640, 480),
    frame_count: int | None = None,
    radius: float | None = None,
    rhythm: str = "sinus",
    rate_bpm: float | None = None,
    planes: Sequence[str] | None = None,
) -> tuple[Cine, FetalTrack]:
    """A cine of `size` (width, height), whose frames are drawn when read, and its true track.

    What is not given is drawn from `seed`. `radius` is in pixels.
    `rhythm` is one of `beat.RHYTHMS`; `planes` are the stops of the sweep.
    """
    scan = SimulatedScan(seed, size, frame_count, radius, rhythm, rate_bpm, planes)
    frames = DrawnFrames(scan.draw, range(len(scan.times_s)), size[::-1])
    spacing = scan.radius_mm / scan.radius
    cine = Cine(
        frames=frames,
        times_s=scan.times_s,
        mm_per_pixel=(spacing, spacing),
        time_source="phantom",
        spacing_source="phantom",
    )
    return cine, scan.truth()


@dataclass(frozen=True)
class DrawnFrames:
    """Frames that are drawn on demand."""

    draw: Callable[[int], np.ndarray]
    numbers: range
    frame_shape: tuple[int, ...]

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self.numbers), *self.frame_shape

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return replace(self, numbers=self.numbers[index])
        return self.draw(self.numbers[index])

    def __iter__(self) -> Iterator[np.ndarray]:
        return map(self.draw, self.numbers)

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        return np.array(list(self), dtype=dtype)


def wander(rng: np.random.Generator, times_s: np.ndarray, slowest_hz: float, fastest_hz: float) -> np.ndarray:
    """A smooth random signal of about unit spread."""
    frequencies, phases = rng.uniform(slowest_hz, fastest_hz, 4), rng.uniform(0, 2 * np.pi, 4)
    return np.sin(2 * np.pi * np.outer(times_s, frequencies) + phases).sum(axis=1) / np.sqrt(2)


def blotches(rng: np.random.Generator, shape: tuple[int, int], grain: float) -> np.ndarray:
    """Smooth noise of unit spread that tiles."""
    spectrum = ndimage.fourier_gaussian(fft.rfft2(rng.standard_normal(shape, dtype=np.float32)), grain, shape[1])
    noise = fft.irfft2(spectrum, shape).astype(np.float32)
    return noise / noise.std()


class SimulatedScan:
    """Screen positions are complex numbers, x + iy with y up, so that angles are anticlockwise."""

    def __init__(
        self,
        seed: int,
        size: tuple[int, int],
        frame_count: int | None,
        radius: float | None,
        rhythm: str,
        rate_bpm: float | None,
        planes: Sequence[str] | None,
    ) -> None:
        rng = np.random.default_rng([seed, 1])
        self.seed = seed
        fps, duration_s, relative_radius = rng.uniform(25, 60), rng.uniform(3, 5), rng.uniform(0.13, 0.22)
        self.times_s = np.arange(frame_count or int(fps * duration_s)) / fps
        self.radius, self.radius_mm = radius or round(relative_radius * size[1]), rng.uniform(10, 18)
        self.mirrored = int(rng.integers(2))
        self._build_fan(rng, size)
        self._move_probe(rng, size)
        self.fetus = Fetus(seed, (-np.pi / 2 - self.angles.mean()) * (1 - 2 * self.mirrored))
        self.squeeze = Squeeze.random(rng)
        self.scanner = speckle.Scanner(
            pulse_sigma=rng.uniform(0.6, 1.1),
            beam_sigma=rng.uniform(0.7, 1.4),
            gain_db=rng.uniform(-24, -18),
            dynamic_range_db=rng.uniform(46, 56),
            noise_db=rng.uniform(-30, -17),
            smoothing_sigma=rng.uniform(0.5, 1.1),
            gamma=rng.uniform(1.9, 2.6),
        )
        self.attenuation_db, self.haze = rng.uniform(-2, 9), rng.uniform(0.02, 0.18)
        self._build_tissue(rng)
        self._plan_sweep(np.random.default_rng([seed, 2]), planes)
        beat_rng = np.random.default_rng([seed, 3])
        self.instants = list(map(random_rhythm(beat_rng, self.times_s[-1], rhythm, rate_bpm).at, self.times_s))

    def _build_fan(self, rng: np.random.Generator, size: tuple[int, int]) -> None:
        width, height = size
        apex = width / 2 + 1j * height * rng.uniform(0.15, 0.9)
        near, far = apex.imag + 0.06 * height, apex.imag + height * rng.uniform(0.96, 1.1)
        half_angle = np.arctan(width * rng.uniform(0.38, 0.55) / (apex.imag + 0.6 * height))
        depths, bearings = np.linspace(near, far, BEAM_SHAPE[0]), np.linspace(-half_angle, half_angle, BEAM_SHAPE[1])
        self.samples = (apex - 1j * depths[:, None] * np.exp(1j * bearings)).astype(np.complex64)
        self.depth_step = (depths[1] - depths[0]) / self.radius
        rays = (np.arange(width) - 1j * np.arange(height)[:, None] - apex) * 1j
        self.to_screen = (
            ((np.angle(rays) + half_angle) / (bearings[1] - bearings[0])).astype(np.float32),
            ((np.abs(rays) - near) / (depths[1] - depths[0])).astype(np.float32),
        )
        self.legend = np.zeros((height, width), np.uint8)
        for line, text in enumerate(("Phantom", "Cardiac", "Gn -2")):
            corner = (int(0.89 * width), int((0.035 + 0.035 * line) * height))
            cv2.putText(self.legend, text, corner, cv2.FONT_HERSHEY_SIMPLEX, height / 1300, 210)
        grey_bar = self.legend[height // 20 : height // 4, 2 : width // 70]
        grey_bar[:] = np.linspace(255, 0, len(grey_bar))[:, None]

    def _move_probe(self, rng: np.random.Generator, size: tuple[int, int]) -> None:
        def path(slowest_hz: float, fastest_hz: float) -> np.ndarray:
            return wander(rng, self.times_s, slowest_hz, fastest_hz)

        rest = size[0] * rng.uniform(0.38, 0.62) - 1j * size[1] * rng.uniform(0.42, 0.62)
        drift = rng.uniform(0.05, 0.3) * (path(0.05, 0.5) + 0.6j * path(0.05, 0.5))
        tremor = rng.uniform(0.005, 0.03) * (path(1, 5) + 0.6j * path(1, 5))
        self.centres = rest + self.radius * (drift + tremor)
        self.angles = rng.uniform(0, 2 * np.pi) + rng.uniform(0.02, 0.12) * path(0.05, 0.4)
        self.elevation = rng.uniform(0.3, 1.2) * path(0.1, 0.8)
        # A limb or the mother's bowel shades some lines, and comes and goes.
        self.shadow_line = BEAM_SHAPE[1] * (rng.uniform(0.25, 0.75) + 0.12 * path(0.1, 0.6))
        self.shadow_db = np.maximum(rng.uniform(0, 8) + rng.uniform(2, 7) * path(0.3, 1.5), 0)
        self.shadow_width = BEAM_SHAPE[1] * rng.uniform(0.03, 0.09)
        self.gains_db = 1.2 * path(0.1, 1)

    def _build_tissue(self, rng: np.random.Generator) -> None:
        shape = (TEXTURE_SIZE, TEXTURE_SIZE)
        self.scatterers = speckle.scatterers(rng, (*shape, 2)).view(np.float32)
        coarse = (TEXTURE_SIZE // 4,) * 2
        mottle = np.exp(0.25 * blotches(rng, coarse, 0.7) + 0.22 * blotches(rng, coarse, 3))
        bends = [0.025 * blotches(rng, coarse, 2.5) + 0.04 * blotches(rng, coarse, 9) for _ in range(2)]
        self.irregularity = np.dstack([*bends, mottle, blotches(rng, coarse, 3)])
        down = np.exp(1j * self.fetus.beam_angle)
        length, width = rng.uniform((1.9, 2.3), (3.1, 4.5))
        wall = rng.uniform(0.6, 1.2)
        self.mother = [
            Part(-0.3, 0, length + wall, width + wall, self.fetus.beam_angle, 2.2, hollow=0.95),
            Part(-0.3, 0, length + 0.3, width + 0.3, self.fetus.beam_angle, 1.6, hollow=0.9),
            Part(-0.3, 0, length, width, self.fetus.beam_angle, 0.03, -1.5),
        ]
        for depth in rng.uniform(0.4, 2.5, 5):  # the layers of the mother's abdominal wall
            layer = -(length + depth) * down - 0.3
            self.mother.append(
                Part(layer.real, layer.imag, rng.uniform(0.04, 0.2), 5, np.angle(down), rng.lognormal(0.2, 0.9))
            )
        for _ in range(rng.integers(1, 4)):
            place = rng.uniform(2.8, 3.8) * down * np.exp(1j * rng.uniform(0, 2 * np.pi))
            half_length, half_width, angle = rng.uniform((0.5, 0.4, 0), (1.4, 0.7, 3))
            limb = Part(place.real, place.imag, half_length, half_width, angle, rng.uniform(0.7, 1.6))
            self.mother += [limb, limb._replace(half_length=0.25, half_width=0.1, echo=5, loss_db=25)]
        place = 3.1 * np.exp(1j * rng.uniform(0, 2 * np.pi))
        self.mother += cord(place.real, place.imag, rng.uniform(0.35, 0.55))

    def _plan_sweep(self, rng: np.random.Generator, planes: Sequence[str] | None) -> None:
        if planes is None:
            stops = [int(rng.choice(5, p=(0.15, 0.4, 0.2, 0.2, 0.05)))]
            for _ in range(rng.integers(2, 4)):
                upwards = rng.random() < (1, 0.75, 0.55, 0.2, 0)[stops[-1]]
                stops.append(stops[-1] + (1 if upwards else -1))
            planes = [SWEEP[stop] for stop in stops]
        self.planes = list(planes)
        dwells = rng.uniform(0.6, 1.4, len(planes))
        changes_s = np.cumsum(dwells)[:-1] / dwells.sum() * self.times_s[-1]
        # Whole numbers are the stops; between them the beam's thickness takes in both planes.
        passed = (self.times_s[:, None] - changes_s) / rng.uniform(0.12, 0.3, len(changes_s)) + 0.5
        self.sweep = np.clip(passed, 0, 1).sum(axis=1)
        self.chests = {plane: self.fetus.chest(plane) for plane in planes}

    def _planes_at(self, frame: int) -> tuple[list[tuple[str, float]], float]:
        """The planes within the beam's thickness with their shares, and how strongly the tissue there beats."""
        stop, blend = divmod(self.sweep[frame], 1)
        shares = [(self.planes[int(stop) + step], share) for step, share in enumerate((1 - blend, blend)) if share > 0]
        return shares, sum(share * BEATING.get(plane, 1) for plane, share in shares)

    def _unsqueezed(self, frame: int, screen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        now, beating = self.instants[frame], self._planes_at(frame)[1]
        local = (screen - np.complex64(self.centres[frame])) * np.complex64(np.exp(-1j * self.angles[frame]))
        along, across = local.real / self.radius, local.imag * (1 - 2 * self.mirrored) / self.radius
        return self.squeeze.to_rest(along, across, beating * now.ventricles, beating * now.atria)

    def at_rest(self, frame: int, screen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Where in the anatomy, along and across in radii, these screen positions lie: a 2D complex64 array."""
        along, across = self._unsqueezed(frame, screen)
        bends = _sample(self.irregularity, along * IRREGULARITY_TEXELS, across * IRREGULARITY_TEXELS)
        return along + bends[..., 0], across + bends[..., 1]

    def draw(self, frame: int) -> np.ndarray:
        rng = np.random.default_rng([self.seed, 4, frame])
        now, (shares, beating) = self.instants[frame], self._planes_at(frame)
        along, across = self._unsqueezed(frame, self.samples)

        texels = 0.8 / float(self.depth_step)
        fields = _sample(self.scatterers, along * texels, across * texels).view(np.complex64)
        through_plane = float(self.elevation[frame] + 2 * self.sweep[frame] + 0.5 * now.ventricles * beating)
        near_share, far_share = np.float32(np.cos(through_plane)), np.float32(np.sin(through_plane))
        amplitude = fields[..., 0] * near_share + fields[..., 1] * far_share
        irregularity = _sample(self.irregularity, along * IRREGULARITY_TEXELS, across * IRREGULARITY_TEXELS)
        bend_along, bend_across, mottle, clutter = cv2.split(irregularity)
        along, across = along + bend_along, across + bend_across

        echo, loss_db = np.zeros(BEAM_SHAPE, np.float32), np.zeros(BEAM_SHAPE, np.float32)
        for plane, share in shares:
            plane_echo, plane_loss = np.ones(BEAM_SHAPE, np.float32), np.zeros(BEAM_SHAPE, np.float32)
            parts = self.mother + self.chests[plane] + self.fetus.heart(plane, now)
            paint(parts, along, across, plane_echo, plane_loss)
            echo += np.float32(share) * plane_echo
            loss_db += np.float32(share) * plane_loss
        # Interfaces that face the beam add a mirror-like echo; side lobes fill dark chambers with haze.
        specular = 0.35 * np.abs(cv2.Sobel(echo, cv2.CV_32F, 0, 1, ksize=1))
        echo = echo * mottle + specular + self.haze * cv2.blur(echo, (31, 5)) * np.exp(0.5 * clutter)
        loss_db = cv2.blur(loss_db, (7, 1)) * np.float32(self.depth_step) + self.attenuation_db / BEAM_SHAPE[0]
        shaded = np.exp(-(((np.arange(BEAM_SHAPE[1]) - self.shadow_line[frame]) / self.shadow_width) ** 2))
        loss_db[10:30] += self.shadow_db[frame] * shaded / 20
        amplitude = speckle.decorrelate(amplitude * np.float32(1.4), np.where(echo < 0.25, 0.5, 0.96), rng)
        gain_db = self.scanner.gain_db + float(self.gains_db[frame]) + self.attenuation_db / 2
        scanner = replace(self.scanner, gain_db=gain_db)
        beams = speckle.form_image(amplitude, echo, loss_db, scanner, rng).astype(np.uint8)
        return np.maximum(cv2.remap(beams, *self.to_screen, cv2.INTER_LINEAR), self.legend)

    def truth(self) -> FetalTrack:
        stops = np.rint(self.sweep).astype(int)
        planes = np.array([VIEW_OF_PLANE.get(plane, plane) for plane in self.planes], dtype=object)[stops]
        along, across, turn = np.array([self.fetus.view_pose(plane) for plane in self.planes])[stops].T
        side = 1 - 2 * self.mirrored
        centres = self.centres + self.radius * (along + 1j * side * across) * np.exp(1j * self.angles)
        present, standard = ~np.isin(planes, ("abdomen", "neck")), np.isin(planes, SWEEP)

        def where(known: np.ndarray, values: Any) -> np.ndarray:
            return np.where(known, values, np.nan)

        between_planes = np.abs(self.sweep - stops) > 0.35
        return FetalTrack.from_columns(
            np.arange(len(stops)),
            time_s=self.times_s,
            visible=np.where(present, np.where(between_planes, OBSCURED, VISIBLE), HIDDEN),
            view=np.where(present, np.where(standard, planes, OTHER_VIEW), ""),
            x_px=where(present, centres.real),
            y_px=where(present, -centres.imag),
            radius_px=where(present, self.radius),
            orientation_deg=where(present, np.degrees(self.angles + side * turn) % 360),
            mirrored=where(present & standard, self.mirrored),
            phase_rad=where(present, [now.phase_rad for now in self.instants]),
            heart_rate_bpm=where(present, [now.rate_bpm for now in self.instants]),
        )


def _sample(texture: np.ndarray, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    return cv2.remap(texture, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_WRAP)
