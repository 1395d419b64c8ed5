"""The real fetal scans, in the forms that tests and benchmarks check."""

import csv
import json
from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np

import echotrack
from echotrack.fetal.image.clip import Clip
from echotrack.fetal.image.working_frames import Reduction
from echotrack.fetal.phantoms.anatomy import cord
from echotrack.fetal.phantoms.painting import Part, paint
from echotrack.fetal.phantoms.scan import wander
from echotrack.measure.fetal import summarise
from echotrack.progress import silent
from echotrack.recordings import Cine

# Model-labelled, in the Doppler clip's grey pane.
CRUX, RADIUS, APEX_DEG, PANE_WIDTH = (175, 235), 58, 105, 328
# From the red pixels of the colour pane.
DOPPLER_BPM = 150.4
INFLOW_PEAKS = [4, 15, 28, 40, 51, 64, 74, 86, 98, 110, 123, 135, 147, 159, 171, 183, 193, 207]
TOLERANCE = 0.75  # radii from a mark
ZOOM = 1.7


class Labelled(NamedTuple):
    cine: Cine
    centres: np.ndarray
    radius: float
    apex_deg: np.ndarray


def shaking(count, size, radius, seed):
    """An affine matrix for each frame: a hand that drifts by half a radius, turns by 5 degrees and trembles."""
    rng, times_s = np.random.default_rng(seed), np.arange(count) / 30
    matrices = []
    shifts = [radius * (0.35 * wander(rng, times_s, 0.1, 0.8) + 0.06 * wander(rng, times_s, 1, 5)) for _ in range(2)]
    for turn, *shift in zip(4 * wander(rng, times_s, 0.1, 0.8), *shifts, strict=True):
        matrices.append(
            cv2.getRotationMatrix2D((size[0] / 2, size[1] / 2), turn, 1) + np.pad([shift], ((2, 0), (0, 0))).T
        )
    return np.array(matrices)


