"""The TEE tracker: from a recording, and anchors if there are any, to a track."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from echotrack.anchors import usable_anchors
from echotrack.atomic import PathLike
from echotrack.errors import InputError, Remedy
from echotrack.io.models import ModelFile
from echotrack.methods import TEE_METHODS
from echotrack.progress import Progress, silent
from echotrack.recordings import Volumes
from echotrack.tee.detection.localisation import RootDetection
from echotrack.tee.detection.model import Model, model_file
from echotrack.tee.detection.shapes import rigid
from echotrack.tee.following import methods
from echotrack.tee.following.anchoring import AnchoredRuns, anchor_table
from echotrack.tee.following.methods import TrackingTask, Trajectories
from echotrack.tee.image.scans import ResampledScan, check_geometry, prepare
from echotrack.threads import thread_count
from echotrack.tracks import HINGES, LandmarkTrack

METHODS = tuple(TEE_METHODS)
FOUND_PROBABILITY = 0.8  # the verifier's, over several frames; hearts without a root stay below it
_CORRECTION_MM = 10.0  # an anchor this near to the model's landmark of its name corrects it
_BEYOND_SECTOR_CONFIDENCE = 0.1
_SECTOR_SLACK_MM = 1.5 * np.vstack([np.eye(3), -np.eye(3)])  # the sector's mask stops short of its edge


class Tracker:
    """Tracks one recording. It keeps what it has seen, so tracking again with other anchors is quick."""

    def __init__(
        self,
        recording: Volumes,
        *,
        model: ModelFile | PathLike | None = None,
        method: str | None = None,
        spacing: Sequence[float] | None = None,
        fps: float | None = None,
        frames: tuple[int, int] | None = None,
        seed: int = 0,
        threads: int | None = None,
        candidates: int | None = None,
        fusion_weight: float | None = None,
    ) -> None:
        """`candidates` (60) is per landmark and frame. `fusion_weight` (0.6) is optical flow's share in the fusion."""
        if not isinstance(recording, Volumes):
            raise InputError("This is a 2D recording; the TEE tracker takes a sequence of 3D volumes.")
        self.method = method or METHODS[0]
        self._candidates = 60 if candidates is None else candidates
        self._fusion_weight = 0.6 if fusion_weight is None else fusion_weight
        if self.method not in METHODS:
            raise InputError(f"There is no method {method}", Remedy(f"choose from {', '.join(METHODS)}", "method"))
        if not 1 <= self._candidates <= 1000:
            raise InputError(f"The number of candidates must be from 1 to 1000, not {candidates}.")
        if not 0 <= self._fusion_weight <= 1:
            raise InputError(f"The fusion weight must be from 0 to 1, not {fusion_weight}.")
        self._whole = recording.with_spacing(spacing).with_fps(fps)
        self.recording = self._whole.excerpt(frames)
        check_geometry(self.recording)
        self.model = model_file(model)
        self._model = Model.from_file(self.model)
        self._threads = thread_count(threads)
        self._runs = AnchoredRuns(self.method, seed)
        self._scan: ResampledScan | None = None
        self._searched = False
        self._root: RootDetection | None = None
        self._automatic: Trajectories | None = None

    def track(self, anchors: LandmarkTrack | None = None, *, progress: Progress = silent) -> LandmarkTrack:
        """The landmarks on every frame: those that `anchors` names, or else the model's."""
        usable = (
            LandmarkTrack.from_columns([]) if anchors is None else usable_anchors(anchors, self._whole, self.recording)
        )
        names, placed = anchor_table(usable, self.recording.frame_numbers)
        scan = self._scan = self._scan or prepare(self.recording, self._threads, progress)
        task = TrackingTask(
            scan.frames, scan.intervals_s, self._candidates, self._fusion_weight, self._threads, progress
        )
        anchor_points = scan.from_ras(placed)
        results = self._runs.follow(task, names, anchor_points)
        if self._wants_the_model(task, anchors, names, anchor_points) and (automatic := self._track_automatic(task)):
            own = {
                name: Trajectories(automatic.points[:, n], automatic.confidence[:, n])
                for n, name in enumerate(self._model.names)
            }
            results = own | results
        if not results:
            return self._nothing_found()

        points = np.stack([result.points for result in results.values()], axis=1)
        confidence = np.clip(np.stack([result.confidence for result in results.values()], axis=1), 0, 1)
        in_view = scan.frames[0].in_sector(points[..., None, :] + _SECTOR_SLACK_MM).any(axis=-1)
        confidence[~in_view] = np.minimum(confidence[~in_view], _BEYOND_SECTOR_CONFIDENCE)
        ras, anchored = scan.to_ras(points).round(3), np.zeros(confidence.shape, bool)
        for n, name in enumerate(names):
            rows, column = np.isfinite(placed[:, n, 0]), list(results).index(name)
            ras[rows, column], confidence[rows, column], anchored[rows, column] = placed[rows, n], 1, True
        return self._as_track(list(results), ras, confidence.round(3), anchored, self._findings(task, scan, points))

    def _find_root(self, task: TrackingTask) -> RootDetection | None:
        if not self._searched:
            task.progress("Finding the root", 0.0)
            root = self._model.locator.find(task.frames, task.threads)
            self._searched, self._root = True, root if root and root.probability >= FOUND_PROBABILITY else None
        return self._root

    def _track_automatic(self, task: TrackingTask) -> Trajectories | None:
        root, locator, detector = self._find_root(task), self._model.locator, self._model.detector
        if root and not self._automatic:
            if self.method == "joint":
                self._automatic = methods.joint_from_model(task, locator, detector, root)
            else:
                expected = root.points.mean(axis=0)
                turn = rigid(locator.shape.pose(expected, root.side))
                self._automatic = methods.papers_method(task, self.method, detector, expected, turn, None)
        return self._automatic

    def _wants_the_model(
        self, task: TrackingTask, given: LandmarkTrack | None, names: list[str], anchor_points: np.ndarray
    ) -> bool:
        """Whether the anchors, if any, correct some of the model's landmarks instead of naming all that is wanted."""
        own = self._model.names
        if given is None or not names:
            return True
        if set(own) <= set(names):
            return False
        if set(own) <= set(given.landmark[given.is_filled("position")]):
            return True
        is_set = np.isfinite(anchor_points[..., 0])
        if not set(names) < set(own) or (len(names) > 1 and is_set.all(axis=1).any()):
            return False  # two hinges placed together are a bicuspid valve
        automatic = self._track_automatic(task)
        if automatic is None:
            return False
        moved = np.linalg.norm(anchor_points - automatic.points[:, [own.index(name) for name in names]], axis=-1)
        return bool(np.all(moved[is_set] < _CORRECTION_MM))

    def _findings(self, task: TrackingTask, scan: ResampledScan, points: np.ndarray) -> dict[str, Any]:
        """Where the ventricle lies, if the landmarks are those of a root that the model finds."""
        root = self._find_root(task) if self._model.knows_ventricle and points.shape[1] > 1 else None
        if root is None or np.linalg.norm(points[root.frames[0]].mean(axis=0) - root.points[0].mean(axis=0)) > 12:
            return {}
        towards = -scan.scan_to_ras[:, :3] @ rigid(self._model.locator.shape.pose(root.points[0], root.side))[:, 2]
        return {"towards_ventricle_ras": towards.round(4).tolist()}

    def _nothing_found(self) -> LandmarkTrack:
        shape = len(self.recording.frames), len(self._model.names)
        what, points = (
            ("aortic root", "three points, one on each hinge,")
            if tuple(self._model.names) == HINGES
            else ("landmark", "the landmarks")
        )
        advice = (
            f"No {what} was found with confidence. If it is in view, place {points} on any one frame and track again."
        )
        return self._as_track(
            self._model.names, np.full((*shape, 3), np.nan), np.zeros(shape), np.zeros(shape, bool), {"advice": advice}
        )

    def _as_track(
        self, names: list[str], ras: np.ndarray, confidence: np.ndarray, anchored: np.ndarray, findings: dict[str, Any]
    ) -> LandmarkTrack:
        times_s = self.recording.times_s
        return LandmarkTrack.from_columns(
            np.repeat(self.recording.frame_numbers, len(names)),
            time_s=None if times_s is None else np.repeat(times_s, len(names)),
            landmark=names * len(ras),
            ras_r_mm=ras[..., 0].ravel(),
            ras_a_mm=ras[..., 1].ravel(),
            ras_s_mm=ras[..., 2].ravel(),
            confidence=confidence.ravel(),
            anchored=np.where(anchored.ravel(), "position", ""),
            findings=findings,
        )


def track(
    recording: Volumes, *, anchors: LandmarkTrack | None = None, progress: Progress = silent, **options: Any
) -> LandmarkTrack:
    """Tracks a recording once. `options` are those of `Tracker`."""
    return Tracker(recording, **options).track(anchors, progress=progress)
