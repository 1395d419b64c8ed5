"""The words, charts and tables of a TEE recording's page."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from echotrack.cases import Table
from echotrack.measure.measurement import Prominence, Summary
from echotrack.measure.tee import CURVE_TITLES, EXCURSION, TILT, curve_sizes, landmark_sizes, main_curve, sizes
from echotrack.measure.tee_landmarks import DOUBTFUL_CONFIDENCE, LOST_CONFIDENCE
from echotrack.measure.tee_root import Root
from echotrack.methods import KEY_FRAMES
from echotrack.report import charts
from echotrack.report.colours import ANCHOR_COLOUR, landmark_colour
from echotrack.report.parts import Figure, FrameLink, PageParts
from echotrack.report.tee_colours import contour_colour
from echotrack.report.words import METHODS, counted, heading
from echotrack.tracks import LandmarkTrack
from echotrack.tracks.landmarks import ANNULUS, TRACED

LEGEND = "A hollow dot is a landmark that lies off the slice. "
PLANE_LEGEND = "The left picture moves with the plane. The right one stands still, and in it excursion is downwards."
MOST_KEYED = 8  # landmarks in the key to the colours
_BEAT_COLUMNS = {
    "systole_s": "Systole (s)",
    "excursion_mm": "Excursion (mm)",
    "mid_systole_annulus_area_mm2": "Annulus area, mid-systole (mm²)",
    "mid_systole_hinge_circle_diameter_mm": "Hinge-circle diameter, mid-systole (mm)",
}


def page_parts(
    root: Root, track: LandmarkTrack, summary: Summary, frames: np.ndarray, figures: Sequence[Figure]
) -> PageParts:
    summary = {"beats": [], **summary}  # the first release's has none
    names, curve = root.landmarks.names, main_curve(list(root.curves))
    lengths = (
        [curve_sizes(curve)[n] for n in (4, 2, 3)] if curve else landmark_sizes(names)[0 if root.hinges else 1 :][:1]
    )
    plotted = [one for one in (EXCURSION, *lengths) if np.isfinite(one.values(root)[0]).sum() > 1]
    colours = [(landmark_colour(name), name) for name in names[:MOST_KEYED] if root.landmarks.confidence.any()]
    colours += [(contour_colour(name), CURVE_TITLES.get(name, name).lower()) for name in root.curves]
    colours += [(ANCHOR_COLOUR, "set by a person")] * bool(track.anchor_count)
    beats = [*summary["beats"], summary]
    moments = {beat[f"{key}_frame"]: heading(key).lower() for beat in beats for key in KEY_FRAMES}
    moments.pop(None, None)
    return PageParts(
        LEGEND + PLANE_LEGEND * bool(root.hinges) if root.found else "",
        [charts.curve(root.columns, one.stem, one.title, frames, summary) for one in plotted],
        {heading(key): summary[f"{key}_frame"] for key in KEY_FRAMES if summary[f"{key}_frame"] is not None},
        [*_key_frame_table(root, summary), *_beat_table(summary)],
        methods=_what_ran(root, track, summary),
        colours=colours,
        moments=moments,
        beat_starts=[beat["end_diastole_frame"] for beat in summary["beats"]],
        doubts=[_in_doubt(root, first, last) for first, last in summary["doubtful_stretches"]],
        figures=figures,
    )


def _link(frame: int | None) -> FrameLink | None:
    return None if frame is None else FrameLink(frame)


def _key_frame_table(root: Root, summary: Summary) -> list[Table]:
    if all(summary[f"{key}_frame"] is None for key in KEY_FRAMES):
        return []
    shown = [one for one, where in sizes(root.landmarks.names, list(root.curves)).items() if where >= Prominence.REPORT]
    rows: list[list[Any]] = [["Frame", *(_link(summary[f"{key}_frame"]) for key in KEY_FRAMES)]]
    for one in (*shown, EXCURSION, TILT):
        if any(summary.get(one.at(key).name) is not None for key in KEY_FRAMES):
            rows.append([one.title, *(one.at(key).shown(summary) for key in KEY_FRAMES)])
    return [Table("At the key frames", ["", *map(heading, KEY_FRAMES)], rows)]


def _beat_table(summary: Summary) -> list[Table]:
    beats = summary["beats"]
    known = [name for name in _BEAT_COLUMNS if any(beat[name] is not None for beat in beats)]
    rows = [
        [number, *(_link(beat[f"{key}_frame"]) for key in KEY_FRAMES), *(beat[name] for name in known)]
        for number, beat in enumerate(beats, start=1)
    ]
    columns = ["Beat", *map(heading, KEY_FRAMES), *(_BEAT_COLUMNS[name] for name in known)]
    return [Table("Beats", columns, rows)] if len(beats) > 1 else []


def _in_doubt(root: Root, first: int, last: int) -> str:
    rows = (first <= root.landmarks.frames) & (root.landmarks.frames <= last)
    least = dict(zip(root.landmarks.names, root.landmarks.confidence[rows].min(axis=0), strict=False))
    least |= {CURVE_TITLES.get(name, name).lower(): own.confidence[rows].min() for name, own in root.curves.items()}
    doubted = [
        name + " (lost)" * bool(own < LOST_CONFIDENCE) for name, own in least.items() if own < DOUBTFUL_CONFIDENCE
    ]
    return ", ".join(doubted[:MOST_KEYED]) + " and others" * (len(doubted) > MOST_KEYED)


def _what_ran(root: Root, track: LandmarkTrack, summary: Summary) -> str:
    if not root.found:
        return "A search by marginal space learning with probabilistic boosting trees [1] found no aortic root."
    method, names = summary["settings"].get("method") or "joint", root.landmarks.names
    placed = [name for name in names if name in track.anchors().names]
    automatic = [name for name in names if name not in placed and root.landmarks.confidence.any()]
    motion = "affine Lucas-Kanade registration of each volume to the median of several"
    sentences = []
    if automatic:
        sentences.append("The root was found by marginal space learning with probabilistic boosting trees [1].")
        if method == "joint":
            sentences.append(f"{_listed(automatic)} placed by supervised descent and followed by {motion}.")
        else:
            sentences.append(f"{_listed(automatic)} tracked with {METHODS[method]}.")
    if placed:
        sentences.append(
            f"{_listed(placed)} placed by a person and followed by {motion if method == 'joint' else METHODS[method]}."
        )
    if traced := [CURVE_TITLES[name].lower() for name in TRACED if name in root.curves]:
        on_edge = summary.get("hinges_on_edge") and automatic and ANNULUS in root.curves
        sentences.append(
            f"A neural network trained on simulated scans {'put the hinges on the wall and ' * bool(on_edge)}"
            f"traced the blood's edge ({', '.join(traced)})."
        )
    if drawn := [name for name in root.curves if name not in TRACED]:
        sentences.append(
            f"A person drew {counted(len(drawn), 'closed curve')}, whose points were followed by {motion}."
        )
    if summary["settings"].get("key_frames"):
        sentences.append(
            f"A person chose {', '.join(heading(key).lower() for key in summary['settings']['key_frames'])}."
        )
    elif root.beats:
        sentences.append("The key frames were taken from the root's descent towards the ventricle.")
    if len(root.beats) > 1:
        sentences.append(f"The probe's drift over {len(root.beats)} beats was removed from the excursion.")
    return " ".join(sentences)


def _listed(names: Sequence[str]) -> str:
    if len(names) == 1:
        return f"The landmark {names[0]} was"
    return f"The landmarks {', '.join(names)} were" if len(names) <= MOST_KEYED else f"{len(names)} landmarks were"
