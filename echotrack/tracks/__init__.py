"""Tracks: the tables that are a result, an annotation and a training label."""

from echotrack.tracks.fetal import HIDDEN, OBSCURED, OTHER_VIEW, VIEWS, VISIBLE, FetalTrack
from echotrack.tracks.landmarks import HINGES, Contours, LandmarkTrack
from echotrack.tracks.table import TEXT_COLUMNS, csv_cell, csv_lines

Track = FetalTrack | LandmarkTrack
