"""The TEE tracker: from a recording, and anchors if there are any, to a track."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from echotrack.anchors import usable_anchors
from echotrack.atomic import PathLike
from echotrack.errors import InputError, Remedy
from echotrack.io.models import ModelFile
from echotrack.measure.tee_landmarks import LOST_CONFIDENCE, named_hinges, plane_landmarks
from echotrack.measure.tee_root import annulus
from echotrack.methods import TEE_METHODS
from echotrack.progress import Progress, silent
from echotrack.recordings import Volumes
from echotrack.tee.contours.hinges import aorta_side, shifted
from echotrack.tee.contours.tracing import Tracing, trace
from echotrack.tee.detection.localisation import RootDetection
from echotrack.tee.detection.model import Model, model_file
from echotrack.tee.detection.shapes import rigid
from echotrack.tee.following import methods
from echotrack.tee.following.anchoring import AnchoredRuns, anchor_table
from echotrack.tee.following.curves import around_hinges, bent, curve_tables, follow_curve
from echotrack.tee.following.finding import find_root
from echotrack.tee.following.methods import TrackingTask, Trajectories
from echotrack.tee.following.motion import some_clear_frames
from echotrack.tee.following.points import FollowedPoints, follow_anchors
from echotrack.tee.image.scans import ResampledScan, check_geometry, prepare
from echotrack.threads import thread_count
from echotrack.tracks import HINGES, Contours, LandmarkTrack
from echotrack.tracks.landmarks import TRACED

METHODS = tuple(TEE_METHODS)
MOST_POINTS = 200
_CORRECTION_MM = 10.0  # an anchor this near to the model's landmark of its name corrects it
_ON_ROOT_MM = 20.0  # from the hinges' centre
_NAMES_IN_DOUBT = 0.1  # the probability of other names from which the result says so
_SIDE_FRAMES = 5
_RECOGNISED = 0.9  # the edge network's probability that three points lie on a root, facing one way
_UNRECOGNISED_MM = 1.0  # added to the error of curves around named hinges in which it sees no root, as on a prosthesis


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
        Volumes.required(recording, "This is a 2D recording; the TEE tracker takes a sequence of 3D volumes.")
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
        self._seed, self._runs = seed, AnchoredRuns(self.method, seed)
        self._curve_runs: dict[str, AnchoredRuns] = {}
        self._scan: ResampledScan | None = None
        self._searched = False
        self._root: RootDetection | None = None
        self._automatic: Trajectories | None = None

    def track(self, anchors: LandmarkTrack | None = None, *, progress: Progress = silent) -> LandmarkTrack:
        """The landmarks on every frame: those that `anchors` names, or else the model's. Its companion `contours`
        holds the curves traced around the hinges, and the closed curves that `anchors` has."""
        given = LandmarkTrack.from_columns([]) if anchors is None else anchors
        usable = usable_anchors(given, self._whole, self.recording)
        numbers = self.recording.frame_numbers
        curve_anchors = curve_tables(usable.contours, numbers)
        if (
            len(usable.names) + sum(table.shape[1] for name, table in curve_anchors.items() if name not in TRACED)
            > MOST_POINTS
        ):
            raise InputError(f"At most {MOST_POINTS} landmarks and points of drawn curves can be tracked; use fewer.")
        columns = [usable.names.index(name) for name in usable.landmark]
        placed = anchor_table(usable.frame, columns, usable.ras_mm, numbers, usable.names)
        scan = self._scan = self._scan or prepare(self.recording, self._threads, progress)
        task = TrackingTask(
            scan.frames, scan.intervals_s, self._candidates, self._fusion_weight, self._threads, progress
        )

        landmarks = self._follow_landmarks(task, scan, given, usable.names, placed)
        tracing, towards = self._trace(task, landmarks) if landmarks.names else (None, None)
        curves = self._follow_curves(task, scan, tracing, landmarks, curve_anchors)
        findings: dict[str, Any] = {}
        if towards is not None:
            findings["towards_ventricle_ras"] = (scan.scan_to_ras[:, :3] @ towards).round(4).tolist()
        has_models_hinges = self._model.on_edge and not landmarks.anchored.any(axis=0).all()
        if has_models_hinges and self.method == "joint":
            findings["hinges_on_edge"] = True
        if has_models_hinges and self._root and self._root.rival > _NAMES_IN_DOUBT:
            findings["advice"] = (
                "The cusps' names are in doubt; check them. The annulus's size does not depend on them."
            )
        if tracing and not tracing.recognised:
            findings["advice"] = "The image shows no aortic root at these hinges; check them, and the traced annulus."
        if tracing:
            findings["valve_opening"] = [
                [int(t), round(float(own), 2)] for t, own in zip(numbers, tracing.opening, strict=True)
            ]
        if doubted := [doubt for own in (landmarks, *curves.values()) for doubt in own.described(int(numbers[0]))]:
            findings["doubtful_anchors"] = doubted
        contours = {"contours": self._as_contours(scan, curves)} if curves else {}
        if landmarks.names:
            ras, confidence = landmarks.in_ras(scan)
            return replace(
                self._as_track(landmarks.names, ras, confidence, landmarks.anchored, findings), companions=contours
            )
        if curves:
            return replace(LandmarkTrack.from_columns([], findings=findings), companions=contours)
        return self._nothing_found()

    def _follow_landmarks(
        self, task: TrackingTask, scan: ResampledScan, given: LandmarkTrack, names: list[str], placed: np.ndarray
    ) -> FollowedPoints:
        anchor_points = scan.from_ras(placed)
        followed = follow_anchors(self._runs, task, names, placed, anchor_points, self.recording.first_frame)
        automatic = self._track_automatic(task) if self._wants_the_model(task, given, names, anchor_points) else None
        return followed.among(self._model.names, automatic) if automatic else followed

    def _trace(self, task: TrackingTask, landmarks: FollowedPoints) -> tuple[Tracing | None, np.ndarray | None]:
        """The curves around the hinges, if they are a root's, and the direction of the ventricle, if it can be told."""
        hinges = plane_landmarks(landmarks.names)
        if hinges is None or np.isnan(annulus(landmarks.points[:, hinges])[2]).any():
            return None, self._ventricle_near(task, landmarks.points)
        points, sure = landmarks.points[:, hinges], landmarks.confidence[:, hinges].min(axis=1)
        clear = np.flatnonzero(sure >= min(LOST_CONFIDENCE, sure.max()))
        some = some_clear_frames(sure, _SIDE_FRAMES)
        if self._root and self._model.knows_ventricle and self._model.on_edge and not landmarks.anchored.any():
            side, probability = self._root.side, 1.0
        else:
            side, probability = aorta_side([task.frames[t] for t in some], points[some])
        recognised = probability >= _RECOGNISED
        in_blood = {doubt.landmark for doubt in landmarks.doubts if doubt.in_blood}
        if not recognised and (named_hinges(landmarks.names) is None or in_blood & set(hinges)):
            return None, self._ventricle_near(task, landmarks.points)
        task.progress("Tracing the annulus", 0.0)
        tracing = trace(task.frames, points, side, clear, task.threads)
        if not recognised:
            return tracing.unrecognised(_UNRECOGNISED_MM), self._ventricle_near(task, landmarks.points)
        landmarks.judge_hinges(tracing, hinges)
        return tracing, -tracing.poses[some[0], :, 2]

    def _follow_curves(
        self,
        task: TrackingTask,
        scan: ResampledScan,
        tracing: Tracing | None,
        landmarks: FollowedPoints,
        anchors: dict[str, np.ndarray],
    ) -> dict[str, FollowedPoints]:
        """The traced curves, bent to their `anchors` (T, P, 3) in RAS, and those that a person drew."""
        curves = {}
        if tracing:
            for name, traced in tracing.curves.items():
                placed = anchors.get(name, np.full(traced.points.shape, np.nan))
                curves[name] = around_hinges(
                    name, bent(traced, tracing.poses, scan.from_ras(placed)), placed, landmarks, task.frames
                )
        runs = {}
        for name, placed in anchors.items():
            if name not in curves and np.isfinite(placed[..., 0]).any(axis=0).all():
                runs[name] = self._curve_runs.get(name) or AnchoredRuns("joint", self._seed)
                curves[name] = follow_curve(
                    runs[name], task, name, placed, scan.from_ras(placed), self.recording.first_frame
                )
        self._curve_runs = runs
        return curves

    def _find_root(self, task: TrackingTask) -> RootDetection | None:
        if not self._searched:
            task.progress("Finding the root", 0.0)
            self._searched, self._root = True, find_root(self._model, task.frames, task.threads)
        return self._root

    def _track_automatic(self, task: TrackingTask) -> Trajectories | None:
        root, locator, detector = self._find_root(task), self._model.locator, self._model.detector
        if root and not self._automatic:
            if self.method == "joint":
                self._automatic = methods.joint_from_model(task, self._model, root)
            else:
                expected = root.points.mean(axis=0)
                turn = rigid(locator.shape.pose(expected, root.side))
                self._automatic = methods.papers_method(task, self.method, detector, expected, turn, None)
            if self._model.convention.any():
                points = shifted(self._automatic.points, root.side, self._model.convention)
                self._automatic = replace(self._automatic, points=points)
        return self._automatic

    def _wants_the_model(
        self, task: TrackingTask, given: LandmarkTrack, names: list[str], anchor_points: np.ndarray
    ) -> bool:
        """Whether the anchors, if any, correct some of the model's landmarks instead of naming all that is wanted."""
        own = self._model.names
        if not names:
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

    def _ventricle_near(self, task: TrackingTask, points: np.ndarray) -> np.ndarray | None:
        """Its direction, if the points (T, N, 3) lie on a root that the model finds."""
        root = self._find_root(task) if self._model.knows_ventricle else None
        if (
            root is None
            or np.linalg.norm(points[root.frames[0]].mean(axis=0) - root.points[0].mean(axis=0)) > _ON_ROOT_MM
        ):
            return None
        return -rigid(self._model.locator.shape.pose(root.points[0], root.side))[:, 2]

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
        return LandmarkTrack.at(
            **self._columns(ras, confidence, anchored), landmark=names * len(ras), findings=findings
        )

    def _as_contours(self, scan: ResampledScan, curves: dict[str, FollowedPoints]) -> Contours:
        parts = [(*curve.in_ras(scan), curve.anchored) for curve in curves.values()]
        ras, confidence, anchored = (np.concatenate(part, axis=1) for part in zip(*parts, strict=True))
        names, points = zip(
            *((name, n) for name, curve in curves.items() for n in range(len(curve.names))), strict=True
        )
        return Contours.at(
            **self._columns(ras, confidence, anchored), contour=names * len(ras), point=points * len(ras)
        )

    def _columns(self, ras: np.ndarray, confidence: np.ndarray, anchored: np.ndarray) -> dict[str, Any]:
        """Those that both tables have, from arrays over frames and points."""
        times_s, count = self.recording.times_s, ras.shape[1]
        return {
            "frame": np.repeat(self.recording.frame_numbers, count),
            "time_s": None if times_s is None else np.repeat(times_s, count),
            "ras_mm": ras,
            "confidence": confidence.ravel(),
            "anchored": np.where(anchored.ravel(), "position", ""),
        }


def track(
    recording: Volumes, *, anchors: LandmarkTrack | None = None, progress: Progress = silent, **options: Any
) -> LandmarkTrack:
    """Tracks a recording once. `options` are those of `Tracker`."""
    return Tracker(recording, **options).track(anchors, progress=progress)
