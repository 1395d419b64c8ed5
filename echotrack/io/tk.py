"""The `.tk` annotation format of the fetal paper's authors."""

import math
from pathlib import Path

import numpy as np

from echotrack.atomic import PathLike, replacing
from echotrack.errors import FileError, InputError
from echotrack.io.tables import Row, read_text
from echotrack.tracks import HIDDEN, OTHER_VIEW, FetalTrack

COLUMNS = ("frame", "labelled", "visible", "y_px", "x_px", "orientation_deg", "view", "phase_mark", "phase_rad")
VIEWS = {1: "4C", 2: "LVOT", 3: "3V", 4: OTHER_VIEW}
NO_MARK, END_SYSTOLE, END_DIASTOLE = 0, 2, 4  # as marked by a person; one less where inferred
PHASE_OF_MARK = {END_SYSTOLE: math.pi, END_DIASTOLE: 0.0}
NO_PHASE = -1


def read_rows(path: Path) -> list[Row]:
    """The labelled frames, in the columns of a fetal track."""
    lines = [(number, line.split()) for number, line in enumerate(read_text(path).splitlines(), start=1)]
    lines = [(number, cells) for number, cells in lines[1:] if cells and not cells[0].startswith("#")]
    if len(lines) < 2 or len(lines[0][1]) != 2 or len(lines[1][1]) != 2:
        raise FileError(path, "does not start with a comment, the image size, then the flip and radius; check it.")
    flip, radius = lines[1][1]
    rows = []
    for number, cells in lines[2:]:
        row = Row(path, number, dict(zip(COLUMNS, cells, strict=False)))
        if len(cells) != len(COLUMNS):
            raise row.error(f"there are {len(cells)} values, not {len(COLUMNS)}; complete or remove the line.")
        if row.number("labelled") == 0:
            continue
        kept = dict.fromkeys([*COLUMNS, "radius_px", "mirrored"], "")
        kept.update(frame=row.text("frame"), visible=row.text("visible"))
        if row.number("visible") != HIDDEN:
            if row.number("view") not in VIEWS:
                raise row.error(f"the view is {row.text('view')}; give 1, 2, 3 or 4.")
            phase = row.number("phase_rad")
            if phase < 0:
                phase = PHASE_OF_MARK.get(row.number("phase_mark"), math.nan)  # type: ignore[call-overload]
            kept.update(row.cells, view=VIEWS[int(row.number("view"))], phase_rad=repr(phase))
            # Their flag is set where ours is not.
            kept.update(radius_px=radius, mirrored={"0": "1", "1": "0"}.get(flip, flip))
        rows.append(Row(path, number, kept))
    return rows


def write_tk(path: PathLike, track: FetalTrack, frame_shape: tuple[int, ...], *, overwrite: bool = True) -> None:
    """Write `track` for a recording whose frames are (rows, cols).

    The format has whole pixels and degrees, one radius and one mirroring a clip, and only the paper's views.
    """
    placed = (track.visible != HIDDEN) & track.is_filled("centre") & track.is_filled("orientation")
    if placed.any() and not (track.is_filled("radius").any() and track.is_filled("mirrored").any()):
        raise InputError("A .tk file needs the radius and the mirroring; set them on at least one frame.")
    radius = round(np.nanmedian(track.radius_px)) if placed.any() else 0
    flip = int(np.nanmean(track.mirrored) < 0.5) if placed.any() else 0
    codes = {view: code for code, view in VIEWS.items()}
    rows = {frame: [0, 0, 0, 0, 0, 0, NO_MARK, NO_PHASE] for frame in range(track.frame.max() + 1)}
    for row, (frame, mark) in enumerate(zip(track.frame, _phase_marks(track), strict=True)):
        if placed[row]:
            whole = [track.visible[row], track.y_px[row], track.x_px[row], track.orientation_deg[row]]
            phase = np.nan_to_num(np.round(track.phase_rad[row] % math.tau, 5), nan=NO_PHASE)
            view = codes.get(track.view[row], codes[OTHER_VIEW])
            rows[frame] = [1, *map(round, np.nan_to_num(whole, nan=1)), view, mark, phase]
        elif track.visible[row] == HIDDEN:
            rows[frame][0] = 1
    lines = ["# " + " ".join(COLUMNS), f"{frame_shape[1]} {frame_shape[0]}", f"{flip} {radius}"]
    lines += [" ".join(map(str, [frame, *values])) for frame, values in rows.items()]
    with replacing(path, overwrite=overwrite) as temporary:
        temporary.write_text("\n".join(lines) + "\n", encoding="ascii")


def _phase_marks(track: FetalTrack) -> np.ndarray:
    """Marks the frame nearest to each crossing of end-diastole and of end-systole."""
    marks = np.full(len(track), NO_MARK)
    by_person = track.is_anchored("phase")
    for mark, phase in PHASE_OF_MARK.items():
        offset = (track.phase_rad - phase + math.pi) % math.tau - math.pi
        before = np.flatnonzero((offset[:-1] < 0) & (offset[1:] >= 0) & (np.diff(track.frame) == 1))
        nearest = np.union1d(before + (offset[before + 1] < -offset[before]), np.flatnonzero(np.abs(offset) < 1e-4))
        marks[nearest] = np.where(by_person[nearest], mark, mark - 1)
    return marks
