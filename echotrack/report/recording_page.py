"""`report.html` for one recording."""

import math
from functools import cache, partial
from itertools import zip_longest
from typing import TYPE_CHECKING, Any

import cv2

from echotrack.measure.measurement import Prominence, Summary
from echotrack.recordings import Recording
from echotrack.report import charts, drawing, pages
from echotrack.report.parts import Figure, FrameLink, Overlay, PageParts
from echotrack.report.words import methods_paragraph
from echotrack.threads import made_ahead
from echotrack.tracks import Track

if TYPE_CHECKING:
    from echotrack.kinds.kind import Kind

MAX_PICTURES = 600
SHORTEST_PICTURE_MS = 3  # so that the player can stop within each
THUMBNAIL_HEIGHT = 150


def recording_page(
    kind: "Kind", name: str, recording: Recording, track: Track, summary: Summary, threads: int | None = None
) -> tuple[bytes, bytes]:
    """The page, and a JPEG thumbnail for the study's index."""
    overlay, numbers = kind.overlay(recording, track, summary), recording.frame_numbers
    stride = math.ceil(len(numbers) / MAX_PICTURES)
    # A short clip is filmed first, and its charts then need no second pass through it.
    page_parts = cache(partial(overlay.page_parts, summary))
    filmed = sorted({*numbers[::stride].tolist(), *(_linked_frames(page_parts(), summary) if stride > 1 else ())})
    step_ms = max(
        round(1000 * len(numbers) / len(filmed) / (recording.fps or drawing.UNTIMED_FPS)), SHORTEST_PICTURE_MS
    )
    video = drawing.video(made_ahead((overlay.picture(frame - numbers[0]) for frame in filmed), threads), step_ms)
    parts = page_parts()
    stills = [Figure(title, overlay.picture(frame - numbers[0]), frame=frame) for title, frame in parts.stills.items()]
    typical = stills[0].picture if stills else overlay.picture(len(numbers) // 2)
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
        player=[
            {"frame": frame, "caption": _caption(overlay, parts, frame, recording.first_frame)} for frame in filmed
        ],
        video=video,
        step_ms=step_ms,
        poster=drawing.jpeg(typical),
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
    size = max(1, round(typical.shape[1] * THUMBNAIL_HEIGHT / len(typical))), THUMBNAIL_HEIGHT
    return page, drawing.jpeg(cv2.resize(typical, size, interpolation=cv2.INTER_AREA))


def _linked_frames(parts: PageParts, summary: Summary) -> set[int]:
    """A long clip's player skips frames, but none that the page leads to."""
    cells: Any = (cell for table in parts.tables for row in table.rows for cell in row if isinstance(cell, FrameLink))
    doubtful = (first for first, _ in summary["doubtful_stretches"])
    return {*map(int, cells), *doubtful, *parts.beat_starts, *parts.stills.values()}


def _caption(overlay: Overlay, parts: PageParts, frame: int, first_frame: int) -> str:
    return ", ".join(filter(None, [parts.moments.get(frame), overlay.caption(frame - first_frame)]))
