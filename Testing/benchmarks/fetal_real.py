"""The fetal tracker on real scans that trained nothing, and how well it is calibrated. Needs ECHOTRACK_DATA."""

import os
from functools import partial
from itertools import pairwise
from pathlib import Path

import cv2
import numpy as np
from scipy.optimize import minimize

import echotrack
from benchmarks import fetal_scans as scans
from echotrack import fetal
from echotrack.cases import Table
from echotrack.fetal.finder import picture
from echotrack.fetal.image.working_frames import Reduction, Square
from echotrack.measure.fetal import summarise
from echotrack.measure.runs import stretches

CONFIDENCE_BANDS = (0.5, 0.7, 0.9, 0.97, 1.0)
heart_in = partial(fetal.track, structures=False)


def clips_table(data):
    marked = {path.name: scans.real_clip(data, path.name) for path in sorted((data / "fetal" / "clips").glob("*.mp4"))}
    doppler = scans.doppler_clip(data)
    marked |= {"Doppler, colour pane": scans.colour_pane(*doppler), "Doppler, zoomed": scans.zoomed_half_way(*doppler)}
    for seed, abdomen in enumerate(scans.no_heart_stills(data)[:4]):
        marked[f"Doppler, small and blurred in {abdomen.stem}"] = scans.small_and_blurred(*doppler, abdomen, seed)
    rows = []
    for name, clip in marked.items():
        track = heart_in(clip.cine)
        on_heart, sizes = clip.on_heart(track), track.radius_px / clip.hearts[:, 2]
        rows.append(
            [
                name,
                on_heart.mean() if len(on_heart) else None,
                np.mean(track.visible > 0),
                np.mean(track.view == "4C"),
                len(stretches(track.view)),
                *(np.nanpercentile(sizes, (5, 95)) if np.isfinite(sizes).any() else (None, None)),
                clip.sure_and_wrong(track),
                summarise(track)["heart_rate_bpm"],
            ]
        )
    columns = ["clip", "on the heart", "with a heart", "4C", "stretches", "radius over the mark's, from", "to"]
    return Table("Real clips", [*columns, "sure and wrong", "bpm"], rows)


def freehand_table(data):
    """The hardest case: only the beat tells, and all around it a real probe and real limbs move."""
    limbs, rows = scans.real_clip(data, "limbs_no_heart.mp4").cine, []
    hearts = {"Doppler": scans.zoomed_half_way(*scans.doppler_clip(data, 200))}
    hearts |= {f"loop {name}": scans.real_clip(data, f"loop_{name}.mp4") for name in "abcd"}
    for index, (name, heart) in enumerate(hearts.items()):
        # A loop's beat takes 39 frames, and is played three times as fast.
        shown = np.arange(100) if name == "Doppler" else 3 * np.arange(100) % 39
        clips = [scans.amid_limbs(limbs, heart, shown, seed) for seed in range(index, 15, len(hearts))]
        tracks = [(clip, heart_in(clip.cine)) for clip in clips]
        rows.append(
            [name, *np.mean([(clip.on_heart(one).mean(), clip.sure_and_wrong(one)) for clip, one in tracks], 0)]
        )
    return Table("Small, blurred hearts set in the clip of limbs", ["heart", "on the heart", "sure and wrong"], rows)


def degraded(frame, place, rng):
    """As a poor scan of an odd plane around a place: bent until its chambers are not four, blurred, hazy and darker,
    and from small in the picture to overfilling it."""
    side = place[3] / np.exp(rng.uniform(np.log(0.07), np.log(0.5)))
    image = Square.around(place[:2] + rng.normal(0, 0.08 * side, 2), side, 260).cut(frame) / np.float32(255)
    radius = 260 * place[3] / side
    bends = rng.normal(0, rng.uniform(0.05, 0.2) * radius, (*[round(1.5 * 260 / radius)] * 2, 2))
    places = np.dstack(np.indices(image.shape)[::-1]) + cv2.resize(bends, image.shape, interpolation=cv2.INTER_CUBIC)
    image = cv2.GaussianBlur(
        cv2.remap(image, places.astype(np.float32), None, 1), (0, 0), radius * rng.uniform(0.01, 0.08)
    )
    image = (image + rng.uniform(0, 0.3) * (image > 0.01)) ** rng.uniform(0.8, 1.6)
    return (255 * image / max(image.max(), 0.1)).astype(np.uint8)


