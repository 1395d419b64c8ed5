"""Charts as SVG. A chart over frames has fixed margins, so that a page can lay its playhead over it."""

import io
import math
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from echotrack.cases import Table
from echotrack.measure.measurement import Summary
from echotrack.measure.runs import consecutive
from echotrack.report.colours import ANCHOR_COLOUR, DOUBT_COLOUR, view_colour
from echotrack.report.words import shown
from echotrack.tracks import HIDDEN, FetalTrack

LEFT, RIGHT = 0.09, 0.985
INK = "#1f5fa8"
BEAT_MARKS = (False, "beat", "#555555"), (True, "irregular beat", "#d1242f"), (None, "doubtful beat", DOUBT_COLOUR)
WIDTH_INCHES, BARS_ACROSS = 7.5, 3


@dataclass(frozen=True)
class Chart:
    title: str
    svg: bytes
    explanation: str = ""


def timeline(track: FetalTrack, frames: np.ndarray, doubtful: Sequence[Sequence[int]]) -> Chart:
    axes = over_frames(frames, "confidence", 1.7)
    views = np.where(track.visible == HIDDEN, "", track.view)
    for view in filter(None, dict.fromkeys(views)):
        runs = [(first - 0.5, last - first + 1) for first, last in consecutive(track.frame[views == view])]
        axes.broken_barh(runs, (1.08, 0.24), color=view_colour(view), label=f" {view}")
    axes.plot(track.frame, track.confidence, color=INK, linewidth=1.2)
    _shade(axes, doubtful)
    if len(anchored := track.anchors().frame):
        axes.plot(
            anchored, np.full(len(anchored), 1.2), "d", color=ANCHOR_COLOUR, markersize=5, label="set by a person"
        )
    axes.set(ylim=(0, 1.35), yticks=[0, 0.5, 1])
    return chart(
        "Timeline",
        axes,
        "The band at the top is the view, and is blank where there is no heart. The line is the confidence.",
    )


def m_mode(image: np.ndarray, frames: np.ndarray, summary: Summary) -> Chart:
    axes = over_frames(frames, "along the line", 2.4)
    extent = (frames[0] - 0.5, frames[-1] + 0.5, 0, 1)
    white = max(np.percentile(image, 99.5), 32)
    axes.imshow(image, cmap="gray", vmin=0, vmax=white, extent=extent, aspect="auto", interpolation="bilinear")
    for name, colour, span in (("end_diastole", "#ff6a4d", (0.88, 1)), ("end_systole", "#4db8ff", (0, 0.12))):
        if marks := summary[f"{name}_frames"]:
            axes.vlines(marks, *span, color=colour, linewidth=1.6, label=name.replace("_", "-"))
    axes.set(yticks=[], ylim=(0, 1))
    return chart("M-mode", axes, "Along a line that moves with the tracked heart. Check the beat marks against it.")


def rate(track: FetalTrack, frames: np.ndarray, beats: Sequence[Mapping[str, Any]]) -> Chart:
    axes = over_frames(frames, "bpm", 1.8)
    axes.plot(track.frame, track.heart_rate_bpm, color=INK, linewidth=1.2, label="running rate")
    for is_irregular, name, colour in BEAT_MARKS:
        timed = [beat for beat in beats if beat["length_s"] and beat["irregular"] == is_irregular]
        if timed:
            middles = [beat["end_diastole_frame"] + beat["length_frames"] / 2 for beat in timed]
            axes.plot(middles, [60 / beat["length_s"] for beat in timed], "o", color=colour, markersize=4, label=name)
    low, high = axes.get_ylim()
    axes.set_ylim(low - 10, high + 10)
    return chart("Ventricular rate", axes)


def curve(columns: Mapping[str, np.ndarray], stem: str, title: str, frames: np.ndarray, summary: Summary) -> Chart:
    """One of TEE's measurements in millimetres, with its uncertainty and the key frames."""
    axes = over_frames(frames, "mm", 2.0)
    values, spread = columns[f"{stem}_mm"], columns[f"{stem}_sd_mm"]
    axes.fill_between(columns["frame"], values - spread, values + spread, color=INK, alpha=0.15, linewidth=0)
    axes.plot(columns["frame"], values, "o-", color=INK, linewidth=1.4, markersize=3)
    for key, dashes in (("end_diastole", "-"), ("mid_systole", "--"), ("end_systole", ":")):
        if (frame := summary[f"{key}_frame"]) is not None:
            axes.axvline(frame, color="#666666", linestyle=dashes, linewidth=1, label=key.replace("_", "-"))
    _shade(axes, summary["doubtful_stretches"])
    return chart(title, axes, "The band is one standard uncertainty.")


