"""Synthetic 4D TEE of a beating aortic root, with the true hinges."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from echotrack import speckle
from echotrack.recordings import Volumes
from echotrack.tee.image.kernels import inlined, kernel
from echotrack.tee.image.sampling import interpolate
from echotrack.tee.phantoms import anatomy
from echotrack.tee.phantoms.anatomy import Heart, smooth_noise, tissue_at
from echotrack.tracks import HINGES, LandmarkTrack

# Frozen: as many as the paper's test scans. Nothing is trained or tuned on these seeds.
TEST_SEEDS = tuple(range(9000, 9026))

WALL_HEIGHTS, WALL_RAYS = np.arange(-16.0, 45), 32  # in tissue coordinates

_SCATTERER_CELLS, _SCATTERER_MM = 64, 0.7
_NEAR_MM = 3.0
# Over one beat from end-diastole: a sharp rise, then the return in early filling, diastasis and atrial contraction.
_DESCENT = ([0, 0.05, 0.36, 0.43, 0.6, 0.82, 1], [0, 0.04, 1, 0.94, 0.36, 0.25, 0])
_AORTIC_OPENING = ([0, 0.04, 0.1, 0.3, 0.38, 1], [0, 0, 1, 0.85, 0, 0])
_MITRAL_OPENING = ([0, 0.43, 0.53, 0.72, 0.88, 1], [0, 0, 1, 0.35, 0.8, 0])


@dataclass(frozen=True, eq=False)
class Simulation:
    """A recording and all that is true of it, in RAS millimetres. Without a root, the points are NaN."""

    volumes: Volumes
    hinges: np.ndarray  # (T, 3, 3)
    wall: np.ndarray  # (T, WALL_HEIGHTS, WALL_RAYS, 3): the blood's edge, from the left hinge towards the right one
    junction: int  # the sinotubular junction's row of `wall`
    towards_ventricle: np.ndarray
    phases: np.ndarray  # (T,): end-diastole is 0, and end-systole 0.38
    opening: np.ndarray  # (T,): of the aortic valve, 0 to 1


def phantom(
    seed: int,
    *,
    size: int | tuple[int, int, int] | None = None,
    frame_count: int | None = None,
    root: bool = True,
    mirrored: bool | None = None,
) -> tuple[Volumes, LandmarkTrack]:
    """One synthetic subject and its true track.

    `size` is the number of voxels along each axis, or along (K, J, I); the spacing follows from it. Without
    `frame_count` the recording lasts a little over a beat. With `root=False` the heart has no aortic root.
    Half of the seeds are mirrored, as some exports are, unless `mirrored` decides it.
    """
    simulation = simulate(seed, size, frame_count, root, mirrored)
    return simulation.volumes, true_track(simulation)


def true_track(simulation: Simulation) -> LandmarkTrack:
    volumes, root = simulation.volumes, np.isfinite(simulation.hinges).all()
    return LandmarkTrack.at(
        np.repeat(volumes.frame_numbers, 3),
        simulation.hinges,
        time_s=np.repeat(volumes.times_s, 3) if volumes.times_s is not None else None,
        landmark=HINGES * len(volumes.frames),
        confidence=float(root),
        findings={"towards_ventricle_ras": simulation.towards_ventricle.tolist()} if root else {},
    )


def simulate(
    seed: int,
    size: int | tuple[int, int, int] | None = None,
    frame_count: int | None = None,
    root: bool = True,
    mirrored: bool | None = None,
) -> Simulation:
    """As `phantom`, with the whole wall of the root."""
    rng = np.random.default_rng([seed, 0])
    heart = anatomy.random_heart(rng, root)
    probe = _random_probe(rng, size)
    root_to_probe, centre = _random_pose(rng, probe, mirrored)
    beat_s, rate = 60 / rng.uniform(55, 95), rng.uniform(7, 22)
    natural_count = int(np.clip(np.ceil(beat_s * rate * rng.uniform(1, 1.3)), 8, 24))
    times_s = np.arange(frame_count or natural_count) / rate
    phases = (rng.random() + times_s / beat_s) % 1
    motion = _random_motion(rng, float(np.linalg.norm(root_to_probe[0])))
    centre -= root_to_probe @ motion[:, 3] * 0.4
    if not root:
        centre -= root_to_probe @ heart.mitral[0] * rng.random()  # aim towards the mitral valve instead
    scatterers = speckle.scatterers(rng, (_SCATTERER_CELLS,) * 3)
    correlation = rng.uniform(0.6, 0.95)
    # Most hinges fall into a shadow for a few frames.
    fade_lengths = np.maximum(np.rint(natural_count * rng.uniform(0.15, 0.35, 3)), 2).astype(int)
    fade_starts = rng.integers(1 - fade_lengths, natural_count)
    fade_radii, fades_db = rng.uniform(7, 12, 3), rng.uniform(18, 40, 3) * (rng.random(3) < 0.8)
    side_lobes = rng.uniform(0, 2.5)  # on a frame, on average
    probe_to_root = np.linalg.inv(root_to_probe)
    to_root = np.column_stack([probe_to_root, -probe_to_root @ centre])

    frames = np.zeros((len(phases), *probe.shape), np.uint8)
    angles = anatomy.hinge_angles(heart)
    wall = anatomy.wall_points(heart, WALL_HEIGHTS, angles[0] + np.arange(WALL_RAYS) * 2 * np.pi / WALL_RAYS)
    at_rest = np.vstack([anatomy.wall_points(heart, np.zeros(1), angles)[0], wall.reshape(-1, 3)])
    points = np.empty((len(phases), *at_rest.shape))
    for frame, phase in enumerate(phases):
        noise = np.random.default_rng([seed, 1, frame])
        moved = motion * _during_beat(_DESCENT, phase)
        moved[1, 3] += 1.2 * np.sin(2 * np.pi * phase)  # the root returns by another path
        points[frame] = _moved(heart.noise, moved, at_rest) @ root_to_probe.T + centre
        openings = float(_during_beat(_AORTIC_OPENING, phase)), float(_during_beat(_MITRAL_OPENING, phase))
        amplitude, echo, loss_db = _insonate(
            heart, probe.directions, probe.depths, to_root, moved, *openings, scatterers, frame, probe.specularity
        )
        echo *= probe.sensitivity
        for hinge in np.flatnonzero((fade_starts <= frame) & (frame < fade_starts + fade_lengths)):
            echo *= _shadow(probe, points[frame, hinge], fade_radii[hinge], fades_db[hinge])
        for _ in range(noise.poisson(side_lobes)):
            echo += _side_lobe(probe, points[frame, noise.integers(3)] + noise.normal(0, 4, 3), noise)
        amplitude = speckle.decorrelate(amplitude, correlation, noise)
        image = speckle.form_image(amplitude, echo + probe.haze, loss_db, probe.scanner, noise)
        _scan_convert(image.astype(np.uint8), probe.depths, probe.half_angles, probe.voxel_to_probe, frames[frame])

    # As SlicerHeart loads a Philips export: the origin at the first voxel, and I, J, K along R, A, S.
    volumes = Volumes(frames=frames, times_s=times_s, ijk_to_ras=np.diag([*np.diag(probe.voxel_to_probe), 1.0]))
    ras = points - probe.voxel_to_probe[:, 3] if root else np.full(points.shape, np.nan)
    return Simulation(
        volumes,
        hinges=ras[:, :3],
        wall=ras[:, 3:].reshape(len(phases), *wall.shape),
        junction=int(np.abs(WALL_HEIGHTS - heart.sinus_height).argmin()),
        towards_ventricle=-root_to_probe[:, 2] / np.linalg.norm(root_to_probe[:, 2]),
        phases=phases,
        opening=_during_beat(_AORTIC_OPENING, phases),
    )


@dataclass(frozen=True)
class _Probe:
    """Probe coordinates are millimetres from the apex of the pyramid, along I, J and K."""

    root_depth: float
    half_angles: np.ndarray
    depths: np.ndarray
    directions: np.ndarray  # (beams along J, beams along I, 3)
    sensitivity: np.ndarray  # in beam space: depth gain, lasting shadows and stitching seams
    haze: np.ndarray
    specularity: float
    scanner: speckle.Scanner
    shape: tuple[int, ...]
    voxel_to_probe: np.ndarray


def _during_beat(curve: tuple[Any, Any], phases: Any) -> np.ndarray:
    from scipy.interpolate import PchipInterpolator  # which would add a tenth to every command's start-up

    return PchipInterpolator(*curve)(phases)


def _random_probe(rng: np.random.Generator, size: int | tuple[int, int, int] | None) -> _Probe:
    uniform = rng.uniform
    root_depth = uniform(26, 62)
    far = root_depth + 22 + 45 * rng.random() ** 1.5
    half_angles = np.clip(np.arctan(uniform(19, 40, 2) / root_depth), np.radians(24), np.radians(45))
    extent = np.array([*(2 * far * np.sin(half_angles)), far])
    spacing = uniform(0.6, 0.9) * np.array([1, uniform(0.95, 1.05), uniform(0.7, 1)])
    counts = np.ceil(extent / spacing).astype(int) if size is None else np.broadcast_to(size, 3)[::-1]
    spacing = extent / counts
    step = max(uniform(0.5, 0.7), 0.6 * spacing[2])
    beam_step = max(uniform(0.9, 1.3), 0.6 * spacing[0]) / root_depth
    depths = np.arange(_NEAR_MM, far, step)
    across, up = np.meshgrid(*(np.tan(np.linspace(-half, half, int(2 * half / beam_step))) for half in half_angles))
    directions = np.stack([across, up, np.ones_like(up)], axis=-1)
    directions /= np.linalg.norm(directions, axis=-1, keepdims=True)

    depth_gain = np.interp(depths, np.linspace(0, far, 5), rng.normal([-3, 0, 0, 0, -2], 2.5))
    beam_gain = -uniform(0, 7) * ((across / across.max()) ** 4 + (up / up.max()) ** 4) / 2
    seams = rng.normal(0, 1.2, 4)[np.arange(len(up)) * 4 // len(up), None] * (rng.random() < 0.3)
    for _ in range(rng.integers(0, 3)):
        off_axis = np.linalg.norm(directions - directions[rng.integers(len(up)), rng.integers(up.shape[1])], axis=-1)
        beam_gain -= uniform(4, 16) * np.exp(-((off_axis / uniform(0.08, 0.2)) ** 2))
    dynamic_range = uniform(34, 50)
    return _Probe(
        root_depth=root_depth,
        half_angles=half_angles,
        depths=depths,
        directions=directions,
        sensitivity=(10 ** ((depth_gain[:, None, None] + beam_gain + seams) / 20)).astype(np.float32),
        haze=(10 ** (uniform(-45, -22) / 20) * np.exp(-depths / 15)[:, None, None]).astype(np.float32),
        specularity=uniform(0.15, 0.9),
        scanner=speckle.Scanner(
            pulse_sigma=uniform(0.7, 1.3),
            beam_sigma=uniform(0.5, 1.15),
            gain_db=uniform(-2, 5),
            dynamic_range_db=dynamic_range,
            noise_db=uniform(-50, -25),
            smoothing_sigma=uniform(0.45, 0.9),
            gamma=uniform(1.0, 2.3) * (dynamic_range / 36),
        ),
        shape=tuple(counts[::-1]),
        voxel_to_probe=np.column_stack([np.diag(spacing), (spacing - extent) / 2 * [1, 1, 0]]),
    )


def _random_pose(rng: np.random.Generator, probe: _Probe, mirrored: bool | None) -> tuple[np.ndarray, np.ndarray]:
    """The probe looks through the left atrium, at any rotation; half of all exports are mirrored."""
    roll, lean, turn = *np.clip(rng.normal([0, 12], [20, 22]), -45, 60), rng.uniform(0, 360)
    y_along_beam = np.array([[1, 0, 0], [0, 0, -1], [0, 1, 0]]) @ Rotation.from_euler("z", roll, True).as_matrix()
    rotation = Rotation.from_euler("xz", [lean, turn], degrees=True).as_matrix() @ y_along_beam
    drawn = rng.choice([False, True])
    mirror = np.diag([1 if (drawn if mirrored is None else mirrored) else -1, 1, 1])  # tissue axes are left-handed
    diameter = np.clip(rng.normal(24, 3), 17, 31)
    room = np.maximum(probe.root_depth * np.tan(probe.half_angles) - diameter / 2 - 7, 2)
    centre = np.append(rng.uniform(-0.8, 0.8, 2) * room, probe.root_depth)
    return mirror @ rotation * diameter / (2 * anatomy.RADIUS), centre


def _random_motion(rng: np.random.Generator, scale: float) -> np.ndarray:
    """The displacement at end-systole, as an affine map of tissue coordinates."""
    direction = rng.normal([0.1, 0.3, -1], [0.2, 0.2, 0])
    shift = direction / np.linalg.norm(direction) * rng.uniform(6, 14) / scale
    linear = Rotation.from_rotvec(rng.normal(0, 0.06, 3)).as_matrix() - np.eye(3)
    linear += np.diag([rng.uniform(0, 0.04), rng.uniform(0, 0.07), rng.uniform(0, 0.08)])
    return np.column_stack([linear, shift])


def _shadow(probe: _Probe, point: np.ndarray, radius: float, loss_db: float) -> np.ndarray:
    depth = np.linalg.norm(point)
    off_axis = np.linalg.norm(probe.directions - point / depth, axis=-1) * depth
    behind = np.clip((probe.depths - depth + 2 * radius) / radius, 0, 1)
    return 10 ** (-loss_db / 20 * behind[:, None, None] * np.exp(-((off_axis / radius) ** 4)))


def _side_lobe(probe: _Probe, point: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A bright arc at one depth, as a strong reflector beside the beam leaves."""
    depth = np.linalg.norm(point)
    aside = (probe.directions - point / depth) * depth / rng.uniform(4, 12, 3)
    at_depth = np.exp(-(((probe.depths - depth) / rng.uniform(1, 2.5)) ** 2))
    return rng.uniform(0.2, 0.9) * at_depth[:, None, None] * np.exp(-(aside**2).sum(axis=-1))


