"""What only the TEE module can do. docs/console.md describes each call."""

from collections.abc import Sequence
from typing import Any, ClassVar

from slicer.i18n import tr as _

from echotrack.errors import InputError
from echotrack.jobs.worker.client import Steps
from echotrack.methods import KEY_FRAMES
from echotrack.panel.logic import TrackerLogic
from echotrack.report.colours import landmark_colour
from echotrack.scene import placing, root_views
from echotrack.scene.tee import TeeReading, landmark_rows
from echotrack.tracks import HINGES

WHERE = {
    "left": _("Click the left coronary hinge: the lowest point of the cusp beside the left atrial appendage"),
    "right": _("Click the right coronary hinge: the lowest point of the cusp farthest from the probe"),
    "noncoronary": _("Click the non-coronary hinge: the lowest point of the cusp against the atrial septum"),
}


class TeeLogic(TrackerLogic[TeeReading]):
    reading_type = TeeReading
    tracker_options = (*TrackerLogic.tracker_options, "candidates", "fusion_weight")
    defaults: ClassVar = {**TrackerLogic.defaults, "landmarks": list(HINGES), "rendering": True}

    def place(self, landmark: str | None = None, *, wait: bool = True) -> None:
        """Ask for a click on each of the `landmarks` setting in turn, or on just one landmark."""
        self.tasks.run("review", self._placing(self.reading, landmark), wait=wait, subject=self.reading)

    def move(self, landmark: str, ras: Sequence[float], frame: int | None = None) -> None:
        """Anchor a landmark at a point in the volume's own frame, by default on the current frame."""
        self.anchor(landmark_rows(self.reading.frame if frame is None else frame, landmark, ras))

    def addCurve(self, curve: Any, name: str | None = None) -> None:
        """Track and measure a closed curve node, as it lies on the current frame. It takes the node's name."""
        self.reading.add_curve(curve, name)
        self.bring_up_to_date()

    def swap(self, first: str, second: str) -> None:
        """Exchange two landmarks' names on every frame."""
        self.reading.swap(first, second)
        self.bring_up_to_date()

    def mark(self, **frames: int | None) -> None:
        """Overrule `end_diastole`, `mid_systole` or `end_systole` with a frame. None restores the proposal."""
        reading = self.reading
        for name, frame in frames.items():
            if name not in KEY_FRAMES or (frame is not None and frame not in reading.measured.frame):
                raise InputError(
                    _("Mark one of {names}, on a frame that has been tracked.").format(names=", ".join(KEY_FRAMES))
                )
        chosen = {
            name: int(frame) for name, frame in {**reading.state.key_frames, **frames}.items() if frame is not None
        }
        reading.edit(key_frames=chosen, stale=reading.state.stale)

    def align(self, aligned: bool = True) -> None:
        """Turn the slice views to the annular plane and keep them on it during playback; or turn them back."""
        reading = self.reading
        if aligned and reading.plane(reading.frame) is None:
            raise InputError(_("The annular plane needs three hinges on this frame; track or place them first."))
        reading.switch("aligned", aligned)
        if aligned:
            root_views.zoom_slices()
        else:
            self.show()

    def render(self, shown: bool = True, *, threshold: float | None = None) -> None:
        """Show or hide the volume rendering. `threshold`, from 0 to 1, clears away fainter echoes."""
        root_views.set_rendered(self.reading.volume, shown)
        if threshold is not None:
            root_views.set_threshold(self.reading.volume, threshold)
        self.configure(rendering=shown)

    def trajectories(self, shown: bool = True) -> None:
        self.reading.switch("trajectories", shown)

    def show(self) -> None:
        root_views.set_rendered(self.reading.volume, self.settings["rendering"])
        super().show()
        root_views.put_probe_on_top(self.reading.volume)
        self.reading.frame_root()
        if self.reading.aligned:
            root_views.zoom_slices()
            self.reading.follow_frame()

    def tracked(self, reading: TeeReading, before: Any) -> None:
        # After a correction the views stay where the user put them.
        if reading is self.current and not before.get("found"):
            reading.frame_root()

    def _placing(self, reading: TeeReading, only: str | None) -> Steps[None]:
        names = [only] if only else self.settings["landmarks"]
        prompts = {
            name: (WHERE.get(name, _("Click {name}").format(name=name)), landmark_colour(name)) for name in names
        }
        clicks = yield from placing.clicks(reading, prompts)
        if clicks:
            frames, points = zip(*clicks.values(), strict=True)
            reading.place(landmark_rows(frames, list(clicks), points), [*names, *(reading.track.names if only else [])])
            self.bring_up_to_date(reading)
