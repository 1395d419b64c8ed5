"""The colours that overlays, pages and Slicer's views share, as (red, green, blue) from 0 to 1."""

import zlib

Colour = tuple[float, float, float]

# The three views have the fetal paper's colours.
VIEW_COLOURS: dict[str, Colour] = {
    "4C": (0.0, 1.0, 1.0),
    "LVOT": (0.0, 1.0, 0.0),
    "3V": (1.0, 1.0, 0.0),
    "other": (0.75, 0.75, 0.75),
}
LANDMARK_COLOURS: dict[str, Colour] = {
    "left": (1.0, 0.35, 0.25),
    "right": (0.2, 0.9, 0.45),
    "noncoronary": (0.3, 0.65, 1.0),
}
ANCHOR_COLOUR: Colour = (1.0, 0.3, 0.85)
DOUBT_COLOUR: Colour = (1.0, 0.6, 0.0)
POINT_COLOUR: Colour = (1.0, 0.85, 0.2)
HEART_COLOUR: Colour = (1.0, 0.45, 0.35)
CHEST_COLOUR: Colour = (0.45, 0.7, 1.0)
LINE_COLOUR: Colour = (0.95, 0.95, 0.95)
_FOR_OTHER_NAMES: list[Colour] = [
    (1.0, 0.75, 0.2),
    (0.7, 0.5, 1.0),
    (0.2, 0.85, 0.85),
    (1.0, 0.55, 0.65),
    (0.7, 0.9, 0.3),
    (0.85, 0.65, 0.45),
    (0.6, 0.75, 1.0),
]


def view_colour(view: str) -> Colour:
    return VIEW_COLOURS.get(view or "other") or _own_colour(view)


def landmark_colour(landmark: str) -> Colour:
    return LANDMARK_COLOURS.get(landmark) or _own_colour(landmark)


def as_hex(colour: Colour) -> str:
    return "#" + "".join(f"{round(255 * part):02x}" for part in colour)


def _own_colour(name: str) -> Colour:
    """A user's name has the same colour in every session."""
    return _FOR_OTHER_NAMES[zlib.crc32(name.encode()) % len(_FOR_OTHER_NAMES)]