def of_table(table: Table) -> bytes | None:
    """The chart that an evaluation's table asks for."""
    if table.chart is None or not table.rows:
        return None
    figure = Figure((6, 3.6), layout="constrained")
    labels = [_plain(row[0]) for row in table.rows]
    numeric = [n for n in range(len(table.columns)) if not any(isinstance(row[n], str) for row in table.rows)]
    values = np.array([[row[n] for n in numeric] for row in table.rows], dtype=float)
    names = [_plain(table.columns[n]) for n in numeric]
    if table.chart == "line" and not np.isfinite(values[:, :2]).all(axis=1).any():
        return None
    if table.chart == "bar":
        rows = math.ceil(len(names) / BARS_ACROSS)
        figure.set_size_inches(WIDTH_INCHES, rows * (0.9 + 0.3 * len(labels)))
        panels = figure.subplots(rows, min(len(names), BARS_ACROSS), sharey=True, squeeze=False).ravel()
        for axes, name, column in zip(panels, names, values.T, strict=False):
            bars = axes.barh(np.arange(len(labels)), np.nan_to_num(column), color=INK, tick_label=labels)
            axes.bar_label(bars, [shown(value) or "not measured" for value in column.tolist()], padding=3, fontsize=8)
            axes.set_title(textwrap.fill(name, 20), fontsize=9)
            axes.set_xlim(min(np.nan_to_num(column).min(), 0), 1.3 * np.nan_to_num(column).max() or 1)
            axes.spines[["top", "right"]].set_visible(False)
        panels[0].invert_yaxis()
        for spare in panels[len(names) :]:
            spare.remove()
    elif table.chart == "matrix":
        axes = figure.subplots()
        axes.imshow(values, cmap="Blues", vmin=0)
        axes.set_xticks(range(len(names)), names)
        axes.set_yticks(range(len(labels)), labels)
        for (row, column), value in np.ndenumerate(values):
            ink = "white" if value > np.nanmax(values) / 2 else "black"
            axes.text(column, row, f"{value:.3g}" if np.isfinite(value) else "", ha="center", va="center", color=ink)
    elif numeric[0] == 0:
        axes = figure.subplots(subplot_kw={"xlabel": names[0]})
        axes.plot(values[:, 0], values[:, 1:], ".-", label=names[1:])
        axes.legend(frameon=False)
    else:
        axes = figure.subplots(subplot_kw={"xlabel": names[0], "ylabel": names[1]})
        for label in dict.fromkeys(labels):
            axes.plot(*values[np.array(labels) == label, :2].T, ".-", label=label)
        axes.legend(frameon=False)
    return _svg(figure)


def over_frames(frames: np.ndarray, y_label: str, height_inches: float) -> Axes:
    bottom, top = 0.42 / height_inches, 1 - 0.26 / height_inches
    axes = Figure((WIDTH_INCHES, height_inches)).add_axes((LEFT, bottom, RIGHT - LEFT, top - bottom))
    axes.set_xlim(frames[0] - 0.5, frames[-1] + 0.5)
    axes.set_xlabel("frame", fontsize=9, labelpad=2)
    axes.set_ylabel(y_label, fontsize=9)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.tick_params(labelsize=9)
    axes.spines[["top", "right"]].set_visible(False)
    return axes


def _shade(axes: Axes, stretches: Sequence[Sequence[int]]) -> None:
    spans = [(first - 0.5, last - first + 1) for first, last in stretches]
    if spans:
        style: dict[str, Any] = {"color": DOUBT_COLOUR, "alpha": 0.2, "linewidth": 0, "label": "doubtful"}
        axes.broken_barh(spans, (0, 1), transform=axes.get_xaxis_transform(), **style)


def chart(title: str, axes: Axes, explanation: str = "") -> Chart:
    handles, labels = axes.get_legend_handles_labels()
    if handles:
        place: dict[str, Any] = {"loc": "lower right", "bbox_to_anchor": (1, 1), "borderaxespad": 0, "borderpad": 0.2}
        axes.legend(handles, list(map(_plain, labels)), ncols=len(labels), frameon=False, fontsize=9, **place)
    return Chart(title, _svg(axes.figure), explanation)


def _plain(text: object) -> str:
    """Matplotlib would read a user's text between dollar signs as a formula."""
    return str(text).strip().replace("$", r"\$")


def _svg(figure: Any) -> bytes:
    file = io.BytesIO()
    with matplotlib.rc_context({"svg.hashsalt": "echotrack"}):  # the same page from the same result
        figure.savefig(file, format="svg", dpi=110, metadata=dict.fromkeys(["Date", "Creator", "Format", "Type"]))
    return file.getvalue()
