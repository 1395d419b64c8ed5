"""The scene's recordings of one kind, the readings of them, and the module's settings, kept in step with the scene."""

import json
from collections.abc import Callable
from typing import Any

import slicer

from echotrack.scene import filing, sequences, views
from echotrack.scene.nodes import Node, Observers, in_scene, nodes_of
from echotrack.scene.reading import RECORDING, Reading, remove_stored, stored_readings

SETTINGS_VERSION = 1
SELECTED, CHARTS = "selected", "charts"


class Readings:
    def __init__(self, reading_type: type[Reading[Any]], on_scene_change: Callable[[], None]) -> None:
        """`on_scene_change` is called from within the scene's events; it should call `refresh` soon after."""
        self._reading_type, self.kind = reading_type, reading_type.kind
        self.open: dict[Node, Reading[Any]] = {}
        self.recordings: list[Node] = []
        self.volumes: list[Node] = []  # single ones, which become recordings when they are chosen
        self.settings: dict[str, Any] = {}
        self.selected: Node = None
        self._background: str | None = None
        self._on_scene_change = on_scene_change
        self._observers, self._node_observers = Observers(), Observers()
        scene = slicer.mrmlScene
        for event in (scene.NodeAddedEvent, scene.NodeRemovedEvent, scene.EndCloseEvent, scene.EndBatchProcessEvent):
            self._observers.add(scene, event, on_scene_change)
        self._observers.add(scene, scene.EndImportEvent, self._imported)
        self._imported()

    def refresh(self) -> list[Reading[Any]]:
        """Catch up with the scene. Returns the readings that ended, because their nodes have gone."""
        self.recordings, self.volumes = sequences.image_sequences(self.kind), sequences.single_volumes(self.kind)
        ended = [self.open.pop(images) for images, reading in list(self.open.items()) if not reading.is_intact]
        for reading in ended:
            reading.close()
        for node in stored_readings(self.kind):
            if node.GetNodeReference(RECORDING) is None:
                remove_stored(node)
        self.file_away()
        self._node_observers.clear()
        for sequence in sequences.candidates():
            self._node_observers.add(sequence, "ModifiedEvent", self._on_scene_change)
        self._follow_main_view()
        self._follow_layout()
        if self.selected not in self.recordings:
            self.selected = self.recordings[-1] if self.recordings else None
        return ended

    def reading_of(self, images: Node) -> Reading[Any]:
        if images not in self.open:
            self.open[images] = self._reading_type(images)
        return self.open[images]

    def remove(self, images: Node) -> None:
        """Even a recording that is unusable, and so has no reading. `refresh` clears away what was drawn from it."""
        if images in self.open:
            self.open[images].remove()
        else:
            sequences.remove_with_proxies(images)

    def file_away(self) -> None:
        """Of the recordings that we opened or have drawn on. Any other is left as it is."""
        nodes = {node.GetNodeReference(RECORDING): node for node in stored_readings(self.kind)}
        for images in self.recordings:
            if images in nodes or filing.is_ours(images):
                filing.file_away(images, nodes.get(images))
        filing.remove_empty_folders()

    def store(self) -> None:
        """Put the settings and the selection in the scene, so that it reopens ready to go on."""
        node = self._stored() or slicer.vtkMRMLScriptedModuleNode()
        node.SetSingletonTag(f"EchoTrack-{self.kind.name}")
        node.SetParameter("settings", json.dumps({"format_version": SETTINGS_VERSION, **self.settings}))
        if not in_scene(node):
            slicer.mrmlScene.AddNode(node)
        node.SetNodeReferenceID(SELECTED, self.selected and self.selected.GetID())

    def close(self) -> None:
        self._observers.clear()
        self._node_observers.clear()
        for reading in self.open.values():
            reading.close()

    def _follow_main_view(self) -> None:
        """When the user puts another image on screen, no overlay may stay behind on it."""
        view = views.main_view()
        if view is None:
            return
        self._node_observers.add(view, "ModifiedEvent", self._on_scene_change)
        if view.GetBackgroundVolumeID() != self._background:
            self._background = view.GetBackgroundVolumeID()
            shown = views.shown_among(self.recordings)
            self.selected = shown or self.selected
            for images, reading in self.open.items():
                (views.show_only_overlay_of if images is shown else views.hide_overlay_of)(reading)

    def _follow_layout(self) -> None:
        """A scene does not name our layouts, so note here whether to bring one back."""
        for layout in nodes_of("vtkMRMLLayoutNode"):
            self._node_observers.add(layout, "ModifiedEvent", self._note_layout)
        self._note_layout()

    def _note_layout(self) -> None:
        if self._stored() is not None and not slicer.mrmlScene.IsBatchProcessing():
            self._stored().SetParameter(CHARTS, "on" if self._reading_type.layouts.shows_charts() else "")

    def _stored(self) -> Node:
        return slicer.mrmlScene.GetSingletonNode(f"EchoTrack-{self.kind.name}", "vtkMRMLScriptedModuleNode")

    def _imported(self) -> None:
        node = self._stored()
        if node is not None and node.GetParameter("settings"):
            self.settings = json.loads(node.GetParameter("settings"))
            self.settings.pop("format_version")
            self.selected = node.GetNodeReference(SELECTED) or self.selected
            if node.GetParameter(CHARTS):
                self._reading_type.layouts.arrange(with_charts=True)
        self._on_scene_change()
