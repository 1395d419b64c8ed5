"""The words, tables and charts of a fetal report."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from echotrack.cases import Table
from echotrack.measure.measurement import Summary
from echotrack.report import charts
from echotrack.report.colours import ANCHOR_COLOUR, view_colour
from echotrack.report.parts import FrameLink, PageParts
from echotrack.report.words import FORESTS, METHODS, counted
from echotrack.tracks import FetalTrack

ORIENTATION = "The line points along the heart's orientation."
ARROWHEAD = " Its arrowhead travels outwards in systole and inwards in diastole."
VIEW_TITLES = {"4C": "four chambers", "LVOT": "left outflow tract", "3V": "three vessels", "other": "another plane"}
FINDER = "a convolutional neural network"


def fetal_parts(track: FetalTrack, frames: np.ndarray, m_mode: Callable[[], np.ndarray], summary: Summary) -> PageParts:
    is_clip, beats = len(frames) > 1, summary["beats"]
    figures = [charts.timeline(track, frames, summary["doubtful_stretches"])] if is_clip else []
    if is_clip and summary["found"]:
        figures.append(charts.m_mode(m_mode(), frames, summary))
    if np.isfinite(track.heart_rate_bpm).sum() > 1:
        figures.append(charts.rate(track, frames, beats))
    colours = [(view_colour(view), _view_title(view)) for view in summary["best_frames"]]
    from_beats = f"mean of {counted(len(beats), 'beat')}" if beats else "from the motion, with no whole beat"
    return PageParts(
        legend=ORIENTATION + ARROWHEAD * bool(np.isfinite(track.phase_rad).any()) if summary["found"] else "",
        charts=figures,
        stills={f"Best {view}": frame for view, frame in summary["best_frames"].items() if is_clip},
        tables=[table for table in (_views(summary), _beats(summary)) if table.rows and is_clip],
        methods=_methods(summary, is_clip),
        colours=colours + [(ANCHOR_COLOUR, "set by a person")] * bool(summary["anchor_count"]),
        moments=_moments(track, summary),
        beat_starts=summary["end_diastole_frames"],
        remarks=dict.fromkeys(("heart_rate_bpm", "frames_per_beat"), from_beats),
    )


def _view_title(view: str) -> str:
    return f"{view}: {VIEW_TITLES[view]}" if view in VIEW_TITLES else view


def _views(summary: Summary) -> Table:
    rows: list[list[Any]] = [
        [_view_title(run["view"]), FrameLink(run["first_frame"]), FrameLink(run["last_frame"])]
        for run in summary["view_stretches"]
    ]
    return Table("Views", ["View", "From frame", "To frame"], rows)


def _beats(summary: Summary) -> Table:
    rows: list[list[Any]] = [
        [
            number,
            FrameLink(beat["end_diastole_frame"]),
            None if beat["end_systole_frame"] is None else FrameLink(beat["end_systole_frame"]),
            beat["length_frames"],
            beat["length_s"] and round(1000 * beat["length_s"]),
            "unsure" if beat["irregular"] is None else beat["irregular"],
        ]
        for number, beat in enumerate(summary["beats"], start=1)
    ]
    return Table("Beats", ["Beat", "End-diastole", "End-systole", "Length (frames)", "Length (ms)", "Irregular"], rows)


def _moments(track: FetalTrack, summary: Summary) -> dict[int, str]:
    phased = track.rows(np.isfinite(track.phase_rad))
    halves = np.where(phased.phase_rad % math.tau < math.pi, "systole", "diastole")
    moments = dict(zip(phased.frame.tolist(), halves.tolist(), strict=True))
    moments |= dict.fromkeys(summary["end_systole_frames"], "end-systole")
    return moments | dict.fromkeys(summary["end_diastole_frames"], "end-diastole")


def _methods(summary: Summary, is_clip: bool) -> str:
    method, where = summary["settings"].get("method"), "each frame" if is_clip else "the image"
    forests = METHODS[method if is_clip else "frame"] if method in ("frame", "filter") else None
    if forests is None and "times_trusted" not in summary["recording"]:  # a result of 0.1.0, which had no finder
        forests = f"{FORESTS} [1], whose proposals a small neural network refined"
    if not summary["found"]:
        return f"No heart was found by {forests}." if forests else f"No heart was found when {FINDER} searched {where}."
    if forests:
        sentences = [f"The heart's position and view were estimated by {forests}."]
    else:
        sentences = [f"The heart was located in {where} by {FINDER}; a second network gave its orientation and view."]
        sentences += ["One path through the whole clip was then chosen from their proposals."] * is_clip
        if summary["end_diastole_frames"]:
            sentences.append(
                "Beats were timed from the repetition of the heart's picture. End-diastole and end-systole were "
                "placed by the ventricles' area, from optical flow through the mean beat, and by random forests on "
                "rotation-invariant features [1]."
            )
    if summary["beats"] and summary["heart_rate_bpm"]:
        sentences.append(f"The heart rate is from the mean length of {counted(len(summary['beats']), 'whole beat')}.")
    return " ".join(sentences)