def doppler_variants(data):
    clip = echotrack.read_cine(data / "fetal" / "doppler_clip" / "clip.mp4")
    pane = np.asarray(clip.frames)[:, :, :PANE_WIDTH].copy()
    count, height = pane.shape[:2]

    def warped(matrices, size=(PANE_WIDTH, height), frames=pane):
        matrices = np.broadcast_to(np.array(matrices, dtype=float), (count, 2, 3))
        images = [cv2.warpAffine(frame, matrix, size) for frame, matrix in zip(frames, matrices, strict=True)]
        apex = matrices[:, :, :2] @ (np.cos(np.radians(APEX_DEG)), -np.sin(np.radians(APEX_DEG)))
        radius = RADIUS * np.linalg.norm(apex[0])
        cine = Cine(frames=np.array(images), times_s=clip.times_s)
        return Labelled(cine, matrices @ (*CRUX, 1), radius, np.degrees(np.arctan2(-apex[:, 1], apex[:, 0])))

    same = [[1, 0, 0], [0, 1, 0]]
    plain = warped(same)
    return {
        "as it is": plain._replace(cine=clip),
        "grey pane": plain,
        "mirrored": warped([[-1, 0, PANE_WIDTH - 1], [0, 1, 0]]),
        "turned": warped([[0, 1, 0], [-1, 0, PANE_WIDTH - 1]], (height, PANE_WIDTH)),
        "halved": warped([[0.5, 0, -0.25], [0, 0.5, -0.25]], (PANE_WIDTH // 2, height // 2)),
        "darkened": warped(same, frames=(110 * (pane / 255) ** 1.3).astype(np.uint8)),
        "shaken": warped(shaking(count, (PANE_WIDTH, height), RADIUS, 0)),
        "at 12 fps": plain._replace(cine=plain.cine.with_fps(12)),
        "at 52 fps": plain._replace(cine=plain.cine.with_fps(52)),
        "no times": plain._replace(cine=replace(plain.cine, times_s=None)),
    }


def angle_between(first_deg, second_deg):
    return np.abs((first_deg - second_deg + 180) % 360 - 180)


def doppler_figures(labelled, track):
    distances = np.hypot(*(np.column_stack([track.x_px, track.y_px]) - labelled.centres).T)
    at_peaks = np.nan_to_num(np.exp(1j * track.phase_rad[INFLOW_PEAKS])).mean()
    return {
        "within 0.5 r": np.mean(distances <= 0.5 * labelled.radius),
        "within 25 degrees": np.mean(angle_between(track.orientation_deg, labelled.apex_deg) <= 25),
        "called 4C": np.mean(track.view == "4C"),
        "bpm": summarise(track)["heart_rate_bpm"],
        "phase at inflow": np.angle(at_peaks) % (2 * np.pi),
        "resultant": abs(at_peaks),
    }


def four_chamber_stills(data, split="validation"):
    folder = data / "fetal" / "four_chamber_stills"
    with (folder / "labels.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["split"] == split]
    for row in rows:
        centre = np.array([[float(row["crux_x"]), float(row["crux_y"])]])
        yield Labelled(
            echotrack.read_cine(folder / row["image"]), centre, float(row["radius_px"]), float(row["apex_deg"])
        )


def still_checks(labelled, track):
    """Whether it is found as 4C within 0.4 r, has its radius within 25%, and has its apex within 25 degrees."""
    distance = np.hypot(*(labelled.centres[0] - (track.x_px[0], track.y_px[0])))
    found = track.view[0] == "4C" and distance <= 0.4 * labelled.radius
    return (
        found,
        abs(track.radius_px[0] / labelled.radius - 1) <= 0.25,
        angle_between(track.orientation_deg[0], labelled.apex_deg) <= 25,
    )


def chest_stills(data):
    return sorted((data / "fetal" / "chest_stills").glob("validation_*"))


def no_heart_stills(data):
    """But for one that is filed as an abdomen, and is plainly a four-chamber view (model-labelled)."""
    paths = sorted((data / "fetal" / "no_heart_stills").glob("validation_*"))
    return [path for path in paths if path.stem != "validation_abdomen_043"]


def clip_from_still(path, seed, *, breathing=False, with_cord=False, count=75):
    """A still under a moving probe with fresh noise, and with periodic motion that is not a heart's."""
    still = cv2.imread(str(path), cv2.IMREAD_GRAYSCALE)
    size = (480, round(480 * still.shape[0] / still.shape[1]))
    still, rng = cv2.resize(still, size, interpolation=cv2.INTER_AREA).astype(np.float32), np.random.default_rng(seed)
    x, y = np.meshgrid(*(np.arange(side, dtype=np.float32) for side in size))
    centre, radius = rng.uniform(0.35, 0.65, 2).astype(np.float32) * np.float32(size), 0.15 * size[1]
    along, across = (x - centre[0]) / radius, (y - centre[1]) / radius
    frames = []
    for frame, matrix in enumerate(shaking(count, size, radius, seed)):
        image = still.copy()
        if with_cord:
            parts = [Part(0, 0, 0.9, 0.9, 0, 0.05), *cord(0, 0, 0.7, 0.25 * np.sin(frame * np.pi / 12.5) ** 2)]
            level = np.ones_like(image)
            paint(parts, along, across, level, np.zeros_like(image))
            image *= cv2.GaussianBlur(level, (0, 0), 1.2)
        if breathing:
            swell = np.float32(0.06 * radius * np.sin(frame * np.pi / 14)) * np.exp(-(along**2 + across**2) / 6)
            image = cv2.remap(image, x - swell * along, y - swell * across, cv2.INTER_LINEAR)
        image *= 1 + 0.08 * rng.standard_normal(image.shape, dtype=np.float32)
        frames.append(cv2.warpAffine(image.clip(0, 255).astype(np.uint8), matrix, size))
    return Cine(frames=np.array(frames), times_s=np.arange(count) / 30)


class Marked(NamedTuple):
    cine: Cine
    hearts: np.ndarray  # (frames, 3) of x, y and radius; NaN where there is none

    def on_heart(self, track):
        """For each frame that has a heart."""
        x, y, radius = self.hearts.T
        return (np.hypot(track.x_px - x, track.y_px - y) <= TOLERANCE * radius)[np.isfinite(x)]

    def sure_and_wrong(self, track):
        """The share of frames that are wrong about the heart's presence with a confidence of 0.6 or more."""
        return np.mean(((track.visible > 0) != np.isfinite(self.hearts[:, 0])) & (track.confidence >= 0.6))


def real_clip(data, name):
    folder = data / "fetal" / "clips"
    label, cine = json.loads((folder / "labels.json").read_text())[name], echotrack.read_cine(folder / name)
    hearts = np.full((len(cine.frames), 3), np.nan)
    if label["heart_frames"]:
        frames, (marked, *columns) = (
            np.arange(label["heart_frames"][0], label["heart_frames"][1] + 1),
            np.transpose(label["marks"]),
        )
        hearts[frames] = np.column_stack([np.interp(frames, marked, column) for column in columns])
    return Marked(cine, hearts)


def doppler_clip(data, count=None):
    clip = echotrack.read_cine(data / "fetal" / "doppler_clip" / "clip.mp4")
    return np.asarray(clip.frames[:count]), clip.times_s[:count]


def colour_pane(frames, times_s):
    """As a grey clip, in which the flow is flat blotches."""
    offset = frames.shape[2] // 2
    hearts = np.tile([CRUX[0] + offset - PANE_WIDTH, CRUX[1], RADIUS], (len(frames), 1))
    return Marked(Cine(frames=frames[:, :, PANE_WIDTH:].copy(), times_s=times_s), hearts.astype(float))


def zoomed_half_way(frames, times_s):
    zooms = np.where(np.arange(len(frames)) < len(frames) // 2, 1.0, ZOOM)
    size = PANE_WIDTH, frames.shape[1]
    images = [
        cv2.warpAffine(frame[:, :PANE_WIDTH], cv2.getRotationMatrix2D(CRUX, 0, zoom), size)
        for frame, zoom in zip(frames, zooms, strict=True)
    ]
    hearts = np.column_stack([np.tile(CRUX, (len(frames), 1)), RADIUS * zooms])
    return Marked(Cine(frames=np.array(images), times_s=times_s), hearts)


def small_and_blurred(frames, times_s, abdomen, seed=0):
    """The heart at a radius of 5% of the scan, blurred until no chamber shows, in a still under a moving probe."""
    still = cv2.imread(str(abdomen), cv2.IMREAD_GRAYSCALE)
    size = (480, round(480 * still.shape[0] / still.shape[1]))
    still, rng = cv2.resize(still, size, interpolation=cv2.INTER_AREA).astype(np.float32), np.random.default_rng(seed)
    centre, radius = np.divide(size, 2), 0.05 * size[1]
    shrinking = cv2.getRotationMatrix2D(CRUX, 0, radius / RADIUS) + np.pad([centre - CRUX], ((2, 0), (0, 0))).T
    distance = np.hypot(np.arange(size[0]) - centre[0], np.arange(size[1])[:, None] - centre[1]) / radius
    cover = np.clip((1.5 - distance) / 0.4, 0, 1).astype(np.float32)
    matrices, images = shaking(len(frames), size, 2 * radius, seed), []
    for frame, matrix in zip(frames, matrices, strict=True):
        heart = cv2.warpAffine(cv2.GaussianBlur(frame[:, :PANE_WIDTH], (0, 0), 0.25 * RADIUS), shrinking, size)
        image = (still + cover * (heart - still)) * (1 + 0.08 * rng.standard_normal(still.shape, dtype=np.float32))
        images.append(cv2.warpAffine(image.clip(0, 255).astype(np.uint8), matrix, size))
    hearts = np.column_stack([matrices @ (*centre, 1), np.full(len(frames), radius)])
    return Marked(Cine(frames=np.array(images), times_s=times_s), hearts)


def amid_limbs(limbs, heart, shown, seed):
    """These frames of a heart, blurred and at 3.5 to 7% of the scan, drifting in a freehand clip's tissue."""
    rng, frames = np.random.default_rng(seed), np.arange(len(shown))
    around = Cine(frames=np.asarray(limbs.frames[63 * seed :][: len(shown)]))
    reduction = Reduction.of(around, around.frames[::20])
    clip = Clip.of(around, reduction.scaled(260 / reduction.extent_px), 1, silent)
    level, third = cv2.GaussianBlur(clip.frames[len(shown) // 2], (0, 0), 12), np.array(clip.reduction.size) // 3
    brightest = third + cv2.minMaxLoc(level[third[1] : 2 * third[1], third[0] : 2 * third[0]])[3]
    carried = clip.probe.moved(complex(*brightest), len(shown) // 2, frames)
    radius, blur, (x, y, size) = rng.uniform(0.035, 0.07) * reduction.extent_px, rng.uniform(0.06, 0.2), heart.hearts[0]
    centres = clip.reduction.to_recording(np.column_stack([carried.real, carried.imag]))
    centres += 0.3 * radius * np.column_stack([wander(rng, frames / 30, 0.1, 0.6) for _ in "xy"])
    (down, right), images, gain = np.indices(around.frames.shape[1:], np.float32), [], None
    for image, frame, centre in zip(around.frames, shown.tolist(), centres, strict=True):
        placing = cv2.getRotationMatrix2D((x, y), 40 * seed, radius / size)
        placing[:, 2] += centre - (x, y)
        blurred = cv2.stackBlur(heart.cine.frames[frame], (2 * round(2.4 * blur * size) + 1,) * 2)
        beating = cv2.warpAffine(blurred, placing, image.shape[::-1]) * rng.normal(1, 0.15, image.shape)
        distance = np.hypot(right - centre[0], down - centre[1]) / radius
        gain = gain or 0.6 * image[distance < 1.5].mean() / beating[distance < 1].mean()
        cover = np.clip((1.3 - distance) / 0.4, 0, 1)
        images.append((image + cover * (gain * beating - image)).clip(0, 255).astype(np.uint8))
    return Marked(Cine(frames=np.array(images)).with_fps(30), np.column_stack([centres, np.full(len(shown), radius)]))
