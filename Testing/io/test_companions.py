from dataclasses import replace

import numpy as np
import pytest

from echotrack import InputError, read_track
from echotrack.anchors import usable_anchors
from echotrack.atomic import write_files
from echotrack.corrections import corrected, without
from echotrack.io.datasets import add_case, read_dataset
from echotrack.kinds import FETAL
from echotrack.recordings import Cine
from echotrack.results.stored import Result, result_files
from echotrack.results.summary import build_summary
from echotrack.tracks.fetal import FetalTrack, Structures

CINE = Cine(frames=np.random.default_rng(0).integers(0, 255, (4, 48, 64), dtype=np.uint8))


def with_apex(frames, x_px, anchored=""):
    apex = Structures.from_columns(frames, landmark="apex", x_px=x_px, y_px=9, anchored=anchored)
    return replace(FetalTrack.from_columns(range(4), visible=1, x_px=30, y_px=20), companions={"structures": apex})


def apex_of(track):
    return track.companion("structures").x_px.tolist()


@pytest.mark.parametrize(("name", "beside"), [("track.csv", "structures.csv"), ("a.csv", "a.structures.csv")])
def test_a_companion_is_saved_beside_its_track_and_never_outlives_it(tmp_path, name, beside):
    track = with_apex([0, 2], [5, 6])
    track.save(tmp_path / name)
    assert apex_of(read_track(tmp_path / name)) == apex_of(read_track(tmp_path / beside)) == [5, 6]
    replace(track, companions={}).save(tmp_path / name)
    assert apex_of(read_track(tmp_path / name)) == []


def test_a_companion_is_anchored_like_its_track():
    anchors = with_apex([2], 40, "position").anchors()
    assert (len(anchors), anchors.anchor_count) == (0, 1)
    assert apex_of(corrected(with_apex([0, 2], [5, 6]), anchors)) == [5, 40]
    assert without(anchors, 2).anchor_count == usable_anchors(anchors, CINE, CINE.excerpt((0, 1))).anchor_count == 0
    with pytest.raises(InputError, match=r"frame 2 \(apex\) lies outside"):
        usable_anchors(with_apex([2], 400, "position"), CINE, CINE)


def test_a_dataset_renumbers_the_companions_of_an_excerpt(tmp_path):
    add_case(tmp_path, "S", CINE.excerpt((2, 3)), with_apex([0, 2], [5, 6]), scan_area=[[0, 0], [63, 0], [30, 47]])
    track = read_dataset(tmp_path, "fetal")[0].load()[1]
    assert track.companion("structures").row_keys() == [(0, "apex")]


def test_a_result_notices_an_edit_to_any_of_its_tracks_tables(tmp_path):
    track = with_apex([0, 2], [5, 6])
    write_files(tmp_path, result_files(track, build_summary(FETAL, track, CINE, None, {})))
    assert len((tmp_path / "frames.csv").read_text().splitlines()) == 5
    assert not Result.read(tmp_path).is_edited
    with_apex([0, 2], [5, 7]).save(tmp_path / "track.csv")
    assert Result.read(tmp_path).is_edited
    assert apex_of(Result.read(tmp_path).track()) == [5, 7]


@pytest.mark.parametrize(
    ("header", "typed", "read"),
    [
        ("landmark,x_px,y_px", ["Apex", "Mitral End", "mitral center"], ["apex", "mitral_end", "mitral_centre"]),
        ("landmark,x_px,y_px", ["Left", "My Point"], ["Left", "My Point"]),
        ("contour,point,x_px,y_px", ["HEART", "Chest"], ["heart", "chest"]),
        ("landmark,ras_r_mm,ras_a_mm,ras_s_mm", ["Apex", "Left"], ["Apex", "left"]),
    ],
)
def test_each_table_knows_only_its_own_names_in_any_case(tmp_path, header, typed, read):
    rows = [f"0,{name}" + ",1" * header.count(",") for name in typed]
    (tmp_path / "a.csv").write_text("\n".join([f"frame,{header}", *rows]))
    assert [key[1] for table in read_track(tmp_path / "a.csv").tables for key in table.row_keys()] == read


@pytest.mark.parametrize("point", [0, 9])
def test_a_point_that_no_outline_has_is_refused(tmp_path, point):
    (tmp_path / "a.csv").write_text(f"frame,contour,point,x_px,y_px\n0,heart,{point},5,5")
    with pytest.raises(InputError, match=r"line 2.*from 1 to 8"):
        read_track(tmp_path / "a.csv")
