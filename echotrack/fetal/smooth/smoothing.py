"""The `smooth` method: place, size, view and phase from the whole clip and a person's anchors."""

from typing import Any, NamedTuple

import numpy as np

from echotrack.fetal.beat.rhythm import RhythmColumns, RhythmFinder
from echotrack.fetal.image.clip import Clip
from echotrack.fetal.image.series import closed
from echotrack.fetal.image.working_frames import Reduction
from echotrack.fetal.model.model import Model
from echotrack.fetal.model.pose_descriptor import steps_between
from echotrack.fetal.smooth.anchoring import Anchors, resized_to_anchors, through_anchors
from echotrack.fetal.smooth.naming import Named, Namer
from echotrack.fetal.smooth.placing import Placer, Places
from echotrack.fetal.smooth.route import steadied
from echotrack.fetal.smooth.templates import Templates
from echotrack.measure.runs import stretches
from echotrack.progress import Progress
from echotrack.recordings import Cine
from echotrack.tracks import OTHER_VIEW, FetalTrack

SAME_SIZE = 0.2  # in log: the beat's evidence, gathered at one radius, serves others this near
RHYTHM_SMOOTHING_S = 0.4  # the patches that time the beat must not follow it
SAME_TIMING = (0.3, 0.3, 0.4)  # radii, radii and radians: a correction within these leaves the beats as they are
SHORTEST_BREAK = 3  # frames that a person must hide in a row before the count of beats is broken
TWO_HEARTS = "Two hearts are in view, and the track follows one. To follow the other, place its centre on any frame."


class Search(NamedTuple):
    """What the finder makes of a cine. No model has a part in it."""

    clip: Clip
    templates: Templates
    placer: Placer
    times_trusted: bool

    @classmethod
    def of(cls, cine: Cine, reduction: Reduction, threads: int | None, progress: Progress) -> "Search":
        clip = Clip.of(cine, reduction, threads, progress)
        templates = Templates(clip)
        return cls(clip, templates, Placer(clip, templates, threads, progress), cine.times_trusted)


