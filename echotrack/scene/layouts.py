"""Arrangements of Slicer's views. Light, because each module registers them at start-up."""

from dataclasses import dataclass

import slicer


@dataclass(frozen=True)
class Layouts:
    """A module's views, alone and with a plot and a table under them."""

    with_charts: int  # the scenes of 0.1.0 hold this number, so it never changes
    views_only: int
    views: str

    def register(self) -> None:
        charts = _row(_view("PlotView", "PlotView1"), _view("TableView", "TableView1"))
        description = (
            f'<layout type="vertical" split="true"><item splitSize="650">{self.views}</item>'
            f'<item splitSize="350">{charts}</item></layout>'
        )
        if _node() is not None and not _node().IsLayoutDescription(self.with_charts):
            _node().AddLayoutDescription(self.with_charts, description)
            _node().AddObserver("ModifiedEvent", _save_only_slicers_own)

    def arrange(self, with_charts: bool) -> None:
        self.register()
        if _node() is None:
            return
        if with_charts:
            _node().RemoveAllMaximizedViewNodes()  # one would cover the table and the plot
        _node().SetViewArrangement(self.with_charts if with_charts else self.views_only)

    def shows_charts(self) -> bool:
        return _node() is not None and bool(_node().GetViewArrangement() == self.with_charts)


def _node() -> slicer.vtkMRMLLayoutNode:
    """None in a Slicer with no main window."""
    return slicer.mrmlScene.GetFirstNodeByClass("vtkMRMLLayoutNode")


def _save_only_slicers_own(node: slicer.vtkMRMLLayoutNode, event: str) -> None:
    """A scene that names one of our layouts would open with no views where the extension is absent."""
    node.SetSaveWithScene(node.GetViewArrangement() not in (ONE_SLICE.with_charts, FOUR_UP.with_charts))


def _view(kind: str, tag: str) -> str:
    label = "" if kind in ("Slice", "View") else f'<property name="viewlabel" action="default">{kind[0]}</property>'
    return f'<view class="vtkMRML{kind}Node" singletontag="{tag}">{label}</view>'


def _split(direction: str, *parts: str) -> str:
    return f'<layout type="{direction}">{"".join(f"<item>{part}</item>" for part in parts)}</layout>'


def _row(*parts: str) -> str:
    return _split("horizontal", *parts)


_RED, _YELLOW, _GREEN = (_view("Slice", name) for name in ("Red", "Yellow", "Green"))
_FOUR_VIEWS = _split("vertical", _row(_RED, _view("View", "1")), _row(_GREEN, _YELLOW))
ONE_SLICE = Layouts(73101, slicer.vtkMRMLLayoutNode.SlicerLayoutOneUpRedSliceView, _RED)
FOUR_UP = Layouts(73102, slicer.vtkMRMLLayoutNode.SlicerLayoutFourUpView, _FOUR_VIEWS)
