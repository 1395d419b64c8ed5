"""A reading: one recording in the scene with its result, its anchors, and everything that is drawn from them."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, ClassVar, Generic

import numpy as np
import slicer

from echotrack.anchors import AnyTrack, usable_anchors
from echotrack.corrections import corrected, overlaid
from echotrack.errors import GIVE_SPACING, InputError
from echotrack.kinds.kind import Kind
from echotrack.measure.measurement import (
    Prominence,
    Summary,
)
from echotrack.results.summary import describe_recording
from echotrack.scene import calibration, sequences
from echotrack.scene.charts import Charts, Curves, Facts
from echotrack.scene.drags import Drags
from echotrack.scene.layers import Figure, Layer, Style
from echotrack.scene.layouts import Layouts
from echotrack.scene.nodes import Node, Observers, in_scene, modifying, nodes_of, referenced
from echotrack.scene.state import IMPORTED, State, state_from_json

KIND, STATE, RECORDING = "EchoTrack.Kind", "state", "recording"
UNDO_STEPS = 200
Drawing = dict[str, tuple[Style, dict[int, Figure]]]  # by layer, then by frame


def stored_readings(kind: Kind) -> list[Node]:
    return [node for node in nodes_of("vtkMRMLScriptedModuleNode") if node.GetAttribute(KIND) == kind.name]


def remove_stored(node: Node) -> None:
    """Take a reading's node out of the scene, with all that was drawn from it."""
    for role, part in referenced(node).items():
        if role != RECORDING:
            sequences.remove_with_proxies(part)
    slicer.mrmlScene.RemoveNode(node)


