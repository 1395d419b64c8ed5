"""`report.html` for one recording."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

import cv2
import numpy as np

from echotrack.cases import Table
from echotrack.measure.measurement import (
    Prominence,
    Summary,
)
from echotrack.recordings import Recording
from echotrack.report import charts, drawing, pages
from echotrack.report.words import methods_paragraph
from echotrack.tracks import Track

if TYPE_CHECKING:
    from echotrack.kinds.kind import Kind

MAX_PICTURES = 600
THUMBNAIL_HEIGHT = 150


@dataclass(frozen=True)
class PageParts:
    """What one kind of recording adds to the page."""

    legend: str
    charts: list[charts.Chart]
    stills: Mapping[str, int]  # frames to look at, by title
    tables: list[Table]


class Overlay(drawing.Pictures, Protocol):
    def page_parts(self, summary: Summary) -> PageParts: ...


def recording_page(
    kind: "Kind", name: str, recording: Recording, track: Track, summary: Summary
) -> tuple[bytes, bytes]:
    """The page, and a JPEG thumbnail for the study's index."""
    overlay, numbers = kind.overlay(recording, track, summary), recording.frame_numbers
    stride = math.ceil(len(numbers) / MAX_PICTURES)
    times_s = np.arange(len(numbers)) / drawing.UNTIMED_FPS if recording.times_s is None else recording.times_s
    player = [
        {
            "frame": int(numbers[index]),
            "time": float(times_s[index]),
            "caption": overlay.caption(index),
            "picture": pages.data_url(drawing.jpeg(overlay.picture(index))),
        }
        for index in range(0, len(numbers), stride)
    ]
    parts = overlay.page_parts(summary)
    stills = {title: (frame, overlay.picture(frame - numbers[0])) for title, frame in parts.stills.items()}
    page = pages.render(
        "recording.html",
        kind,
        title=name,
        summary=summary,
        player=player,
        stride=stride,
        span={"first": int(numbers[0]), "count": len(numbers), "left": charts.LEFT, "right": charts.RIGHT},
        stills=[(title, frame, drawing.jpeg(picture)) for title, (frame, picture) in stills.items()],
        methods=methods_paragraph(kind, summary),
        measurements=kind.facts(summary, Prominence.REPORT),
        parts=parts,
    )
    typical = next(iter(stills.values()))[1] if stills else overlay.picture(len(numbers) // 2)
    size = max(1, round(typical.shape[1] * THUMBNAIL_HEIGHT / len(typical))), THUMBNAIL_HEIGHT
    return page, drawing.jpeg(cv2.resize(typical, size, interpolation=cv2.INTER_AREA))