@kernel
def _moved(noise: np.ndarray, moved: np.ndarray, at_rest: np.ndarray) -> np.ndarray:
    """Where the tissue that lay at `at_rest` (P, 3) at end-diastole is now: the inverse of `_at_rest`."""
    points = at_rest.copy()
    for p in range(len(points)):
        for _ in range(12):
            for axis, was in enumerate(_at_rest(noise, moved, points[p, 0], points[p, 1], points[p, 2])):
                points[p, axis] += at_rest[p, axis] - was
    return points


@inlined
def _at_rest(noise: np.ndarray, moved: np.ndarray, x: float, y: float, z: float) -> tuple[float, float, float]:
    """Where the tissue now at (x, y, z) lay at end-diastole. Motion fades with distance from the root, unevenly."""
    a, b, c, _ = smooth_noise(noise, x / 22 + 7.5, y / 22 + 3.5, z / 22 + 0.5)
    share = 0.3 + 0.7 / (1 + ((x * x + y * y + z * z) / 42**2) ** 2)
    uneven = 0.09 * moved[2, 3]
    return (
        x - share * (moved[0, 0] * x + moved[0, 1] * y + moved[0, 2] * z + moved[0, 3]) + uneven * a,
        y - share * (moved[1, 0] * x + moved[1, 1] * y + moved[1, 2] * z + moved[1, 3]) + uneven * b,
        z - share * (moved[2, 0] * x + moved[2, 1] * y + moved[2, 2] * z + moved[2, 3]) + uneven * c,
    )


