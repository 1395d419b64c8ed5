"""Calibration is read or unknown. Each function gives the fields of a recording: the value, and its source."""

from collections.abc import Sequence
from typing import Any

import numpy as np

NOT_STATED = "the file does not state it"
PLAUSIBLE_INTERVAL_S = (0.001, 0.5)
PLAUSIBLE_PIXEL_MM = (0.005, 2.0)
PLAUSIBLE_VOXEL_MM = (0.02, 4.0)
# With no unit, a step in the first range can only be seconds and one in the second only milliseconds.
UNITLESS_STEPS = {"s": (0.004, 0.25), "ms": (4.0, 250.0)}
SECONDS_PER = {"s": 1.0, "sec": 1.0, "second": 1.0, "seconds": 1.0, "ms": 1e-3, "msec": 1e-3, "us": 1e-6, "usec": 1e-6}
LPS_TO_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])


def no_timing(reason: str = NOT_STATED) -> dict[str, Any]:
    return {"times_s": None, "time_source": reason}


def timing(times_s: Sequence[float] | np.ndarray, source: str) -> dict[str, Any]:
    """Times from 0, if they are plausible for ultrasound."""
    times = np.asarray(times_s, dtype=float)
    if len(times) < 2:
        return no_timing("a single frame has no rate")
    if not (np.isfinite(times).all() and (times[1:] > times[:-1]).all()):
        return no_timing(f"the times in {source} do not increase")
    interval = float(np.median(np.diff(times)))
    if not PLAUSIBLE_INTERVAL_S[0] <= interval <= PLAUSIBLE_INTERVAL_S[1]:
        return no_timing(f"{interval:g} s a frame, in {source}, is implausible")
    return {"times_s": np.round(times - times[0], 9), "time_source": source}


def first_known(timings: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """The first that has times, or else the first's reason for having none."""
    return next((one for one in timings if one["times_s"] is not None), timings[0] if timings else no_timing())


def even_timing(count: int, step: float, unit: str, source: str, spacing: Sequence[float]) -> dict[str, Any]:
    """Times from the step along an image's time axis, which writers often fill with a placeholder."""
    step = float(f"{step:.7g}")  # headers hold it in single precision
    if step in (0, 1):
        return no_timing(f"{source} looks unset")
    if unit not in SECONDS_PER:
        unit = next((name for name, (low, high) in UNITLESS_STEPS.items() if low <= step <= high), "")
        if not unit or np.isclose(step, spacing).any():
            return no_timing(f"{source} has no unit")
        source += f", taken to be in {unit}"
    return timing(np.arange(count) * step * SECONDS_PER[unit], source)


def no_pixel_spacing(reason: str = NOT_STATED) -> dict[str, Any]:
    return {"mm_per_pixel": None, "spacing_source": reason}


def pixel_spacing(x_mm: float, y_mm: float, source: str) -> dict[str, Any]:
    if doubt := _doubt([x_mm, y_mm], PLAUSIBLE_PIXEL_MM, source):
        return no_pixel_spacing(doubt)
    return {"mm_per_pixel": (float(x_mm), float(y_mm)), "spacing_source": source}


def voxel_geometry(ijk_to_ras: np.ndarray, source: str) -> dict[str, Any]:
    """Where the spacing is in doubt, the directions and the origin are kept for the user to complete."""
    if not np.isfinite(ijk_to_ras).all() or np.linalg.matrix_rank(ijk_to_ras[:3, :3]) < 3:
        return {"ijk_to_ras": np.eye(4), "spacing_known": False, "spacing_source": f"{source} has no valid geometry"}
    doubt = _doubt(np.linalg.norm(ijk_to_ras[:3, :3], axis=0).tolist(), PLAUSIBLE_VOXEL_MM, source)
    return {"ijk_to_ras": ijk_to_ras, "spacing_known": not doubt, "spacing_source": doubt or source}


def _doubt(spacing_mm: list[float], plausible: tuple[float, float], source: str) -> str | None:
    if np.allclose(spacing_mm, 1, rtol=0, atol=1e-5):
        return f"exactly 1 mm, in {source}, looks unset"
    if not all(plausible[0] <= value <= plausible[1] for value in spacing_mm):
        return f"{' x '.join(f'{value:g}' for value in spacing_mm)} mm, in {source}, is implausible"
    return None
