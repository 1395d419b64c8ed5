"""A trained TEE model, and its flat form in a model file."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from echotrack.atomic import PathLike
from echotrack.errors import InputError
from echotrack.io.models import ModelFile, read_model
from echotrack.tee.detection.boosting import Node
from echotrack.tee.detection.landmarks import Detector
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

    def to_file(self, metadata: Mapping[str, Any]) -> ModelFile:
        locator = self.locator
        arrays = {
            "basis": locator.shape.basis,
            "mean_shape": locator.shape.mean,
            "orientations": locator.orientations,
            "position_pool": locator.haar_pool,
            "steerable_pool": locator.steerable_pool,
            "landmark_pool": self.detector.pool,
        }
        for name, tree in [*locator.trees.items(), *((f"landmark{n}", t) for n, t in enumerate(self.detector.trees))]:
            arrays |= tree.to_arrays(name)
        for n, stage in enumerate(locator.stages):
            arrays |= {f"stage{n}.extent": stage.extent, f"stage{n}.weights": stage.weights}
        parameters = {"landmarks": self.names, "knows_ventricle": self.knows_ventricle}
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
            return cls(names, locator, Detector(arrays["landmark_pool"], trees), parameters["knows_ventricle"])
        except KeyError as error:
            raise InputError(f"This model lacks {error}; give a model that EchoTrack trained.") from error


def model_file(model: ModelFile | PathLike | None) -> ModelFile:
    return model if isinstance(model, ModelFile) else read_model("tee", model)