@kernel
def _insonate(
    heart: Heart,
    directions: np.ndarray,
    depths: np.ndarray,
    to_root: np.ndarray,
    moved: np.ndarray,
    aortic_opening: float,
    mitral_opening: float,
    scatterers: np.ndarray,
    frame: int,
    specularity: float,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Scatterer amplitude, echogenicity and loss along every beam."""
    shape = (len(depths), directions.shape[0], directions.shape[1])
    amplitude, echo, loss_db = np.empty(shape, np.complex64), np.empty(shape, np.float32), np.empty(shape, np.float32)
    step, wrap = depths[1] - depths[0], _SCATTERER_CELLS - 1
    before, skipped = np.zeros(shape[1:]), np.zeros(shape[1:], np.int32)
    for k in range(shape[0]):
        for j in range(shape[1]):
            for i in range(shape[2]):
                depth = depths[k]
                a, b, c = depth * directions[j, i, 0], depth * directions[j, i, 1], depth * directions[j, i, 2]
                x, y, z = _at_rest(
                    heart.noise,
                    moved,
                    to_root[0, 0] * a + to_root[0, 1] * b + to_root[0, 2] * c + to_root[0, 3],
                    to_root[1, 0] * a + to_root[1, 1] * b + to_root[1, 2] * c + to_root[1, 3],
                    to_root[2, 0] * a + to_root[2, 1] * b + to_root[2, 2] * c + to_root[2, 3],
                )
                if skipped[j, i] > 0:
                    skipped[j, i] -= 1
                    echo[k, j, i], loss_db[k, j, i] = echo[k - 1, j, i], loss_db[k - 1, j, i]
                else:
                    inside, strength, calcified = tissue_at(heart, x, y, z, aortic_opening, mitral_opening)
                    # A surface echoes most where the beam meets it squarely, and drops out where they are parallel.
                    facing = min(abs(inside - before[j, i]) / step, 1.0)
                    before[j, i] = inside
                    surface = min(max(1.6 - inside / 2.5, 0.0), 1.0)
                    strength *= 1 + specularity * surface * (1.7 * facing * facing - 1)
                    solid = min(max(inside / 0.8 + 0.5, 0.0), 1.0)
                    echo[k, j, i] = heart.blood_echo + solid * strength
                    loss_db[k, j, i] = step * (0.22 * solid - 0.04 + 2.2 * calcified)
                    # Far from any surface the next samples are alike, which saves a third of the time.
                    clear_mm = min(-inside - 1.5, 4.0) if inside < 0 else min(inside - 4.5, 2.0)
                    skipped[j, i] = int(clear_mm / step)
                flowed = 0 if before[j, i] > -0.4 else 17 * frame + 5
                amplitude[k, j, i] = scatterers[
                    (int(x / _SCATTERER_MM + 999) + flowed) & wrap,
                    int(y / _SCATTERER_MM + 999) & wrap,
                    int(z / _SCATTERER_MM + 999) & wrap,
                ]
    return amplitude, echo, loss_db


@kernel
def _scan_convert(
    image: np.ndarray, depths: np.ndarray, half_angles: np.ndarray, voxel_to_probe: np.ndarray, out: np.ndarray
) -> None:
    points = np.empty((3, out.shape[2]), np.float32)
    for k in range(1, out.shape[0]):
        z = k * voxel_to_probe[2, 2]
        for i in range(out.shape[2]):
            x = i * voxel_to_probe[0, 0] + voxel_to_probe[0, 3]
            points[2, i] = (np.arctan(x / z) / half_angles[0] + 1) / 2 * (image.shape[2] - 1)
        for j in range(out.shape[1]):
            y = j * voxel_to_probe[1, 1] + voxel_to_probe[1, 3]
            row = (np.arctan(y / z) / half_angles[1] + 1) / 2 * (image.shape[1] - 1)
            if not 0 <= row <= image.shape[1] - 1:
                continue
            for i in range(out.shape[2]):
                x = i * voxel_to_probe[0, 0] + voxel_to_probe[0, 3]
                points[0, i], points[1, i] = (np.sqrt(x * x + y * y + z * z) - depths[0]) / (depths[1] - depths[0]), row
            for i, grey in enumerate(interpolate(image, points, 0.0)):
                out[k, j, i] = grey + 0.5
