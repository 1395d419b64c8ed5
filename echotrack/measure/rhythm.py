"""A fetal track's rate and rhythm, and what a reader must be told about them."""

import numpy as np

from echotrack.measure.beats import (
    LEAST_FPS,
    LEAST_OVERLAP,
    POSSIBLE_BPM,
    Run,
    after_gaps,
    beats,
    loop_frames,
    runs,
    shows_a_rate,
    times_at,
)
from echotrack.measure.measurement import of_known
from echotrack.tracks import HIDDEN, FetalTrack

USUAL_BPM = (100, 180)  # outside these, a wrong frame rate is likelier than a sick heart
FEW_BEATS = 12  # the two ends of fewer whole beats than this are too noisy a measure of an even rhythm
ODD_RETURNS = 0.2  # the share at either extreme
NEARLY_THERE = 0.04  # cycles: half a frame at 30 frames a second
LEFT_OVER = 2 / 3  # of an odd beat's excess, at most, once its neighbours have made it good

CHECK_FRAME_RATE = "A video's frame rate is often not the scanner's: check it, and give the true one."


class Rhythm:
    """`times_trusted` says whether the times are the scanner's or the user's. By default the track is asked."""

    def __init__(self, track: FetalTrack, times_trusted: bool | None = None) -> None:
        self.track, self.loop = track, loop_frames(track)
        self._interval_s = of_known(np.median, np.diff(track.time_s) / np.maximum(np.diff(track.frame), 1))
        self.runs = runs(track, self.loop)
        self.beats = beats(track, self.runs, self.loop)
        self.frames_per_beat, beat_s = self._beat_length()
        self.implied_bpm = 60 / beat_s
        impossible = self.implied_bpm < POSSIBLE_BPM[0] or self.implied_bpm > POSSIBLE_BPM[1]
        if times_trusted is None:
            # The tracker leaves an impossible rate out of a video's track, so a bare table shows that much.
            withheld = impossible and np.isfinite(track.confidence).any() and np.isnan(track.heart_rate_bpm).all()
            times_trusted = track.findings.get("times_trusted", not withheld)
        self.check_frame_rate = not times_trusted and bool(
            self.implied_bpm < USUAL_BPM[0] or self.implied_bpm > USUAL_BPM[1]
        )
        self.rate_bpm = np.nan if impossible and not times_trusted else self.implied_bpm
        is_tracked = np.isfinite(track.confidence).any()
        self.is_undersampled = times_trusted and is_tracked and self._interval_s > 1 / LEAST_FPS
        if self.is_undersampled:
            self.rate_bpm, self.frames_per_beat, self.beats = np.nan, np.nan, []
        if np.isnan(self.rate_bpm):
            self.beats = [beat | {"length_s": None} for beat in self.beats]
        self.atrial_frames_per_beat = track.findings.get("atrial_frames_per_beat") or np.nan
        self.atrial_rate_bpm = self.rate_bpm * self.frames_per_beat / self.atrial_frames_per_beat

    def frames_at(self, phase: float) -> list[int]:
        """The frames nearest to where the heart passes `phase`, in radians.

        A clip's first or last frame counts if it all but shows that moment: scanners start their loops at end-diastole.
        """
        frames = {round(frame) for run in self.runs for frame in run.passings(phase)}
        for run, end, outwards in ((self.runs[0], 0, -1), (self.runs[-1], -1, 1)) if self.runs else ():
            beyond = outwards * (phase / (2 * np.pi) - run.cycles[end]) % 1
            if run.frames[end] == self.track.frame[end] and 0 < beyond < NEARLY_THERE:
                frames.add(int(run.frames[end]))
        return sorted(frames)

    def irregular_count(self) -> int | None:
        """It takes two beats to tell."""
        return sum(bool(beat["irregular"]) for beat in self.beats) if len(self.beats) > 1 else None

    def _beat_length(self) -> tuple[float, float]:
        """A beat's mean length in frames and in seconds."""
        track = self.track
        clear = [beat for index, beat in enumerate(self.beats) if self._counts_in_the_rate(index)]
        counted = clear if 2 * len(clear) > len(self.beats) else self.beats
        tracked = np.isfinite(track.confidence).all()
        even = all(beat["irregular"] is False for beat in self.beats)
        if len(counted) < FEW_BEATS and tracked and even and not self._fills_the_loop():
            end = track.frame[0] + self.loop if self.loop else np.inf
            once = [Run(*(values[run.frames < end] for values in run)) for run in self.runs]
            starts, ends = np.hstack([np.empty((2, 0)), *map(_returns, once)])
            if len(starts) and (counted or shows_a_rate(run.cycles for run in once)):
                return _steady_mean(ends - starts), _steady_mean(times_at(track, ends) - times_at(track, starts))
        if counted:
            seconds = of_known(np.mean, [beat["length_s"] for beat in counted])
            return float(np.mean([beat["length_frames"] for beat in counted])), seconds
        # A view in which end-diastole is unknown has a rate and no phase.
        seconds = 60 / of_known(np.mean, track.heart_rate_bpm[track.visible != HIDDEN])
        interval_s = self._interval_s or np.nan
        frames = track.findings.get("frames_per_beat") or seconds / interval_s
        return frames, seconds if np.isfinite(seconds) else frames * interval_s

    def _counts_in_the_rate(self, index: int) -> bool:
        """A doubtful beat may hide a cut. But if its neighbours make good its length, only its ends are misplaced."""
        if self.beats[index]["irregular"] is not None:
            return True
        excesses = np.array([beat["length_frames"] for beat in self.beats])
        excesses -= np.median(excesses)
        return bool(abs(excesses[max(index - 1, 0) : index + 2].sum()) < LEFT_OVER * abs(excesses[index]))

    def _fills_the_loop(self) -> bool:
        return self.loop is not None and abs(sum(beat["length_frames"] for beat in self.beats) - self.loop) < 0.1

    def unknown(self) -> dict[str, str]:
        """Why a measurement has no value, by its name."""
        reasons = {"heart_rate_bpm": self._about_the_rate()} if np.isnan(self.rate_bpm) else {}
        return reasons | ({"irregular_beat_count": "It takes two whole beats to tell."} if len(self.beats) < 2 else {})

    def advice(self) -> list[str]:
        """Sentences about a heart that was found: why it has no rate, and what was not counted."""
        track, sentences = self.track, [self._about_the_rate()]
        if np.isfinite(self.atrial_frames_per_beat):
            sentences.append("The atria beat faster than the ventricles. The heart rate given is the ventricles'.")
        if loop := self.loop or track.findings.get("loop_frames"):
            sentences.append(f"The clip repeats a loop of {loop} frames, whose beats are counted once.")
            if len(self.beats) == 1 and self._fills_the_loop():
                sentences.append(
                    f"It was taken for exactly one beat. If it is not, the rate errs by {1 / loop:.0%} a frame."
                )
        if forward := track.findings.get("forward_frames"):
            sentences.append(f"The clip plays to and fro, and only its first {forward} frames are timed.")
        if any(beat["irregular"] is None for beat in self.beats):
            sentences.append("Some beats seem uneven where the pictures are not clear: check them on the M-mode.")
        lost_frames = np.isfinite(track.confidence).any() and after_gaps(track.time_s).any()
        if self.beats and (lost_frames or track.findings.get("break_count")):
            sentences.append("No beat is counted across a freeze, a cut or lost frames.")
        return list(filter(None, sentences))

    def _about_the_rate(self) -> str:
        if self.is_undersampled:
            return f"There is no rate: under {LEAST_FPS:.0f} frames a second, a fast heart can pass for a slow one."
        if self.track.findings.get("undersampled"):
            return (
                "There is no rate: the heart changes too much from one picture to the next for its beats to be counted."
            )
        if self.check_frame_rate and np.isnan(self.rate_bpm):
            return (
                f"There is no rate: a beat takes {self.frames_per_beat:.1f} frames, which at the stated frame rate "
                f"no fetal heart does. {CHECK_FRAME_RATE}"
            )
        if self.check_frame_rate:
            return f"{self.rate_bpm:.0f} bpm is an unusual rate. {CHECK_FRAME_RATE}"
        if np.isfinite(self.rate_bpm):
            return ""
        if np.isfinite(self.frames_per_beat):
            return f"There is no rate, as the frame rate is unknown. A beat takes {self.frames_per_beat:.1f} frames."
        if len(self.track) == 1:
            return "There is no rate, as a single frame shows no beat."
        if self.track.findings.get("frozen"):
            return "There is no rate, as the picture is frozen."
        if self.runs:
            return "There is no rate, as no whole beat, or too little of a second, was seen without a break."
        return "There is no rate, as no steady beat was seen. That takes about two beats in one view."


def _steady_mean(lengths: np.ndarray) -> float:
    """Winsorised, so that a late picture or an unseen cut of a frame or two counts for little."""
    return float(np.clip(lengths, *np.quantile(lengths, [ODD_RETURNS, 1 - ODD_RETURNS])).mean())


def _returns(run: Run) -> np.ndarray:
    """(2, N): frames, and the fractional frame at which the heart is next in the same phase."""
    if len(run.frames) == 0 or np.ptp(run.cycles) < 1 + LEAST_OVERLAP:
        return np.empty((2, 0))
    starts = run.cycles + 1 <= run.cycles[-1]
    return np.array([run.frames[starts], np.interp(run.cycles[starts] + 1, run.cycles, run.frames)])
