"""`report.html` for one recording."""

import math
from itertools import zip_longest
from typing import TYPE_CHECKING, Any

import cv2
import numpy as np

from echotrack.measure.measurement import Prominence, Summary
from echotrack.recordings import Recording
from echotrack.report import charts, drawing, pages
from echotrack.report.parts import Figure, FrameLink, Overlay, PageParts
from echotrack.report.words import methods_paragraph
from echotrack.tracks import Track

if TYPE_CHECKING:
    from echotrack.kinds.kind import Kind

MAX_PICTURES = 600
THUMBNAIL_HEIGHT = 150


def recording_page(
    kind: "Kind", name: str, recording: Recording, track: Track, summary: Summary
) -> tuple[bytes, bytes]:
    """The page, and a JPEG thumbnail for the study's index."""
    overlay, numbers = kind.overlay(recording, track, summary), recording.frame_numbers
    stride = math.ceil(len(numbers) / MAX_PICTURES)
    # In order and before all else, because that is the quick way through a video.
    pictures = {index: drawing.webp(overlay.picture(index)) for index in range(0, len(numbers), stride)}
    parts = overlay.page_parts(summary)
    stills = [Figure(title, overlay.picture(frame - numbers[0]), frame=frame) for title, frame in parts.stills.items()]
    for frame in _linked_frames(parts, summary) - set(numbers[::stride].tolist()):
        pictures[int(frame - numbers[0])] = drawing.webp(overlay.picture(frame - numbers[0]))
    declared = kind.measurements(summary)
    why_unknown = {one: summary.get("unknown", {}).get(one.name) for one in declared if summary.get(one.name) is None}
    measured = [one for one in declared if one.prominence >= Prominence.REPORT and one not in why_unknown]
    unknown: dict[str, list[str]] = {}
    for one, why in why_unknown.items():
        if one.prominence == Prominence.HEADLINE or (why and one.prominence >= Prominence.REPORT):
            unknown.setdefault(why or "This recording does not show it.", []).append(one.title)
    page = pages.render(
        "recording.html",
        kind,
        title=name,
        summary=summary,
        player=_player(overlay, parts, recording, pictures),
        stride=stride,
        untimed_fps=drawing.UNTIMED_FPS if recording.times_s is None else None,
        span={"first": int(numbers[0]), "count": len(numbers), "left": charts.LEFT, "right": charts.RIGHT},
        stills=[(still, drawing.jpeg(still.picture)) for still in stills],
        figures=[(figure, drawing.jpeg(figure.picture)) for figure in parts.figures],
        doubts=list(zip_longest(summary["doubtful_stretches"], parts.doubts, fillvalue="")),
        methods=methods_paragraph(summary, parts.methods),
        measured=measured,
        unknown=unknown,
        parts=parts,
    )
    typical = stills[0].picture if stills else overlay.picture(len(numbers) // 2)
    size = max(1, round(typical.shape[1] * THUMBNAIL_HEIGHT / len(typical))), THUMBNAIL_HEIGHT
    return page, drawing.jpeg(cv2.resize(typical, size, interpolation=cv2.INTER_AREA))


def _linked_frames(parts: PageParts, summary: Summary) -> set[int]:
    """A long clip's player skips frames, but none that the page leads to."""
    cells: Any = (cell for table in parts.tables for row in table.rows for cell in row if isinstance(cell, FrameLink))
    doubtful = (first for first, _ in summary["doubtful_stretches"])
    return {*cells, *doubtful, *parts.beat_starts, *parts.stills.values()}


def _player(overlay: Overlay, parts: PageParts, recording: Recording, pictures: dict[int, bytes]) -> list[Any]:
    numbers = recording.frame_numbers.tolist()
    times_s = np.arange(len(numbers)) / drawing.UNTIMED_FPS if recording.times_s is None else recording.times_s
    return [
        {
            "frame": numbers[index],
            "time": float(times_s[index]),
            "caption": ", ".join(filter(None, [parts.moments.get(numbers[index]), overlay.caption(index)])),
            "picture": pages.data_url(picture, "image/webp"),
        }
        for index, picture in sorted(pictures.items())
    ]
