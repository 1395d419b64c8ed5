"""The rhythm on exported forms of the real Doppler clip, on the real loops, and on phantoms."""

import os
from pathlib import Path

import numpy as np

from benchmarks import rhythm_clips as clips
from benchmarks.fetal_scans import DOPPLER_BPM
from echotrack import fetal
from echotrack.cases import Table
from echotrack.measure.fetal import summarise

EXPORTS, PHANTOMS = 20, 4
RHYTHMS = [(name, None) for name in ("bigeminy", "ectopic", "dropped", "block", "flutter")] + [("sinus", 42)]


def export_table(data):
    cine, _ = clips.grey_pane(data)
    rows = []
    for kind in ("gap", "freeze", "cut", "loop", "one-beat loop"):
        rng, summaries = np.random.default_rng(15), []
        for _ in range(EXPORTS):
            frames, true_times = clips.random_export(kind, rng)
            export = clips.exported(cine, frames, true_times=true_times)
            summaries.append(summarise(fetal.track(export)))
        errors = np.array([abs((one["heart_rate_bpm"] or np.nan) / DOPPLER_BPM - 1) for one in summaries])
        false = [sum(bool(one[name]) for one in summaries) for name in ("irregular_beat_count", "atrial_rate_bpm")]
        rows.append(
            [kind, EXPORTS, int(np.sum(errors <= 0.02)), int(np.isnan(errors).sum()), np.nanmax(errors), *false]
        )
    columns = ["export", "clips", "within 2%", "no rate", "worst rate error", "irregular", "with an atrial rate"]
    return Table("The Doppler clip's grey pane", columns, rows)


def loop_table(data):
    rows = []
    for name, labels, summary in clips.real_loops(data):
        misses = clips.loop_misses(labels, summary)
        met = int(np.sum(np.less_equal(misses, 3)))
        rows.append([name, len(misses), met, " ".join(map(str, misses)), summary["atrial_rate_bpm"]])
    return Table("The real loops", ["clip", "labels", "within 3 frames", "frames off", "atrial rate"], rows)


def phantom_table():
    rows = []
    for rhythm, rate in RHYTHMS:
        diastoles, systoles, rate_errors, atrial, same = [], [], [], 0, 0
        for seed in fetal.TEST_SEEDS[:PHANTOMS]:
            cine, truth = clips.four_chambers(seed, rhythm=rhythm, rate_bpm=rate)
            track = clips.KnownRoute(cine, truth).track()
            found, true = summarise(track), summarise(truth)
            diastoles.append(clips.landmark_errors_ms(truth, track, 0))
            systoles.append(clips.landmark_errors_ms(truth, track, np.pi))
            rate_errors.append(abs((found["heart_rate_bpm"] or np.nan) / true["heart_rate_bpm"] - 1))
            atrial += found["atrial_rate_bpm"] is not None
            same += bool(found["irregular_beat_count"]) == bool(true["irregular_beat_count"])
        lengths = np.abs(np.concatenate([np.diff(errors) for errors in diastoles]))
        by_clip = [[np.abs(errors).mean() for errors in landmark] for landmark in (diastoles, systoles)]
        beats = [len(lengths), int(np.sum(lengths <= 20)), lengths.max()]
        rows.append(
            [f"{rhythm} {rate or ''}", *beats, *np.mean(by_clip, 1), np.max(by_clip), max(rate_errors), same, atrial]
        )
    columns = ["rhythm", "beats", "within 20 ms", "worst ms", "end-diastole ms", "end-systole ms", "worst clip ms"]
    columns += ["worst rate error", "rightly called irregular or not", "with an atrial rate"]
    return Table(f"{PHANTOMS} four-chamber phantoms of each rhythm, along their true routes", columns, rows)


def run():
    if folder := os.environ.get("ECHOTRACK_DATA"):
        yield export_table(Path(folder))
        yield loop_table(Path(folder))
    yield phantom_table()
