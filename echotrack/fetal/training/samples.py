"""Draws training samples from one labelled recording."""

from dataclasses import dataclass, field

import numpy as np

from echotrack.errors import InputError
from echotrack.fetal.image.flow import Flow
from echotrack.fetal.image.working_frames import Reduction, resized
from echotrack.fetal.model.features import cells_of, features_for
from echotrack.fetal.model.model import without_motion
from echotrack.fetal.model.pose_descriptor import edge_maps
from echotrack.fetal.parameters import NOMINAL_FPS, RADIUS_RANGE, WINDOW_PX, TrainingParameters
from echotrack.fetal.training.augmentation import CROP_PX, Variation
from echotrack.recordings import Cine
from echotrack.tracks import HIDDEN, OBSCURED, FetalTrack

MIN_DRAWS = 8
OVERSAMPLING = 1.3  # crops are cut from frames this much finer than they are, so that warping does not blur them
WINDOWS_ON_HEART = 6
WINDOWS_OFF_HEART = 20
BACKGROUND_DISTANCE = 0.3  # radii from the centre
EXTRA_CROPS = 3  # for the pose network, which needs no flow


@dataclass(frozen=True, eq=False)
class Crop:
    """`view` is "" and `pose` is NaN where the frame shows no heart."""

    maps: np.ndarray
    view: str
    pose: np.ndarray
    mirrored: float


@dataclass(frozen=True, eq=False)
class Windows:
    """Raw features at some cells of one crop: with motion, and for the still forest. `view` is "" for background."""

    moving: np.ndarray
    still: np.ndarray
    view: str
    phase: float = np.nan
    orientation: float = np.nan


@dataclass(eq=False)
class Samples:
    track: FetalTrack
    pixel_aspect: float
    crops: list[Crop] = field(default_factory=list)
    windows: list[Windows] = field(default_factory=list)


