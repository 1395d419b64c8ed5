"""Turns a drag of a marker into an anchor."""

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from echotrack.corrections import overlaid
from echotrack.scene.layers import fill
from echotrack.scene.nodes import Observers

if TYPE_CHECKING:
    from echotrack.scene.reading import Reading

SMALLEST_DRAG_VOXELS = 0.4  # less is the jitter of a click


class Drags:
    def __init__(self, reading: "Reading[Any]") -> None:
        self._reading = reading
        self._observers = Observers()
        self.held: tuple[str, int] | None = None  # the layer and the point in the user's hand

    def watch(self) -> None:
        """Listen to the reading's present layers, and no others."""
        self._observers.clear()
        for role, layer in self._reading.layers.items():
            if layer.style.draggable:
                proxy = layer.proxy
                self._observers.add(proxy, proxy.PointStartInteractionEvent, partial(self._picked_up, role))
                self._observers.add(proxy, proxy.PointModifiedEvent, self._preview)
                self._observers.add(proxy, proxy.PointEndInteractionEvent, self.drop)

    def close(self) -> None:
        self._observers.clear()

    def _picked_up(self, role: str) -> None:
        index = self._reading.layers[role].proxy.GetDisplayNode().GetActiveControlPoint()
        self._reading.browser.SetPlaybackActive(False)
        self.held = role, index

    def _moved(self) -> tuple[str, int, np.ndarray] | None:
        """The held point's layer, number and position, if it has moved."""
        if self.held is None or self.held[0] not in self._reading.layers:
            return None
        role, index = self.held
        layer = self._reading.layers[role]
        item = layer.item(self._reading.frame)
        if item is None or not 0 <= index < layer.proxy.GetNumberOfControlPoints():
            return None
        position = np.array(layer.proxy.GetNthControlPointPosition(index))
        moved = np.linalg.norm(position - item.GetNthControlPointPosition(index))
        if moved < SMALLEST_DRAG_VOXELS * min(self._reading.volume.GetSpacing()):
            return None
        return role, index, position

    def _preview(self) -> None:
        """The other layers follow the mouse."""
        reading, moved = self._reading, self._moved()
        anchor = moved and reading.dragged_to(*moved)
        if anchor is None:
            return
        frame = reading.frame
        draft = overlaid(reading.track.on_frames([frame]), anchor)
        for role, (style, figures) in reading.drawing(draft).items():
            if not style.draggable and role in reading.layers and frame in figures:
                fill(reading.layers[role].proxy, figures[frame], style)

    def drop(self) -> None:
        moved, self.held = self._moved(), None
        if moved is not None:
            self._reading.dropped(*moved)
        self._reading.browser.Modified()  # a drag that made no anchor springs back
