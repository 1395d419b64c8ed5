"""Keeps a recording's nodes in one folder of the Data module, under names that are safe to save.

File > Save Data names each file after its node, and does not notice when two of them, or one and the scan that was
opened, would be the same file.
"""

import re
from itertools import count

import slicer

from echotrack.io.formats.catalogue import SUFFIXES
from echotrack.scene import calibration, sequences
from echotrack.scene.nodes import Node, nodes_of, referenced

FOLDER, SOURCE_NAME = "EchoTrack.Folder", "EchoTrack.SourceName"
DROPPED_FROM_FILE_NAMES = re.compile(r"[^A-Za-z0-9 \-_.()$!~#'%^{}]")  # by Slicer's dialog
EXTENSION = re.compile(rf"(\.seq)?({'|'.join(map(re.escape, SUFFIXES))})$", re.IGNORECASE)


def name_after(sequence: Node, source_name: str) -> None:
    """Name a sequence after the file or volume that it came from, but never alike."""
    sequence.SetAttribute(SOURCE_NAME, source_name)
    sequence.SetName(slicer.mrmlScene.GenerateUniqueName(f"{EXTENSION.sub('', source_name)} (EchoTrack)"))


def is_ours(images: Node) -> bool:
    """Whether we made the sequence. 0.1.0 left no mark but a calibration and the file's whole name."""
    is_named_as_file = calibration.is_remembered(images) and EXTENSION.search(images.GetName() or "")
    return bool(images.GetAttribute(SOURCE_NAME) or is_named_as_file)


def file_away(images: Node, reading_node: Node) -> None:
    """Bring the names and the folder of a recording's nodes up to date. `reading_node` may be None."""
    if EXTENSION.search(images.GetName() or ""):  # as 0.1.0 named a sequence, and its volume too
        name_after(images, images.GetName())
        for volume in sequences.proxies_of(images):
            volume.SetName(f"{images.GetName()} frame")
    drawn = [] if reading_node is None else referenced(reading_node).values()
    parts = list(dict.fromkeys(part for node in (images, *drawn) for part in sequences.parts_of(node)))
    _name_apart([part for part in parts if part.IsA("vtkMRMLStorableNode")])
    _gather(images.GetName(), [part for part in parts if not part.GetHideFromEditors()])


def remove_empty_folders() -> None:
    hierarchy = slicer.mrmlScene.GetSubjectHierarchyNode()
    items: list[int] = []
    hierarchy.GetItemChildren(hierarchy.GetSceneItemID(), items, True)
    for item in items:
        if hierarchy.HasItemAttribute(item, FOLDER) and not hierarchy.GetNumberOfItemChildren(item):
            hierarchy.RemoveItem(item)


def _name_apart(parts: list[Node]) -> None:
    taken = {_file_of(node, node.GetName()) for node in nodes_of("vtkMRMLStorableNode") if node not in parts}
    for node in parts:
        name = node.GetName()
        numbered = (name if number == 1 else f"{name} {number}" for number in count(1))
        node.SetName(next(candidate for candidate in numbered if _file_of(node, candidate) not in taken))
        taken.add(_file_of(node, node.GetName()))


def _file_of(node: Node, name: str | None) -> tuple[bool, str]:
    """What tells two default files apart. A sequence's has its own extension, and letter case may not count."""
    return node.IsA("vtkMRMLSequenceNode"), DROPPED_FROM_FILE_NAMES.sub("", name or "").strip().lower()


def _gather(name: str, parts: list[Node]) -> None:
    """A node that the user, or the DICOM module, has filed elsewhere stays there."""
    hierarchy = slicer.mrmlScene.GetSubjectHierarchyNode()
    top = hierarchy.GetSceneItemID()
    items = [hierarchy.GetItemByDataNode(node) or hierarchy.CreateItem(top, node) for node in parts]
    parents = [hierarchy.GetItemParent(item) for item in items]
    if top not in parents:
        return
    folder = next((parent for parent in parents if hierarchy.HasItemAttribute(parent, FOLDER)), None)
    if folder is None:
        folder = hierarchy.CreateFolderItem(next((parent for parent in parents if parent != top), top), name)
        hierarchy.SetItemAttribute(folder, FOLDER, "1")
    for item, parent in zip(items, parents, strict=True):
        if parent == top:
            hierarchy.SetItemParent(item, folder)
