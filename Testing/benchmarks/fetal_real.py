"""The fetal tracker on real scans that the bundled model has not seen. Needs ECHOTRACK_DATA."""

import os
from pathlib import Path

import numpy as np

import echotrack
from benchmarks import fetal_scans as scans
from echotrack import fetal
from echotrack.cases import Table


def doppler_table(data):
    variants = scans.doppler_variants(data)
    figures = {name: scans.doppler_figures(one, fetal.track(one.cine)) for name, one in variants.items()}
    pane = variants["grey pane"]
    for method in fetal.METHODS:
        figures[f"grey pane, {method}, radius given"] = scans.doppler_figures(
            pane, fetal.track(pane.cine, method=method, radius=scans.RADIUS)
        )
    return Table(
        "The Doppler clip", ["form", *figures["as it is"]], [[name, *row.values()] for name, row in figures.items()]
    )


def stills_table(data):
    checks = [scans.still_checks(still, fetal.track(still.cine)) for still in scans.four_chamber_stills(data)]
    names = ["4C within 0.4 r", "radius within 25%", "apex within 25 degrees"]
    rows = [
        [f"four-chamber stills: {name}", len(checks), share]
        for name, share in zip(names, np.mean(checks, axis=0), strict=True)
    ]
    paths = scans.no_heart_stills(data)
    rows.append(
        [
            "no-heart stills: a heart",
            len(paths),
            np.mean([fetal.track(echotrack.read_cine(path)).visible for path in paths]),
        ]
    )
    for name, chosen, options in (
        ("clips", paths, {}),
        ("breathing clips", paths[::4], {"breathing": True}),
        ("cord clips", paths[1::4], {"with_cord": True}),
    ):
        shares = [
            fetal.track(scans.clip_from_still(path, seed, **options)).visible.mean() for seed, path in enumerate(chosen)
        ]
        rows.append([f"no-heart {name}: frames with a heart", len(chosen), np.mean(shares)])
    return Table("Validation stills", ["measure", "count", "share"], rows)


def views_table(data):
    paths = sorted((data / "fetal" / "view_stills").glob("*.png"))
    rows = [[path.stem, fetal.track(echotrack.read_cine(path)).view[0] or "no heart"] for path in paths]
    return Table("Stills of four views", ["still", "called"], rows)


def run():
    data = Path(os.environ["ECHOTRACK_DATA"])
    return [doppler_table(data), stills_table(data), views_table(data)]
