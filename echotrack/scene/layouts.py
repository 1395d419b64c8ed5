"""Arrangements of Slicer's views. Light, because each module registers them at start-up."""

import slicer

# A saved scene holds only a layout's number, so these never change.
WITH_CHARTS = {"fetal": 73101, "tee": 73102}
VIEWS_ONLY = {
    "fetal": slicer.vtkMRMLLayoutNode.SlicerLayoutOneUpRedSliceView,
    "tee": slicer.vtkMRMLLayoutNode.SlicerLayoutFourUpView,
}


def register(kind: str) -> None:
    red, yellow, green = (_view("Slice", name) for name in ("Red", "Yellow", "Green"))
    views = red if kind == "fetal" else _split("vertical", _row(red, _view("View", "1")), _row(green, yellow))
    charts = _row(_view("PlotView", "PlotView1"), _view("TableView", "TableView1"))
    description = (
        f'<layout type="vertical" split="true"><item splitSize="650">{views}</item>'
        f'<item splitSize="350">{charts}</item></layout>'
    )
    if _node() is not None and not _node().IsLayoutDescription(WITH_CHARTS[kind]):
        _node().AddLayoutDescription(WITH_CHARTS[kind], description)


def arrange(kind: str, with_charts: bool) -> None:
    register(kind)
    if _node() is not None:
        _node().SetViewArrangement((WITH_CHARTS if with_charts else VIEWS_ONLY)[kind])


def shows_charts(kind: str) -> bool:
    return _node() is not None and bool(_node().GetViewArrangement() == WITH_CHARTS[kind])


def _node() -> slicer.vtkMRMLLayoutNode:
    """None in a Slicer with no main window."""
    return slicer.mrmlScene.GetFirstNodeByClass("vtkMRMLLayoutNode")


def _view(kind: str, tag: str) -> str:
    label = "" if kind in ("Slice", "View") else f'<property name="viewlabel" action="default">{kind[0]}</property>'
    return f'<view class="vtkMRML{kind}Node" singletontag="{tag}">{label}</view>'


def _split(direction: str, *parts: str) -> str:
    return f'<layout type="{direction}">{"".join(f"<item>{part}</item>" for part in parts)}</layout>'


def _row(*parts: str) -> str:
    return _split("horizontal", *parts)
