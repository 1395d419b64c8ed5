import json
import math
import unicodedata

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from echotrack import InputError, read_track
from echotrack.io.tk import write_tk
from echotrack.tracks import FetalTrack, LandmarkTrack

CLEAN = "frame,landmark,ras_r_mm,ras_a_mm,ras_s_mm\n4,left,62.1,-26.5,3\n4,cúspide,40.25,15.8,-20.2\n"
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")
TK = """# frame labelled present y x orientation view mark phase
640 480
1 88
0 1 1 200 300 -30 1 4 0.0
1 1 2 201 302 331 3 2 -1
2 1 0 201 302 331 3 0 -1
3 0 0 0 0 0 0 0 -1
"""


@pytest.fixture
def read(tmp_path):
    def read(content, name="a.csv", **options):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_track(tmp_path / name, **options)

    return read


AS_SAVED = {
    "semicolons and decimal commas": SEMICOLONS,
    "semicolons and decimal points": CLEAN.replace(",", ";"),
    "tabs in UTF-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "a title in Windows-1252": "Étude\n".encode("cp1252") + CLEAN.encode(),
    "old Mac line ends": CLEAN.replace("\n", "\r"),
    "Excel's sep line": "sep=;\r\n" + SEMICOLONS,
    "a title and blank rows": "Hinges, frame 4,,,\n\n" + CLEAN.replace("\n", "\n,,,,\n"),
    "spaces and capitals": CLEAN.replace(",", " , ").replace("ras_r_mm", "RAS R (mm)").replace("left", "Left"),
    "another column order": 'note,ras_s_mm,ras_a_mm,ras_r_mm,Landmark,FRAME\n"a, b",3,-26.5,62.1,left,4.0\n'
    ",-20.2,15.8,40.25,cúspide,4",
    "quoted decimal commas": CLEAN.replace("62.1", '"62,1"').replace("40.25", '"40,25"'),
    "units in the cells and under the header": CLEAN.replace("62.1", "62.1 mm").replace("\n4,l", "\n,,mm,mm,(mm)\n4,l"),
    "a typographic minus": CLEAN.replace("-", "\N{MINUS SIGN}"),
}


@pytest.mark.parametrize("form", AS_SAVED)
def test_a_file_as_people_save_it_equals_the_clean_one(read, form):
    track = read(AS_SAVED[form])
    assert track.to_csv() == read(CLEAN).to_csv()
    assert track.anchors().ras_mm.tolist() == [[62.1, -26.5, 3], [40.25, 15.8, -20.2]]


