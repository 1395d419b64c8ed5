"""Names and values as people read them, and the methods paragraph."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from echotrack.cases import Table
from echotrack.measure.measurement import Prominence, Summary

if TYPE_CHECKING:
    from echotrack.kinds.kind import Kind

UNITS = {"mm_s": "mm/s", "mm": "mm", "deg": "degrees", "bpm": "bpm", "px": "px", "hz": "Hz", "s": "s", "ms": "ms"}
OWN_HEADINGS = {"sha256": "SHA-256", "unchecked": "Not checked", "fps": "Frames a second"}
FORESTS = "random forests on rotation-invariant image features"
BOOSTING = "a probabilistic boosting tree on 3D Haar features"
METHODS = {
    "frame": f"{FORESTS}, applied to each frame on its own [1]",
    "filter": f"{FORESTS}, linked over time by a particle filter [1]",
    "smooth": "a neural network that finds the heart in any plane, a second that gives its pose and view, "
    f"{FORESTS} [1] for the phase, and both earlier and later frames",
    "detector": f"{BOOSTING}, applied to each volume on its own [1]",
    "bp": f"{BOOSTING}, whose candidates were linked over time by belief propagation [1]",
    "flow": "pyramidal 3D Lucas-Kanade optical flow [1]",
    "composite": f"{BOOSTING}, fused with belief propagation and 3D optical flow [1]",
    "joint": "registration of the whole root, with supervised descent and a neural network that puts each hinge on "
    "the blood's edge",
}


def heading(name: str) -> str:
    """`heart_rate_bpm` as `Heart rate (bpm)`."""
    if name in OWN_HEADINGS:
        return OWN_HEADINGS[name]
    stem, unit = next(((name[: -len(end) - 1], UNITS[end]) for end in UNITS if name.endswith(f"_{end}")), (name, ""))
    words = stem.replace("_", " ").replace("end ", "end-").replace("mid ", "mid-")
    words = words[:1].upper() + words[1:]
    return f"{words} ({unit})" if unit else words


def shown(value: Any) -> str:
    """A value for the eye. Tables that programs read keep every digit."""
    if value is None or value != value:
        return ""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:.0f}" if abs(value) >= 1000 else f"{value:.{4 if abs(value) >= 100 else 3}g}"
    if isinstance(value, Mapping):
        return ", ".join(f"{name} {shown(item)}" for name, item in value.items())
    return ", ".join(map(shown, value)) if isinstance(value, list | tuple) else str(value)


def headline(kind: "Kind", summary: Summary) -> str:
    """A result in one line."""
    facts = [f"{title.lower()} {value}" for title, value in kind.facts(summary, Prominence.HEADLINE)]
    return "; ".join(facts) if summary["found"] else f"no {kind.target} found"


def as_text(table: Table) -> str:
    """For a terminal, where a control character in a file's name must not act."""
    cells = [table.columns, *([printable(shown(value)) or "-" for value in row] for row in table.rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    lines = ["  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip() for row in cells]
    return "\n".join([table.title, *lines])


def printable(text: str) -> str:
    return "".join(character if character.isprintable() or character == "\n" else "?" for character in text)


def methods_paragraph(summary: Summary, what_ran: str) -> str:
    """Ready to adapt for a paper. `what_ran` is the account of the tracker, which counts only if it made the track."""
    recording, model, anchors = summary["recording"], summary["model"], summary["anchor_count"]
    software = f"EchoTrack {summary['software_version']}"
    if model is None or summary["settings"].get("track_source", "tracker") != "tracker":
        sentences = [f"The recording was annotated in {software}, with no automatic tracking."]
    else:
        sentences = [
            f"The recording was analysed with {software}.",
            what_ran,
            f"The model was \N{LEFT DOUBLE QUOTATION MARK}{model['name']}\N{RIGHT DOUBLE QUOTATION MARK} "
            f"(SHA-256 {model['sha256'][:12]}).",
            f"A person made {counted(anchors, 'correction')}, which the result keeps exactly." if anchors else "",
        ]
    if recording["spacing_mm"]:
        spacing = " by ".join(map(shown, recording["spacing_mm"]))
        sentences.append(f"The spacing was {spacing} mm ({recording['spacing_source']}).")
    if recording["frame_rate_hz"]:
        sentences.append(f"The frame rate was {shown(recording['frame_rate_hz'])} Hz ({recording['time_source']}).")
    return " ".join(filter(None, sentences))


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"
