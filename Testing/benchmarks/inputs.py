"""The recordings, datasets and corrections that the benchmarks time. All are phantoms."""

from dataclasses import replace
from itertools import cycle, islice

import cv2
import numpy as np

import echotrack
from echotrack.io.datasets import write_sequence
from echotrack.io.lazy import LazyFrames
from echotrack.threads import thread_map
from echotrack.tracks import FetalTrack


def drawn(kind, seed, **options):
    """A phantom with its frames in memory, and its true track."""
    recording, truth = getattr(echotrack, kind).phantom(seed, **options)
    frames = thread_map(recording.frames.__getitem__, range(len(recording.frames)), None)
    return replace(recording, frames=np.array(list(frames))), truth


def write_video(path, cine, count=None):
    """With `count`, the frames repeat until there are that many."""
    path.parent.mkdir(exist_ok=True)
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"mp4v"), round(cine.fps), cine.frames.shape[:0:-1])
    for frame in islice(cycle(cine.frames), count or len(cine.frames)):
        writer.write(cv2.cvtColor(frame, cv2.COLOR_GRAY2BGR))
    writer.release()
    return path


def write_volumes(path, volumes, count=None):
    """With `count`, the volumes repeat until there are that many."""
    beat, count = volumes.frames, count or len(volumes.frames)
    frames = LazyFrames(path, lambda number: beat[number % len(beat)], count, keep=False)
    write_sequence(path, replace(volumes, frames=frames, times_s=np.arange(count) / volumes.fps))
    return path


def corrections(track, count=3):
    """Anchors as a user makes them: a marker of `track` dragged a little, on `count` frames from all over it."""
    is_fetal = isinstance(track, FetalTrack)
    column, step, word = ("x_px", track.radius_px / 6, "centre") if is_fetal else ("ras_r_mm", 1.5, "position")
    moved = replace(track, anchored=np.full(len(track), word, dtype=object), **{column: getattr(track, column) + step})
    shown = np.flatnonzero(track.is_filled(word))
    return [moved.rows([row]).anchors() for row in shown[(2 * np.arange(count) + 1) * len(shown) // (2 * count)]]


def overrulings(track):
    """Anchors that say that the tracker was wrong altogether, each in another way, on a frame in the middle."""
    row = track.rows(track.frame == corrections(track, 1)[0].frame[0])
    if not isinstance(track, FetalTrack):
        moved = replace(row, ras_r_mm=row.ras_r_mm + 12).all_anchored()
        return {"another place": [moved.rows([0]), moved], "a curve": [_nudged(track, "contours", "ras_r_mm", 1.5)]}

    def anchor(**values):
        return FetalTrack.from_columns(row.frame, **values).all_anchored()

    elsewhere = anchor(x_px=row.x_px - 1.6 * row.radius_px, y_px=row.y_px)
    return {
        "another place, view or none": [elsewhere, anchor(view="my view"), anchor(visible=0)],
        "another size": [anchor(radius_px=share * row.radius_px) for share in (0.7, 1.4)],
        "a phase": [anchor(phase_rad=(row.phase_rad + 0.5) % (2 * np.pi))],
        "a structure or an outline": [_nudged(track, name, "x_px", 4) for name in ("structures", "outlines")],
    }


def _nudged(track, companion, column, step):
    """One point from the middle of a companion's table, dragged by `step`."""
    table = track.companion(companion)
    placed = np.flatnonzero(table.is_filled("position"))
    point = table.rows([placed[len(placed) // 2]])
    moved = replace(point, **{column: getattr(point, column) + step}).all_anchored()
    return replace(type(track).from_columns([]), companions={companion: moved})
