"""The data dictionary: what each column of a study's tables means."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from echotrack.measure.measurement import PLAIN, Measurement
from echotrack.tracks import csv_lines

COHORT, BY_SUBJECT, DICTIONARY = "cohort.csv", "by-subject.csv", "dictionary.csv"
HEADER = ("table", "column", "title", "unit", "definition")
CARRIED = "Carried over from the table of subjects."
SUBJECT_MEAN = "The mean over the subject's measured recordings."

# fmt: off
OWN_COLUMNS = {
    "recording": ("Recording", "", "Its path among the folders that were tracked, or its pseudonym."),
    "subject": ("Subject", "", "The pseudonym; else the recording's folder, or a loose file's name."),
    "problem": ("Problem", "", "Why the last run gave no new result, or why the recording is not measured."),
    "review_status": ("Review", "", "unreviewed, in progress, accepted or excluded."),
    "observer": ("Observer", "", "Whose reading the row follows."),
    "exclusion_reason": ("Reason for exclusion", "", "An excluded recording keeps its row, with no measurements."),
    "advice": ("Advice", "", "What to check, or to try where nothing was found."),
    "doubtful_frames": ("Doubtful frames", "", "How many frames are worth a second look."),
    **{f"spacing_{axis}_mm": (f"Spacing in {axis}", "mm", "From one pixel or voxel to the next.") for axis in "xyijk"},
    "spacing_source": ("Source of the spacing", "", "Or why it is unknown."),
    "frame_count": ("Frames", "", "How many were tracked."),
    "frame_rate_hz": ("Frame rate", "Hz", "The mean over the recording."),
    "time_source": ("Source of the times", "", "Or why they are unknown."),
    "anchor_count": ("Anchors", "", "The rows of the track on which a person set something."),
    "hand_edited": ("Edited by hand", "", "1 if the row follows a change typed into the result's tables, else 0."),
    "method": ("Method", "", "The tracker's method."),
    "model_sha256": ("Model", "", "The SHA-256 of the model that made the track."),
    "software_version": ("Version", "", "Of the EchoTrack that made the track."),
    "recordings": ("Recordings", "", "All of the subject's."),
    "accepted": ("Accepted", "", "How many of them are accepted."),
    "excluded": ("Excluded", "", "How many of them are excluded."),
    "measured": ("Measured", "", "How many of them the row's means are over: none in which nothing was found."),
    "based_on": ("Based on", "", "The accepted recordings if there are any; else those that are not yet accepted."),
    "beat": ("Beat", "", "Counted from 1. A beat runs from one end-diastole to the next."),
    "end_diastole_frame": ("End-diastole", "", "The frame on which the beat starts, counted from 0."),
    "end_systole_frame": ("End-systole", "", "The frame of the beat's end-systole, counted from 0."),
    "length_frames": ("Length", "frames", "Of the beat."),
    "length_s": ("Length", "s", "Of the beat."),
    "irregular": ("Irregular", "", "1 if the beat is early or late, else 0."),
    "Filename": ("Recording", "", "As `recording` in cohort.csv."),
    "Phase": ("Key frame", "", "ED, MS or ES on end-diastole, mid-systole and end-systole."),
    "Valve": ("Valve", "", "aortic for the hinges and their annulus; else unknown, or the name of a user's curve."),
    "FrameNumber": ("Frame", "", "Counted from 0."),
    "LandmarkLabel": ("Landmark", "", "A landmark has no row on a frame where it is lost."),
    **{f"Landmark{axis}": (f"Position in {axis}", "mm", "RAS, in the volume's own frame.") for axis in "RAS"},
    **{f"AnnulusContour{axis}": (f"Position in {ras}", "mm", "Of a point along the curve, in the volume's own frame.")
       for axis, ras in zip("XYZ", "RAS", strict=True)},
    "AnnulusContourLabel": ("Hinge", "", "L, R or N on the point nearest to the left, right or noncoronary hinge."),
}
# fmt: on


def is_quantity(measurement: Measurement[Any]) -> bool:
    """Whether it is a size, angle, rate or ratio of the anatomy, which can be averaged and compared."""
    return measurement.unit != PLAIN and measurement.name != "mean_confidence"


def dictionary(
    headers: Mapping[str, Sequence[str]], measurements: Iterable[Measurement[Any]], carried: Iterable[str]
) -> bytes:
    """A row for each column of each table."""
    declared, averaged = {}, set()
    for one in measurements:
        declared[one.name] = one.title, one.unit.symbol, one.definition
        declared[one.sd_name] = f"{one.title}: uncertainty", one.unit.symbol, one.uncertainty
        averaged |= {one.name} if is_quantity(one) else set()
    others = OWN_COLUMNS | {name: (name, "", CARRIED) for name in carried}
    rows = []
    for table, columns in headers.items():
        meanings = others | declared if table in (COHORT, BY_SUBJECT) else declared | others
        for column in columns:
            title, unit, definition = meanings.get(column, (column, "", ""))
            if table == BY_SUBJECT and column in averaged:
                definition = f"{definition} {SUBJECT_MEAN}"
            rows.append([table, column, title, unit, definition])
    return csv_lines([HEADER, *rows])
