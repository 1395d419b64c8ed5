"""Draws the pictures of docs/measurements.md, from the default trackers' results on the sample phantoms."""

from dataclasses import replace

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from echotrack.kinds import FETAL, TEE
from echotrack.measure.fetal import m_mode
from echotrack.measure.tee_curves import spline
from echotrack.report.colours import landmark_colour
from echotrack.report.tee_colours import contour_colour
from echotrack.results.summary import build_summary
from echotrack.tracks.landmarks import ANNULUS, TRACED

BLUE, ORANGE, GREY = "#1b5e9e", "#d95f02", "#555555"
BEATS_SHOWN = 3
ARROW = {"arrowstyle": "<->", "shrinkA": 0, "shrinkB": 0}


def fetal():
    cine, track, summary, columns = _tracked(FETAL, planes=["4C"], frame_count=100)
    figure, axes = _mosaic("AB;AC", (11, 4.4), width_ratios=(1.15, 1))
    _show(axes["A"], FETAL.overlay(cine, track, summary).page_parts(summary).figures[0].picture, "At end-diastole")

    starts = summary["end_diastole_frames"][: BEATS_SHOWN + 1]
    ends = [frame for frame in summary["end_systole_frames"] if starts[0] < frame < starts[-1]]
    axes["B"].imshow(m_mode(cine, track), cmap="gray", aspect="auto")
    axes["B"].set(title="M-mode, with end-diastole (D) and end-systole (S)", yticks=[])
    for name, valve, ink, beat in (("TAPSE", "tricuspid", BLUE, 0), ("MAPSE", "mitral", ORANGE, 1)):
        travel = columns[f"{valve}_excursion_mm"]
        axes["C"].plot(track.frame, travel, color=ink, label=valve)
        _arrow(axes["C"], (ends[beat], travel[starts[beat]]), (ends[beat], travel[ends[beat]]), name, ink)
    axes["C"].set(title="Each valve's travel towards the apex", ylabel="mm")
    axes["C"].margins(y=0.2)
    axes["C"].set_ylim(bottom=-0.3)
    axes["C"].legend(loc="upper right", fontsize=8, ncols=2, frameon=False)
    for name in "BC":
        axes[name].set_xticks([*starts, *ends], "D" * len(starts) + "S" * len(ends))
        axes[name].set_xlim(starts[0] - 1, starts[-1] + 1)
    return _pixels(figure)


def tee():
    volumes, track, summary, columns = _tracked(TEE)
    frame = summary["mid_systole_frame"]
    figure, axes = _mosaic("AA;BC", (8, 7.6), height_ratios=(1.15, 1))
    _show(axes["A"], TEE.overlay(volumes, track, summary).picture(frame), "At mid-systole")
    key = [Line2D([], [], color=contour_colour(name), linewidth=3, label=name.replace("_", " ")) for name in TRACED]
    axes["A"].legend(handles=key, loc="upper center", bbox_to_anchor=(0.5, 0), ncols=4, frameon=False)
    _annulus(axes["B"], track.on_frames([frame]))

    moments = {"ED": "end_diastole", "MS": "mid_systole", "ES": "end_systole"}
    frames, travel = {sign: summary[f"{name}_frame"] for sign, name in moments.items()}, columns["excursion_mm"]
    axes["C"].plot(columns["frame"], travel, "o-", color=BLUE)
    _arrow(axes["C"], (travel.argmax(), 0), (travel.argmax(), travel.max()), "excursion", GREY)
    axes["C"].set_xticks(list(frames.values()), list(frames))
    axes["C"].set(title="The hinges' travel towards the ventricle", ylabel="mm")
    return _pixels(figure)


def _annulus(axes, track):
    """In its own plane, with its longest direction level."""
    curve = spline(track.contours.ras_mm[track.contours.contour == ANNULUS])
    centre = curve.mean(axis=0)
    plane = np.linalg.svd(curve - centre)[2][:2].T
    plane *= np.sign(np.diag((track.ras_mm[:2] - centre) @ plane)) * (1, -1)  # left and right as in the picture
    flat = (curve - centre) @ plane
    axes.fill(*flat.T, facecolor="#fff6c8", edgecolor="#b89b00", linewidth=2)
    for name, place in zip(track.landmark, (track.ras_mm - centre) @ plane, strict=True):
        axes.plot(*place, "o", color=landmark_colour(name), label=name)
    (left, bottom), (right, top) = flat.min(axis=0), flat.max(axis=0)
    _arrow(axes, (left, bottom - 2), (right, bottom - 2), "", GREY)
    _arrow(axes, (right + 2, bottom), (right + 2, top), "shortest\n diameter", GREY)
    axes.text(0, bottom - 3, "longest diameter", ha="center", va="top", color=GREY)
    axes.legend(loc="center", bbox_to_anchor=(0, 0), bbox_transform=axes.transData, frameon=False, title="Hinges")
    axes.set(title="The annulus", aspect="equal", xlim=(left - 2, right + 11), ylim=(bottom - 6, top + 2))
    axes.axis("off")


def _tracked(kind, **options):
    method, (number, usual) = kind.library(), kind.sample
    recording = method.phantom(method.TEST_SEEDS[number], **{**usual, **options})[0]
    recording = replace(recording, frames=np.asarray(recording.frames))
    track = method.track(recording)
    summary = build_summary(kind, track, recording, None, {})
    return recording, track, summary, kind.per_frame(track, summary)


def _mosaic(layout, inches, **ratios):
    figure = Figure(inches, dpi=90, layout="constrained")
    return figure, figure.subplot_mosaic(layout, **ratios)


def _show(axes, picture, title):
    axes.imshow(picture)
    axes.set_title(title)
    axes.axis("off")


def _arrow(axes, start, end, name, ink):
    axes.annotate("", end, start, arrowprops={**ARROW, "color": ink})
    axes.text(*np.average([start, end], axis=0, weights=(5, 1)), f" {name}", color=ink, va="center")


def _pixels(figure):
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    return np.array(canvas.buffer_rgba())[..., :3]