class Smoother:
    """Keeps what it learns from the pixels. `radius` is in x pixels of the recording, if a person gave one."""

    def __init__(self, search: Search, model: Model, radius: float | None, threads: int | None) -> None:
        self.model, self.given_radius, self.threads = model, radius, threads
        self.clip, self._templates, self._placer, self._times_trusted = search
        self._found = self._placer.unanchored._replace(places=self._sized(self._placer.unanchored.places))
        self._namer: Namer | None = None
        self._rhythms: dict[float, RhythmFinder] = {}

    @property
    def radius(self) -> float:
        """The heart's usual radius by the finder alone, in x pixels of the recording."""
        return _usual(self._found.places[:, 3], self._found.visible) / self.clip.reduction.scale

    def columns(self, given: FetalTrack, progress: Progress) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
        """A track's columns, each (frames,), and its findings. `given` has a row of anchors for every frame."""
        clip, anchors = self.clip, Anchors.of(given, self.clip)
        if self._namer is None:
            unanchored = self._found.places, self._found.visible
            self._namer = Namer(self.model, clip, self._templates, *unanchored, self.threads, progress)
        progress("Choosing the route", 0.0)
        placed = self._placer.places(anchors)
        places = self._sized(placed.places, anchors)
        named = self._namer.named(places, placed.visible | anchors.shown, anchors, progress)
        found = np.column_stack([named.poses[:, :3], self._radii(placed, places[:, 3], named, anchors)])
        poses = through_anchors(named.poses, named.classes, anchors, clip.fps)
        poses[:, 3] = found[:, 3]
        named = named._replace(poses=_to_time_along(found, poses, named.classes), oriented=_oriented(named, anchors))
        progress("Timing the beats", 0.0)
        rhythm = self._rhythm(named, anchors, given.phase_rad)
        findings = rhythm.findings | ({"two_hearts": True, "advice": TWO_HEARTS} if placed.two_hearts else {})
        confidence = np.where(anchors.shown, 1, placed.confidence) * named.confidence
        x, y = clip.reduction.to_recording(poses[:, :2]).T
        return {
            "visible": named.views != "",
            "view": named.views,
            "x_px": x,
            "y_px": y,
            "radius_px": poses[:, 3] / clip.reduction.scale,
            "orientation_deg": np.where(named.oriented, np.degrees(poses[:, 2]), np.nan),
            "mirrored": np.where(named.oriented, _mirroring(named.mirrored, given.mirrored), np.nan),
            "phase_rad": rhythm.phase_rad,
            "heart_rate_bpm": rhythm.heart_rate_bpm,
            "confidence": np.minimum(confidence, rhythm.confidence_limit),
        }, findings

    def _sized(self, places: np.ndarray, anchors: Anchors | None = None) -> np.ndarray:
        radii = places[:, 3]
        if self.given_radius is not None:
            radii = np.full(len(places), self.given_radius * self.clip.reduction.scale)
        return np.column_stack([places[:, :3], radii if anchors is None else resized_to_anchors(radii, anchors)])

    def _radii(self, placed: Places, radii: np.ndarray, named: Named, anchors: Anchors) -> np.ndarray:
        """The radius is defined in the four-chamber view, so the poses of that view refine each zoom's."""
        radii, measured = radii.copy(), (named.views == "4C") & named.oriented
        for first, last in stretches(placed.places[:, 3]) if self.given_radius is None else []:
            zoom = slice(first, last + 1)
            if measured[zoom].any() and not anchors.given(3)[zoom].any():
                radii[zoom] = np.sqrt(radii[zoom] * np.median(named.poses[zoom, 3][measured[zoom]]))
        return radii

    def _rhythm(self, named: Named, anchors: Anchors, phases: np.ndarray) -> RhythmColumns:
        found = _usual(self._found.places[:, 3], self._found.visible)
        radius = _usual(named.poses[:, 3], named.views != "")
        radius = found if abs(np.log(radius / found)) < SAME_SIZE else radius
        if radius not in self._rhythms:
            clip = self.clip.scaled(self.clip.reduction.scale * self.model.radius_px / radius, self.threads)
            self._rhythms = {kept: one for kept, one in self._rhythms.items() if kept == found}
            self._rhythms[radius] = RhythmFinder(self.model, clip, self.threads, times_trusted=self._times_trusted)
        clip = self._rhythms[radius].clip
        calm = steadied(self.clip, named.poses, named.classes, RHYTHM_SMOOTHING_S)
        calm[:, :2] = clip.reduction.to_working(self.clip.reduction.to_recording(calm[:, :2]))
        calm[:, 3] *= self.model.radius_px / radius
        views = np.where(closed(~anchors.hidden, SHORTEST_BREAK) > 0, named.views, "")
        return self._rhythms[radius].along(calm, views, named.oriented, phases)


def _usual(radii: np.ndarray, visible: np.ndarray) -> float:
    return float(np.median(radii[visible] if visible.any() else radii))


def _to_time_along(found: np.ndarray, corrected: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """The poses that were found, as the phase forests know them, but in the stretches that a person moved far."""
    poses, far = found.copy(), (np.abs(steps_between(found, corrected)[:, :3]) > SAME_TIMING).any(axis=1)
    for first, last in stretches(classes):
        if far[first : last + 1].any():
            poses[first : last + 1] = corrected[first : last + 1]
    return poses


def _oriented(named: Named, anchors: Anchors) -> np.ndarray:
    """One anchored orientation gives a whole stretch of a named view its own."""
    oriented = named.oriented.copy()
    for first, last in stretches(named.views):
        if named.views[first] not in ("", OTHER_VIEW) and anchors.given(2)[first : last + 1].any():
            oriented[first : last + 1] = True
    return oriented


def _mirroring(found: np.ndarray, given: np.ndarray) -> np.ndarray:
    """The nearest anchor's, if there is any."""
    anchored = np.flatnonzero(np.isfinite(given))
    return np.interp(np.arange(len(given)), anchored, given[anchored]).round() if len(anchored) else found
