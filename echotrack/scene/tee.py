"""A TEE track in the scene: a labelled fiducial for each landmark, the closed curves and the trajectories."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import slicer
from slicer.i18n import tr as _

from echotrack.corrections import filled_landmarks, overlaid
from echotrack.errors import InputError
from echotrack.kinds import TEE
from echotrack.measure.tee import DIAMETER, Series, curve_sizes, main_curve
from echotrack.measure.tee_landmarks import plane_landmarks, stated_confidence
from echotrack.measure.tee_root import annulus
from echotrack.recordings import Volumes
from echotrack.report.colours import landmark_colour
from echotrack.report.tee_colours import contour_colour
from echotrack.scene import calibration, root_views, views
from echotrack.scene.charts import Curves, Facts, quantity
from echotrack.scene.layers import ANCHOR_MARKS, CLOSED_CURVE, CURVE, OVERLAY, POINTS, Figure, Style, apply_style, fill
from echotrack.scene.layouts import FOUR_UP
from echotrack.scene.nodes import Node, nodes_of, owned, referenced, to_world
from echotrack.scene.reading import Drawing, Reading
from echotrack.scene.sequences import remove_with_proxies
from echotrack.tracks import Contours, LandmarkTrack
from echotrack.tracks.landmarks import ANNULUS, RAS_COLUMNS, TRACED

CIRCLE = Style("hinge circle", CURVE, (1.0, 0.9, 0.4), glyph_scale=2.4)
ROUND = np.linspace(0, 2 * np.pi, 49)[:, None]


def landmark_rows(frame: Any, landmark: Any, ras_mm: Any) -> LandmarkTrack:
    return LandmarkTrack.at(frame, ras_mm, landmark=landmark).all_anchored()


def with_contours(contours: Contours) -> LandmarkTrack:
    return replace(LandmarkTrack.from_columns([]), companions={"contours": contours})


def drawn_curves() -> list[Node]:
    """The closed curves in the scene that a person, or SlicerHeart, made."""
    curves = (node for node in nodes_of(CLOSED_CURVE) if node.GetNumberOfDefinedControlPoints() >= 3)
    return [node for node in curves if not (node.GetDisplayNode() and node.GetDisplayNode().GetAttribute(OVERLAY))]


class TeeReading(Reading[LandmarkTrack]):
    kind, layouts = TEE, FOUR_UP
    track_type = LandmarkTrack

    @property
    def placed(self) -> LandmarkTrack:
        return self.track.rows(self.track.is_filled("position"))

    @property
    def guidance(self) -> LandmarkTrack:
        """The other landmarks' rows tell the tracker that one anchor is a correction, not the only point wanted."""
        return self.placed

    def position(self, landmark: str) -> np.ndarray:
        """On the current frame; NaN if it has none."""
        rows = self.track.ras_mm[(self.track.frame == self.frame) & (self.track.landmark == landmark)]
        return rows[0] if len(rows) else np.full(3, np.nan)

    def plane(self, frame: int) -> tuple[np.ndarray, np.ndarray, np.ndarray] | None:
        """The annulus's centre, its normal towards the aorta, and the hinges in order; None without three."""
        here = self.placed.rows(self.placed.frame == frame)
        points = _hinges(here)
        circle = _circle(points)
        if circle is None:
            return None
        centre, normal = circle
        # With no sign of where the ventricle lies, the hinges' order in an unmirrored heart tells.
        downwards = self.summary.get("end_diastole_normal_ras") or self.summary.get("towards_ventricle_ras") or normal
        return centre, -normal if normal @ downwards > 0 else normal, points

    def frame_root(self) -> None:
        """Crop the rendering to the root and bring the slices to it; or show everything, if there is no root."""
        placed = self.placed
        plane = next(filter(None, map(self.plane, [self.frame, *np.unique(placed.frame)])), None)
        if plane is None:
            root_views.show_whole(self.volume)
        else:
            root_views.crop_to_root(self.volume, placed.ras_mm, *plane)
            root_views.move_slices(self.volume, plane[0])

    def drawing(self, track: LandmarkTrack) -> Drawing:
        placed = track.rows(track.is_filled("position"))
        ras, frames, contours = placed.ras_mm, placed.frame, track.contours
        lost = (~stated_confidence(placed)[1]).tolist()
        anchors, circles, marks = track.anchors(), {}, {}
        curves: dict[str, dict[int, Figure]] = {name: {} for name in contours.names}
        for frame in np.union1d(frames, contours.frame).tolist():
            drawn = contours.curves_on(frame)
            for name, points in drawn.items():
                curves[name][frame] = Figure(points)
            hinges = _hinges(placed.rows(frames == frame))
            if ANNULUS not in drawn and (circle := _circle(hinges)) is not None:
                centre, normal = circle
                spoke = hinges[0] - centre
                circles[frame] = Figure(centre + np.cos(ROUND) * spoke + np.sin(ROUND) * np.cross(normal, spoke))
            if len(own := np.vstack([table.ras_mm[table.frame == frame] for table in (anchors, anchors.contours)])):
                marks[frame] = Figure(own)
        drawing: Drawing = {"circle": (CIRCLE, circles), "marks": (replace(ANCHOR_MARKS, projected=True), marks)}
        for name, figures in curves.items():
            style = Style(name, CLOSED_CURVE, contour_colour(name), glyph_scale=1.5, draggable=True)
            drawing[_role(name, "contour")] = style, figures
        for name in placed.names:
            style = Style(name, POINTS, landmark_colour(name), draggable=True, projected=True)
            rows = np.flatnonzero(placed.landmark == name)
            drawing[_role(name)] = (
                style,
                {int(frames[row]): Figure(ras[[row]], (name + "?" * lost[row],)) for row in rows},
            )
        return drawing

    def follow_frame(self) -> None:
        super().follow_frame()
        # The slices hold still while a point is in the user's hand.
        follows = self.aligned and not self.is_dragging and views.shown_among([self.images]) is not None
        if follows and (plane := self.plane(self.frame)) is not None:
            root_views.turn_slices(self.volume, *plane)
        self._lock_other_levels()

    def _lock_other_levels(self) -> None:
        """Slicer lets a curve off the slice take a click, so on the annular plane they would catch its drags."""
        for name in set(TRACED) - {ANNULUS}:
            if layer := self.layers.get(_role(name, "contour")):
                layer.proxy.SetLocked(self.aligned)

    @property
    def aligned(self) -> bool:
        """Whether the slice views keep to the annular plane."""
        return self.node is not None and bool(self.node.GetParameter("aligned"))

    @property
    def shows_trajectories(self) -> bool:
        return self.node is not None and bool(self.node.GetParameter("trajectories"))

    def switch(self, name: str, on: bool) -> None:
        """Set "aligned" or "trajectories". The scene stores them; Undo leaves them alone."""
        if self.node is not None:
            self.node.SetParameter(name, "on" if on else "")
            self.apply(self.state)

    def draw(self) -> None:
        placed = self.placed
        names = {f"path-{_role(name)}": name for name in (placed.names if self.shows_trajectories else [])}
        for role, path in referenced(self.node, "path-").items():
            if role not in names:
                remove_with_proxies(path)
        for role, name in names.items():
            style = Style("path", CURVE, landmark_colour(name), glyph_scale=2.0)
            path, is_new = owned(self.node, role, CURVE, f"{self.images.GetName()} {name} path")
            if is_new:
                apply_style(path, style)
            fill(path, Figure(placed.ras_mm[placed.landmark == name]), style)
        super().draw()
        # On the annular plane every hinge is in view, and its shadows on the other slices would only be clutter.
        for layer in self.layers.values():
            layer.proxy.GetDisplayNode().SetSliceProjection(layer.style.projected and not self.aligned)
        self._lock_other_levels()

    def markups(self) -> list[Node]:
        return [*super().markups(), *(referenced(self.node, "path-").values() if self.node else [])]

    def dragged_to(self, role: str, index: int, position: np.ndarray) -> LandmarkTrack:
        name = self.layers[role].style.title
        if role == _role(name, "contour"):
            return with_contours(Contours.at(self.frame, position, contour=name, point=index).all_anchored())
        return landmark_rows(self.frame, name, position)

    def add_curve(self, curve: Node, name: str | None = None) -> None:
        """Anchor a closed curve of the scene on the current frame, in the place of one of that name."""
        from_world = to_world(self.volume).GetInverse()
        points = [from_world.TransformPoint(point) for point in slicer.util.arrayFromMarkupsControlPoints(curve, True)]
        contours = Contours.of_curve(self.frame, name or curve.GetName(), points)

        def without_it(track: LandmarkTrack) -> LandmarkTrack:
            others = track.contours.rows(track.contours.contour != contours.names[0])
            return replace(track, companions={"contours": others})

        anchors = overlaid(without_it(self.state.anchors), self.checked(with_contours(contours)))
        self.edit(anchors=anchors, result=None if self.state.result is None else without_it(self.state.result))
        curve.SetDisplayVisibility(False)  # it would stand still beside the tracked one

    def recalibrated(self, track: LandmarkTrack, recording: Any) -> LandmarkTrack:
        if np.array_equal(recording.ijk_to_ras, self.recording.ijk_to_ras):
            return track

        def moved(table: Any) -> Any:
            ras = recording.to_ras(self.recording.to_ijk(table.ras_mm))
            return replace(table, **dict(zip(RAS_COLUMNS, ras.T, strict=True)))

        return track.each_table(moved)

    def place(self, anchors: LandmarkTrack, names: Sequence[str]) -> None:
        """Add anchors, and drop any landmark that is not among `names`."""
        kept = self.state.anchors.rows(np.isin(self.state.anchors.landmark, names))
        result = self.state.result
        if result is not None and not set(result.names) <= set(names):
            result = result.rows(np.isin(result.landmark, names))
        self.edit(anchors=overlaid(kept, self.checked(anchors)), result=result)

    def swap(self, first: str, second: str) -> None:
        if first == second or not {first, second} <= set(self.track.names):
            names = ", ".join(self.track.names) or _("none yet")
            raise InputError(_("Choose two different landmarks from: {names}.").format(names=names))

        def swapped(track: LandmarkTrack) -> LandmarkTrack:
            names = [{first: second, second: first}.get(name, name) for name in track.landmark]
            return replace(track, landmark=np.array(names, dtype=object))

        anchors = self.state.anchors
        if not set(self.placed.names) <= set(anchors.names):
            # Only anchors keep the tracker from giving the old names back.
            anchors = overlaid(anchors, self.placed.rows(self.placed.frame == self.frame).all_anchored().anchors())
        self.edit(anchors=swapped(anchors), result=None if self.state.result is None else swapped(self.state.result))

    def filled_in(self) -> LandmarkTrack:
        if len(np.unique(self.state.anchors.frame)) < min(2, self.frame_count):
            raise InputError(_("Place the landmarks on at least two frames first."))
        return filled_landmarks(self.state.anchors, self.excerpt.frame_numbers)

    def own_recording(self) -> Volumes:
        return calibration.volumes_of(self.images)

    def curves(self) -> Curves:
        size = self._main_size()
        titles = {"excursion_mm": _("Excursion towards the ventricle"), f"{size.stem}_mm": size.title}
        return Curves(self.columns, titles, "mm")

    def _main_size(self) -> Series:
        curve = main_curve(self.summary["contours"])
        return curve_sizes(curve)[4] if curve else DIAMETER

    def on_this_frame(self) -> Facts:
        row: Any = np.flatnonzero(self.columns["frame"] == self.frame) if self.summary else []
        if not len(row):
            return []
        return [
            (self._main_size().title, quantity(self.columns[f"{self._main_size().stem}_mm"][row[0]], "mm", 1)),
            (_("Excursion"), quantity(self.columns["excursion_mm"][row[0]], "mm", 1)),
            (_("Confidence"), quantity(100 * self.columns["confidence"][row[0]], "%")),
        ]


def _role(name: str, what: str = "landmark") -> str:
    """Node reference roles cannot hold spaces or punctuation."""
    return f"{what}-{name.encode().hex()}"


def _hinges(on_one_frame: LandmarkTrack) -> np.ndarray:
    """(3, 3) in their usual order, or empty."""
    return on_one_frame.ras_mm[plane_landmarks(on_one_frame.names) or []]


def _circle(points: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    if len(points) != 3:
        return None
    centre, normal, diameter = annulus(points)
    return (centre, normal) if np.isfinite(diameter) else None
