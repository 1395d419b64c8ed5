"""Whether a name printed on a real scan reaches a report or a dataset, and what blanking costs the heart."""

import csv
import io
import os
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
from burnt_in import filmed, is_legible, lettering, printed
from PIL import Image
from scipy import ndimage

from echotrack import read_cine
from echotrack.cases import Table
from echotrack.fetal import scan_area
from echotrack.io.datasets import add_case
from echotrack.io.pixels import cine_pixels
from echotrack.kinds import FETAL
from echotrack.recordings import Cine
from echotrack.report.recording_page import recording_page
from echotrack.results.summary import build_summary
from echotrack.tracks import FetalTrack

STILLS, CLIP_FRAMES = 24, 8
NEAR_TEXT_PX = 60  # a line's box and its margin lie within this of its ink


def scans(data):
    """Grey frames, and the heart's x, y and radius where they are labelled."""
    folder = data / "fetal" / "four_chamber_stills"
    rows = [
        row for row in csv.DictReader((folder / "labels.csv").read_text().splitlines()) if row["split"] != "training"
    ]
    for row in rows[:STILLS]:
        yield (
            np.asarray(read_cine(folder / row["image"]).frames),
            [float(row[n]) for n in ("crux_x", "crux_y", "radius_px")],
        )
    for path in sorted(data.glob("fetal/*/*.mp4")):
        yield np.stack([frame for frame, _ in zip(read_cine(path).frames, range(CLIP_FRAMES), strict=False)]), None


def written(colour_frames, folder):
    """The dataset case's frames, and a picture of each kind that a page holds."""
    cine = Cine(**cine_pixels(Path("printed"), colour_frames))
    track = replace(FetalTrack.from_columns(cine.frame_numbers, visible=0), findings={"scan_area_px": scan_area(cine)})
    page, thumbnail = recording_page(FETAL, "a", cine, track, build_summary(FETAL, track, cine, None, {}))
    pictures = [filmed(page)[-1], np.asarray(Image.open(io.BytesIO(thumbnail)))]
    return np.asarray(cine.frames), np.asarray(read_cine(add_case(folder, "S", cine, track)).frames), pictures


def run():
    rng, counts = np.random.default_rng(0), np.zeros(6, int)
    for frames, heart in scans(Path(os.environ["ECHOTRACK_DATA"])):
        rows, cols = frames.shape[1:]
        area = scan_area(Cine(frames=frames))
        edge = area[area[:, 0].argmin()] * 0.7 + area[area[:, 1].argmin()] * 0.3
        over_tissue = area.mean(axis=0) + rng.uniform((-0.25, -0.2), (0, 0.2)) * (cols, rows)
        ink, colour = lettering((rows, cols), [(0.3 * cols, 2), (max(edge[0] - 40, 0), edge[1]), over_tissue], rng)
        marked = printed(frames, ink, colour)
        with tempfile.TemporaryDirectory() as name:
            grey, stored, pictures = written(marked, Path(name))
            leaks = any(is_legible(picture, Path(name)) for picture in (stored[-1], *pictures))
            counts[:4] += 1, is_legible(marked[-1], Path(name)), leaks, stored[-1][ink > 0.5].any()
        if heart:
            y, x = np.indices((rows, cols))
            clear = (np.hypot(x - heart[0], y - heart[1]) < heart[2]) & (
                ndimage.distance_transform_edt(ink == 0) > NEAR_TEXT_PX
            )
            counts[4:] += 1, (stored[0] != grey[0])[clear].any()
    columns = [
        "recordings",
        "legible before",
        "legible after",
        "with any ink left",
        "labelled hearts",
        "hearts touched",
    ]
    return [Table("A name and a date in the banner, against the edge and over tissue", columns, [counts.tolist()])]
