"""A person's anchors laid over the tracker's result, and a whole track made from anchors alone."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from echotrack.anchors import AnyTrack
from echotrack.measure.beats import rate_over_beat
from echotrack.tracks import HIDDEN, VISIBLE, FetalTrack, LandmarkTrack

CARRIED_COLUMNS = ("view", "x_px", "y_px", "radius_px", "orientation_deg", "mirrored")


def overlaid(track: AnyTrack, anchors: AnyTrack) -> AnyTrack:
    """`track` with the anchored values of `anchors` written into it, on new rows where it has none."""
    rows = {key: row for row, key in enumerate(track.row_keys())}
    added = anchors.rows(np.array([key not in rows for key in anchors.row_keys()], dtype=bool))
    rows.update({key: len(track) + row for row, key in enumerate(added.row_keys())})
    columns: dict[str, Any] = {
        name: np.concatenate([getattr(track, name), getattr(added, name)]) for name in track.columns()
    }
    targets = np.array([rows[key] for key in anchors.row_keys()], dtype=int)
    for word, names in track.ANCHORS.items():
        given = anchors.is_anchored(word)
        for name in names:
            columns[name][targets[given]] = getattr(anchors, name)[given]
    for target, words in zip(targets, anchors.anchored, strict=True):
        both = f"{columns['anchored'][target]} {words}".split()
        columns["anchored"][target] = " ".join(word for word in track.ANCHORS if word in both)
    companions = {name: overlaid(track.companion(name), table) for name, table in anchors.companions.items()}
    return replace(track, companions={**track.companions, **companions}, **columns).rows(
        np.argsort(columns["frame"], kind="stable")
    )


def corrected(result: AnyTrack, anchors: AnyTrack) -> AnyTrack:
    """The track that the user sees: the last result, with exactly today's anchors."""
    unmarked = result.each_table(lambda table: replace(table, anchored=np.full(len(table), "", dtype=object)))
    return overlaid(unmarked, anchors).consistent()


def without(anchors: AnyTrack, frame: int, words: Sequence[str] | None = None) -> AnyTrack:
    """`anchors` less these values on one frame, or less all of that frame's."""

    def unmarked(table: AnyTrack) -> AnyTrack:
        left = table.anchored.copy()
        for row in np.flatnonzero(table.frame == frame):
            left[row] = " ".join(word for word in left[row].split() if words is not None and word not in words)
        return replace(table, anchored=left)

    return anchors.each_table(unmarked).anchors()


def filled_landmarks(anchors: LandmarkTrack, frames: np.ndarray) -> LandmarkTrack:
    """Each landmark moving straight from one anchor to the next; unknown before its first and after its last."""
    names = anchors.names
    columns: dict[str, Any] = {}
    for column in anchors.ANCHORS["position"]:
        own = [anchors.rows(anchors.landmark == name) for name in names]
        paths = [np.interp(frames, rows.frame, getattr(rows, column), np.nan, np.nan) for rows in own]
        columns[column] = np.column_stack(paths).ravel()
    return LandmarkTrack.from_columns(np.repeat(frames, len(names)), landmark=names * len(frames), **columns)


def filled_heart(anchors: FetalTrack, frames: np.ndarray, times_s: np.ndarray | None) -> FetalTrack:
    """A label carries forward until the next one; geometry glides between anchors of one view.

    Phase runs evenly between marked frames, which must follow each other within one beat.
    """
    visible = np.where(anchors.is_anchored("centre") & np.isnan(anchors.visible), VISIBLE, anchors.visible)
    columns: dict[str, Any] = {
        name: _carried(anchors.frame, getattr(anchors, name), frames) for name in CARRIED_COLUMNS
    }
    columns["visible"] = _carried(anchors.frame, visible, frames)
    changes = (columns["view"][1:] != columns["view"][:-1]) | np.diff(columns["visible"] == HIDDEN)
    for stretch in np.split(np.arange(len(frames)), np.flatnonzero(changes) + 1):
        for name in ("x_px", "y_px", "radius_px", "orientation_deg"):
            own = anchors.rows(np.isin(anchors.frame, frames[stretch]) & np.isfinite(getattr(anchors, name)))
            if len(own) > 1:
                values = getattr(own, name)
                values = np.unwrap(values, period=360) if name == "orientation_deg" else values
                between = stretch[frames[stretch] >= own.frame[0]]
                columns[name][between] = np.interp(frames[between], own.frame, values)
    columns["orientation_deg"] %= 360
    marks = anchors.rows(anchors.is_anchored("phase"))
    if len(marks) > 1:
        advances = 2 * np.pi - (-np.diff(marks.phase_rad)) % (2 * np.pi)
        turned = marks.phase_rad[0] + np.concatenate([[0], np.cumsum(advances)])
        phase = np.interp(frames, marks.frame, turned, np.nan, np.nan)
        columns["phase_rad"] = phase % (2 * np.pi)
        marked_times = None if times_s is None else times_s[np.searchsorted(frames, marks.frame)]
        if marked_times is not None and turned[-1] - turned[0] >= 2 * np.pi:
            columns["heart_rate_bpm"] = 60 * rate_over_beat(phase / (2 * np.pi), turned / (2 * np.pi), marked_times)
    return FetalTrack.from_columns(frames, **columns)


def _carried(anchor_frames: np.ndarray, values: np.ndarray, frames: np.ndarray) -> np.ndarray:
    is_text = values.dtype == object
    given = values != "" if is_text else np.isfinite(values)
    choices = np.concatenate([np.array(["" if is_text else np.nan], dtype=values.dtype), values[given]])
    return choices[np.searchsorted(anchor_frames[given], frames, side="right")]
