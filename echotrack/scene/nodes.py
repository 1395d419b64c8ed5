"""Small helpers over MRML nodes."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import slicer
import vtk

Node = Any  # VTK's classes carry no type information


def in_scene(node: Node) -> bool:
    return node is not None and bool(slicer.mrmlScene.IsNodePresent(node))


def nodes_of(class_name: str) -> list[Node]:
    return list(slicer.util.getNodesByClass(class_name))


def owned(owner: Node, role: str, class_name: str, name: str) -> tuple[Node, bool]:
    """The node that `owner` refers to in `role`, added to the scene if there is none; and whether it is new."""
    node = owner.GetNodeReference(role)
    if node is not None:
        return node, False
    node = slicer.mrmlScene.AddNewNodeByClass(class_name, name)
    owner.SetNodeReferenceID(role, node.GetID())
    return node, True


def remove(node: Node) -> None:
    """Take a node out of the scene, if it is there, with the nodes that only display or store it."""
    if not in_scene(node):
        return
    roles = ("display", "storage")
    helpers = [node.GetNthNodeReference(role, n) for role in roles for n in range(node.GetNumberOfNodeReferences(role))]
    for part in filter(in_scene, [node, *helpers]):
        slicer.mrmlScene.RemoveNode(part)


def referenced(owner: Node, prefix: str = "") -> dict[str, Node]:
    """The nodes that `owner` refers to, by role."""
    roles = [owner.GetNthNodeReferenceRole(index) for index in range(owner.GetNumberOfNodeReferenceRoles())]
    return {role: node for role in roles if role.startswith(prefix) and (node := owner.GetNodeReference(role))}


@contextmanager
def modifying(node: Node) -> Iterator[None]:
    """Gather a node's change events into one."""
    was_modifying = node.StartModify()
    try:
        yield
    finally:
        node.EndModify(was_modifying)


def vtk_points(positions: np.ndarray) -> Any:
    points = vtk.vtkPoints()
    points.SetDataTypeToDouble()
    for position in positions.tolist():  # for so few, quicker than wrapping the array
        points.InsertNextPoint(position)
    return points


def to_world(node: Node) -> Any:
    """The transform, linear or not, from a node's own coordinates to the world's."""
    transform = vtk.vtkGeneralTransform()
    slicer.vtkMRMLTransformNode.GetTransformBetweenNodes(node.GetParentTransformNode(), None, transform)
    return transform


class Observers:
    """Callbacks without arguments on VTK events, removed together."""

    def __init__(self) -> None:
        self._tags: list[tuple[Any, int]] = []

    def add(self, subject: Any, event: Any, callback: Callable[[], object]) -> None:
        # A low priority puts us after Slicer's own observers, which move the proxies to the new frame.
        self._tags.append((subject, subject.AddObserver(event, lambda *_: callback(), -1.0)))

    def clear(self) -> None:
        for subject, tag in self._tags:
            subject.RemoveObserver(tag)
        self._tags.clear()
