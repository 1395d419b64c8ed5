"""What vendors keep in private tags. To other programs, their 3D files and raw loops look like plain 2D pictures."""

from __future__ import annotations

import struct
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from echotrack.io.formats import unread

if TYPE_CHECKING:
    from pydicom import Dataset

QLAB_SLICES, QLAB_SLICE_SPACING = 0x30011001, 0x30011003
PHILIPS_NATIVE_PARTS, PHILIPS_PART_TYPE = 0x200D3016, 0x200D300D
GE_RAW = "GEMS_Ultrasound_MovieGroup_001"
GE_GROUPS, GE_GROUP_TYPE, GE_CHUNK_FRAMES = 0x01, 0x02, 0x37


def why_only_a_preview(dataset: Dataset, count: int) -> str | None:
    """If the standard pixels only picture a recording that cannot be decoded, the cause and the export step."""
    if count == 1 and "KRETZ_US" in dataset.private_creators(0x7FE1):
        return unread.KRETZ
    ge_groups = _items(_private(dataset, 0x7FE1, GE_RAW, GE_GROUPS))
    if any("3D" in str(_private(group, 0x7FE1, GE_RAW, GE_GROUP_TYPE)) for group in ge_groups):
        return unread.GE_RAW_3D
    if count == 1 and GE_RAW in dataset.private_creators(0x7FE1) and not _is_one_raw_frame(ge_groups):
        return unread.GE_RAW_LOOP
    if QLAB_SLICES not in dataset and PHILIPS_NATIVE_PARTS in dataset:
        parts = _items(dataset[PHILIPS_NATIVE_PARTS].value)
        if any("DIN_3D_" in str(part[PHILIPS_PART_TYPE].value) for part in parts if PHILIPS_PART_TYPE in part):
            return unread.PHILIPS_NATIVE_3D
    return None


def affiniti_spacing_mm(dataset: Dataset) -> np.ndarray | None:
    """Along I, J and K, if this is a Philips Affiniti's volume, whose slices pass for a cine's frames."""
    value = _private(dataset, 0x200D, "Philips US Imaging DD 036", 0x03)
    if isinstance(value, bytes):
        value = value.strip(b" \0").split(b"\\")
    return np.array([float(one) for one in value]) if np.shape(value) == (3,) else None


def qlab_value(dataset: Dataset, tag: int, layout: str) -> Any:
    """A file with implicit value representations leaves private values as bytes."""
    value = dataset[tag].value if tag in dataset else None
    return struct.unpack(layout, value)[0] if isinstance(value, bytes) else value


def _is_one_raw_frame(groups: list[Dataset]) -> bool:
    """A GE still also carries raw data, and there the picture is all that there is to see."""
    sizes = [_private(item, 0x7FE1, GE_RAW, GE_CHUNK_FRAMES) for item in _nested(groups)]
    return [size for size in sizes if size is not None] == [1]


def _nested(items: list[Dataset]) -> Iterator[Dataset]:
    for item in items:
        yield item
        for element in item:
            yield from _nested(_items(element.value))


def _items(value: Any) -> list[Dataset]:
    from pydicom import Sequence

    return list(value) if isinstance(value, Sequence) else []


def _private(dataset: Dataset, group: int, creator: str, offset: int) -> Any:
    try:
        return dataset.get_private_item(group, offset, creator).value
    except KeyError:
        return None
