"""`report.html` for one recording."""

import math
from collections.abc import Mapping
from typing import Any

import cv2
import numpy as np

from echotrack.cases import Table
from echotrack.recordings import Cine, Recording, Volumes
from echotrack.report import charts, drawing, pages
from echotrack.report.fetal_overlay import FetalOverlay
from echotrack.report.words import heading, methods_paragraph, shown
from echotrack.tracks import FetalTrack, LandmarkTrack, Track

MAX_PICTURES = 600
THUMBNAIL_HEIGHT = 150
KEY_FRAMES = ("end_diastole", "mid_systole", "end_systole")
FETAL_MEASUREMENTS = ("heart_rate_bpm", "atrial_rate_bpm", "frames_per_beat", "tracking_radius_mm", "mean_confidence")
TEE_MEASUREMENTS = ("excursion_mm", "max_tilt_deg", "peak_velocity_mm_s", "mean_confidence")
ANNULUS_LEGEND = (
    "In the long axis, excursion is downwards. "
    "The hinge circle passes through three points: it is not the annulus's true size, nor a prosthesis size."
)


def overlay_of(recording: Recording, track: Track, summary: Mapping[str, Any]) -> Any:
    if isinstance(recording, Cine) and isinstance(track, FetalTrack):
        return FetalOverlay(recording, track)
    assert isinstance(recording, Volumes)
    assert isinstance(track, LandmarkTrack)
    from echotrack.report.tee_overlay import TeeOverlay

    return TeeOverlay(recording, track, summary["settings"].get("key_frames"))


def recording_page(name: str, recording: Recording, track: Track, summary: Mapping[str, Any]) -> tuple[bytes, bytes]:
    """The page, and a JPEG thumbnail for the study's index."""
    overlay, numbers = overlay_of(recording, track, summary), recording.frame_numbers
    stride = math.ceil(len(numbers) / MAX_PICTURES)
    times_s = np.arange(len(numbers)) / drawing.UNTIMED_FPS if recording.times_s is None else recording.times_s
    player = [
        {
            "frame": int(numbers[index]),
            "time": float(times_s[index]),
            "caption": overlay.caption(index),
            "picture": pages.data_url(drawing.jpeg(overlay.picture(index))),
        }
        for index in range(0, len(numbers), stride)
    ]
    parts = _fetal_parts(overlay, summary) if summary["kind"] == "fetal" else _tee_parts(overlay, summary)
    stills = {title: (frame, overlay.picture(frame - numbers[0])) for title, frame in parts.pop("stills").items()}
    page = pages.render(
        "recording.html",
        summary["kind"],
        title=name,
        summary=summary,
        player=player,
        stride=stride,
        span={"first": int(numbers[0]), "count": len(numbers), "left": charts.LEFT, "right": charts.RIGHT},
        stills=[(title, frame, drawing.jpeg(picture)) for title, (frame, picture) in stills.items()],
        methods=methods_paragraph(summary),
        **parts,
    )
    typical = next(iter(stills.values()))[1] if stills else overlay.picture(len(numbers) // 2)
    size = max(1, round(typical.shape[1] * THUMBNAIL_HEIGHT / len(typical))), THUMBNAIL_HEIGHT
    return page, drawing.jpeg(cv2.resize(typical, size, interpolation=cv2.INTER_AREA))


def _fetal_parts(overlay: FetalOverlay, summary: Mapping[str, Any]) -> dict[str, Any]:
    track, numbers = overlay.track, overlay.cine.frame_numbers
    figures = []
    if len(numbers) > 1:
        figures.append(charts.timeline(track, numbers, summary["doubtful_stretches"]))
    if len(numbers) > 1 and summary["found"]:
        figures.append(charts.m_mode(overlay.m_mode(), numbers, summary))
    if np.isfinite(track.heart_rate_bpm).sum() > 1:
        figures.append(charts.rate(track, numbers, summary["beats"]))
    tables = [_listed("Views", summary["view_stretches"]), _listed("Beats", summary["beats"])]
    return {
        "measurements": [(heading(name), shown(summary.get(name))) for name in FETAL_MEASUREMENTS],
        "charts": figures,
        "stills": {f"Best {view}": frame for view, frame in summary["best_frames"].items()},
        "tables": [table for table in tables if table.rows],
        "legend": "The circle's colour is the view. The line points along the heart's orientation; its arrowhead "
        "travels outwards in systole and inwards in diastole.",
    }


def _tee_parts(overlay: Any, summary: Mapping[str, Any]) -> dict[str, Any]:
    columns, numbers = overlay.columns, overlay.volumes.frame_numbers
    distances = [name for name in columns if name.endswith("_distance_mm")]
    curves = ["excursion_mm", *(["hinge_circle_diameter_mm"] if overlay.has_plane else distances[:1])]
    rows: list[list[Any]] = [["Frame", *(summary[f"{key}_frame"] for key in KEY_FRAMES)]]
    for name in ("hinge_circle_diameter_mm", *distances, "excursion_mm", "tilt_deg"):
        rows.append([heading(name), *(_with_uncertainty(summary, f"{key}_{name}") for key in KEY_FRAMES)])
    listed = ("mid_systole_hinge_circle_diameter_mm", "mean_hinge_circle_diameter_mm", *TEE_MEASUREMENTS)
    keys = {heading(key): summary[f"{key}_frame"] for key in KEY_FRAMES if summary[f"{key}_frame"] is not None}
    return {
        "measurements": [(heading(name), _with_uncertainty(summary, name)) for name in listed],
        "charts": [
            charts.curve(columns, name, numbers, summary) for name in curves if np.isfinite(columns[name]).sum() > 1
        ],
        "stills": keys,
        "tables": [Table("At the key frames", ["", *map(heading, KEY_FRAMES)], rows)] if keys else [],
        "legend": "A hollow dot is a landmark that lies off the slice. " + ANNULUS_LEGEND * overlay.has_plane,
    }


def _listed(title: str, items: list[Mapping[str, Any]]) -> Table:
    return Table(title, [heading(name) for name in items[0]] if items else [], [list(item.values()) for item in items])


def _with_uncertainty(summary: Mapping[str, Any], name: str) -> str:
    units = [unit for unit in ("_mm", "_mm_s", "_deg") if name.endswith(unit)]
    spread = summary.get(f"{name.removesuffix(units[0])}_sd{units[0]}") if units else None
    return shown(summary.get(name)) if spread is None else f"{summary[name]:.1f} ± {spread:.1f}"
