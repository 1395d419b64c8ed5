"""Turns real stills into short labelled cines, with a beat, probe motion, and views grafted into the chest."""

from collections.abc import Mapping
from pathlib import Path

import cv2
import numpy as np

from echotrack.fetal.image.working_frames import resized
from echotrack.fetal.phantoms.anatomy import OTHER_PLANES, Fetus, cord
from echotrack.fetal.phantoms.beat import Instant, Squeeze, random_rhythm
from echotrack.fetal.phantoms.painting import Part, paint
from echotrack.fetal.phantoms.scan import DrawnFrames, blotches, wander
from echotrack.recordings import Cine
from echotrack.tracks import OTHER_VIEW, FetalTrack

RADIUS_PX = 40  # stills are shrunk to this, which is finer than the method looks
UNCHANGED, JUMBLED = "as it is", "jumbled"


class AnimatedStill:
    """Positions are complex, x + iy with y up. `plane` is UNCHANGED, JUMBLED, "cord" or a plane of the phantom."""

    def __init__(self, image: np.ndarray, centre: complex, angle: float, side: int, plane: str, seed: int) -> None:
        self.image, self.centre, self.angle, self.side, self.plane, self.seed = image, centre, angle, side, plane, seed
        rng = np.random.default_rng([seed, 0])
        fps = rng.uniform(18, 65)
        self.times_s = np.arange(round(0.9 * fps)) / fps
        self.instants = list(map(random_rhythm(rng, 1, "sinus").at, self.times_s))
        self.squeeze, self.beat = Squeeze.random(rng), {"3V": 0.3, "neck": 0.05, "cord": 0.0}.get(plane, 1.0)
        self.shifts = (
            RADIUS_PX
            * rng.uniform(0, 0.15)
            * (wander(rng, self.times_s, 0.1, 2) + 1j * wander(rng, self.times_s, 0.1, 2))
        )
        self.fetus, self.noise = Fetus(seed, (-np.pi / 2 - angle) * side), rng.uniform(0.02, 0.12)
        self.pixels = (np.arange(image.shape[1]) - 1j * np.arange(image.shape[0])[:, None]).astype(np.complex64)
        self.cord_size, self.contrast = rng.uniform(0.35, 1.0), rng.uniform(0.5, 0.8)
        self.fluid = self.cord_size * rng.uniform(0.9, 1.8, 2)
        self._measure_tissue(rng)
        if plane == JUMBLED:
            self.image = self._jumbled(rng)

    def _heart_coordinates(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        local = (points - np.complex64(self.centre)) * np.complex64(np.exp(-1j * self.angle) / RADIUS_PX)
        return np.ascontiguousarray(local.real), local.imag * np.float32(self.side)

    def _measure_tissue(self, rng: np.random.Generator) -> None:
        """A graft takes its grey levels and its speckle from the still, so that texture does not betray the view."""
        along, across = self._heart_coordinates(self.pixels)
        reach = np.hypot((along - 0.22) / 1.08, across / 0.9)
        image = self.image.astype(np.float32)
        around = ((reach > 1.05) & (reach < 1.5) & (along < 0.6)).astype(np.float32)
        self.lung = cv2.GaussianBlur(image * around, (0, 0), 20) / (cv2.GaussianBlur(around, (0, 0), 20) + 1e-6)
        self.blood = float(np.percentile(image[reach < 0.9], 8))
        lung_at = self.centre + RADIUS_PX * np.exp(1j * self.angle) * complex(-1.2, -0.6 * self.side)
        tile = cv2.getRectSubPix(
            (image + 4) / (cv2.GaussianBlur(image, (0, 0), 4) + 4), (36, 36), (lung_at.real, -lung_at.imag)
        )
        self.speckle = np.pad(tile.clip(0.4, 1.8), [(0, length) for length in image.shape], "symmetric")[
            : image.shape[0], : image.shape[1]
        ]
        self.mottle = np.exp(rng.uniform(0.2, 0.5) * blotches(rng, image.shape, 4))
        self.clutter = rng.uniform(0, 0.12) * np.exp(0.7 * blotches(rng, image.shape, 3))
        self.bends = [
            rng.uniform(0.3 if self.plane != "cord" else 0, 1)
            * (0.08 * blotches(rng, image.shape, 10) + 0.03 * blotches(rng, image.shape, 3))
            for _ in range(2)
        ]
        self.wall_power, self.blur = rng.uniform(0.1, 1), rng.uniform(0.9, 2)
        self.magnified = rng.uniform(0.85, 1.3) if self.plane in ("3V", "RVOT") else 1.0
        self.cover = np.clip((1.2 - reach) / 0.2, 0, 1) * (self.plane != "cord")
        if self.plane in ("4C", "LVOT") and rng.random() < 0.6:  # keep the real ventricles
            self.cover *= np.clip((rng.uniform(0.3, 0.6) - along) / 0.25, 0, 1)
        self.limit = np.ones_like(reach) if self.plane in ("3V", "cord") else self.cover

    def _jumbled(self, rng: np.random.Generator) -> np.ndarray:
        """Real heart tissue that is no longer a four-chamber view: one part is turned, another out of the plane."""
        along, across = self._heart_coordinates(self.pixels)
        offset, image = along - 0.22 + 1j * across, self.image.astype(np.float32)
        turned = (
            0.22
            + offset * np.exp(1j * rng.uniform(0.8, 5.5)) * rng.uniform(0.8, 1.2)
            + complex(*rng.normal(0, 0.15, 2))
        )
        for replacement, start in (
            (self._sampled(image, turned.real, turned.imag), -0.3),
            (0.85 * self.lung * self.speckle, 0.2),
        ):
            beyond_cut = (
                (offset * np.exp(1j * rng.uniform(0, 2 * np.pi))).real - start - rng.uniform(0, 0.4) + 2 * self.bends[0]
            )
            image = image + self.cover * np.clip(5 * beyond_cut, 0, 1) * (replacement - image)
        return np.clip(image, 0, 255).astype(np.uint8)

    def _sampled(self, image: np.ndarray, along: np.ndarray, across: np.ndarray) -> np.ndarray:
        source = self.centre + RADIUS_PX * np.exp(1j * self.angle) * (along + 1j * self.side * across)
        return cv2.remap(image, source.real.astype(np.float32), -source.imag.astype(np.float32), cv2.INTER_LINEAR)

    def _parts(self, now: Instant) -> list[Part]:
        if self.plane == "cord":
            return [
                Part(0, 0, *self.fluid, 0, 0.03),
                *cord(0, 0, self.cord_size, 0.25 * now.ventricles),
            ]
        return [Part(0, 0, 0.01, 0.01, 0, 1), *self.fetus.heart(self.plane, now)]

    def _grafted(self, now: Instant) -> np.ndarray:
        image = self.image.astype(np.float32)
        if self.plane in (UNCHANGED, JUMBLED):
            return image
        along, across = (
            (axis + bend) / self.magnified
            for axis, bend in zip(self._heart_coordinates(self.pixels), self.bends, strict=True)
        )
        echo = np.ones_like(image)
        paint(self._parts(now), along, across, echo, np.zeros_like(image))
        cover = np.maximum(self.cover, cv2.GaussianBlur((echo != 1).astype(np.float32), (0, 0), 1.5) * self.limit)
        echo = np.minimum(echo, echo**self.wall_power) * self.mottle + self.clutter
        level = cv2.GaussianBlur(echo, (0, 0), self.blur, sigmaY=0.6 * self.blur) ** self.contrast
        level = (level - 0.1**self.contrast) / (1 - 0.1**self.contrast)
        graft = (self.blood + np.maximum(self.lung - self.blood, 15) * level).clip(0) * self.speckle
        return image + cover * (graft - image)

    def draw(self, frame: int) -> np.ndarray:
        now, rng = self.instants[frame], np.random.default_rng([self.seed, 1, frame])
        along, across = self._heart_coordinates(self.pixels - np.complex64(self.shifts[frame]))
        # A real still was frozen at an unknown phase, so it is taken to be halfway.
        contraction = now.ventricles - 0.5 * (self.plane == UNCHANGED)
        along, across = self.squeeze.to_rest(along, across, self.beat * contraction, self.beat * now.atria)
        image = self._sampled(self._grafted(now), along, across)
        grain = cv2.GaussianBlur(rng.standard_normal(image.shape, dtype=np.float32), (5, 5), 1) * 3.5
        stirred = 1 + 1.5 * self.beat * np.exp(-((along - 0.2) ** 2) - across**2)
        return np.clip(image * (1 + self.noise * stirred * grain), 0, 255).astype(np.uint8)

    def cine(self) -> Cine:
        return Cine(frames=DrawnFrames(self.draw, range(len(self.times_s)), self.image.shape), times_s=self.times_s)


def heart_case(folder: Path, row: Mapping[str, str], plane: str, seed: int) -> tuple[Cine, FetalTrack]:
    """From a four-chamber still and its row of labels.csv."""
    label = {name: float(value) for name, value in row.items() if name not in ("image", "split")}
    scale, angle = RADIUS_PX / label["radius_px"], np.radians(label["apex_deg"])
    # The apex points to the left of the line from the chest's centre to the heart's, which tells the mirroring.
    lean = np.angle(
        np.exp(1j * angle) / complex(label["heart_x"] - label["thorax_x"], label["thorax_y"] - label["heart_y"])
    )
    side = 1 if lean > 0 else -1
    centre = complex((label["crux_x"] + 0.5) * scale - 0.5, 0.5 - (label["crux_y"] + 0.5) * scale)
    still = AnimatedStill(_shrunk(folder / row["image"], scale), centre, angle, side, plane, seed)
    if plane == "neck":
        return still.cine(), FetalTrack.from_columns(range(len(still.times_s)), visible=0, radius_px=RADIUS_PX)
    along, across, turn = still.fetus.view_pose(plane)
    along, across = along * still.magnified, across * still.magnified
    centres = centre + still.shifts + RADIUS_PX * complex(along, side * across) * np.exp(1j * angle)
    return still.cine(), FetalTrack.from_columns(
        range(len(centres)),
        time_s=still.times_s,
        visible=1,
        view="4C" if plane == UNCHANGED else OTHER_VIEW if plane in (*OTHER_PLANES, JUMBLED) else plane,
        x_px=centres.real,
        y_px=-centres.imag,
        radius_px=RADIUS_PX,
        orientation_deg=np.degrees(angle + side * turn),
        mirrored=(side < 0) if abs(lean) > np.radians(9) else None,
        phase_rad=[now.phase_rad for now in still.instants],
    )


def no_heart_case(path: Path, with_cord: bool, seed: int) -> tuple[Cine, FetalTrack]:
    rng = np.random.default_rng([seed, 2])
    image = _shrunk(path, None)
    centre = complex(*(rng.uniform(0.35, 0.65, 2) * image.shape[::-1] * (1, -1)))
    still = AnimatedStill(image, centre, rng.uniform(0, 2 * np.pi), 1, "cord" if with_cord else UNCHANGED, seed)
    still.beat = 0.0
    return still.cine(), FetalTrack.from_columns(range(len(still.times_s)), visible=0)


def _shrunk(path: Path, scale: float | None) -> np.ndarray:
    image = cv2.imread(str(path), cv2.IMREAD_GRAYSCALE)
    scale = scale or 260 / image.shape[0]
    return resized(image, (round(image.shape[1] * scale), round(image.shape[0] * scale)))
