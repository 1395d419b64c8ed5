"""A trained TEE model, and its flat form in a model file."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from echotrack.atomic import PathLike
from echotrack.errors import InputError
from echotrack.io.models import ModelFile, read_model
from echotrack.tee.detection.boosting import Node
from echotrack.tee.detection.features import is_haar_pool
from echotrack.tee.detection.landmarks import FEATURE_REACH_MM, Detector
from echotrack.tee.detection.localisation import Locator
from echotrack.tee.detection.refinement import Stage
from echotrack.tee.detection.shapes import Shape

_TREES = ("position", "orientation", "scale", "verifier")
_STAGES = 3


@dataclass(frozen=True, eq=False)
class Model:
    names: list[str]
    locator: Locator
    detector: Detector
    knows_ventricle: bool  # whether the pose's third axis is known to point away from the ventricle
    on_edge: bool  # whether its landmarks are the hinges, which the edge network may put on the blood's edge
    convention: np.ndarray  # (N, 3): where its cases' labels lie from those hinges, in mm along the root's axes
    # Searches to try after `locator`'s. A model that goes on from the bundled one keeps that one's search too.
    fallbacks: Sequence[Locator] = ()

    def to_file(self, metadata: Mapping[str, Any]) -> ModelFile:
        locator = self.locator
        arrays = {
            "basis": locator.shape.basis,
            "mean_shape": locator.shape.mean,
            "orientations": locator.orientations,
            "position_pool": locator.haar_pool,
            "steerable_pool": locator.steerable_pool,
            "landmark_pool": self.detector.pool,
            "convention": self.convention,
        }
        for other in self.fallbacks:
            arrays["fallback_orientations"] = other.orientations
            for name, tree in other.trees.items():
                arrays |= tree.to_arrays(f"fallback_{name}")
        for name, tree in [*locator.trees.items(), *((f"landmark{n}", t) for n, t in enumerate(self.detector.trees))]:
            arrays |= tree.to_arrays(name)
        for n, stage in enumerate(locator.stages):
            arrays |= {f"stage{n}.extent": stage.extent, f"stage{n}.weights": stage.weights}
        parameters = {"landmarks": self.names, "knows_ventricle": self.knows_ventricle, "on_edge": self.on_edge}
        return ModelFile("tee", {**metadata, "parameters": parameters}, arrays)

    @classmethod
    def from_file(cls, file: ModelFile) -> Self:
        arrays = file.arrays
        try:
            parameters = file.metadata["parameters"]
            names = list(parameters["landmarks"])
            locator = Locator(
                Shape(arrays["basis"], arrays["mean_shape"]),
                arrays["orientations"],
                arrays["position_pool"],
                arrays["steerable_pool"],
                {name: Node.from_arrays(arrays, name) for name in _TREES},
                [Stage(arrays[f"stage{n}.extent"], arrays[f"stage{n}.weights"]) for n in range(_STAGES)],
            )
            trees = [Node.from_arrays(arrays, f"landmark{n}") for n in range(len(names))]
            fallbacks = []
            if "fallback_orientations" in arrays:
                others = {name: Node.from_arrays(arrays, f"fallback_{name}") for name in _TREES}
                fallbacks.append(replace(locator, orientations=arrays["fallback_orientations"], trees=others))
            model = cls(
                names,
                locator,
                Detector(arrays["landmark_pool"], trees),
                parameters["knows_ventricle"],
                parameters.get("on_edge", False),  # the first release's models have neither
                arrays.get("convention", np.zeros((len(names), 3))),
                fallbacks,
            )
            is_sound = model._is_sound()
        except KeyError as error:
            raise InputError(f"This model lacks {error}; give a model that EchoTrack trained.") from error
        except (TypeError, ValueError, IndexError):
            is_sound = False
        if not (is_sound and all(array.dtype.kind in "iuf" and np.isfinite(array).all() for array in arrays.values())):
            raise InputError(
                "This model is damaged: its parts do not fit together. Give a model that EchoTrack trained."
            )
        return model

    def _is_sound(self) -> bool:
        """The kernels do not check their indices, so one out of range would crash the process."""
        count, landmarks = len(self.names), self.detector
        return (
            self.convention.shape == (count, 3)
            and (count == 3 or not (self.on_edge or self.convention.any()))
            and is_haar_pool(landmarks.pool, FEATURE_REACH_MM, 1)
            and all(tree.is_sound(len(landmarks.pool)) for tree in landmarks.trees)
            and all(locator.is_sound(count) for locator in (self.locator, *self.fallbacks))
        )


def model_file(model: ModelFile | PathLike | None) -> ModelFile:
    return model if isinstance(model, ModelFile) else read_model("tee", model)
