"""Points on every frame, with a person's anchors among them and the doubts about those."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from echotrack.measure.tee_landmarks import CLICK_ERROR_MM, confidence_of, error_of
from echotrack.tee.contours.tracing import Tracing
from echotrack.tee.following import doubts
from echotrack.tee.following.anchoring import AnchoredRuns
from echotrack.tee.following.methods import TrackingTask, Trajectories
from echotrack.tee.image.scans import ResampledScan

_BEYOND_SECTOR_CONFIDENCE = 0.1
_SECTOR_SLACK_MM = 1.5 * np.vstack([np.eye(3), -np.eye(3)])  # the sector's mask stops short of its edge
_BRIDGED = 0.25  # of a curve may lie beyond the sector, as its shape carries it across
_MOST_DESCRIBED = 6


@dataclass(eq=False)
class FollowedPoints:
    names: list[str]
    points: np.ndarray  # (T, N, 3) in scan coordinates
    confidence: np.ndarray  # (T, N), if the anchors are right
    placed: np.ndarray  # (T, N, 3): the anchors in RAS, NaN where there is none
    doubts: list[doubts.Doubt]
    is_curve: bool = False

    @property
    def anchored(self) -> np.ndarray:
        return np.isfinite(self.placed[..., 0])

    @property
    def added_error_mm(self) -> np.ndarray:
        return doubts.added_error_mm(self.doubts, self.anchored)

    def among(self, names: Sequence[str], automatic: Trajectories) -> "FollowedPoints":
        """The model's landmarks, with these in the place of those of the same name, and any others after them."""
        both = list(dict.fromkeys([*names, *self.names]))
        own = [both.index(name) for name in self.names]
        placed = np.full((len(self.points), len(both), 3), np.nan)
        points, confidence = placed.copy(), np.zeros(placed.shape[:2])
        points[:, : len(names)], confidence[:, : len(names)] = automatic.points, automatic.confidence
        points[:, own], confidence[:, own], placed[:, own] = self.points, self.confidence, self.placed
        moved = [doubt._replace(landmark=own[doubt.landmark]) for doubt in self.doubts]
        return FollowedPoints(both, points, confidence, placed, moved)

    def judge_hinges(self, tracing: Tracing, hinges: list[int]) -> None:
        """By the traced annulus instead of their own greys, which cannot tell a drop-out from blood."""
        self.doubts = [doubt for doubt in self.doubts if not (doubt.in_blood and doubt.landmark in hinges)]
        self.doubts += doubts.off_the_annulus(tracing, hinges, self.anchored)

    def in_ras(self, scan: ResampledScan) -> tuple[np.ndarray, np.ndarray]:
        """The positions (T, N, 3) and confidence (T, N) to store. An anchor that is not doubted has confidence 1."""
        added, anchored = self.added_error_mm, self.anchored
        confidence = confidence_of(np.hypot(np.where(anchored, CLICK_ERROR_MM, error_of(self.confidence)), added))
        beyond = ~scan.frames[0].in_sector(self.points[..., None, :] + _SECTOR_SLACK_MM).any(axis=-1) & ~anchored
        if self.is_curve:
            beyond[:] = beyond.mean(axis=1, keepdims=True) > _BRIDGED
        confidence[beyond] = np.minimum(confidence[beyond], _BEYOND_SECTOR_CONFIDENCE)
        confidence[anchored & (added < CLICK_ERROR_MM)] = 1
        return np.where(anchored[..., None], self.placed, scan.to_ras(self.points).round(3)), confidence.round(3)

    def described(self, first_frame: int) -> list[dict[str, Any]]:
        """The doubts that are worth pointing out, as JSON values. Only the first few have a message."""
        described: list[dict[str, Any]] = []
        for landmark, frame, _, reason, _ in sorted(doubt for doubt in self.doubts if doubt.reason):
            name, number = self.names[landmark], first_frame + frame
            message = f"The anchor of {name} on frame {number} {reason}." if len(described) < _MOST_DESCRIBED else ""
            described.append({"landmark": name, "frame": number, "message": message})
        return described


def follow_anchors(
    runs: AnchoredRuns,
    task: TrackingTask,
    names: list[str],
    placed: np.ndarray,
    anchor_points: np.ndarray,
    first_frame: int,
) -> FollowedPoints:
    """From anchors (T, N, 3), given both in RAS and in scan coordinates."""
    followed, contradictions = runs.follow(task, anchor_points)
    found = doubts.contradicting(contradictions, names, first_frame)
    found += doubts.in_blood(task.frames, followed.points, np.isfinite(placed[..., 0]))
    return FollowedPoints(names, followed.points, np.clip(followed.confidence, 0, 1), placed, found)
