"""The phase and rate of every frame along a route through a clip, from the pictures and a person's marks."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from echotrack.fetal.beat.beats import Beats, find_beats
from echotrack.fetal.beat.loops import first_pass, replayed, runs_round, with_seam
from echotrack.fetal.beat.marks import Marks, shifted, through_marks, turned
from echotrack.fetal.beat.phase_evidence import PhaseEvidence
from echotrack.fetal.beat.playback import Playback
from echotrack.fetal.beat.stretches import timed_stretches, unclear_frames
from echotrack.fetal.image.clip import Clip
from echotrack.fetal.model.model import Model
from echotrack.measure.beats import (
    DOUBTFUL_CONFIDENCE,
    LEAST_FPS,
    LEAST_OVERLAP,
    POSSIBLE_BPM,
    rate_over_beat,
    shows_a_rate,
)

UNCLEAR_CONFIDENCE = 0.9 * DOUBTFUL_CONFIDENCE
CLOSED_PASSES = 3  # of a loop that runs round, of which the middle one is timed
WHOLE_BEATS_TOLERANCE = 0.07  # beats, between a short loop's length and one or two of them


class RhythmColumns(NamedTuple):
    """Arrays are (frames,), and NaN where nothing is known."""

    phase_rad: np.ndarray
    heart_rate_bpm: np.ndarray
    confidence_limit: np.ndarray  # 1, but for a beat that seems uneven and is not clearly so
    findings: dict[str, Any]


class Sighting(NamedTuple):
    """What the clip's first frames show: all of it, a loop's first pass, or a few passes of a closed loop."""

    playback: Playback
    beats: Beats | None
    closed_beats: int = 0  # in a loop of one or two beats whose end runs on into its start


class RhythmFinder:
    """Keeps what it learns from the pixels. The heart's radius in `clip` should be near the model's."""

    def __init__(self, model: Model, clip: Clip, threads: int | None, *, times_trusted: bool) -> None:
        self.clip, self.times_trusted = clip, times_trusted
        self._evidence = PhaseEvidence(model, clip, threads)
        self._length, self._turns_back = first_pass(clip)
        self._is_loop = self._length < len(clip) and not self._turns_back
        self._last: tuple[list[bytes], Sighting] | None = None

    def along(
        self, poses: np.ndarray, views: np.ndarray, oriented: np.ndarray, marked_phases: np.ndarray
    ) -> RhythmColumns:
        """`poses` is (frames, 4) in working pixels and radians, steadied so that it does not follow the beat.

        The rest are (frames,). `views` is "" where the heart is hidden, and `marked_phases` NaN where no one set it.
        """
        route = [values.tobytes() for values in (poses, views.astype(str), oriented)]
        if self._last is None or self._last[0] != route:
            self._last = route, self._sighting(poses, views, oriented)
        playback, beats, closed_beats = self._last[1]
        length, ticks = self._length, playback.ticks
        phases, rates = np.full((2, len(ticks)), np.nan)
        unclear = np.zeros(len(ticks), bool)
        if beats is not None and not beats.undersampled:
            visible, marks = np.resize(views[:length] != "", len(ticks)), self._marks(marked_phases, ticks)
            beats = turned(beats, playback, visible, marks)
            stretches = timed_stretches(beats, playback, visible)
            if closed_beats:
                stretches = [stretch.repeating(ticks[length], closed_beats) for stretch in stretches]
            unclear = unclear_frames(beats, stretches, ticks)
            counts = []
            for stretch in shifted(beats, stretches, ticks, marks):
                own = ticks[stretch.frames]
                cycles = np.interp(own, *through_marks(stretch.timing, marks.within(stretch)))
                if beats.aligned[stretch.pictures].any():
                    phases[stretch.frames] = 2 * np.pi * (cycles % 1)
                counts.append(cycles)
                if np.ptp(cycles) >= 1 + LEAST_OVERLAP:
                    rates[stretch.frames] = rate_over_beat(cycles, cycles, own)
            if not shows_a_rate(counts):
                rates[:] = np.nan
        limits = self._on_every_frame(np.where(unclear, UNCLEAR_CONFIDENCE, 1), 1)
        bpm = self._in_bpm(self._on_every_frame(rates, np.nan))
        return RhythmColumns(self._on_every_frame(phases, np.nan), bpm, limits, self._findings(playback, beats, rates))

    def _on_every_frame(self, values: np.ndarray, untimed: float) -> np.ndarray:
        """Every pass of a loop has the first one's values. Nothing is timed once a clip has turned back."""
        repeated = np.resize(values[: self._length], len(self.clip))
        return np.where(self._turns_back & (np.arange(len(repeated)) >= self._length), untimed, repeated)

    def _sighting(self, poses: np.ndarray, views: np.ndarray, oriented: np.ndarray) -> Sighting:
        def whole_beats(beats: Beats) -> int:
            count = length / np.median(beats.periods)
            return round(count) if count < 2.5 and abs(count - round(count)) < WHOLE_BEATS_TOLERANCE else 0

        length = self._length
        playback = Playback.of(self.clip, poses[:length])
        if self._is_loop:
            playback = with_seam(playback, self.clip, poses)
        once = Sighting(playback, find_beats(self._evidence, playback, poses, views[:length], oriented[:length]))
        if self._is_loop and (once.beats is None or whole_beats(once.beats)) and runs_round(self.clip, playback, poses):
            frames = np.tile(np.arange(length), CLOSED_PASSES)
            evidence = PhaseEvidence(self._evidence.model, replayed(self.clip, frames), self._evidence.threads)
            playback = Playback.of(evidence.clip, poses[frames])
            beats = find_beats(evidence, playback, poses[frames], views[frames], oriented[frames])
            if beats is not None and whole_beats(beats) and not beats.cuts[1:].any():
                # Repeated exactly, one beat's two waves of filling would pass for faster atria, and noise for motion.
                return Sighting(playback, replace(beats, atrial_period=None, undersampled=False), whole_beats(beats))
        return once

    def _marks(self, marked_phases: np.ndarray, ticks: np.ndarray) -> Marks:
        """A mark on one pass of a loop holds for every pass."""
        folded, marked = np.full(self._length, np.nan), np.flatnonzero(np.isfinite(marked_phases))
        marked = marked if self._is_loop else marked[marked < self._length]
        folded[marked % self._length] = marked_phases[marked] / (2 * np.pi) % 1
        cycles = np.resize(folded, len(ticks))
        frames = np.flatnonzero(np.isfinite(cycles))
        return Marks(frames, ticks[frames], cycles[frames])

    def _in_bpm(self, beats_per_tick: np.ndarray) -> np.ndarray:
        """Unknown without times, with too few frames, and where a video's times would make the rate impossible."""
        times_s, unknown = self.clip.times_s, np.full(len(beats_per_tick), np.nan)
        if times_s is None or np.isnan(beats_per_tick).all():
            return unknown
        rates = 60 * beats_per_tick / np.median(np.diff(times_s))
        if self.times_trusted:
            return rates if np.median(np.diff(times_s)) <= 1 / LEAST_FPS else unknown
        return rates if POSSIBLE_BPM[0] <= np.nanmean(rates) <= POSSIBLE_BPM[1] else unknown

    def _findings(self, playback: Playback, beats: Beats | None, beats_per_tick: np.ndarray) -> dict[str, Any]:
        findings: dict[str, Any] = {} if self.times_trusted else {"times_trusted": False}
        if self._length < len(self.clip):
            findings["loop_frames" if self._is_loop else "forward_frames"] = self._length
        if beats is None:
            return findings | ({"frozen": True} if playback.frozen.mean() > 0.4 else {})
        if beats.undersampled:
            return findings | {"undersampled": True}
        if np.isfinite(beats_per_tick).any():
            findings["frames_per_beat"] = float(1 / np.nanmean(beats_per_tick))
        if beats.atrial_period:
            findings["atrial_frames_per_beat"] = beats.atrial_period
        adjoining = np.diff(np.cumsum(playback.fresh)[beats.frames], prepend=-2) == 1
        if breaks := int(np.sum(playback.cuts[beats.frames] | (beats.cuts & adjoining))):
            findings["break_count"] = breaks
        return findings
