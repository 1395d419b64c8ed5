"""MetaImage (.mha, .mhd), through SimpleITK."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK

from echotrack.io import calibration, limits
from echotrack.io.grids import CHANNEL, SPACE, TIME, Grid


def read_grid(path: Path) -> Grid:
    reader: Any = SimpleITK.ImageFileReader()
    reader.SetImageIO("MetaImageIO")
    reader.SetFileName(str(path))
    reader.ReadImageInformation()
    dimension, spacing = reader.GetDimension(), reader.GetSpacing()
    shape, roles = list(reader.GetSize()), [SPACE, SPACE, SPACE, TIME, TIME][:dimension]
    if (components := reader.GetNumberOfComponents()) > 1:
        is_colour = components <= 4 and (dimension != 3 or shape[2] == 1)
        shape, roles = [components, *shape], [CHANNEL if is_colour else TIME, *roles]
    spatial = min(dimension, 3)
    ijk_to_lps = np.eye(4)
    directions = np.reshape(reader.GetDirection(), (dimension, dimension)) * spacing
    ijk_to_lps[:spatial, :spatial] = directions[:spatial, :spatial]
    ijk_to_lps[:spatial, 3] = reader.GetOrigin()[:spatial]
    item_bytes = SimpleITK.Image([1, 1], reader.GetPixelID()).GetSizeOfPixelComponent()
    step = spacing[3] if dimension > 3 else 0.0
    return Grid(
        path=path,
        source="the MetaImage header",
        shape=shape[::-1],
        roles=roles[::-1],
        item_bytes=item_bytes,
        open_slabs=partial(_open_slabs, path, reader, shape, item_bytes),
        ijk_to_ras=calibration.LPS_TO_RAS @ ijk_to_lps,
        timing=lambda count: calibration.even_timing(count, step, "", "the MetaImage time step", spacing[:3]),
    )


def _open_slabs(path: Path, reader: Any, shape: list[int], item_bytes: int) -> Callable[[int], np.ndarray]:
    limits.check_memory(path, shape, item_bytes)
    image = reader.Execute()
    return lambda number: SimpleITK.GetArrayViewFromImage(image)[number].copy()
