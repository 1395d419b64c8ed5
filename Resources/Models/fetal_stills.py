"""Turns real stills into short labelled cines, with a beat, probe motion, and views grafted into the chest."""

import csv
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from echotrack.fetal.image.working_frames import resized
from echotrack.fetal.phantoms.anatomy import BEATING, OTHER_PLANES, VIEW_OF_PLANE, Fetus, cord
from echotrack.fetal.phantoms.beat import Instant, Squeeze, random_rhythm
from echotrack.fetal.phantoms.painting import Part, paint
from echotrack.fetal.phantoms.scan import DrawnFrames, blotches, wander
from echotrack.recordings import Cine
from echotrack.tracks import OTHER_VIEW, FetalTrack

RADIUS_PX = 40  # stills are shrunk to this, which is finer than the method looks
GRAFT_REACH, CHEST_REACH = 2.0, 3.6  # radii from the crux: of what is grafted, and of what is kept of the still
UNCHANGED, JUMBLED = "as it is", "jumbled"
CHEST_POSES = Path(__file__).with_name("chest_poses.csv")
# Filed as abdomens, but they are chests (model-labelled).
SHOW_A_HEART = [f"training_abdomen_{number:03}" for number in (35, 39, 97, 120)]
SURE_LEAN = np.radians(9)  # of the apex in the chest: a smaller one does not tell the mirroring


