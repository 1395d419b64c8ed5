"""The structures and their measurements, on real scans and phantoms that trained nothing. Needs ECHOTRACK_DATA."""

import csv
import os
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

import echotrack
from benchmarks import fetal_scans as scans
from echotrack import fetal
from echotrack.cases import Table
from echotrack.fetal.phantoms.scan import SimulatedScan
from echotrack.fetal.structures.ellipses import Ellipse
from echotrack.fetal.structures.phantom_truth import true_track
from echotrack.measure.fetal import summarise
from echotrack.measure.fetal_structures import FourChambers
from echotrack.measure.fetal_structures import summarise as summarise_structures

SIZES = ("heart_length_mm", "heart_width_mm", "heart_area_mm2", "mitral_width_mm", "tricuspid_width_mm")


def measured(track, mm_per_pixel=None):
    """The geometry, and its summary with NaN for what is unknown."""
    view = FourChambers(track, summarise(track)["beats"], mm_per_pixel)
    return view, {name: np.nan if value is None else value for name, value in summarise_structures(view).items()}


def rows_of(path):
    with path.open() as file:
        return {row.pop("image"): row for row in csv.DictReader(file)}


def drawn_ellipses(row):
    """The heart and the chest, as FOCUS's authors drew them."""
    heart = "heart_x", "heart_y", "heart_semi_major", "heart_semi_minor", "apex_deg"
    chest = "thorax_x", "thorax_y", "thorax_a", "thorax_b", "thorax_a_deg"
    return [
        Ellipse(complex(x, y), length, width, np.exp(-1j * np.radians(degrees)))
        for x, y, length, width, degrees in ([float(row[name]) for name in names] for names in (heart, chest))
    ]


def stills(data, split="validation"):
    """Each still, with its row of labels."""
    folder = data / "fetal" / "four_chamber_stills"
    for name, row in rows_of(folder / "labels.csv").items():
        if row["split"] == split:
            yield echotrack.read_cine(folder / name), row


def overlap(curve, ellipse):
    """Intersection over union; 0 for an outline that is unknown."""
    if np.isnan(curve).any():
        return 0.0
    first, second = (cv2.convexHull(np.float32([z.real, z.imag]).T.copy()) for z in (curve, ellipse.rim(64)))
    shared = cv2.intersectConvexConvex(first, second)[0]
    return shared / (cv2.contourArea(first) + cv2.contourArea(second) - shared)


def with_changed_heart(cine, heart, chest, factor):
    """The still with its heart scaled and turned about its centre by a complex factor, in an unchanged chest."""
    rows, cols = np.indices(cine.frames.shape[1:], dtype=np.float32)
    pixels = cols + 1j * rows
    inner = heart.centre + (pixels - heart.centre) / factor
    share = np.clip((1.7 - heart.reach(inner)) / 0.7, 0, 1)
    share = np.where(share < 1, share * np.clip((1.05 - chest.reach(pixels)) / 0.15, 0, 1), 1)
    sources = pixels + share * share * (3 - 2 * share) * (inner - pixels)
    image = cv2.remap(cine.frames[0], np.float32(sources.real), np.float32(sources.imag), cv2.INTER_LINEAR)
    return replace(cine, frames=image[None])


def share_within(errors, limit):
    """An unknown counts as a miss."""
    return np.mean(np.abs(errors) <= limit)


def outlines_tables(data, track=lambda cine, row: fetal.track(cine)):
    overlaps, ratios, changes = [], [], {change: [] for change in (0.85, 1.15, -25, 25)}
    for number, (cine, row) in enumerate(stills(data)):
        heart, chest = drawn_ellipses(row)
        view, plain = measured(track(cine, row))
        overlaps.append([overlap(view.heart[0], heart), overlap(view.chest[0], chest)])
        ratios.append([plain["cardiothoracic_area_ratio"], (heart.radius / chest.radius) ** 2])
        for change, errors in changes.items() if number % 2 == 0 else ():
            factor = change if abs(change) < 2 else np.exp(1j * np.radians(change))
            changed = measured(track(with_changed_heart(cine, heart, chest, factor), row))[1]
            ratio = changed["cardiothoracic_area_ratio"] / plain["cardiothoracic_area_ratio"] / abs(factor) ** 2
            forwards = view.chest_centre[0] - view.points["spine"][0]
            axis = abs(np.angle(view.direction[0] * factor * forwards.conjugate(), deg=True))
            errors.append([100 * (ratio - 1), changed["cardiac_axis_deg"] - axis])
    found, drawn = np.transpose(ratios)
    usual = np.mean([(heart.radius / chest.radius) ** 2 for heart, chest in map(drawn_ellipses, _training_rows(data))])
    figures = {
        "stills": len(found),
        "with a ratio": np.isfinite(found).sum(),
        "mean overlap, heart": np.mean(overlaps, axis=0)[0],
        "mean overlap, chest": np.mean(overlaps, axis=0)[1],
        "area ratio, mean error": np.nanmean(np.abs(found - drawn)),
        "always the training mean": np.mean(np.abs(usual - drawn)),
    }
    rows = [
        [change, *np.nanmedian(np.abs(errors), axis=0), *map(share_within, np.transpose(errors), (10, 7))]
        for change, errors in changes.items()
    ]
    columns = ["size or turn", "ratio off, median %", "axis off, median", "ratio within 10%", "axis within 7"]
    return [
        Table("FOCUS's validation stills", ["measure", "value"], list(map(list, figures.items()))),
        Table("Every other one of those hearts, changed within their chests", columns, rows),
    ]


