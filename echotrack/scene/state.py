"""Everything about one reading of a recording that a scene stores, and that Undo steps back through."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Generic

from slicer.i18n import tr as _

from echotrack.anchors import AnyTrack
from echotrack.errors import InputError
from echotrack.results.summary import json_values

FORMAT_VERSION = 1
TRACKER, BY_HAND, IMPORTED = "tracker", "filled in from anchors", "imported"


@dataclass(frozen=True, eq=False)
class State(Generic[AnyTrack]):
    anchors: AnyTrack
    result: AnyTrack | None = None
    source: str | None = None  # of the result
    stale: bool = False  # the anchors or options have changed since the result was made
    # The summary that the tracker gave with the result: it names the model and settings that were used.
    provenance: Mapping[str, Any] = field(default_factory=dict)
    options: Mapping[str, Any] = field(default_factory=dict)  # what the user gave: spacing, fps, frames, radius
    key_frames: Mapping[str, int] = field(default_factory=dict)
    m_mode_line: Sequence[float] | None = None  # as in `measure.fetal.USUAL_LINE`, once the user has moved it

    def to_json(self) -> str:
        tracks = {"anchors": _columns(self.anchors), "result": None if self.result is None else _columns(self.result)}
        return json.dumps({"format_version": FORMAT_VERSION, **vars(self), **tracks})


def state_from_json(text: str, track_type: type[AnyTrack]) -> State[AnyTrack]:
    stored = json.loads(text)
    if stored.pop("format_version") > FORMAT_VERSION:
        raise InputError(_("This scene's track was saved by a newer EchoTrack; upgrade the extension to work on it."))
    for name in ("anchors", "result"):
        if stored[name] is not None:
            stored[name] = _track(stored[name], track_type)
    return State(**stored)


def _track(stored: dict[str, Any], layout: Any) -> Any:
    companions = {name: _track(table, layout.COMPANIONS[name]) for name, table in stored.pop("companions", {}).items()}
    return replace(layout.from_columns(**stored), companions=companions)


def _columns(track: AnyTrack) -> dict[str, Any]:
    return {
        "findings": json_values(track.findings),
        "companions": {name: _columns(table) for name, table in track.companions.items()},
        **{name: getattr(track, name).tolist() for name in track.columns()},
    }
