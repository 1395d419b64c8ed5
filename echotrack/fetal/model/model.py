"""Everything that training learns, and its place in a model file."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields
from functools import partial
from typing import Any

import numpy as np

from echotrack.errors import InputError
from echotrack.fetal.model.dynamics import Dynamics
from echotrack.fetal.model.features import Features, features_for
from echotrack.fetal.model.forest import Forest
from echotrack.fetal.model.pose_descriptor import DESCRIPTOR_SIZE
from echotrack.fetal.model.pose_network import Network
from echotrack.fetal.parameters import FeatureParameters, TrainingParameters
from echotrack.io.models import ModelFile

POINTS_PREFIX = "points/"


def part_arrays(name: str, part: Any) -> dict[str, np.ndarray]:
    """A dataclass of arrays, as a model file holds it."""
    return {f"{name}.{key}": array for key, array in vars(part).items()}


def stored_part(file: ModelFile, kind: Any, name: str) -> Any:
    """The inverse of `part_arrays`, for the dataclass `kind`."""
    return kind(*(file.arrays[f"{name}.{key.name}"] for key in fields(kind)))


@dataclass(frozen=True, eq=False)
class Model:
    views: tuple[str, ...]
    feature_parameters: FeatureParameters
    view_forest: Forest  # background, then each view
    phase_forests: list[Forest]
    dynamics: Dynamics
    network: Network | None
    points: Mapping[str, np.ndarray] = field(default_factory=dict)  # what accepted points taught the structures

    @property
    def features(self) -> Features:
        return features_for(self.feature_parameters)

    @property
    def radius_px(self) -> float:
        return self.feature_parameters.radius_px

    def to_file(self, parameters: TrainingParameters, **description: str) -> ModelFile:
        parts: dict[str, Any] = {"view": self.view_forest, "dynamics": self.dynamics}
        parts |= {f"phase{index}": forest for index, forest in enumerate(self.phase_forests)}
        arrays = {key: array for name, part in parts.items() if part for key, array in part_arrays(name, part).items()}
        arrays |= {POINTS_PREFIX + name: array for name, array in self.points.items()}
        for depth, layer in enumerate(self.network.layers if self.network else []):
            arrays[f"network.{depth}"] = layer.astype(np.float16)
        return ModelFile("fetal", {**description, "views": list(self.views), "parameters": asdict(parameters)}, arrays)

    @classmethod
    def from_file(cls, file: ModelFile) -> "Model":
        part = partial(stored_part, file)
        try:
            views, features = tuple(file.metadata["views"]), file.metadata["parameters"]["features"]
            layers = [
                file.arrays[name].astype(np.float32) for name in sorted(file.arrays) if name.startswith("network.")
            ]
            point_names = (name for name in file.arrays if name.startswith(POINTS_PREFIX))
            points = {name.removeprefix(POINTS_PREFIX): file.arrays[name] for name in point_names}
            model = cls(
                views,
                FeatureParameters(**{**features, "representations": tuple(features["representations"])}),
                part(Forest, "view"),
                [part(Forest, f"phase{index}") for index in range(len(views))],
                part(Dynamics, "dynamics"),
                Network(layers) if layers else None,
                points,
            )
            model._check()
        except (KeyError, TypeError, ValueError, IndexError) as error:
            raise InputError("The model is damaged; train it again, or use the bundled one.") from error
        return model

    def _check(self) -> None:
        """Kernels do not check indices, so a damaged file must not reach them."""
        feature_count = len(self.features.orders)
        self.view_forest.check(feature_count, 1 + len(self.views))
        for forest in self.phase_forests:
            forest.check(feature_count, 5)
            self.features.orders[forest.values[:, 2].astype(int)]
        if self.network:
            self.network.activations(np.zeros((1, DESCRIPTOR_SIZE), np.float32))[-1].reshape(5 * len(self.views) + 6)
