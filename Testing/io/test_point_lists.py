import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from echotrack import InputError, read_track
from echotrack.io.markups import read_curve
from echotrack.io.track_files import write_track
from echotrack.recordings import Cine
from echotrack.tracks import HINGES, Contours, FetalTrack, LandmarkTrack

FIRST_RELEASE = Path(__file__).parents[1] / "released" / "0.1.0"
POINTS = np.array([[1.5, -2.25, 30], [-4, 5, 6], [7, 8, 9]])
LANDMARKS = LandmarkTrack.at([2, 2, 7], POINTS, landmark=["left", "P 2", "left"]).all_anchored()
HEARTS = FetalTrack.from_columns(
    [1, 4, 5],
    x_px=[30, 31.5, 0],
    y_px=[20, 22, 9],
    radius_px=[12, 13, None],
    orientation_deg=[250, None, 40],
    view=["4C", "a&b=c; d", ""],
    mirrored=[1, None, 0],
    phase_rad=[0, 3, None],
).all_anchored()
CINE = Cine(frames=np.zeros((8, 48, 64), np.uint8), mm_per_pixel=(0.3, 0.2))


def assert_same(read, written):
    assert (type(read), read.companions.keys()) == (type(written), written.companions.keys())
    for one, other in zip(read.tables, written.tables, strict=True):
        for name in other.columns():
            assert getattr(one, name).tolist() == pytest.approx(getattr(other, name).tolist(), nan_ok=True), name


@pytest.mark.parametrize("name", ["a.csv", "a.mrk.json"])
@pytest.mark.parametrize("rows", [slice(None), slice(1, 2)], ids=["all frames", "one"])
@pytest.mark.parametrize(
    ("track", "recording"),
    [(LANDMARKS, None), (HEARTS, CINE), (HEARTS, replace(CINE, mm_per_pixel=None, stated_aspect=0.8))],
    ids=["landmarks", "hearts", "hearts with no spacing"],
)
def test_what_is_written_is_read_as_what_it_was(tmp_path, name, rows, track, recording):
    write_track(tmp_path / name, track.rows(rows), recording=recording)
    assert_same(read_track(tmp_path / name, default_frame=6), track.rows(rows))


def test_one_frames_curves_and_structures_go_with_it(tmp_path):
    structures = FetalTrack.COMPANIONS["structures"].from_columns([1], landmark="apex", x_px=5, y_px=7).all_anchored()
    for track in (
        replace(LANDMARKS.rows([0]), companions={"contours": Contours.of_curve(2, "mitral", POINTS)}),
        replace(HEARTS.rows([0]), companions={"structures": structures}),
    ):
        write_track(tmp_path / "a.mrk.json", track, recording=CINE)
        assert_same(read_track(tmp_path / "a.mrk.json"), track)


def test_a_given_frame_moves_one_frames_points_but_not_a_whole_track(tmp_path):
    for rows, frames in (([0, 1], [5, 5]), ([0, 1, 2], [2, 2, 7])):
        write_track(tmp_path / "a.mrk.json", LANDMARKS.rows(rows))
        assert read_track(tmp_path / "a.mrk.json", frame=5).frame.tolist() == frames


@pytest.mark.parametrize(
    ("name", "track", "cause"),
    [
        ("a.xlsx", HEARTS, "end it with"),
        ("a.tk", LANDMARKS, "end it with"),
        ("a.mrk.json", HEARTS, "give the recording"),
    ],
)
def test_a_track_is_never_written_in_a_format_that_its_name_belies(tmp_path, name, track, cause):
    with pytest.raises(InputError, match=cause):
        write_track(tmp_path / name, track)
    assert not list(tmp_path.iterdir())


def test_the_first_releases_point_lists_are_read_as_what_they_were():
    for kind, columns in (
        ("tee", ["ras_r_mm", "ras_s_mm"]),
        ("fetal", ["x_px", "y_px", "radius_px", "orientation_deg"]),
    ):
        folder = FIRST_RELEASE / f"{kind}-export"
        spacing = json.loads((folder / "summary.json").read_text())["recording"]["spacing_mm"]
        recording = CINE.with_spacing(spacing) if kind == "fetal" else None
        whole = read_track(folder / "track.csv")
        for name, expected in (("track.mrk.json", whole), ("frame-2.mrk.json", whole.on_frames([2]))):
            read = read_track(folder / name, recording=recording)
            assert read.row_keys() == expected.row_keys()
            for column in columns:
                assert getattr(read, column) == pytest.approx(getattr(expected, column), abs=1e-3)
    with pytest.raises(InputError, match="give the recording"):
        read_track(FIRST_RELEASE / "fetal-export" / "track.mrk.json")


