"""Rebuilds the bundled fetal model: python Resources/Models/fetal_model.py DATA_FOLDER

Only the `training_*` stills are read. The phantoms' seeds lie below those of the test set.
"""

import csv
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path

from fetal_stills import JUMBLED, UNCHANGED, heart_case, no_heart_case

from echotrack.cases import Case
from echotrack.fetal import phantom, train
from echotrack.fetal.phantoms.anatomy import OTHER_PLANES
from echotrack.fetal.training.training import FetalCase
from echotrack.io.models import BUNDLED

SEED = 2017
PHANTOMS = 720
# Filed as abdomens, but they are chests (model-labelled).
SHOW_A_HEART = [f"training_abdomen_{number:03}" for number in (35, 39, 97, 120)]
DESCRIPTION = {
    "name": "bundled fetal model",
    "trained_on": "200 real four-chamber stills (FOCUS) and 289 real stills without a heart (FETAL_PLANES_DB), with a "
    "simulated beat; simulated views grafted into those stills; and phantoms.",
    "unchecked": "LVOT, 3V, mirroring and the timing of end-diastole and end-systole have "
    "never been checked on patients.",
}


def cases(data: Path) -> list[FetalCase]:
    hearts = data / "fetal" / "four_chamber_stills"
    with (hearts / "labels.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["split"] == "training"]
    loaders: list[partial] = []
    for index, row in enumerate(rows):
        planes = (
            [UNCHANGED] * 4
            + ["LVOT", "3V"] * 2
            + ["4C", JUMBLED, OTHER_PLANES[index % 3], "neck" if index % 2 else "RVOT"]
        )
        loaders += [partial(heart_case, hearts, row, plane) for plane in planes]
    for path in sorted((data / "fetal" / "no_heart_stills").glob("training_*")):
        loaders += [
            partial(no_heart_case, path, with_cord)
            for with_cord in (False, False, True)
            if path.stem not in SHOW_A_HEART
        ]
    for index in range(PHANTOMS):
        loaders.append(partial(phantom, planes=[OTHER_PLANES[index % 3]] if index % 10 == 0 else None))
    return [Case(str(seed), partial(load, seed)) for seed, load in enumerate(loaders, start=10_000)]


if __name__ == "__main__":
    model = train(cases(Path(sys.argv[1])), from_bundled=False, seed=SEED)
    replace(model, metadata={**model.metadata, **DESCRIPTION}).save(BUNDLED / "fetal.npz")
