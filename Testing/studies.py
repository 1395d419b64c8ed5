"""Studies of tiny clips. A clip is known by a number, which is its grey level and the x of its track."""

import csv
from dataclasses import replace

import numpy as np
from command_line import rows_of

from echotrack.io.datasets import write_sequence
from echotrack.jobs.cohort import track_study
from echotrack.jobs.single import run_job
from echotrack.jobs.study import Study
from echotrack.recordings import Cine
from echotrack.tracks import FetalTrack

FRAMES = 6


def clip(number):
    return Cine(frames=np.full((FRAMES, 16, 16), number, np.uint8), times_s=np.arange(FRAMES) / 25)


def track_of(number, y_px=8.0):
    pose = {"x_px": number, "y_px": y_px, "radius_px": 3 + number / 10, "orientation_deg": 90, "mirrored": 0}
    frames = np.arange(FRAMES)
    return FetalTrack.from_columns(frames, time_s=frames / 25, visible=1, view="4C", confidence=0.9, **pose)


def with_radius(track, radius_px):
    return replace(track, radius_px=np.full(len(track), radius_px), anchored=np.full(len(track), "radius", object))


class StandInTracker:
    def __init__(self, recording, *, seed=0, **options):
        self.recording, self._seed = recording, seed

    def track(self, anchors=None, progress=None):
        track = track_of(int(self.recording.frames[0][0, 0]), y_px=8.0 + self._seed)
        for row in range(len(anchors or ())):
            frame = anchors.frame[row]
            track.orientation_deg[frame], track.anchored[frame] = anchors.orientation_deg[row], "orientation"
        return track


def run_in_process(jobs, *_):
    return ((job, run_job(job)) for job in jobs)


def type_into(table, frame, **cells):
    """As in a spreadsheet."""
    rows = rows_of(table)
    rows[frame] |= cells
    with table.open("w", newline="", encoding="utf-8-sig") as file:
        writer = csv.DictWriter(file, list(rows[frame]))
        writer.writeheader()
        writer.writerows(rows)


class World:
    def __init__(self, home):
        self.home, self.notices = home, []

    @property
    def scans(self):
        return self.home / "scans"

    @property
    def out(self):
        return self.home / "study"

    @property
    def study(self):
        return Study(self.out)

    def put(self, clips):
        for name, number in clips.items():
            write_sequence(self.scans / name, clip(number))

    def track(self, *inputs, subjects=None, options=None, **how):
        """Gives the messages of the failures."""
        if subjects is not None:
            (self.home / "subjects.csv").write_text(subjects, encoding="utf-8")
            how["subjects"] = self.home / "subjects.csv"
        paths = [self.scans / name for name in inputs or [""]]
        how = {"report": False, "notify": self.notices.append, **how}
        return list(map(str, track_study("fetal", paths, self.out, options, **how)))

    def rows(self, table="cohort.csv"):
        return {next(iter(row.values())): row for row in rows_of(self.out / table)}

    def statuses(self):
        return {name: row["review_status"] for name, row in self.rows().items()}

    def exclude(self, name, reason="consent withdrawn"):
        self.study.save_reading(name, "A", status="excluded", reason=reason)

    def accept(self, name, observer="A", **how):
        self.study.save_reading(name, observer, status="accepted", **how)
