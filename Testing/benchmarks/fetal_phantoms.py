"""The fetal methods on the frozen test phantoms. It trains two models, and takes about a quarter of an hour."""

from dataclasses import replace
from functools import cache, partial

import numpy as np

from benchmarks import inputs
from echotrack import fetal
from echotrack.cases import Case, Table
from echotrack.fetal.parameters import PAPER, TrainingParameters
from echotrack.fetal.phantoms.anatomy import OTHER_PLANES
from echotrack.fetal.scoring import TOLERANCE
from echotrack.io.models import read_model

heart_in = partial(fetal.track, structures=False)
drawn = cache(partial(inputs.drawn, "fetal"))


def protocol(title, model):
    tables = fetal.evaluate([Case(str(seed), partial(drawn, seed)) for seed in fetal.TEST_SEEDS], model=model)
    return [replace(table, title=f"{table.title}: {title}") for table in tables]


def paper_model():
    return fetal.train(
        [Case(str(seed), partial(fetal.phantom, seed)) for seed in range(200)], parameters=replace(PAPER, frames=3200)
    )


def model_without_3v():
    cases = [Case(str(seed), partial(fetal.phantom, seed, planes=["abdomen", "4C", "LVOT"])) for seed in range(150)]
    return fetal.train(cases, parameters=TrainingParameters(frames=1500), from_bundled=False)


def anchor_table(model):
    shares = []
    for cine, truth in map(drawn, fetal.TEST_SEEDS):
        frames = np.flatnonzero((truth.view == "3V") & (truth.visible == 1))
        if len(frames):
            anchor = replace(
                truth.rows([frames[len(frames) // 4]]), anchored=np.array(["centre orientation view"], dtype=object)
            )
            called = heart_in(cine, model=model, anchors=anchor).view == "3V"
            shares.append((called[frames].mean(), called[(truth.view != "3V") & (truth.visible != 2)].mean()))
    columns = ["clips", "3V frames called 3V", "in the worst clip", "other frames called 3V"]
    return Table(
        "One 3V anchor, for a model that knows no 3V",
        columns,
        [[len(shares), np.mean(shares, axis=0)[0], np.min(shares, axis=0)[0], np.mean(shares, axis=0)[1]]],
    )


def doubt_table():
    confidences, right = [], []
    for cine, truth in map(drawn, fetal.TEST_SEEDS):
        track, labelled = heart_in(cine), truth.visible != 2
        placed = np.hypot(track.x_px - truth.x_px, track.y_px - truth.y_px) <= TOLERANCE * truth.radius_px
        right += list(((track.view == truth.view) & (placed | (truth.visible == 0)))[labelled])
        confidences += list(track.confidence[labelled])
    confidences, right = np.array(confidences), np.array(right)
    others = [
        heart_in(fetal.phantom(seed, planes=[plane], frame_count=60)[0]).view
        for plane in OTHER_PLANES
        for seed in fetal.TEST_SEEDS[:4]
    ]
    rows = [
        ["frames wrong, hidden ones included", 1 - right.mean()],
        [
            "chance that a wrong frame has less confidence than a right one",
            np.mean(confidences[~right, None] < confidences[right]),
        ],
        ["frames of other planes called other", np.mean(np.array(others) == "other")],
    ]
    return Table("Doubt", ["measure", "share"], rows)


def run():
    tables = protocol("bundled model", read_model("fetal")) + protocol("the paper's parameters", paper_model())
    return [*tables, doubt_table(), anchor_table(model_without_3v())]
