"""Checks a user's anchors against the recording that they are for."""

from typing import TypeVar

import numpy as np

from echotrack.errors import InputError
from echotrack.recordings import Recording
from echotrack.tracks import FetalTrack, LandmarkTrack

AnyTrack = TypeVar("AnyTrack", FetalTrack, LandmarkTrack)


def usable_anchors(track: AnyTrack, whole: Recording, excerpt: Recording) -> AnyTrack:
    """The anchors of `track` that fall on the frames of `excerpt`. One outside `whole` is an error."""
    track.RECORDING.required(whole, "These anchors are for the other kind of recording; give this recording's own.")
    anchors, numbers = track.anchors(), whole.frame_numbers
    for table in anchors.tables:
        indices = table.pixel_indices(whole)
        beyond_image = ((indices < -0.5) | (indices > np.array(whole.frames.shape[:0:-1]) - 0.5)).any(axis=1)
        for (frame, *names), outside in zip(table.row_keys(), beyond_image, strict=True):
            which = f"frame {frame}" + (f" ({names[0]})" if names else "")
            if not numbers[0] <= frame <= numbers[-1]:
                raise InputError(f"The anchor row for {which} is not within frames {numbers[0]} to {numbers[-1]}.")
            if outside:
                raise InputError(f"The anchor row for {which} lies outside the image; check its coordinates.")
    return anchors.on_frames(excerpt.frame_numbers)
