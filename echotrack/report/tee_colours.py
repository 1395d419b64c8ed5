"""The colours of closed curves, in pictures and in Slicer."""

from echotrack.report.colours import Colour, landmark_colour
from echotrack.tracks.landmarks import ANNULUS, JUNCTION, OUTFLOW_TRACT, SINUSES

_TRACED: dict[str, Colour] = {
    ANNULUS: (1.0, 0.9, 0.2),
    OUTFLOW_TRACT: (0.3, 0.9, 0.9),
    SINUSES: (0.75, 0.6, 1.0),
    JUNCTION: (1.0, 0.75, 0.6),
}


def contour_colour(name: str) -> Colour:
    return _TRACED.get(name) or landmark_colour(name)
