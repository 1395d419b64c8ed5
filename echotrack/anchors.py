"""Checks a user's anchors against the recording that they are for."""

from typing import TypeVar

import numpy as np

from echotrack.errors import InputError
from echotrack.recordings import Cine, Recording
from echotrack.tracks import FetalTrack, LandmarkTrack

AnyTrack = TypeVar("AnyTrack", FetalTrack, LandmarkTrack)


def usable_anchors(track: AnyTrack, whole: Recording, excerpt: Recording) -> AnyTrack:
    """The anchors of `track` that fall on the frames of `excerpt`. One outside `whole` is an error."""
    anchors = track.anchors()
    if isinstance(whole, Cine) and isinstance(anchors, FetalTrack):
        indices = np.column_stack([anchors.x_px, anchors.y_px])
    elif not isinstance(whole, Cine) and isinstance(anchors, LandmarkTrack):
        indices = whole.to_ijk(anchors.ras_mm)
    else:
        raise InputError("These anchors are for the other kind of recording; give this recording's own.")
    beyond_image = ((indices < -0.5) | (indices > np.array(whole.frames.shape[:0:-1]) - 0.5)).any(axis=1)
    numbers = whole.frame_numbers
    for row, (frame, outside) in enumerate(zip(anchors.frame, beyond_image, strict=True)):
        which = f"frame {frame}" + (f" ({anchors.landmark[row]})" if isinstance(anchors, LandmarkTrack) else "")
        if not numbers[0] <= frame <= numbers[-1]:
            raise InputError(f"The anchor row for {which} is not within frames {numbers[0]} to {numbers[-1]}.")
        if outside:
            raise InputError(f"The anchor row for {which} lies outside the image; check its coordinates.")
    return anchors.rows(np.isin(anchors.frame, excerpt.frame_numbers))