def validation_sightings(data):
    """For each validation still and a degraded copy: the log odds and size of the best sighting, and the truth."""
    hearts = [*scans.chest_stills(data), *sorted((data / "fetal" / "four_chamber_stills").glob("validation_*"))]
    rng, rows = np.random.default_rng(0), []

    def best(frame):
        middle = np.array([*np.divide(frame.shape[::-1], 2), 0, picture.USUAL_RADIUS * picture.SEARCH_EXTENT])
        return (picture.search(frame) or [picture.Sighting(middle, picture.NOTHING)])[0]

    for path in [*hearts, *scans.no_heart_stills(data)]:
        cine = echotrack.read_cine(path)
        reduction = Reduction.of(cine, cine.frames[:1])
        frame = reduction.scaled(picture.SEARCH_EXTENT / reduction.extent_px).apply(cine.frames[0])
        plain = best(frame)
        poor = degraded(frame, plain.place, rng)
        for sighting, image in ((plain, frame), (best(poor), poor)):
            rows.append((sighting.log_odds, picture.relative_size(sighting.place, image), path in hearts))
    return np.array(rows).T


def calibration_tables(log_odds, sizes, has_heart):
    signs, confidence = 2 * has_heart - 1, 1 / (1 + np.exp(-np.abs(log_odds)))
    bands = np.searchsorted(CONFIDENCE_BANDS[1:-1], confidence)
    rows = [
        [f"{low} to {high}", int(band.sum()), confidence[band].mean(), np.mean((signs * log_odds)[band] > 0)]
        for index, (low, high) in enumerate(pairwise(CONFIDENCE_BANDS))
        if (band := bands == index).any()
    ]
    terms = np.column_stack([log_odds, sizes, np.ones_like(sizes)])
    slope, *rest = minimize(lambda weights: np.logaddexp(0, -signs * (terms @ weights)).sum(), (1, 0, 0)).x
    refitted = slope * np.array(picture.CALIBRATION) + (0, *rest)
    return [
        Table(
            "Presence, on validation stills and degraded copies", ["confidence", "pictures", "stated", "right"], rows
        ),
        Table("Platt's scaling that fits them best", ["log odds", "size", "offset"], [refitted.tolist()]),
    ]


def doppler_table(data):
    variants = scans.doppler_variants(data)
    figures = {name: scans.doppler_figures(one, heart_in(one.cine)) for name, one in variants.items()}
    pane = variants["grey pane"]
    for method in fetal.METHODS:
        figures[f"grey pane, {method}, radius given"] = scans.doppler_figures(
            pane, heart_in(pane.cine, method=method, radius=scans.RADIUS)
        )
    return Table(
        "The Doppler clip", ["form", *figures["as it is"]], [[name, *row.values()] for name, row in figures.items()]
    )


def stills_table(data):
    checks = [scans.still_checks(still, heart_in(still.cine)) for still in scans.four_chamber_stills(data)]
    names = ["4C within 0.4 r", "radius within 25%", "apex within 25 degrees"]
    rows = [
        [f"four-chamber stills: {name}", len(checks), share]
        for name, share in zip(names, np.mean(checks, axis=0), strict=True)
    ]
    chests = [heart_in(echotrack.read_cine(path)) for path in scans.chest_stills(data)]
    rows.append(["routine chest stills: a heart", len(chests), np.mean([track.visible for track in chests])])
    rows.append(["routine chest stills: 4C", len(chests), np.mean([track.view == "4C" for track in chests])])
    paths = scans.no_heart_stills(data)
    rows.append(
        [
            "no-heart stills: a heart",
            len(paths),
            np.mean([heart_in(echotrack.read_cine(path)).visible for path in paths]),
        ]
    )
    for name, chosen, options in (
        ("clips", paths[2::4], {}),
        ("breathing clips", paths[::4], {"breathing": True}),
        ("cord clips", paths[1::4], {"with_cord": True}),
    ):
        tracks = [heart_in(scans.clip_from_still(path, seed, **options)) for seed, path in enumerate(chosen)]
        rates = [summarise(track)["heart_rate_bpm"] is not None for track in tracks]
        rows.append([f"no-heart {name}: frames with a heart", len(chosen), np.mean([one.visible for one in tracks])])
        rows.append([f"no-heart {name}: doubtful", len(chosen), np.mean([one.confidence < 0.5 for one in tracks])])
        rows.append([f"no-heart {name}: a rate", len(chosen), np.mean(rates)])
    return Table("Validation stills", ["measure", "count", "share"], rows)


def run():
    data = Path(os.environ["ECHOTRACK_DATA"])
    return [
        clips_table(data),
        freehand_table(data),
        doppler_table(data),
        stills_table(data),
        *calibration_tables(*validation_sightings(data)),
    ]