def draw_samples(
    cine: Cine, track: FetalTrack, draws: int, parameters: TrainingParameters, rng: np.random.Generator
) -> Samples:
    """`draws` frames, with replacement if there are fewer, shared evenly between the views that the track names."""
    rows = _usable_rows(cine, track)
    samples = Samples(track, cine.pixel_aspect)
    if len(rows) == 0:
        return samples
    _, kinds, counts = np.unique(rows.view.astype(str), return_inverse=True, return_counts=True)
    # A short recording gives few distinct samples, however often it is drawn from.
    draws = min(draws, max(2 * len(rows), MIN_DRAWS))
    chosen = np.sort(rng.choice(len(rows), draws, replace=draws > len(rows) // 2, p=1 / counts[kinds] / len(counts)))
    indices = rows.frame[chosen] - cine.first_frame
    survey = {index: cine.frames[index] for index in indices[:: max(1, draws // 3)].tolist()}
    reduction = Reduction.of(cine, list(survey.values()))
    for row, index in zip(chosen, indices.tolist(), strict=True):
        frames = [survey[at] if at in survey else cine.frames[at] for at in (max(index - 1, 0), index)]
        times_s = cine.times_s
        interval_s = 1 / NOMINAL_FPS if times_s is None or index == 0 else times_s[index] - times_s[index - 1]
        _Frame(frames, interval_s, rows.rows([row]), reduction, parameters, rng).add_to(samples)
    return samples


def _usable_rows(cine: Cine, track: FetalTrack) -> FetalTrack:
    """Rows that show a heart of known view, centre and size, or show none. Hidden ones lose their geometry."""
    if not np.isin(track.frame, cine.frame_numbers).all():
        raise InputError("A track has rows for frames that its recording lacks; check that they belong together.")
    radii = track.radius_px[np.isfinite(track.radius_px)]
    radius = np.where(np.isfinite(track.radius_px), track.radius_px, np.median(radii) if len(radii) else np.nan)
    hidden = track.visible == HIDDEN
    heart = ~hidden & (track.visible != OBSCURED) & (track.view != "") & np.isfinite(track.x_px + track.y_px + radius)
    columns = {name: getattr(track, name) for name in track.columns()}
    columns |= {
        "radius_px": radius,
        "view": np.where(hidden, "", track.view),
        "x_px": np.where(hidden, np.nan, track.x_px),
    }
    return FetalTrack.from_columns(**columns).rows(heart | hidden)


class _Frame:
    """One labelled frame and the frame before it."""

    def __init__(
        self,
        frames: list[np.ndarray],
        interval_s: float,
        label: FetalTrack,
        reduction: Reduction,
        parameters: TrainingParameters,
        rng: np.random.Generator,
    ) -> None:
        self.interval_s, self.label, self.parameters, self.rng = interval_s, label, parameters, rng
        self.view, self.radius_px, self.extent_px = label.view[0], parameters.features.radius_px, reduction.extent_px
        self.radius = label.radius_px[0] if np.isfinite(label.radius_px[0]) else self._any_radius()
        self.reduction = reduction.scaled(OVERSAMPLING * self.radius_px / self.radius)
        self.frames = [self.reduction.apply(frame) for frame in frames]
        centre = self.reduction.to_working(np.array([label.x_px[0], label.y_px[0]]))
        self.pose = np.array([*centre, np.radians(label.orientation_deg[0]), OVERSAMPLING * self.radius_px])

    def add_to(self, samples: Samples) -> None:
        # A frame with a heart gives one crop around it and, half the time, one elsewhere.
        for on_heart in [True, False][: 1 + int(self.rng.integers(2))] if self.view else [False]:
            variation = self._variation(on_heart, 1.0)
            previous, current = (variation.crop(frame, self.rng) for frame in self.frames)
            samples.windows += self._windows(previous, current, variation.pose(self.pose), on_heart)
            if self.parameters.pose_network:
                samples.crops.append(self._crop(current, variation, self.pose))
        if self.parameters.pose_network:
            samples.crops += [self._extra_crop() for _ in range(EXTRA_CROPS)]

    def _any_radius(self) -> float:
        return self.extent_px * np.exp(self.rng.uniform(*np.log(RADIUS_RANGE)))

    def _variation(self, on_heart: bool, zoom: float, shrink: float = 1.0) -> Variation:
        # The mean of two places favours the middle of the scan, where what looks like a heart usually lies.
        inside = np.argwhere(self.reduction.mask[::4, ::4])[:, ::-1] * 4
        around = self.pose[:2] if on_heart or len(inside) == 0 else self.rng.choice(inside, 2).mean(axis=0)
        around, zoom = np.nan_to_num(around) * shrink, zoom / shrink / OVERSAMPLING
        if not self.parameters.varied:
            return Variation.plain(self.rng, around, zoom)
        return Variation.random(self.rng, around, zoom * np.exp(self.rng.normal(0, 0.07)))

    def _extra_crop(self) -> Crop:
        on_heart = bool(self.view) and self.rng.random() < 0.7
        # The search for a heart's size looks at every scale, so the network must see the wrong ones too.
        zoom = 1.0 if on_heart else self.radius / self._any_radius()
        shrink = min(zoom, 1.0)
        source = resized(self.frames[1], [max(round(side * shrink), 1) for side in self.reduction.size])
        variation = self._variation(on_heart, zoom, shrink)
        return self._crop(variation.crop(source, self.rng), variation, self.pose * (shrink, shrink, 1, shrink))

    def _crop(self, image: np.ndarray, variation: Variation, pose: np.ndarray) -> Crop:
        return Crop(edge_maps(image), self.view, variation.pose(pose), abs(self.label.mirrored[0] - variation.mirrors))

    def _windows(self, previous: np.ndarray, current: np.ndarray, pose: np.ndarray, on_heart: bool) -> list[Windows]:
        rng = self.rng
        points = rng.uniform(WINDOW_PX, CROP_PX - WINDOW_PX, (WINDOWS_OFF_HEART, 2))
        if on_heart and self.parameters.forests.mining:
            points[:6] = pose[:2] + rng.normal(0, 0.45 * self.radius_px, (6, 2))
        points = points[~(np.hypot(*(points - pose[:2]).T) < BACKGROUND_DISTANCE * self.radius_px)]
        points = points[current[*np.clip(points, 0, CROP_PX - 1).astype(int).T[::-1]] > 0]
        off_heart = len(points)
        if on_heart:
            points = np.vstack([points, pose[:2] + rng.normal(0, 0.06 * self.radius_px, (WINDOWS_ON_HEART, 2))])
        cells = cells_of(points, current.shape)
        velocity = Flow.between(previous, current).own / np.float32(self.interval_s)
        features = features_for(self.parameters.features)
        moving = features.at(features.planes(current, velocity), *cells)
        still = moving[:, :0]
        if self.parameters.pose_network:
            still_features = features_for(without_motion(self.parameters.features))
            still = still_features.at(still_features.planes(current), *cells)
        windows = [Windows(moving[:off_heart], still[:off_heart], "")]
        if on_heart:
            windows.append(Windows(moving[off_heart:], still[off_heart:], self.view, self.label.phase_rad[0], pose[2]))
        return windows
