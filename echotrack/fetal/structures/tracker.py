"""Adds the structures and outlines to a finished track of the heart."""

from collections.abc import Hashable, Mapping
from dataclasses import replace
from functools import lru_cache, partial

import numpy as np

from echotrack.corrections import overlaid
from echotrack.fetal.structures import finding
from echotrack.fetal.structures.columns import Columns, Paths
from echotrack.fetal.structures.following import Follower, followers_of
from echotrack.fetal.structures.learnt import LearntPoints, heart_frame, side_of
from echotrack.fetal.structures.mean_beat import MeanBeat
from echotrack.fetal.structures.network import APEX, BASE, CRUX, LEAST_CONFIDENCE, VALVE_ENDS, Sighting, sighting
from echotrack.fetal.structures.sights import Sight
from echotrack.fetal.structures.tissue import Pictures
from echotrack.progress import Progress, reporting, silent
from echotrack.recordings import Cine
from echotrack.threads import thread_map
from echotrack.tracks.fetal import FOUR_CHAMBERS, STRUCTURES, FetalTrack

KEPT_SIGHTINGS = 512
SAME_DIRECTION = np.radians(45)  # between the septum and the tracked heart's orientation


class StructureTracker:
    """Keeps what it learns from the pixels, so that tracking again with other anchors is quick.

    `scan_area` is a convex polygon, (corners, 2) in pixels. `learnt` is a model's `points`.
    """

    def __init__(
        self, cine: Cine, scan_area: np.ndarray, learnt: Mapping[str, np.ndarray], threads: int | None
    ) -> None:
        self._cine, self._threads = cine, threads
        self._pictures = Pictures(cine, scan_area)
        self._learnt = LearntPoints.from_arrays(learnt)
        self._mean_beats: dict[Hashable, MeanBeat] = {}
        self._look = lru_cache(KEPT_SIGHTINGS)(partial(sighting, self._pictures))

    def added_to(self, track: FetalTrack, anchors: FetalTrack | None = None, progress: Progress = silent) -> FetalTrack:
        """`track`, which has a row for each frame of the cine, with both companions. They hold the anchors exactly."""
        anchors = _point_anchors(anchors, track)
        columns = Columns([*self._learnt.names, *anchors.companion("structures").names], self._cine.pixel_aspect)
        given = columns.positions(anchors, track.frame)
        paths = Paths.unknown(*given.shape)
        for follower in followers_of(self._pictures, track, self._mean_beats):
            if follower.view == FOUR_CHAMBERS or self._learnt.knows(follower.view):
                self._find(follower, track, columns, paths, progress)
            follower.place(paths, given, columns.with_chest)
            self._follow(follower, given, columns, paths, progress)
        return overlaid(replace(track, companions=columns.companions(track, paths)), anchors)

    def _find(self, follower: Follower, track: FetalTrack, columns: Columns, paths: Paths, progress: Progress) -> None:
        """Places on the key frames what the network and a user's model know of this view."""
        scenes = finding.scenes_of(follower)

        def on_key_frames(scene: finding.Scene) -> Paths:
            found = self._sighting(follower, track, columns, scene, finding.look_count(len(scenes)))
            return finding.on_key_frames(follower, scene, found, columns.with_chest)

        results = thread_map(on_key_frames, scenes, self._threads)
        for scene, found in zip(
            scenes, reporting(results, len(scenes), "Finding the structures", progress), strict=True
        ):
            keys = [key for key, _ in scene]
            paths.positions[keys], paths.confidences[keys] = found.positions, found.confidences

    def _sighting(
        self, follower: Follower, track: FetalTrack, columns: Columns, scene: finding.Scene, looks: int
    ) -> Sighting:
        first = scene[0][0]
        found = Sighting(np.full(len(columns), np.nan, complex), np.zeros(len(columns)))
        by_network = columns.is_standard & (follower.view == FOUR_CHAMBERS)
        if by_network.any():
            heart = complex(follower.poses.centres[first]), float(follower.poses.radii[first])
            found.positions[by_network], found.confidences[by_network] = self._look(scene, *heart, looks)
            if np.isnan(found.positions[columns.names == "heart"]).all():
                _doubt_another_septum(found, track.orientation_deg[first])
            _name_valves_as_marked(found, track, first)
            self._learnt.correct(found.positions[: len(STRUCTURES)])
        for column in np.flatnonzero(~by_network & ~columns.on_outline):
            found.positions[column], found.confidences[column] = self._learnt.find(
                columns.names[column], follower, scene, track
            )
        return found

    def _follow(
        self, follower: Follower, given: np.ndarray, columns: Columns, paths: Paths, progress: Progress
    ) -> None:
        def read_in_order(sight: Sight) -> Sight:  # following goes both ways, and a video is slow to read backwards
            for frame in sight.frames:
                follower.tissue.patch(frame)
            return sight

        def follow(sight: Sight) -> None:
            follower.fill(paths, given, columns.with_chest, sight)
            shown = paths.positions[sight.frames.start : sight.frames.stop]
            unseen = follower.in_shadow(paths.positions, sight) | ~self._pictures.in_scan(shown)
            unseen |= paths.confidences[sight.frames.start : sight.frames.stop] < LEAST_CONFIDENCE
            shown[unseen & ~columns.on_outline] = np.nan

        sights = [sight for sight in follower.sights if np.isfinite(paths.positions[sight.keys]).any()]
        followed = thread_map(follow, map(read_in_order, sights), self._threads)
        list(reporting(followed, len(sights), "Following the structures", progress))


def _point_anchors(anchors: FetalTrack | None, track: FetalTrack) -> FetalTrack:
    """Just the companions' anchors on the track's frames, with its times."""
    tables = {} if anchors is None else anchors.anchors().on_frames(track.frame).companions
    timed = {
        name: replace(table, time_s=track.time_s[table.frame - track.frame[0]], confidence=np.ones(len(table)))
        for name, table in tables.items()
    }
    return replace(FetalTrack.from_columns([]), companions=timed)


def _doubt_another_septum(found: Sighting, orientation_deg: float) -> None:
    """In a heart that is cut, the network may take a valve for the septum. The tracked orientation shows it."""
    septum = found.positions[APEX] - found.positions[CRUX]
    if abs(np.angle(septum * np.exp(1j * np.radians(orientation_deg)))) > SAME_DIRECTION:
        found.positions[[APEX, BASE, *VALVE_ENDS]] = np.nan


def _name_valves_as_marked(found: Sighting, track: FetalTrack, frame: int) -> None:
    """Puts the mitral valve on the side that a person marked as the heart's left, on the nearest frame with a mark."""
    marked = np.flatnonzero(track.is_anchored("mirrored") & (track.view == FOUR_CHAMBERS))
    if len(marked) and heart_frame(found.positions)[1] != side_of(
        track.mirrored[marked[np.abs(marked - frame).argmin()]]
    ):
        for values in found:
            values[VALVE_ENDS] = values[VALVE_ENDS[::-1]]