@pytest.mark.parametrize(("axes", "signs"), [("l,p,s", [-1, -1, 1]), ("r,a,s", 1)])
def test_slicers_table_is_a_point_list(tmp_path, axes, signs):
    lines = [f"{name},{x},{y},{z},1,1,1,0," for name, (x, y, z) in zip(HINGES, POINTS * signs, strict=True)]
    header = f"label,{axes},defined,selected,visible,locked,description"
    (tmp_path / "a.csv").write_text("\n".join([header, *lines, "spare,0,0,0,0,1,1,0,"]))
    assert_same(
        read_track(tmp_path / "a.csv", frame=3), LandmarkTrack.at([3] * 3, POINTS, landmark=HINGES).all_anchored()
    )
    with pytest.raises(InputError, match="give the frame"):
        read_track(tmp_path / "a.csv")


STATUSES = dict(zip(HINGES, ("defined", "preview", "preview"), strict=True))
BEING_PLACED = {
    "a.mrk.json": json.dumps(
        {
            "markups": [
                {
                    "controlPoints": [
                        {"label": name, "position": [1, 2, 3], "positionStatus": STATUSES[name]} for name in HINGES
                    ]
                }
            ]
        }
    ),
    "a.fcsv": "# Markups fiducial file version = 5.12\n"
    + "".join(f"1,1,2,3,0,0,0,1,1,1,0,{name},,,{code},0\n" for name, code in zip(HINGES, "211", strict=True)),
    "a.csv": "label,l,p,s,defined\nleft,1,2,3,1\nright,1,2,3,0\nnoncoronary,1,2,3,0\n",
}


@pytest.mark.parametrize("name", BEING_PLACED)
def test_points_that_were_still_being_placed_are_named(tmp_path, name):
    (tmp_path / name).write_text(BEING_PLACED[name])
    with pytest.raises(InputError, match=r"being placed \(right, noncoronary\)"):
        read_track(tmp_path / name, frame=0)


def test_a_closed_curve_with_unnamed_points_is_a_contour(tmp_path):
    curve = {
        "type": "ClosedCurve",
        "coordinateSystem": "RAS",
        "controlPoints": [{"position": at} for at in POINTS.tolist()],
    }
    (tmp_path / "Annulus.mrk.json").write_text(json.dumps({"markups": [curve]}))
    assert read_curve(tmp_path / "Annulus.mrk.json") == pytest.approx(POINTS)
    expected = replace(LandmarkTrack.from_columns([]), companions={"contours": Contours.of_curve(4, "Annulus", POINTS)})
    assert_same(read_track(tmp_path / "Annulus.mrk.json", frame=4), expected)


def test_a_studys_landmarks_are_read_one_recording_at_a_time(tmp_path):
    header = "Filename,Phase,Valve,FrameNumber,LandmarkLabel,LandmarkR,LandmarkA,LandmarkS\n"
    (tmp_path / "a.csv").write_text(header + "x/IM1,ED,aortic,2,left,1.5,-2.25,30\n")
    assert_same(read_track(tmp_path / "a.csv"), LANDMARKS.rows([0]))
    (tmp_path / "a.csv").write_text(header + "x/IM1,ED,aortic,2,left,1.5,-2.25,30\ny/IM1,,aortic,7,left,7,8,9\n")
    assert_same(read_track(tmp_path / "a.csv", name="y/IM1"), LANDMARKS.rows([2]))
    for name in (None, "IM1"):
        with pytest.raises(InputError, match="several recordings"):
            read_track(tmp_path / "a.csv", name=name)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("label,l,p,s,defined\nleft,1,2,3,1\nright,1,2,3,1\nTotal,2,4,6,2\n", "line 4: defined is '2'"),
        ("label,l,p,s\nleft,,,\n", "lacks a coordinate"),
        ("frame,contour,point,ras_r_mm,ras_a_mm,ras_s_mm\n0,ring,0,1,2,3\n0,RING,1,1,2,4\n", "spell it one way"),
        ("frame,contour,point,ras_r_mm,ras_a_mm,ras_s_mm\n0,ring,0.5,1,2,3\n", "number the points"),
    ],
)
def test_a_line_that_is_no_point_is_refused(tmp_path, content, cause):
    (tmp_path / "a.csv").write_text(content)
    with pytest.raises(InputError, match=cause):
        read_track(tmp_path / "a.csv", default_frame=0)


def test_a_studys_curves_are_read_as_contours(tmp_path):
    header = "Filename,Phase,FrameNumber,Valve,AnnulusContourX,AnnulusContourY,AnnulusContourZ,AnnulusContourLabel\n"
    lines = [f"a,ED,{frame},mitral,{x},{y},{z + frame},\n" for frame in (0, 5) for x, y, z in POINTS]
    (tmp_path / "a.csv").write_text(header + "".join(lines))
    curves = read_track(tmp_path / "a.csv").companion("contours").curves_on(5)
    assert curves["mitral"] == pytest.approx(POINTS + np.array([0, 0, 5]))
