"""The `smooth` method: size, place, view and phase from the whole clip and a person's anchors."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from echotrack.fetal.beat.rhythm import RhythmFinder
from echotrack.fetal.image.clip import Clip
from echotrack.fetal.image.working_frames import Reduction
from echotrack.fetal.model.model import Model
from echotrack.fetal.smooth.anchoring import Choices, Router
from echotrack.fetal.smooth.candidates import Finder
from echotrack.fetal.smooth.pulse import Pulse
from echotrack.fetal.smooth.route import steadied
from echotrack.fetal.smooth.search import Hearts
from echotrack.progress import Progress
from echotrack.recordings import Cine
from echotrack.tracks import FetalTrack

CLIP_EXTENT = 260  # pixels: enough for the smallest hearts that are searched for
SAME_SIZE = 0.2  # in log: evidence gathered at one radius serves others this near
RHYTHM_SMOOTHING_S = 0.4  # the patches that time the beat must not follow it


@dataclass(frozen=True, eq=False)
class Evidence:
    """What the pixels say at one radius, whatever the anchors."""

    router: Router
    rhythm: RhythmFinder


class Smoother:
    def __init__(
        self,
        cine: Cine,
        reduction: Reduction,
        model: Model,
        radius: float | None,
        threads: int | None,
        progress: Progress,
    ) -> None:
        self.model, self.given_radius, self.threads = model, radius, threads
        self.times_trusted = cine.times_trusted
        scale = max(CLIP_EXTENT / reduction.extent_px, model.radius_px / (radius or np.inf))
        self.clip = Clip.of(cine, reduction.scaled(scale), threads, progress)
        self.pulse = Pulse(self.clip)
        self.radius = radius or Finder(model, self.pulse, threads, progress).radius(self.clip)
        self._evidence: dict[float, Evidence] = {}
        self._radius_at: dict[tuple[int, float, float], float] = {}

    def _at(self, radius: float, progress: Progress) -> Evidence:
        if radius not in self._evidence:
            clip = self.clip.scaled(self.model.radius_px / radius, self.threads)
            hearts: Hearts = Finder(self.model, self.pulse, self.threads, progress).candidates(clip)
            self._evidence = {kept: evidence for kept, evidence in self._evidence.items() if kept == self.radius}
            self._evidence[radius] = Evidence(
                Router(self.model, clip, hearts),
                RhythmFinder(self.model, clip, self.threads, times_trusted=self.times_trusted),
            )
        return self._evidence[radius]

    def _working_radius(self, anchors: FetalTrack, progress: Progress) -> float:
        radius, placed = self.radius, np.flatnonzero(np.isfinite(anchors.x_px))
        if np.isfinite(anchors.radius_px).any():
            radius = float(np.nanmedian(anchors.radius_px))
        elif len(placed) and self.given_radius is None:
            # A size measured on something that the user has just ruled out is worth nothing.
            frame, x, y = place = int(placed[0]), anchors.x_px[placed[0]], anchors.y_px[placed[0]]
            if not self._at(radius, progress).router.sees_heart_near(frame, np.array([x, y])):
                finder, known = Finder(self.model, self.pulse, self.threads, progress), self._radius_at.get(place)
                radius = self._radius_at[place] = known or finder.radius(self.clip, (frame, np.array([x, y])))
        return self.radius if abs(np.log(radius / self.radius)) < SAME_SIZE else radius

    def columns(self, anchors: FetalTrack, progress: Progress) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
        """A track's columns and findings. `anchors` has a row for every frame."""
        radius = self._working_radius(anchors, progress)
        evidence = self._at(radius, progress)
        clip = evidence.router.clip
        progress("Choosing the route", 0.0)
        choices = evidence.router.choices(anchors)
        progress("Timing the beats", 0.0)
        calm = steadied(clip, choices.poses, choices.classes, RHYTHM_SMOOTHING_S)
        calm[:, 3] = self.model.radius_px
        rhythm = evidence.rhythm.along(calm, choices.views, choices.oriented, anchors.phase_rad)
        x, y = clip.reduction.to_recording(choices.poses[:, :2]).T
        columns = {
            "visible": choices.views != "",
            "view": choices.views,
            "x_px": x,
            "y_px": y,
            "radius_px": self._radii(anchors, choices, clip),
            "orientation_deg": np.where(choices.oriented, np.degrees(choices.poses[:, 2]), np.nan),
            "mirrored": np.where(choices.oriented, choices.mirrored, np.nan),
            "phase_rad": rhythm.phase_rad,
            "heart_rate_bpm": rhythm.heart_rate_bpm,
            "confidence": np.minimum(choices.confidence, rhythm.confidence_limit),
        }
        return columns, rhythm.findings

    def _radii(self, anchors: FetalTrack, choices: Choices, clip: Clip) -> np.ndarray:
        frames, anchored = np.arange(len(clip)), np.isfinite(anchors.radius_px)
        if anchored.any():
            return np.interp(frames, frames[anchored], anchors.radius_px[anchored])
        # The radius is defined in the four-chamber view, so that view is trusted where there is one.
        measured = choices.views == "4C" if np.any(choices.views == "4C") else np.ones(len(clip), bool)
        return np.full(len(clip), self.given_radius or np.median(choices.poses[measured, 3]) / clip.reduction.scale)