def _training_rows(data):
    rows = rows_of(data / "fetal" / "four_chamber_stills" / "labels.csv").values()
    return [row for row in rows if row["split"] == "training"]


def points_table(data, track=lambda cine, row: fetal.track(cine)):
    folder = data / "fetal" / "four_chamber_stills"
    labels, misses, confidences, axes, sides = rows_of(folder / "labels.csv"), [], [], [], []
    for name, row in rows_of(data / "fetal" / "outlines" / "points.csv").items():
        result = track(echotrack.read_cine(folder / name), labels[name])
        view, summary = measured(result)
        true = {
            point: complex(float(row[f"{point}_x"] or "nan"), float(row[f"{point}_y"] or "nan"))
            for point in ("crux", "descending_aorta", "spine")
        }
        misses.append(
            [abs(view.points[point][0] - place) / float(labels[name]["radius_px"]) for point, place in true.items()]
        )
        structures = result.companion("structures")
        confidences.append(
            [np.append(structures.confidence[structures.landmark == point], np.nan)[0] for point in true]
        )
        clockwise = ((view.points["mitral_end"] - view.points["tricuspid_end"]) / view.direction)[0].imag
        sides.append(clockwise * (2 * int(row["mirrored"]) - 1) > 0)
        if row["spine_x"]:
            forwards = drawn_ellipses(labels[name])[1].centre - true["spine"]
            axes.append(
                [
                    summary["cardiac_axis_deg"],
                    abs(np.angle(np.exp(-1j * np.radians(float(row["septum_deg"]))) / forwards, deg=True)),
                ]
            )
    (crux, aorta, _), (found, drawn) = np.transpose(misses), np.transpose(axes)
    rows = [
        ["crux within 0.15 r", len(crux), share_within(crux, 0.15)],
        ["crux within 0.2 r", len(crux), share_within(crux, 0.2)],
        ["descending aorta within 0.2 r", len(aorta), share_within(aorta, 0.2)],
        [
            "either within 0.2 r, where given",
            None,
            np.nanmean(np.where(np.isnan([crux, aorta]), np.nan, np.less([crux, aorta], 0.2))),
        ],
        ["their mean confidence", None, np.nanmean(np.array(confidences)[:, :2])],
        ["valves on the right sides", len(sides), np.mean(sides)],
        ["axis, median error", len(axes), np.median(np.nan_to_num(np.abs(found - drawn), nan=90))],
        ["always 45 degrees", len(axes), np.median(np.abs(45 - drawn))],
    ]
    return Table("Stills whose chambers are outlined", ["measure", "stills", "value"], rows)


def phantoms_table(seeds=fetal.TEST_SEEDS[:12], frame_count=80, track=lambda cine, truth: fetal.track(cine)):
    results = []
    for seed in seeds:
        cine, truth = fetal.phantom(seed, frame_count=frame_count, planes=["4C"])
        cine = replace(cine, frames=np.asarray(cine.frames))
        truth = true_track(SimulatedScan(seed, (640, 480), frame_count, None, "sinus", None, ["4C"]))
        results.append([measured(one, cine.mm_per_pixel)[1] for one in (track(cine, truth), truth)])
    rows = []
    for name in ("tapse_mm", "mapse_mm", "cardiac_axis_deg", *SIZES):
        found, true = (np.array([result[side][name] for result in results]) for side in (0, 1))
        scale, limit = (100 / true, 5) if name in SIZES else (1, 0.4 if name.endswith("_mm") else 7)
        errors = scale * (found - true)
        guess = np.nanmean(np.abs(scale * (np.nanmean(true) - true)))
        title = f"{name}, in %" if name in SIZES else name
        rows.append(
            [
                title,
                np.isfinite(errors).sum(),
                np.nanmean(errors),
                np.nanmean(np.abs(errors)),
                guess,
                limit,
                share_within(errors, limit),
            ]
        )
    columns = ["measurement", "given", "bias", "mean error", "always the mean", "limit", "share within"]
    return Table(f"{len(results)} phantoms", columns, rows)


def doppler_table(data, track=lambda labelled: fetal.track(labelled.cine)):
    variants, rows = scans.doppler_variants(data), []
    for name in ("grey pane", "mirrored", "turned", "shaken"):
        summary = measured(track(variants[name]), (1, 1))[1]
        spreads = [
            [summary[f"{stem}_mm"], 100 * summary[f"{stem}_sd_mm"] / summary[f"{stem}_mm"]]
            for stem in ("tapse", "mapse")
        ]
        rows.append(
            [
                name,
                summary["tapse_beat_count"],
                *np.ravel(spreads),
                summary["cardiac_axis_deg"],
                summary["cardiothoracic_area_ratio"],
            ]
        )
    columns = ["form", "beats", "TAPSE, px", "SD, %", "MAPSE, px", "SD, %", "axis", "area ratio"]
    return Table("The Doppler clip", columns, rows)


def routine_table(data):
    """They have no labels, so this says only how often there is an answer."""
    summaries = [measured(fetal.track(echotrack.read_cine(path)))[1] for path in scans.chest_stills(data)]
    names = ("cardiac_axis_deg", "cardiothoracic_area_ratio", "sphericity_index")
    rows = [[name, np.isfinite([summary[name] for summary in summaries]).sum()] for name in names]
    return Table(f"{len(summaries)} routine chest stills", ["measurement", "given"], rows)


def run():
    data = Path(os.environ["ECHOTRACK_DATA"])
    return [*outlines_tables(data), points_table(data), routine_table(data), phantoms_table(), doppler_table(data)]
