"""Makes the finder's training pictures from real stills: other sizes, planes, surroundings, scanners and gains."""

import csv
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np
from fetal_stills import RADIUS_PX, SHOW_A_HEART, heart_case, training_chests

from echotrack.fetal.phantoms import phantom
from echotrack.recordings import Cine
from echotrack.tracks import FetalTrack

SIZE = 128  # pixels along a picture's side
RADII_PX = (6.0, 80.0)  # from a heart that is barely resolved to one that overfills the picture
LARGE_RADII_PX = (34.0, 70.0)
CLOSE_RADII_PX = (18.0, 34.0)  # as in a close look, which a third of the pictures imitate
STORED_HEIGHT = 330
CHEST_LABELS = Path(__file__).with_name("chest_labels.csv")
UNKNOWN = 128  # in a trunk mask, between 0 outside and 255 inside
PIXELS = (np.arange(SIZE) + 1j * np.arange(SIZE)[:, None]).astype(np.complex64)


@dataclass(frozen=True)
class Scene:
    """Places are x + iy in pixels. Without a heart, `centre` and `radius` are those of a place to look at."""

    image: np.ndarray
    trunk: np.ndarray
    centre: complex
    radius: float
    has_heart: bool


def read_stills(data: Path, split: str) -> tuple[list[Scene], list[Scene]]:
    """The stills with a labelled heart, and those without a heart."""
    fetal = data / "fetal"
    hearts = [
        _heart_still(folder / row["image"], row)
        for folder, labels in (
            (fetal / "four_chamber_stills", fetal / "four_chamber_stills" / "labels.csv"),
            (fetal / "chest_stills", CHEST_LABELS),
        )
        for row in csv.DictReader(labels.read_text().splitlines())
        if row["image"].startswith(split)
    ]
    paths = sorted((fetal / "no_heart_stills").glob(f"{split}_*"))
    if split == "training":
        paths += sorted((fetal / "more_no_heart_stills").iterdir())
    return hearts, [_other_still(path) for path in paths if path.stem not in SHOW_A_HEART]


def _read(path: Path) -> tuple[np.ndarray, float]:
    image = cv2.imread(str(path), cv2.IMREAD_GRAYSCALE)
    scale = STORED_HEIGHT / image.shape[0]
    return cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA), scale


def _heart_still(path: Path, row: dict[str, str]) -> Scene:
    image, scale = _read(path)
    x, y, radius = (scale * float(row[name]) for name in ("crux_x", "crux_y", "radius_px"))
    trunk = np.zeros_like(image)
    if "thorax_x" in row:
        chest_x, chest_y, a, b = (scale * float(row[f"thorax_{name}"]) for name in "xyab")
        for size, value in ((2.5, UNKNOWN), (2.0, 255)):
            cv2.ellipse(trunk, ((chest_x, chest_y), (size * a, size * b), -float(row["thorax_a_deg"])), value, -1)
    else:
        trunk[:] = UNKNOWN
        cv2.circle(trunk, (round(x), round(y)), round(1.2 * radius), 255, -1)
    return Scene(image, trunk, complex(x, y), radius, True)


