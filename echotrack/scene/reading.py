"""A reading: one recording in the scene with its result, its anchors, and everything that is drawn from them."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, ClassVar, Generic

import numpy as np
import slicer
from slicer.i18n import tr as _

from echotrack.anchors import AnyTrack, usable_anchors
from echotrack.corrections import corrected, overlaid
from echotrack.errors import GIVE_SPACING, InputError
from echotrack.kinds.kind import Kind
from echotrack.measure.measurement import Prominence, Summary
from echotrack.results.summary import describe_recording
from echotrack.scene import calibration, grid, sequences, views
from echotrack.scene.charts import Charts, Curves, Facts
from echotrack.scene.drags import Drags
from echotrack.scene.grid import Grid
from echotrack.scene.layers import Figure, Layer, Style
from echotrack.scene.layouts import Layouts
from echotrack.scene.nodes import Node, Observers, in_scene, modifying, nodes_of, referenced
from echotrack.scene.state import IMPORTED, State, state_from_json

KIND, STATE, RECORDING = "EchoTrack.Kind", "state", "recording"
CASE = "case"  # a parameter of a reading's node: which case of which study it is, for a scene that is reopened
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
        self._observers, self.drags = Observers(), Drags(self)
        self.node: Node = next(
            (node for node in stored_readings(self.kind) if node.GetNodeReference(RECORDING) is images), None
        )
        self.charts = Charts(self)
        shown = grid.shared_by_frames(images)
        if self.node is None:
            self._adopt(State(self.track_type.from_columns([])))
        else:
            self._adopt(state_from_json(self.node.GetParameter(STATE), self.track_type))
        self.grid = grid.remembered(images) or self._calibrated_grid(shown)
        if self.grid.equals_but_for_spacing(shown):
            self.follow_spacing()
        else:
            self._regrid(shown)
        self.grid = grid.remember(images)
        if self.node is not None:
            self._redraw()
        self._observers.add(self.volume, "ModifiedEvent", self._volume_changed)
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

    def dropped(self, role: str, index: int, position: np.ndarray) -> None:
        if (anchor := self.dragged_to(role, index, position)) is not None:
            self.on_drag(anchor)

    def measurements(self) -> Facts:
        if not self.summary["found"]:
            return [(self.kind.target.capitalize(), _("not found"))]
        return self.kind.facts(self.summary, Prominence.REPORT)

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
        """Whether the scene still holds the recording, uncropped, with the browser and volume that show it."""
        shown = (
            in_scene(self.browser) and in_scene(self.volume) and self.browser.GetProxyNode(self.images) is self.volume
        )
        is_there = shown and in_scene(self.images) and sequences.kind_of(self.images) == self.kind
        return is_there and self.grid.equals_but_for_spacing(self._first_grid())

    @property
    def is_in_step(self) -> bool:
        """Whether the frames lie where they did. A script can move them without telling the scene."""
        return self.frame_count > 0 and self.grid.equals(self._first_grid())

    @property
    def is_dragging(self) -> bool:
        return self.drags.held is not None

    def require_spacing(self) -> None:
        if self.recording.lacks_spacing:
            raise InputError(_("The spacing is unknown"), GIVE_SPACING)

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
            raise InputError(
                _("That track has frames beyond this recording's {count}; give its own track.").format(
                    count=self.frame_count
                )
            )
        if len(frames) >= min(2, self.frame_count) and len(frames) == frames[-1] - frames[0] + 1:
            self.edit(anchors=anchors, result=track, source=IMPORTED, provenance={}, stale=False)
        else:
            self.anchor(anchors)

    def undo(self) -> None:
        if not self.history:
            raise InputError(_("There is nothing to undo."))
        self.apply(self.history.pop())

    def apply(self, state: State[AnyTrack], *, remember: State[AnyTrack] | None = None) -> None:
        respaced = state.options.get("spacing") != self.state.options.get("spacing")
        self._adopt(state)
        if remember is not None:
            self.history.append(remember)
        if respaced:
            self._scale_frames()
        if not in_scene(self.node):
            self.node = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLScriptedModuleNode", "EchoTrack reading")
            self.node.SetAttribute(KIND, self.kind.name)
            self.node.SetNodeReferenceID(RECORDING, self.images.GetID())
            self.layers.clear()
        self.node.SetParameter(STATE, state.to_json())
        self._redraw()
        self.on_change()

    def follow_spacing(self) -> None:
        """A spacing that was set in another module counts as given by the user."""
        if self.is_in_step:
            return
        spacing = grid.shared_by_frames(self.images).spacing[: len(self.recording.AXES)]
        if not grid.is_close(spacing, self.grid.spacing[: len(spacing)]):
            self.calibrate(spacing=spacing.tolist())
        self.grid = grid.remember(self.images)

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
        self.drags.close()
        self.layers.clear()  # their nodes may be gone, and a panel may look once more before it hears so

    def _first_grid(self) -> Grid:
        return Grid.of(self.images.GetNthDataNode(0))

    def _scale_frames(self) -> None:
        """Scale the images in the views, and so Slicer's rulers, to the spacing in use."""
        wanted = self._first_grid().with_spacing(Grid(self.recording.ijk_to_ras, ()).spacing)
        if not wanted.equals(self._first_grid()):
            self.grid = wanted
            grid.move_frames(self.images, wanted)
            if views.shown_among([self.images]) is not None:
                views.fit_slices()
        self.grid = grid.remember(self.images)

    def _calibrated_grid(self, shown: Grid) -> Grid:
        """For a sequence that is new to us, or that 0.1.0 saved: the grid that its calibration speaks of."""
        calibrated = Grid(self.recording.ijk_to_ras, shown.size)
        if len(self.recording.AXES) == 3:
            return calibrated if calibrated.equals_but_for_spacing(shown) else replace(calibrated, size=())
        if self.recording.known_spacing_mm is None and not grid.is_close(shown.spacing[:2], 1):
            return shown
        if grid.is_close(shown.spacing[:2], 1):  # as the DICOM module leaves most cines
            self._scale_frames()
        return shown.with_spacing(calibrated.spacing)

    def _regrid(self, new: Grid) -> None:
        """Another module has cropped, resampled or moved the frames. The track keeps to the anatomy."""
        old, state = self.grid, self.state
        calibration.follow_grid(self.images, old, new, spacing_was_known=self.recording.known_spacing_mm is not None)
        outdated = () if grid.is_close(old.spacing, new.spacing) else ("spacing", "radius")
        options = {name: value for name, value in state.options.items() if name not in outdated}
        recording = self.calibrated(options)

        def moved(track: AnyTrack) -> AnyTrack:
            return self.recalibrated(track, recording) if new.has_voxels_of(old) else grid.resampled(track, old, new)

        result = None if state.result is None else moved(state.result)
        self._adopt(replace(state, options=options, anchors=moved(state.anchors), result=result, stale=True))
        if self.node is not None:
            self.node.SetParameter(STATE, self.state.to_json())
            self.node.UnsetParameter(CASE)  # the track no longer fits the study's file

    def _volume_changed(self) -> None:
        """The Volumes module edits only the frame on show, and the next frame would undo that. Edit them all."""
        shown = Grid.of(self.volume)
        if shown.size != self.grid.size or shown.equals(self.grid) or not self.frame_count:
            return
        # A browser that saves changes has already edited the current frame.
        untouched = (self.frame + self.browser.GetSaveChanges(self.images)) % self.frame_count
        if not shown.equals(Grid.of(self.images.GetNthDataNode(untouched))):
            grid.move_frames(self.images, shown)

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
            self.columns = self.kind.per_frame(self.measured, {**provenance, **self.summary})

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
            self.drags.watch()
            self.follow_transform()
            self.browser.SetPlaybackActive(was_playing)  # adding a sequence pauses it
            self.charts.update()
            self.browser.Modified()

    def _frame_changed(self) -> None:
        if not (self._is_drawing or slicer.mrmlScene.IsBatchProcessing()):
            self.follow_frame()
            self.on_frame()