class Reading(ABC, Generic[AnyTrack]):
    kind: ClassVar[Kind]
    layouts: ClassVar[Layouts]
    track_type: type[AnyTrack]

    def __init__(self, images: Node) -> None:
        self.images, self.browser = images, sequences.browser_of(images)
        self.volume = self.browser.GetProxyNode(images)
        # Whoever shows this reading sets these.
        self.on_change: Callable[[], None] = lambda: None
        self.on_frame: Callable[[], None] = lambda: None
        self.on_drag: Callable[[AnyTrack], None] = self.anchor
        self.layers: dict[str, Layer] = {}
        self.history: deque[State[AnyTrack]] = deque(maxlen=UNDO_STEPS)
        self._is_drawing = False
        self._observers, self._drags = Observers(), Drags(self)
        self.node: Node = next(
            (node for node in stored_readings(self.kind) if node.GetNodeReference(RECORDING) is images), None
        )
        self.charts = Charts(self)
        if self.node is None:
            self._adopt(State(self.track_type.from_columns([])))
        else:
            self._adopt(state_from_json(self.node.GetParameter(STATE), self.track_type))
            self._redraw()
        self._observers.add(self.browser, "ModifiedEvent", self._frame_changed)
        self._observers.add(self.volume, slicer.vtkMRMLTransformableNode.TransformModifiedEvent, self.follow_transform)

    @abstractmethod
    def drawing(self, track: AnyTrack) -> Drawing: ...

    @abstractmethod
    def dragged_to(self, role: str, index: int, position: np.ndarray) -> AnyTrack | None:
        """The anchor, if any, that dropping a layer's point at `position` makes on the current frame."""

    @abstractmethod
    def own_recording(self) -> Any:
        """As its source calibrated it."""

    @abstractmethod
    def filled_in(self) -> AnyTrack:
        """A track from the anchors alone."""

    @abstractmethod
    def curves(self) -> Curves: ...

    @abstractmethod
    def on_this_frame(self) -> Facts: ...

    @abstractmethod
    def recalibrated(self, track: AnyTrack, recording: Any) -> AnyTrack:
        """`track`, which is of `self.recording`, as a track of the same pixels calibrated as `recording`."""

    @abstractmethod
    def named_points(self) -> list[tuple[int, str, np.ndarray]]:
        """Each frame's markers: the frame, a name, and RAS."""

    def dropped(self, role: str, index: int, position: np.ndarray) -> None:
        if (anchor := self.dragged_to(role, index, position)) is not None:
            self.on_drag(anchor)

    def measurements(self) -> Facts:
        if not self.summary["found"]:
            return [(self.kind.target.capitalize(), "not found")]
        return self.kind.facts(self.summary, Prominence.PANEL)

    def follow_frame(self) -> None:
        """Bring whatever does not play by itself up to the current frame."""
        self.charts.follow_frame()

    def markups(self) -> list[Node]:
        return [layer.proxy for layer in self.layers.values()]

    @property
    def guidance(self) -> AnyTrack:
        """What the tracker is given as its anchors."""
        return self.state.anchors

    @property
    def key_frames(self) -> dict[str, int] | None:
        return {name: frame for name, frame in self.state.key_frames.items() if frame in self.measured.frame} or None

    @property
    def frame(self) -> int:
        return sequences.current_frame(self.images, self.browser)

    @property
    def frame_count(self) -> int:
        return int(self.images.GetNumberOfDataNodes())

    @property
    def excerpt(self) -> Any:
        """The frames that the user wants tracked."""
        return self.recording.excerpt(self.state.options.get("frames"))

    @property
    def is_intact(self) -> bool:
        """Whether the scene still holds the recording, with the browser and volume that show it."""
        shown = (
            in_scene(self.browser) and in_scene(self.volume) and self.browser.GetProxyNode(self.images) is self.volume
        )
        return shown and in_scene(self.images) and sequences.kind_of(self.images) == self.kind

    @property
    def is_dragging(self) -> bool:
        return self._drags.held is not None

    def require_spacing(self) -> None:
        if self.recording.lacks_spacing:
            raise InputError("The spacing is unknown", GIVE_SPACING)

    def calibrated(self, options: Mapping[str, Any]) -> Any:
        return self.own_recording().with_spacing(options.get("spacing")).with_fps(options.get("fps"))

    def edit(self, **changes: Any) -> None:
        """Change the state as one step that Undo takes back."""
        before = self.state
        self.apply(replace(before, **{"stale": True, **changes}), remember=before)

    def anchor(self, anchors: AnyTrack) -> None:
        self.edit(anchors=overlaid(self.state.anchors, self.checked(anchors)))

    def checked(self, track: AnyTrack) -> AnyTrack:
        return usable_anchors(track, self.recording, self.recording)

    def calibrate(self, **given: Any) -> None:
        options = {name: value for name, value in {**self.state.options, **given}.items() if value is not None}
        recording = self.calibrated(options)
        recording.excerpt(options.get("frames"))  # refuses a range that is not in the recording
        result = None if self.state.result is None else self.recalibrated(self.state.result, recording)
        self.edit(options=options, anchors=self.recalibrated(self.state.anchors, recording), result=result)

    def take(self, track: AnyTrack) -> None:
        """Adopt a track from a file. One that leaves frames out, or has only one, holds just anchors."""
        anchors, frames = self.checked(track), np.unique(track.frame)
        if len(frames) and not 0 <= frames[0] <= frames[-1] < self.frame_count:
            raise InputError(f"That track has frames beyond this recording's {self.frame_count}; give its own track.")
        if len(frames) >= min(2, self.frame_count) and len(frames) == frames[-1] - frames[0] + 1:
            self.edit(anchors=anchors, result=track, source=IMPORTED, provenance={}, stale=False)
        else:
            self.anchor(anchors)

    def undo(self) -> None:
        if not self.history:
            raise InputError("There is nothing to undo.")
        self.apply(self.history.pop())

    def apply(self, state: State[AnyTrack], *, remember: State[AnyTrack] | None = None) -> None:
        respaced = state.options.get("spacing") != self.state.options.get("spacing")
        self._adopt(state)
        if remember is not None:
            self.history.append(remember)
        if respaced:
            calibration.show_with_spacing(self.images, self.own_recording(), state.options.get("spacing"))
        if not in_scene(self.node):
            self.node = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLScriptedModuleNode", "EchoTrack reading")
            self.node.SetAttribute(KIND, self.kind.name)
            self.node.SetNodeReferenceID(RECORDING, self.images.GetID())
            self.layers.clear()
        self.node.SetParameter(STATE, state.to_json())
        self._redraw()
        self.on_change()

    def follow_transform(self) -> None:
        for markups in self.markups():
            markups.SetAndObserveTransformNodeID(self.volume.GetTransformNodeID())

    def doubtful_frames(self) -> list[int]:
        """The least confident frame of each doubtful stretch."""
        track = self.measured
        stretches = self.summary.get("doubtful_stretches", [])
        parts = (track.rows((first <= track.frame) & (track.frame <= last)) for first, last in stretches)
        return [int(part.frame[np.nan_to_num(part.confidence).argmin()]) for part in parts]

    def remove(self) -> None:
        self.close()
        if self.node is not None:
            remove_stored(self.node)
        sequences.remove_with_proxies(self.images)

    def close(self) -> None:
        self._observers.clear()
        self._drags.close()

    def _adopt(self, state: State[AnyTrack]) -> None:
        recording = self.calibrated(state.options)
        track = corrected(state.anchors if state.result is None else state.result, state.anchors)
        track = track.on_frames(recording.frame_numbers)
        for table in track.tables:
            table.time_s[:] = np.nan if recording.times_s is None else recording.times_s[table.frame]
        self.state: State[AnyTrack] = state
        self.recording = recording
        self.track: AnyTrack = track
        # Anchors outside the range that was tracked are kept and drawn, but not measured.
        self.measured: AnyTrack = track.on_frames([] if state.result is None else state.result.frame)
        # Unknown stays unknown: with no spacing, positions in a volume are not millimetres.
        self.summary: Summary = {}
        self.columns: dict[str, np.ndarray] = {}  # of `frames.csv`
        if len(self.measured) and not recording.lacks_spacing:
            provenance = {"recording": describe_recording(recording), "settings": {"key_frames": self.key_frames}}
            self.summary = self.kind.summarise(self.measured, provenance)
            self.columns = self.kind.per_frame(self.measured, provenance)

    def _redraw(self) -> None:
        self._is_drawing = True  # listeners hear of the frame only once they can hear of the new state
        try:
            self.draw()
        finally:
            self._is_drawing = False
        self.follow_frame()

    def draw(self) -> None:
        drawing = {role: layer for role, layer in self.drawing(self.track).items() if layer[1]}
        was_playing = self.browser.GetPlaybackActive()
        with modifying(self.browser):
            for role, layer in list(self.layers.items()):
                if role not in drawing or not in_scene(layer.sequence):
                    self.layers.pop(role).remove()
            for role, (style, figures) in drawing.items():
                layer = self.layers.get(role) or Layer(self.node, role, style, self.images)
                layer.draw(figures)
                layer.attach(self.browser)
                self.layers[role] = layer
            self._drags.watch()
            self.follow_transform()
            self.browser.SetPlaybackActive(was_playing)  # adding a sequence pauses it
            self.charts.update()
            self.browser.Modified()

    def _frame_changed(self) -> None:
        if not (self._is_drawing or slicer.mrmlScene.IsBatchProcessing()):
            self.follow_frame()
            self.on_frame()