@pytest.mark.parametrize(
    ("content", "x_px"),
    [
        ("frame;x_px;y_px\n0;1,234;5", 1.234),
        ("frame;x_px;y_px\n0;1.234,5;5,5", 1234.5),
        ('frame,x_px,y_px\n0,"1,234",5.5', 1234),
        ("frame,x_px,y_px\n0,1.234,5", 1.234),
    ],
)
def test_the_files_other_numbers_settle_what_a_comma_means(read, content, x_px):
    assert read(content).x_px[0] == x_px


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no header row"),
        (CLEAN.encode("cp1252"), "line 3: landmark .* save the file as CSV UTF-8"),
        ("frame,x_px,y_px\n", "no rows"),
        ("frame,note\n1,a", "needs either"),
        ('frame,x_px,y_px\n0,"1,234",5', "line 2: x_px '1,234' can be read two ways"),
        ("frame,x_px,y_px\n0,12,5,13,5", "line 2: there are more values"),
        ("frame,x_px,y_px\n\n0,abc,5", "line 3: x_px is 'abc'"),
        ("frame,x_px,y_px\n0,1e999,5", "line 2: x_px is"),
        ("frame,x_px,y_px\n0,12,", "line 2: the centre has no y_px"),
        ("frame,x_px,y_px\n1.5,12,3", "line 2: frame is '1.5'"),
        ("frame,x_px,y_px\n-1,12,3", "line 2: frame is '-1'"),
        ("frame,x_px,y_px\n1,12,3\n1,13,3", "line 3: frame 1 is also on line 2"),
        ("frame,x_px,y_px,x_px\n1,12,3,4", "two columns named `x_px`"),
        ("frame,x_px,y_px,radius\n1,12,3,40", "name it `radius_px`"),
        ("frame,x_px,y_px,orientation_rad\n1,12,3,1", "name it `orientation_deg`"),
        ("frame,radius_px\n1,12 mm", "radius_px is '12 mm'"),
        ("frame,visible\n1,3", "visible is 3"),
        ("frame,phase_rad\n1,180", "give radians"),
        ("frame,radius_px\n1,0", "positive"),
        ("frame,radius_px,anchored\n1,9,size", "anchored has 'size'"),
        ("frame,radius_px,anchored\n1,9,centre", "the centre has no x_px"),
        ("frame,landmark,ras_r_mm,ras_a_mm,ras_s_mm\n1,,1,2,3", "no name"),
        (b"PK\x03\x04\x14\x00\x06\x00\x81\x8d\x90", "save"),
    ],
)
def test_a_doubtful_file_is_refused_with_its_line_and_cause(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


def test_only_the_values_that_anchored_names_are_anchors(read):
    track = read("frame,view,x_px,y_px,radius_px,anchored\n0,4c,1,2,30,Center view\n1,4C,3,4,30,\n").anchors()
    assert (track.frame.tolist(), track.anchored[0], track.view[0]) == ([0], "centre view", "4C")
    assert np.isnan(track.radius_px[0])


numbers = st.floats(-5000, 5000)
names = st.text(st.characters(exclude_categories=["C", "Z", "M"]), min_size=1, max_size=8).map(
    lambda name: unicodedata.normalize("NFC", name)
)


@given(st.dictionaries(st.tuples(st.integers(0, 999), names), st.tuples(numbers, numbers, numbers), min_size=1))
def test_any_landmark_track_survives_saving(tmp_path_factory, points):
    (frames, landmarks), (r, a, s) = (
        zip(*sorted(points), strict=True),
        np.array([points[key] for key in sorted(points)]).T,
    )
    track = LandmarkTrack.from_columns(frames, landmark=landmarks, ras_r_mm=r, ras_a_mm=a, ras_s_mm=s).all_anchored()
    path = tmp_path_factory.mktemp("track") / "a.csv"
    track.save(path)
    again = read_track(path)
    assert again.landmark.tolist() == list(landmarks)
    assert np.array_equal(again.ras_mm, track.ras_mm)


@given(st.lists(st.tuples(numbers, numbers, st.none() | st.floats(0, 6.28)), min_size=1), st.sampled_from(";\t"))
def test_any_fetal_track_survives_a_continental_spreadsheet(tmp_path_factory, rows, delimiter):
    x, y, phase = np.array(rows, dtype=float).T
    track = FetalTrack.from_columns(range(len(rows)), x_px=x, y_px=y, phase_rad=phase, confidence=0.5)
    path = tmp_path_factory.mktemp("track") / "a.csv"
    path.write_bytes(track.to_csv().replace(b",", delimiter.encode()).replace(b".", b","))
    assert read_track(path).to_csv() == track.to_csv()


def test_a_name_that_looks_like_a_formula_stays_text(read):
    track = LandmarkTrack.from_columns([0], landmark="=SUM(A1)", ras_r_mm=-1, ras_a_mm=2, ras_s_mm=3)
    assert b",'=SUM(A1),-1," in track.to_csv()
    assert read(track.to_csv()).names == ["=SUM(A1)"]


@pytest.mark.parametrize(
    ("content", "ras"),
    [
        ("# Markups fiducial file version = 4.11\n1,1,2,3,0,0,0,1,1,1,0,left,,\n", [-1, -2, 3]),
        ("# Markups fiducial file version = 4.8\n# CoordinateSystem = 0\n1,1,2,3,0,0,0,1,1,1,0,left,,\n", [1, 2, 3]),
        ("# Markups fiducial file version = 4.8\n# CoordinateSystem = 1\n1,1,2,3,0,0,0,1,1,1,0,left,,\n", [-1, -2, 3]),
        ("# Fiducial List file\nleft,1,2,3,1,1\n", [1, 2, 3]),
    ],
)
def test_an_fcsv_is_in_the_coordinates_that_its_version_implies(read, content, ras):
    assert read(content, "a.fcsv", frame=0).ras_mm.tolist() == [ras]


def test_markups_in_micrometres_are_converted_and_need_their_frame(read):
    points = [{"label": "Non-coronary", "position": [1000, 2000, 3000]}]
    content = json.dumps({"markups": [{"coordinateSystem": "RAS", "coordinateUnits": "um", "controlPoints": points}]})
    track = read(content, "a.mrk.json", frame=2)
    assert (track.names, track.ras_mm.tolist()) == (["noncoronary"], [[1, 2, 3]])
    with pytest.raises(InputError, match="give the frame"):
        read(content, "a.mrk.json")
    with pytest.raises(InputError, match="not a Slicer point list"):
        read(content[:-9], "a.mrk.json", frame=2)


def test_a_tk_file_has_y_before_x_and_its_flag_the_other_way_round(read):
    track = read(TK, "a.tk")
    assert (track.frame.tolist(), track.visible.tolist(), track.view.tolist()) == (
        [0, 1, 2],
        [1, 2, 0],
        ["4C", "3V", ""],
    )
    assert (track.x_px[0], track.y_px[0], track.radius_px[0], track.mirrored[0]) == (300, 200, 88, 0)
    assert track.phase_rad[:2] == pytest.approx([0, math.pi])
    assert track.anchored[2] == "visible"


def test_a_tk_file_survives_writing(read, tmp_path):
    write_tk(tmp_path / "b.tk", read(TK, "a.tk"), (480, 640))
    lines = (tmp_path / "b.tk").read_text().splitlines()
    assert lines[1:5] == ["640 480", "1 88", "0 1 1 200 300 -30 1 4 0.0", "1 1 2 201 302 331 3 2 3.14159"]
    assert read_track(tmp_path / "b.tk").visible.tolist() == [1, 2, 0]