def _other_still(path: Path) -> Scene:
    image, _ = _read(path)
    rows, cols = image.shape
    trunk = np.zeros_like(image)
    if "abdomen" in path.name:  # not outlined, but a sonographer centres it
        trunk[:] = UNKNOWN
        cv2.circle(trunk, (cols // 2, rows // 2), rows // 7, 255, -1)
    return Scene(image, trunk, complex(cols, rows) / 2, 0.15 * rows, False)


def phantom_stills(planes: tuple[str, ...], count: int, first_seed: int) -> list[Scene]:
    """One frame each of phantoms in these planes in turn."""
    size = 4 * STORED_HEIGHT // 3, STORED_HEIGHT
    drawn = (
        phantom(first_seed + at, size=size, frame_count=2, planes=[planes[at % len(planes)]]) for at in range(count)
    )
    return [_first_frame(cine, truth, 0.17 * STORED_HEIGHT) for cine, truth in drawn]


def grafted_stills(data: Path, planes: tuple[str, ...], count: int, first_seed: int) -> list[Scene]:
    """Real chests, whose hearts are replaced by these planes in turn."""
    chests = training_chests(data)
    chosen = enumerate(chests[index] for index in np.linspace(0, len(chests) - 1, count).astype(int))
    drawn = (heart_case(chest, planes[at % len(planes)], first_seed + at) for at, chest in chosen)
    return [_first_frame(cine, truth, RADIUS_PX) for cine, truth in drawn]


def _first_frame(cine: Cine, truth: FetalTrack, usual_radius: float) -> Scene:
    image = cine.frames[0]
    trunk = np.full_like(image, UNKNOWN)
    if truth.visible[0]:
        return Scene(image, trunk, complex(truth.x_px[0], truth.y_px[0]), float(truth.radius_px[0]), True)
    return Scene(image, trunk, complex(*image.shape[::-1]) / 2, usual_radius, False)


def picture(
    rng: np.random.Generator, still: Scene, others: list[Scene], radii: tuple[float, float] = RADII_PX
) -> Scene:
    """One training picture, SIZE pixels square and from 0 to 1, of a still amid parts of `others`."""
    close = rng.random() < 0.35
    radius = log_uniform(rng, *(CLOSE_RADII_PX if close else radii))
    reach = 0.3 * radius if close else SIZE * (0.36 if radius < 30 else 0.24)
    centre = (SIZE - 1) / 2 * (1 + 1j) + complex(*rng.uniform(-reach, reach, 2))
    scene, covered = placed(rng, still if still.has_heart else _at_a_dark_place(rng, still), centre, radius)
    if rng.random() < (0.75 if radius < 13 else 0.25):
        scene = _set_in(rng, scene, covered, others[rng.integers(len(others))])
    choice = rng.random()
    if scene.has_heart and radius > 10:
        if choice < 0.2:
            scene = jumbled(rng, scene)
        elif choice < 0.33:
            scene = _with_vessels(rng, _without_heart(rng, scene))
        elif choice < 0.41:
            scene = _without_heart(rng, scene)
    elif not scene.has_heart and choice < 0.2:
        scene = _with_cord(rng, scene)
    return _as_another_scanner(rng, scene)


def log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def noise(rng: np.random.Generator, cells: int, cells_across: int | None = None) -> np.ndarray:
    """Smooth, of about unit spread."""
    coarse = rng.standard_normal((cells, cells_across or cells), dtype=np.float32)
    return cv2.resize(coarse, (SIZE, SIZE), interpolation=cv2.INTER_CUBIC)


def sampled(image: np.ndarray, places: np.ndarray, outside: int = 0, how: int = cv2.INTER_LINEAR) -> np.ndarray:
    return cv2.remap(image, places.astype(np.complex64)[..., None].view(np.float32), None, how, borderValue=outside)


def disc(scene: Scene, radii: float, softness: float = 0.3) -> np.ndarray:
    return np.clip((radii - np.abs(PIXELS - scene.centre) / scene.radius) / softness + 0.5, 0, 1)


def blended(scene: Scene, image: np.ndarray, cover: np.ndarray) -> Scene:
    return replace(scene, image=(scene.image + cover * (image - scene.image)).astype(np.float32))


def _at_a_dark_place(rng: np.random.Generator, still: Scene) -> Scene:
    """Dark hollows in bright tissue, such as the stomach, are what is mistaken for a heart."""
    small = cv2.resize(still.image, None, fx=1 / 8, fy=1 / 8, interpolation=cv2.INTER_AREA).astype(np.float32)
    hollow = cv2.GaussianBlur(small, (0, 0), 4) - cv2.GaussianBlur(small, (0, 0), 1.2)
    tries = rng.integers(1, 12)
    rows, cols = (rng.integers(side // 5, side - side // 5, tries) for side in small.shape)
    best = hollow[rows, cols].argmax()
    return replace(still, centre=8 * complex(cols[best], rows[best]), radius=still.radius * log_uniform(rng, 0.55, 1.5))


def placed(rng: np.random.Generator, still: Scene, centre: complex, radius: float) -> tuple[Scene, np.ndarray]:
    """Turned, mirrored, stretched and bent; and the share of each pixel that the still covers."""
    turn = rng.uniform(-np.pi, np.pi) if rng.random() < 0.35 else rng.normal(0, 0.35)
    offsets = (PIXELS - centre) / radius
    cells = int(np.clip(1.2 * SIZE / radius, 3, 16))
    bend = rng.uniform(0, 0.1) * (noise(rng, cells) + 1j * noise(rng, cells))
    stretch = min(abs(rng.normal(0, 0.11)), 0.28) * np.exp(2j * np.pi * rng.random())
    offsets = (offsets + stretch * offsets.conj() + bend) * np.exp(1j * turn)
    places = still.centre + still.radius * (offsets if rng.random() < 0.5 else -offsets.conj())
    image, shrink = still.image, min(1.0, rng.uniform(1, 1.4) * radius / still.radius)
    if shrink < 0.8:
        image = cv2.resize(image, None, fx=shrink, fy=shrink, interpolation=cv2.INTER_AREA)
    else:
        shrink = 1.0
    seen = sampled(image, (places + 0.5 + 0.5j) * shrink - 0.5 - 0.5j).astype(np.float32) / 255
    rows, cols = still.image.shape
    margin = np.minimum(np.minimum(places.real, cols - places.real), np.minimum(places.imag, rows - places.imag))
    trunk = sampled(still.trunk, places, how=cv2.INTER_NEAREST)
    return Scene(seen, trunk, centre, radius, still.has_heart), np.clip(margin / (0.12 * rows), 0, 1)


def _set_in(rng: np.random.Generator, scene: Scene, covered: np.ndarray, other: Scene) -> Scene:
    """Amid another still, with much or little of its own surroundings: outside one plane, no ring of ribs shows."""
    around, _ = placed(rng, other, scene.centre + complex(*rng.normal(0, 10, 2)), log_uniform(rng, 20, 45))
    kept = covered * disc(scene, log_uniform(rng, 1.3, 4.5), 0.6)
    near = disc(scene, 2.0)
    gain = np.clip((np.sum(scene.image * near) + 1) / (np.sum(around.image * near) + 1), 0.5, 2.5)
    trunk = np.where(kept > 0.5, scene.trunk, np.where(kept > 0, UNKNOWN, around.trunk)).astype(np.uint8)
    return replace(blended(scene, around.image * gain, 1 - kept), trunk=trunk)


def _lung(rng: np.random.Generator, scene: Scene) -> np.ndarray:
    """Speckled tissue as bright as that around the heart."""
    ring = (disc(scene, 1.6) - disc(scene, 1.1)).astype(np.float32) + 1e-4
    level = cv2.blur(cv2.blur(scene.image * ring, (41, 41)), (41, 41)) / cv2.blur(cv2.blur(ring, (41, 41)), (41, 41))
    return level * speckle(rng, scene.radius)


def speckle(rng: np.random.Generator, radius: float) -> np.ndarray:
    cells = int(np.clip(rng.uniform(10, 18) * SIZE / radius, 16, SIZE))
    grain = rng.uniform(0.06, 0.2) * noise(rng, cells, 2 * cells // 3)
    return np.exp(grain + 0.1 * noise(rng, cells // 4))


def _without_heart(rng: np.random.Generator, scene: Scene) -> Scene:
    return replace(blended(scene, _lung(rng, scene), disc(scene, 1.4)), has_heart=False)


def jumbled(rng: np.random.Generator, scene: Scene) -> Scene:
    """Real heart tissue as an oblique cut shows it: twisted, with one part turned and another out of the plane."""
    offsets = (PIXELS - scene.centre) / scene.radius
    twist = np.exp(1j * rng.normal(0, 0.9) * np.exp(-(np.abs(offsets) ** 2) * 1.5))
    scene = replace(scene, image=sampled(scene.image, scene.centre + scene.radius * offsets * twist))
    turned = offsets * np.exp(2j * np.pi * rng.random()) * rng.uniform(0.6, 1.2) + complex(*rng.normal(0, 0.15, 2))
    parts = (sampled(scene.image, scene.centre + scene.radius * turned), -0.4), (_lung(rng, scene), 0.2)
    for replacement, start in parts:
        beyond = (offsets * np.exp(2j * np.pi * rng.random())).real - start - rng.uniform(0, 0.7) + 0.1 * noise(rng, 9)
        scene = blended(scene, replacement, disc(scene, 1.15) * np.clip(5 * beyond, 0, 1))
    return scene


def _lumen(echo: np.ndarray, scene: Scene, path: np.ndarray, width: float, wall: float, blood: float) -> None:
    """Paints a vessel or chamber along a path, which is in radii from the scene's centre."""
    points = scene.centre + scene.radius * path
    corners = [(16 * np.column_stack([points.real, points.imag])).round().astype(np.int32)]
    for thickness, level in ((width + 0.13, wall), (width, blood)):
        cv2.polylines(echo, corners, False, level, max(round(thickness * scene.radius), 1), shift=4)


def _painted(rng: np.random.Generator, scene: Scene, echo: np.ndarray) -> np.ndarray:
    cells = int(np.clip(3 * SIZE / scene.radius, 5, 40))
    bent = sampled(echo, PIXELS + 0.05 * scene.radius * (noise(rng, cells) + 1j * noise(rng, cells)), 1)
    uneven = np.where(bent > 1, 1 + (bent - 1) * np.clip(0.7 + 0.6 * noise(rng, cells), 0, 2), bent)
    blur = scene.radius * rng.uniform(0.025, 0.06)
    return cv2.GaussianBlur(uneven.astype(np.float32), (0, 0), blur, sigmaY=0.6 * blur)


def _with_vessels(rng: np.random.Generator, scene: Scene) -> Scene:
    """The outflow planes: three vessels in a row, or vessels and chambers curled around the aortic root."""
    echo, turn = np.ones((SIZE, SIZE), np.float32), np.exp(2j * np.pi * rng.random())
    wall, blood = rng.uniform(1.1, 1.9), rng.uniform(0.08, 0.4)
    side = rng.choice([-1, 1])
    if rng.random() < 0.55:
        duct, arch = rng.uniform(0.3, 1.2), rng.uniform(0.02, 0.9)
        lumens = [
            (np.array([0.45 + 0.3j, 0.3j + 0.45 - duct]), rng.uniform(0.32, 0.48)),
            (np.array([0.2 - 0.25j, 0.2 - 0.25j + arch * (-0.93 + 0.3j)]), rng.uniform(0.27, 0.4)),
            (np.array([-0.05 - 0.68j, -0.07 - 0.68j]), rng.uniform(0.17, 0.28)),
        ]
    else:
        ends = np.cumsum(rng.dirichlet([4, 4, 4])) * rng.uniform(4.5, 6.3)
        lumens = [
            (rng.uniform(0.5, 0.68) * np.exp(1j * np.linspace(start + 0.35, end - 0.35, 6)), rng.uniform(0.3, 0.65))
            for start, end in zip([0, *ends[:-1]], ends, strict=True)
        ]
        lumens.append((np.array([0, rng.uniform(0.01, 0.8)]) + 0j, rng.uniform(0.3, 0.45)))
    for path, width in lumens:
        _lumen(echo, scene, (path.real + 1j * side * path.imag) * turn, width, wall, blood)
    return replace(scene, image=scene.image * _painted(rng, scene, echo), has_heart=True)


def _with_cord(rng: np.random.Generator, scene: Scene) -> Scene:
    """Loops of the umbilical cord in a pool of fluid, cut across or along."""
    echo = np.full((SIZE, SIZE), rng.uniform(0.02, 0.15), np.float32)
    wall, blood = rng.uniform(0.7, 1.5), rng.uniform(0.05, 0.3)
    for loop in range(rng.integers(1, 5)):
        place, size = complex(*rng.normal(0, 0.7, 2)) * (loop > 0), rng.uniform(0.45, 0.9)
        turn, along = (
            np.exp(2j * np.pi * rng.random()),
            np.linspace(-1, 1, 12) * rng.choice([0.02, rng.uniform(0.3, 2)]),
        )
        for phase, width in ((0, 0.7), (2.4, 0.42), (3.9, 0.42)):
            helix = along + 0.45j * np.cos(2.5 * along + phase) + 0.45 * np.sin(phase)
            _lumen(echo, scene, place + size * turn * helix, size * width, wall, blood)
    level = max(float(np.percentile(scene.image, 80)), 0.15)
    extent = np.abs(PIXELS - scene.centre) / scene.radius + 0.3 * noise(rng, 6)
    pool = np.clip(5 * (rng.uniform(1.1, 2.4) - extent), 0, 1)
    scene = blended(scene, level * _painted(rng, scene, echo) * speckle(rng, scene.radius), pool)
    return replace(scene, trunk=np.where(pool > 0.5, 0, scene.trunk).astype(np.uint8))


def _as_another_scanner(rng: np.random.Generator, scene: Scene) -> Scene:
    """Other resolution, haze, shadows, overlays, sector and grey map."""
    image, level = scene.image, float(scene.image.mean()) + 0.02
    if rng.random() < 0.45:
        blur = 0.3 + min(scene.radius * rng.uniform(0, 0.07), 4)
        image = cv2.GaussianBlur(image, (0, 0), blur, sigmaY=blur * rng.uniform(0.4, 1))
    if rng.random() < 0.4:
        image = image + level * rng.uniform(0, 0.9) * np.exp(0.45 * noise(rng, 8, 4)) * (image > 0)
    if rng.random() < 0.5:
        streaks = noise(rng, *rng.permutation([rng.integers(12, 90), rng.integers(12, 90)]))
        image = image * np.exp(rng.uniform(0, 0.2) * streaks)
    if rng.random() < 0.3:
        image = image + rng.uniform(0.3, 1.2) * (image - cv2.GaussianBlur(image, (0, 0), rng.uniform(1, 4)))
    image = image * np.exp(rng.uniform(0, 0.35) * noise(rng, 3) + rng.uniform(0, 0.25) * noise(rng, 2, 12))
    image = _with_overlays(rng, replace(scene, image=image.clip(0).astype(np.float32)))
    inside = _sector(rng, scene)
    levels = image[::3, ::3][inside[::3, ::3] & (image[::3, ::3] > 0)]
    black, white = np.percentile(np.append(levels, level), (rng.uniform(0, 4), rng.uniform(94, 100)))
    white *= log_uniform(rng, 1, 2.2) if rng.random() < 0.3 else 1
    share = np.clip((image - black) / max(white - black, 0.03), 0, 1)
    image = (share + 0.01) ** (power := log_uniform(rng, 0.35, 1.0)) - 0.01**power
    image = np.clip(image / (1.01**power - 0.01**power) + rng.uniform(0, 0.025) * noise(rng, SIZE), 0, 1) * inside
    return replace(scene, image=image.astype(np.float32), trunk=scene.trunk * inside)


def _with_overlays(rng: np.random.Generator, scene: Scene) -> np.ndarray:
    """Colour flow as it looks in grey, its box, and text."""
    image, white = scene.image, float(np.percentile(scene.image[::4, ::4], 99))
    if rng.random() < (0.14 if scene.has_heart else 0.07):
        cells = int(np.clip(2.5 * SIZE / scene.radius, 4, 40))
        darkness = 1 - cv2.blur(image, (5, 5)) / (np.average(image, weights=disc(scene, 1.0) + 1e-6) + 1e-3)
        flow = np.clip(4 * (darkness + 0.4 * noise(rng, cells) - rng.uniform(0, 0.6)), 0, 1) * disc(scene, 0.95, 0.1)
        image = blended(scene, white * rng.uniform(0.3, 0.9) * np.exp(0.3 * noise(rng, cells)), flow).image
        corner = scene.radius * complex(*rng.uniform(1, 1.8, 2))
        first, last = ((round(z.real), round(z.imag)) for z in (scene.centre - corner, scene.centre + corner))
        cv2.rectangle(image, first, last, white * rng.uniform(0.4, 0.9))
    if rng.random() < 0.12:
        text = np.zeros((2 * SIZE, 2 * SIZE), np.float32)
        for _ in range(rng.integers(2, 12)):  # strokes, as fonts differ between versions of OpenCV
            strokes = rng.integers(0, 12, (6, 2)) + rng.integers(0, 2 * SIZE, 2)
            cv2.polylines(text, [strokes.astype(np.int32)], False, white, 2)
        image = np.maximum(image, cv2.resize(text, (SIZE, SIZE), interpolation=cv2.INTER_AREA))
    return image


def _sector(rng: np.random.Generator, scene: Scene) -> np.ndarray:
    """A fan or box that may cut the heart, but holds its centre."""
    apex = complex(SIZE * rng.uniform(0.35, 0.65), -SIZE * log_uniform(rng, 0.05, 2))
    rays = (PIXELS - apex) * -1j
    half_angle = np.arctan(SIZE * rng.uniform(0.25, 0.6) / (SIZE / 2 - apex.imag))
    depth = (np.abs(rays) + apex.imag) / SIZE
    inside = (np.abs(np.angle(rays)) < half_angle) & (depth > rng.uniform(-0.1, 0.2)) & (depth < rng.uniform(0.8, 1.2))
    holds_centre = inside[disc(scene, 0.35) > 0.5].all()
    return inside if holds_centre and rng.random() < 0.7 else np.ones_like(inside)
