"""Rebuilds the bundled fetal model: python Resources/Models/fetal_model.py DATA_FOLDER

Only the `training_*` stills are read. The phantoms' seeds lie below those of the test set.
"""

import sys
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from fetal_stills import JUMBLED, SHOW_A_HEART, UNCHANGED, heart_case, no_heart_case, training_chests

from echotrack.cases import Case
from echotrack.fetal import phantom
from echotrack.fetal.libraries import single_threaded_libraries
from echotrack.fetal.model.model import part_arrays
from echotrack.fetal.parameters import ForestParameters, TrainingParameters
from echotrack.fetal.phantoms.anatomy import OTHER_PLANES
from echotrack.fetal.training.samples import Samples
from echotrack.fetal.training.training import FetalCase, Learner, gather_samples
from echotrack.io.models import BUNDLED, ModelFile
from echotrack.progress import silent

SEED = 2017
PHANTOMS, PHANTOM_SIZE = 800, (400, 300)
FRAMES_OF_A_CASE = 2
MIXTURE_DESCRIPTORS = 50_000
PARAMETERS = TrainingParameters(forests=ForestParameters(samples_per_view=12_000), find_scan_area=False)
# Each chest gets one plane from each of these, in turn.
GRAFTS = [
    ("4C", JUMBLED),
    ("aortic outflow",),
    ("aortic outflow", "aortic outflow", "LVOT"),
    ("3VV",),
    ("3VT", "3VT", "3VT", "3VT", "3V"),
    (*OTHER_PLANES, JUMBLED, "RVOT", "neck"),
]
DESCRIPTION = {
    "name": "bundled fetal model",
    "trained_on": "426 real four-chamber stills (FOCUS, FETAL_PLANES_DB) and 289 real stills without a heart "
    "(FETAL_PLANES_DB), with a simulated beat; simulated views grafted into those stills; and phantoms.",
    "unchecked": "LVOT, 3V and mirroring were learnt from simulations, and their accuracy on patients is not known.",
}


def cases(data: Path) -> list[FetalCase]:
    loaders: list[partial] = []
    for index, chest in enumerate(training_chests(data)):
        # A graft must lie the right way round in its chest.
        grafts = [] if chest.mirrored is None else [planes[index % len(planes)] for planes in GRAFTS]
        loaders += [partial(heart_case, chest, plane) for plane in [UNCHANGED] * 3 + grafts]
    for path in sorted((data / "fetal" / "no_heart_stills").glob("training_*")):
        if path.stem not in SHOW_A_HEART:
            loaders += [partial(no_heart_case, path, with_cord) for with_cord in (False, True)]
    for index in range(PHANTOMS):
        planes = {0: [OTHER_PLANES[index // 10 % len(OTHER_PLANES)]], 1: ["aortic outflow", "3VV", "3VT"]}
        loaders.append(partial(phantom, size=PHANTOM_SIZE, planes=planes.get(index % 10)))
    return [Case(str(seed), partial(load, seed)) for seed, load in enumerate(loaders, start=10_000)]


def samples_of(data: Path) -> list[Samples]:
    every_case = cases(data)
    parameters = replace(PARAMETERS, frames=FRAMES_OF_A_CASE * len(every_case))
    return gather_samples(every_case, parameters, np.random.default_rng([SEED, 0]), None, silent)


def model_of(samples: list[Samples]) -> ModelFile:
    learner = Learner(samples, PARAMETERS, np.random.default_rng([SEED, 1]), None, silent)
    file = learner.afresh().to_file(PARAMETERS, **DESCRIPTION)
    replay = learner.pose_trainer(learner.views).mixture(MIXTURE_DESCRIPTORS)
    return replace(file, arrays={**file.arrays, **part_arrays("replay", replay)})


if __name__ == "__main__":
    with single_threaded_libraries():
        model_of(samples_of(Path(sys.argv[1]))).save(BUNDLED / "fetal.npz")
