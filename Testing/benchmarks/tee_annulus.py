"""The traced annulus, what each part of `joint` is worth, and whether training can harm: on the frozen test phantoms
and, with ECHOTRACK_DATA set, on the simulations from CT and the real root."""

import os
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np
from tee import annulus_checks as checks
from tee.real_checks import RealRoot, positions

from echotrack import tee
from echotrack.cases import Table
from echotrack.measure.tee import per_frame, summarise
from echotrack.tee.following import methods
from echotrack.tee.phantoms.scan import simulate

LEVELS = ("outflow_tract", "sinuses", "sinotubular_junction")


def phantom_cases(seeds):
    return [
        (one.volumes, one.hinges, {**checks.true_sizes(one), "phase": one.phases})
        for one in map(checks.simulated, seeds)
    ]


def accuracy_row(title, cases):
    tracks = [tee.track(volumes) for volumes, _, _ in cases]
    found = [(track, *case[1:]) for track, case in zip(tracks, cases, strict=True) if len(track.contours)]
    distances, across = np.concatenate([checks.hinge_errors(track, true) for track, true, _ in found], axis=1)
    errors = [checks.size_errors(per_frame(track), truth) for track, _, truth in found]
    area, perimeter, short, long = sizes = [
        np.concatenate([own[size] for own in errors], axis=1) for size in checks.SIZES
    ]
    misses, _, sds = np.concatenate(sizes, axis=1)
    phases = [
        truth["phase"][frame]
        for track, _, truth in found
        if (frame := summarise(track)["mid_systole_frame"]) is not None
    ]
    return [
        title,
        f"{len(found)} of {len(cases)}",
        sum(checks.named_rightly(track, true) for track, true, _ in found),
        distances.mean(),
        across.mean(),
        *(100 * np.nanmean(np.abs(own[0] / own[1])) for own in (area, perimeter)),
        *(np.nanmean(np.abs(own[0])) for own in (short, long)),
        np.nanmean(np.abs((short[0] + short[1]) / (long[0] + long[1]) - short[1] / long[1])),
        100 * np.mean((np.abs(misses) <= 2 * sds)[np.isfinite(misses)]),
        f"{sum(0.1 <= phase <= 0.3 for phase in phases)} of {len(phases)}",
        100 * np.mean(np.abs(np.median(area[1]) / area[1] - 1)),
    ]


def ablation_rows(groups):
    rows = []
    for left_out in ((), ("trees",), ("regressions",), ("edges",)):
        with mock.patch.object(
            methods, "joint_from_model", partial(methods.joint_from_model, evidence=methods.EVIDENCE - {*left_out})
        ):
            errors = [
                np.concatenate([checks.hinge_errors(tee.track(v), true)[0] for v, true, _ in own]) for own in groups
            ]
        rows.append([" and ".join(left_out) or "nothing", *map(np.nanmean, errors)])
    return rows


def level_table(seeds):
    simulations = [checks.simulated(seed) for seed in seeds]
    columns, size, rows = [per_frame(tee.track(one.volumes)) for one in simulations], "area_derived_diameter_mm", []
    for level in LEVELS:
        pairs = zip(columns, simulations, strict=True)
        misses = [
            own[f"{level}_{size}"] - checks.true_sizes(one, level)[size]
            for own, one in pairs
            if f"{level}_{size}" in own
        ]
        rows.append([level, len(misses), np.nanmean(np.abs(np.concatenate(misses)))])
    return Table("The other levels on phantoms", ["Level", "Traced", "Area-derived diameter's error (mm)"], rows)


def finding_table(seeds=range(7000, 7120), rootless_seeds=range(7300, 7330)):
    """Two frames leave little to outvote a shadow, and every third scan is coarse."""
    simulations = [simulate(seed, None if seed % 3 else 72, 2) for seed in seeds]
    found = [(track, one) for one in simulations if summarise(track := tee.track(one.volumes))["found"]]
    misnamed = [track for track, one in found if not checks.named_rightly(track, one.hinges)]
    unwarned = sum("advice" not in track.findings for track in misnamed)
    false = sum(summarise(tee.track(simulate(seed, None, 2, False).volumes))["found"] for seed in rootless_seeds)
    columns = ["Roots", "Found", "Misnamed", "With no warning", "Hearts without a root", "Found"]
    row = [len(seeds), len(found), len(misnamed), unwarned, len(rootless_seeds), false]
    return Table("Validation phantoms of two frames", columns, [row])


def real_table(folder):
    root = RealRoot(folder)
    track = tee.track(root.volumes)
    scans = {
        "as it is": root.volumes,
        "cropped to 40 mm": checks.cropped(root.volumes, positions(track).mean(axis=(0, 1)), 40),
    }
    scans |= {name: checks.regreyed(root.volumes, change) for name, change in checks.GREY_MAPS.items()}
    names = ["hinge_circle_diameter_mm", "annulus_area_mm2", "annulus_area_sd_mm2", "frame"]
    summaries = {name: summarise(tee.track(volumes)) for name, volumes in scans.items()}
    rows = [[name, *(summary[f"mid_systole_{own}"] for own in names)] for name, summary in summaries.items()]
    distance = np.nanmean(np.abs(checks.to_inner_edge(root, track)))
    return Table(
        f"The real root at mid-systole ({distance:.2f} mm from its label's inner edge)", ["Scan", *names], rows
    )


def training_table(seeds=range(10)):
    from tee.test_training import cases, errors, lower

    unseen = cases(range(220, 228), lower)
    before = errors(unseen, None)
    found, rows = np.isfinite(before), []
    for seed in seeds:
        after = errors(unseen, tee.train(cases(range(200, 208), lower), seed=seed))
        rows.append([seed, before[found].mean(), after[found].mean(), (after[found] - before[found]).max()])
    columns = ["Seed", "Bundled (mm)", "Trained (mm)", "Worst change (mm)"]
    return Table("Eight cases labelled 3 mm lower, tested on eight others", columns, rows)


def run(seeds=tee.TEST_SEEDS):
    folder, groups = os.environ.get("ECHOTRACK_DATA"), {"phantoms": phantom_cases(seeds)}
    singles = {name: [checks.ct_simulation(Path(folder), name)] for name in checks.CT_SIMULATIONS} if folder else {}
    groups |= {"CT simulations": [case for (case,) in singles.values()]} if folder else {}
    columns = [
        "Scans",
        "Traced",
        "Named",
        "Hinges (mm)",
        "Across (mm)",
        "Area (%)",
        "Perimeter (%)",
        "Shortest (mm)",
        "Longest (mm)",
    ]
    columns += ["Ratio", "Within 2 SD (%)", "Mid-systole at 0.1 to 0.3", "A constant area (%)"]
    yield Table("Mean errors", columns, [accuracy_row(*group) for group in (groups | singles).items()])
    yield level_table(seeds)
    yield finding_table()
    yield from [real_table(Path(folder))] if folder else []
    groups |= {f"{name}, jolted": [(*checks.jolted(*case[:2]), None) for case in own] for name, own in groups.items()}
    yield Table("Mean hinge error (mm)", ["Left out", *groups], ablation_rows(groups.values()))
    yield training_table()
