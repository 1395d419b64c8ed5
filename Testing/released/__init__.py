"""Files as each release stored them. They are never rewritten: every later version must open them whole."""

import shutil
from pathlib import Path

import numpy as np
from command_line import rows_of

FIRST_RELEASE = Path(__file__).with_name("0.1.0")


def copied(folder, *names):
    """Working copies of these released folders, side by side as they were written."""
    for name in names:
        shutil.copytree(FIRST_RELEASE / name, folder / name)
    return folder / names[0]


def assert_holds(track, path):
    """Every cell of a stored table, read with no help from EchoTrack, is in the track."""
    rows = rows_of(path)
    assert len(track) == len(rows) > 0
    for column in rows[0]:
        cells = [row[column] for row in rows]
        if column in ("view", "landmark", "anchored"):
            assert list(getattr(track, column)) == cells
        else:
            numbers = [float(cell or "nan") for cell in cells]
            np.testing.assert_allclose(getattr(track, column), numbers, atol=1e-5, err_msg=column)


def assert_keeps(track, anchors):
    """The anchored positions are in the track exactly."""
    columns = [name for name in anchors.columns() if name.startswith(("ras_", "x_px", "y_px"))]
    kept = track.rows(np.isin(track.frame, anchors.frame))
    for column in columns:
        np.testing.assert_allclose(getattr(kept, column), getattr(anchors, column), atol=1e-5, err_msg=column)
    assert all(kept.anchored)
