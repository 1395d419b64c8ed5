"""Stretches of frames through which the beats are counted without a break, and how far each beat is to be believed."""

from typing import NamedTuple

import numpy as np

from echotrack.fetal.beat.beats import Beats
from echotrack.fetal.beat.playback import Playback
from echotrack.fetal.beat.timing import Timing, time_landmarks
from echotrack.measure.beats import IRREGULAR_SHARE, uneven, usual_lengths

# An uneven beat is believed if it is this many standard deviations off, and its pictures match the other beats so well.
CLEAR_DEVIATIONS, CLEAR_MATCH = 3.0, 0.5
LONE_SHARE = 0.3  # by which a beat between two ordinary ones must differ: a few lost frames do less


class Stretch(NamedTuple):
    frames: np.ndarray
    pictures: np.ndarray  # its rows in `Beats`
    timing: Timing

    def repeating(self, period: float, count: int) -> "Stretch":
        """With `count` of its beats, which take `period` ticks together, repeated exactly."""
        ticks = self.timing.ticks
        first = np.searchsorted(ticks, period / 2)
        passes, landmark = np.divmod(np.arange(len(ticks)) - first, 2 * count)
        return self._replace(timing=self.timing._replace(ticks=ticks[first + landmark] + period * passes))


def timed_stretches(beats: Beats, playback: Playback, visible: np.ndarray) -> list[Stretch]:
    """A frame is left out at each break that the times do not show, so that the track itself holds the break."""
    stretches: list[Stretch] = []
    held = np.append(~playback.fresh & ~playback.frozen & visible, False)
    for pictures in np.split(np.arange(len(beats.frames)), np.flatnonzero(beats.cuts)[1:]):
        first, last = beats.frames[pictures[[0, -1]]]
        while held[last + 1]:
            last += 1
        if stretches and stretches[-1].frames[-1] == first - 1 and not playback.gaps[first]:
            first += 1
        if len(pictures) > 1:
            timing = time_landmarks(
                playback.ticks[beats.frames[pictures]],
                beats.cycles[pictures],
                beats.spread[pictures],
                beats.periods[pictures],
                float(np.median(beats.shares[pictures])),
            )
            stretches.append(Stretch(np.arange(first, last + 1), pictures, timing))
    return stretches


def unclear_frames(beats: Beats, stretches: list[Stretch], ticks: np.ndarray) -> np.ndarray:
    """Those of beats that seem uneven, where noise, a poor match or a change of view could have made them so."""
    spans = []
    for frames, _, timing in stretches:
        inside = (timing.ticks > ticks[frames[0]] - 0.1) & (timing.ticks < ticks[frames[-1]] + 0.1)
        diastoles, spreads = (values[inside & (timing.cycles % 1 == 0)] for values in (timing.ticks, timing.spread))
        spans += list(zip(diastoles[:-1], diastoles[1:], np.hypot(spreads[:-1], spreads[1:]), strict=True))
    starts, ends, spreads = np.reshape(spans, (-1, 3)).T
    lengths, shown = np.maximum(ends - starts, 1e-3), ticks[beats.frames]
    usual = usual_lengths(lengths)
    excesses = np.abs(lengths - usual)
    odd = np.pad(uneven(lengths, IRREGULAR_SHARE / 2), 1)
    believable = (excesses > CLEAR_DEVIATIONS * spreads) & (odd[:-2] | odd[2:] | (excesses > LONE_SHARE * usual))
    unclear = np.zeros(len(ticks), bool)
    # The summary takes its lengths from whole frames, and may find them a little more uneven.
    for beat in np.flatnonzero(uneven(lengths, 0.85 * IRREGULAR_SHARE)):
        near = (shown > starts[beat] - usual[beat] / 4) & (shown < ends[beat] + usual[beat] / 4)
        one_scene = len(np.unique(beats.scenes[near])) == 1
        if not (believable[beat] and one_scene and beats.match[near].mean() > CLEAR_MATCH):
            unclear |= (ticks > starts[beat] + 0.5) & (ticks < ends[beat] - 0.5)
    return unclear
