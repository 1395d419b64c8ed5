"""The part of a module's logic that follows the scene: which recording is selected, and the tasks under way."""

from collections.abc import Callable
from typing import Any, ClassVar, Generic, TypeVar

import qt
import slicer
from slicer.i18n import tr as _

from echotrack.errors import InputError
from echotrack.panel import dialogs
from echotrack.panel.tasks import Tasks
from echotrack.panel.work import Work
from echotrack.scene import filing, sequences, views
from echotrack.scene.nodes import Node
from echotrack.scene.reading import Reading
from echotrack.scene.readings import Readings

AnyReading = TypeVar("AnyReading", bound=Reading[Any])
# What listeners are told has changed.
STATE, FRAME, TASK = "state", "frame", "task"


class Session(Generic[AnyReading]):
    reading_type: ClassVar[type[Reading[Any]]]

    def __init__(self) -> None:
        self.kind = self.reading_type.kind
        self.listeners: list[Callable[[str], None]] = []
        self.current: AnyReading | None = None
        self.unusable = ""  # why the selected recording has no reading
        self.work = Work(self.kind.name)
        self.tasks = Tasks(lambda: self.tell(TASK), dialogs.show_error)
        # A node is added before it is filled and removed before its dependants, so look when the change is over.
        self._soon = qt.QTimer()
        self._soon.setSingleShot(True)
        self._soon.timeout.connect(self._follow_scene)
        self.scene = Readings(self.reading_type, lambda: self._soon.start(0))

    @property
    def reading(self) -> AnyReading:
        """The selected recording's reading: its `track`, `summary`, `recording` and `frame`."""
        if self._soon.isActive() or (self.current is not None and not self.current.is_in_step):
            self._follow_scene()
        if self.current is None:
            raise InputError(self.unusable or _("There is no recording; open a file or the sample first."))
        return self.current

    @property
    def is_on_screen(self) -> bool:
        """Whether the views show the selected recording."""
        return self.current is not None and self._is_on_screen(self.current)

    def select(self, node: Node) -> None:
        """Work on, and show, the recording that a sequence browser, a sequence or its volume stands for.

        A single volume is first copied into a sequence.
        """
        if node in sequences.single_volumes(self.kind):
            copy = sequences.made_from(node, self.kind)
            filing.name_after(copy, node.GetName())
            sequences.add_to_scene(copy, fps=None).SetAndObserveTransformNodeID(node.GetTransformNodeID())
        images = sequences.images_of(node, self.kind)
        self._follow_scene()  # first, so that an earlier change of view cannot overrule this choice
        self.scene.selected = images
        self._follow_scene()
        self.show()
        self.scene.store()
        self.scene.file_away()

    def show(self) -> None:
        """Bring the selected recording, and only its overlay, into the views."""
        views.show(self.reading)

    def enter(self) -> None:
        """On opening the module, show its recording, unless a track of it is already on screen."""
        self._follow_scene()
        if self.current is not None and (self.current.node is None or not self.is_on_screen):
            self.show()

    def charts(self, shown: bool = True) -> None:
        """Show or hide the table and plot under the images."""
        self.reading_type.layouts.arrange(shown)
        views.show_charts_of(self.reading)
        self.tell(STATE)

    def go(self, frame: int) -> None:
        """Pause on a frame."""
        reading = self.reading
        sequences.go_to_frame(reading.images, reading.browser, int(frame) % reading.frame_count)

    def play(self, playing: bool = True) -> None:
        self.reading.browser.SetPlaybackActive(playing)

    def wait(self) -> None:
        """Return when all work is done, such as the tracking that follows a correction."""
        self.tasks.wait()

    def cancel(self) -> None:
        """Stop all work. The scene stays as it was."""
        self.tasks.cancel()

    def close(self) -> None:
        self.cancel()
        self._soon.stop()
        self.scene.close()
        self.work.worker.stop()

    def tell(self, change: str) -> None:
        for listener in self.listeners:
            listener(change)

    def dragged(self, anchor: Any) -> None:
        raise NotImplementedError

    def _follow_scene(self) -> None:
        self._soon.stop()
        if slicer.mrmlScene.IsBatchProcessing():
            return
        ended = self.scene.refresh()
        self.tasks.cancel(lambda task: task.subject in ended)
        before, self.current, self.unusable = self.current, None, ""
        try:
            if self.scene.selected is not None:
                reading = self._attached(self.scene.reading_of(self.scene.selected))
                reading.follow_spacing()
                self.current = reading
        except InputError as error:
            self.unusable = str(error)
        if before is not self.current and before is not None:
            before.browser.SetPlaybackActive(False)
        self.tell(STATE)

    def _is_on_screen(self, reading: Reading[Any]) -> bool:
        return views.shown_among([reading.images]) is not None

    def _attached(self, reading: Reading[Any]) -> Any:
        def changed() -> None:
            if not self._is_on_screen(reading):
                views.hide_overlay_of(reading)
            if reading is self.current:
                views.show_charts_of(reading)
                self.tell(STATE)

        def frame_changed() -> None:
            if reading is self.current:
                self.tell(FRAME)

        def dragged(anchor: Any) -> None:
            if reading is not self.current:
                self.select(reading.images)
            with dialogs.showing_errors():
                self.dragged(anchor)

        reading.on_change, reading.on_frame, reading.on_drag = changed, frame_changed, dragged
        return reading