class AnimatedStill:
    """Positions are complex, x + iy with y up. `plane` is UNCHANGED, JUMBLED, "cord" or a plane of the phantom."""

    def __init__(self, image: np.ndarray, centre: complex, angle: float, side: int, plane: str, seed: int) -> None:
        self.image, self.centre, self.angle, self.side, self.plane, self.seed = image, centre, angle, side, plane, seed
        rng = np.random.default_rng([seed, 0])
        fps = rng.uniform(18, 65)
        self.times_s = np.arange(round(0.9 * fps)) / fps
        self.instants = list(map(random_rhythm(rng, 1, "sinus").at, self.times_s))
        self.squeeze, self.beat = Squeeze.random(rng), {**BEATING, "cord": 0.0}.get(plane, 1.0)
        self.shifts = (
            RADIUS_PX
            * rng.uniform(0, 0.15)
            * (wander(rng, self.times_s, 0.1, 2) + 1j * wander(rng, self.times_s, 0.1, 2))
        )
        self.fetus, self.noise = Fetus(seed, (-np.pi / 2 - angle) * side), rng.uniform(0.02, 0.12)
        self.pixels = (np.arange(image.shape[1]) - 1j * np.arange(image.shape[0])[:, None]).astype(np.complex64)
        self.cord_size, self.contrast = rng.uniform(0.35, 1.0), rng.uniform(0.5, 0.8)
        self.fluid = self.cord_size * rng.uniform(0.9, 1.8, 2)
        self.view = VIEW_OF_PLANE.get(plane, plane)
        self.magnified = rng.uniform(0.85, 1.2) if self.view in ("3V", "RVOT") else 1.0
        if plane != UNCHANGED:
            self._measure_tissue(rng)
        if plane == JUMBLED:
            self.image = self._jumbled(rng)

    def _heart_coordinates(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        local = (points - np.complex64(self.centre)) * np.complex64(np.exp(-1j * self.angle) / RADIUS_PX)
        return np.ascontiguousarray(local.real), local.imag * np.float32(self.side)

    def _measure_tissue(self, rng: np.random.Generator) -> None:
        """A graft takes its grey levels and its speckle from the still, so that texture does not betray the view."""
        self.window = _around(self.centre, GRAFT_REACH)
        self.along, self.across = along, across = self._heart_coordinates(self.pixels[self.window])
        reach = np.hypot((along - 0.22) / 1.08, across / 0.9)
        image = self.image[self.window].astype(np.float32)
        around = ((reach > 1.05) & (reach < 1.5) & (along < 0.6)).astype(np.float32)
        self.lung = _spread(image * around) / (_spread(around) + 1e-6)
        self.blood = float(np.percentile(image[reach < 0.9], 8))
        self.speckle = np.pad(self._lung_speckle(), [(0, length) for length in image.shape], "symmetric")
        self.speckle = self.speckle[: image.shape[0], : image.shape[1]]
        self.mottle = np.exp(rng.uniform(0.2, 0.6) * _blotches(rng, image.shape, 4))
        self.clutter = rng.uniform(0, 0.12) * np.exp(0.7 * _blotches(rng, image.shape, 3))
        self.bends = [
            rng.uniform(0.3 if self.plane != "cord" else 0, 1)
            * (0.08 * _blotches(rng, image.shape, 10) + 0.025 * _blotches(rng, image.shape, 3))
            for _ in range(2)
        ]
        self.wall_power, self.blur = rng.uniform(0.3, 1.2), rng.uniform(0.9, 2)
        # What surrounds the vessels is often darker than lung.
        self.ground = 1 - rng.uniform(0, 0.6) * np.exp(-((reach / 0.9) ** 4))
        self.cover = np.clip((1.2 - reach) / 0.2, 0, 1) * (self.plane != "cord")
        if self.view in ("4C", "LVOT") and rng.random() < 0.6:  # keep the real ventricles
            self.cover *= np.clip((rng.uniform(0.4, 0.7) - along) / 0.25, 0, 1)
        self.limit = np.ones_like(reach) if self.view in ("3V", "arch", "cord") else self.cover

    def _lung_speckle(self) -> np.ndarray:
        """The evenest of a few tiles behind the heart, over its own mean: others hold a rib or the sector's edge."""
        tiles = []
        for place in 1.4 * np.exp(1j * np.linspace(1.5, 4.8, 6)):
            at = self.centre + RADIUS_PX * np.exp(1j * self.angle) * place
            tile = cv2.getRectSubPix(self.image, (36, 36), (at.real, -at.imag)).astype(np.float32) + 4
            level = cv2.GaussianBlur(tile, (0, 0), 4)
            tiles.append(((level.std() + 2) / level.min(), (tile / level).clip(0.4, 1.8)))
        return min(tiles, key=lambda tile: tile[0])[1]

    def _jumbled(self, rng: np.random.Generator) -> np.ndarray:
        """Real heart tissue that is no longer a four-chamber view: one part is turned, another out of the plane."""
        whole, offset = self.image.astype(np.float32), self.along - 0.22 + 1j * self.across
        turn = np.exp(1j * rng.uniform(0.8, 5.5)) * rng.uniform(0.8, 1.2)
        turned = 0.22 + offset * turn + complex(*rng.normal(0, 0.15, 2))
        replacements = self._sampled(whole, turned.real, turned.imag), 0.85 * self.lung * self.speckle
        image = whole[self.window]
        for replacement, start in zip(replacements, (-0.3, 0.2), strict=True):
            height = (offset * np.exp(1j * rng.uniform(0, 2 * np.pi))).real + 2 * self.bends[0]
            image += self.cover * np.clip(5 * (height - start - rng.uniform(0, 0.4)), 0, 1) * (replacement - image)
        return np.clip(whole, 0, 255).astype(np.uint8)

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
        whole = self.image.astype(np.float32)
        if self.plane in (UNCHANGED, JUMBLED):
            return whole
        along, across = (self.along + self.bends[0]) / self.magnified, (self.across + self.bends[1]) / self.magnified
        image, echo = whole[self.window], np.ones_like(along)
        paint(self._parts(now), along, across, echo, np.zeros_like(echo))
        cover = np.maximum(self.cover, cv2.GaussianBlur((echo != 1).astype(np.float32), (0, 0), 1.5) * self.limit)
        echo = np.where(echo > 1, echo**self.wall_power, np.minimum(echo, self.ground)) * self.mottle + self.clutter
        level = cv2.GaussianBlur(echo, (0, 0), self.blur, sigmaY=0.6 * self.blur) ** self.contrast
        level = (level - 0.1**self.contrast) / (1 - 0.1**self.contrast)
        graft = (self.blood + np.maximum(self.lung - self.blood, 15) * level).clip(0) * self.speckle
        image += cover * (graft - image)
        return whole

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


def _around(centre: complex, radii: float) -> tuple[slice, slice]:
    """The rows and columns within this many radii."""
    reach, row, col = round(radii * RADIUS_PX), round(-centre.imag), round(centre.real)
    return slice(max(row - reach, 0), row + reach), slice(max(col - reach, 0), col + reach)


def _blotches(rng: np.random.Generator, shape: tuple[int, ...], grain: float) -> np.ndarray:
    """Drawn at half the size, which is quicker."""
    return cv2.resize(blotches(rng, (round(GRAFT_REACH * RADIUS_PX),) * 2, grain / 2), shape[::-1])


def _spread(image: np.ndarray) -> np.ndarray:
    """Blurred over half a radius, at a quarter of the size."""
    small = cv2.resize(image, None, fx=0.25, fy=0.25, interpolation=cv2.INTER_AREA)
    return cv2.resize(cv2.GaussianBlur(small, (0, 0), RADIUS_PX / 8), image.shape[::-1])


class Chest(NamedTuple):
    """A real four-chamber still and its heart's pose, in pixels and radians. `mirrored` is None if unknown."""

    path: Path
    crux: tuple[float, float]
    radius: float
    apex: float
    mirrored: bool | None


def training_chests(data: Path) -> list[Chest]:
    """FOCUS's, with its authors' labels, then those of FETAL_PLANES_DB, which are model-labelled."""
    chests = []
    focus = data / "fetal" / "four_chamber_stills"
    for folder, table in ((focus, focus / "labels.csv"), (data / "fetal" / "chest_stills", CHEST_POSES)):
        with table.open() as file:
            rows = [row for row in csv.DictReader(file) if row["image"].startswith("training_")]
        for row in rows:
            crux, apex = (float(row["crux_x"]), float(row["crux_y"])), np.radians(float(row["apex_deg"]))
            chests.append(Chest(folder / row["image"], crux, float(row["radius_px"]), apex, _mirrored(row, apex)))
    return chests


def _mirrored(row: Mapping[str, str], apex: float) -> bool | None:
    if "mirrored" in row:
        return {"0": False, "1": True}.get(row["mirrored"])
    # The apex points to the left of the line from the chest's centre to the heart's.
    forwards = complex(float(row["heart_x"]) - float(row["thorax_x"]), float(row["thorax_y"]) - float(row["heart_y"]))
    lean = np.angle(np.exp(1j * apex) / forwards)
    return bool(lean < 0) if abs(lean) > SURE_LEAN else None


def heart_case(chest: Chest, plane: str, seed: int) -> tuple[Cine, FetalTrack]:
    """`plane` in a real chest, as a short cine."""
    scale, side = RADIUS_PX / chest.radius, -1 if chest.mirrored else 1
    centre = complex((chest.crux[0] + 0.5) * scale - 0.5, 0.5 - (chest.crux[1] + 0.5) * scale)
    rows, cols = _around(centre, CHEST_REACH)
    centre -= complex(cols.start, -rows.start)
    still = AnimatedStill(_shrunk(chest.path, scale)[rows, cols], centre, chest.apex, side, plane, seed)
    if plane == "neck":
        return still.cine(), FetalTrack.from_columns(range(len(still.times_s)), visible=0, radius_px=RADIUS_PX)
    along, across, turn = still.fetus.view_pose(plane)
    along, across = along * still.magnified, across * still.magnified
    centres = centre + still.shifts + RADIUS_PX * complex(along, side * across) * np.exp(1j * chest.apex)
    views = {UNCHANGED: "4C", **dict.fromkeys((*OTHER_PLANES, JUMBLED), OTHER_VIEW), **VIEW_OF_PLANE}
    return still.cine(), FetalTrack.from_columns(
        range(len(centres)),
        time_s=still.times_s,
        visible=1,
        view=views.get(plane, plane),
        x_px=centres.real,
        y_px=-centres.imag,
        radius_px=RADIUS_PX,
        orientation_deg=np.degrees(chest.apex + side * turn),
        mirrored=chest.mirrored,
        phase_rad=[now.phase_rad for now in still.instants],
    )


def no_heart_case(path: Path, with_cord: bool, seed: int) -> tuple[Cine, FetalTrack]:
    rng = np.random.default_rng([seed, 2])
    image = _shrunk(path, None)
    centre = complex(*(rng.uniform(0.35, 0.65, 2) * image.shape[::-1] * (1, -1)))
    plane = "cord" if with_cord else UNCHANGED
    still = AnimatedStill(image, centre, rng.uniform(0, 2 * np.pi), 1, plane, seed)
    still.beat = 0.0
    return still.cine(), FetalTrack.from_columns(range(len(still.times_s)), visible=0)


@cache
def _shrunk(path: Path, scale: float | None) -> np.ndarray:
    image = cv2.imread(str(path), cv2.IMREAD_GRAYSCALE)
    scale = scale or 260 / image.shape[0]
    return resized(image, (round(image.shape[1] * scale), round(image.shape[0] * scale)))
