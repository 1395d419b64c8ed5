import numpy as np
import pytest
from host.recordings import assert_same_track

from echotrack.corrections import corrected, filled_heart, filled_landmarks, overlaid, without
from echotrack.scene.state import State, state_from_json
from echotrack.tracks import FetalTrack, LandmarkTrack

RESULT = FetalTrack.from_columns(range(4), visible=1, view="4C", x_px=10, y_px=20, radius_px=5, confidence=0.5)


def anchor(frame, **values):
    return FetalTrack.from_columns(frame, **values).all_anchored()


def test_an_anchor_replaces_only_what_it_sets():
    track = corrected(RESULT, overlaid(anchor(1, view="3V"), anchor(1, x_px=1, y_px=2)))
    assert list(track.anchored) == ["", "centre view", "", ""]
    assert (track.view[1], track.x_px[1], track.radius_px[1], track.x_px[2]) == ("3V", 1, 5, 10)
    assert RESULT.view[1] == "4C"


def test_a_frame_marked_hidden_loses_its_geometry():
    track = corrected(RESULT, anchor(2, visible=0))
    assert (track.view[2], np.isnan(track.x_px).tolist()) == ("", [False, False, True, False])


def test_a_removed_anchor_is_no_longer_one_even_in_the_old_result():
    anchors = anchor([1, 2], view="3V")
    assert list(corrected(corrected(RESULT, anchors), without(anchors, 1, ["view"])).anchored) == ["", "", "view", ""]


def test_by_hand_labels_carry_on_and_geometry_glides_within_a_view():
    anchors = anchor([1, 3, 5], view=["4C", "", "3V"], x_px=[0, 10, 50], y_px=0, orientation_deg=[350, 10, 90])
    track = filled_heart(overlaid(anchors, anchor(7, visible=0)), np.arange(9), None)
    np.testing.assert_allclose(track.x_px[:7], [np.nan, 0, 5, 10, 10, 50, 50])
    assert track.orientation_deg[2] == pytest.approx(0)
    assert list(track.view[:7]) == ["", "4C", "4C", "4C", "4C", "3V", "3V"]
    assert track.visible[1:].tolist() == [1] * 6 + [0] * 2


def test_by_hand_phase_runs_between_marks_and_gives_the_rate_only_with_times():
    marks = anchor([0, 4, 10, 20], phase_rad=[0, np.pi, 0, 0])
    track = filled_heart(marks, np.arange(22), np.arange(22) / 25)
    np.testing.assert_allclose(track.phase_rad[[2, 7, 15, 21]], [np.pi / 2, 1.5 * np.pi, np.pi, np.nan])
    assert track.heart_rate_bpm[[2, 15]] == pytest.approx(150)
    assert np.isnan(filled_heart(marks, np.arange(22), None).heart_rate_bpm).all()


def test_by_hand_landmarks_are_not_guessed_beyond_their_anchors():
    anchors = LandmarkTrack.from_columns([1, 3], landmark="a", ras_r_mm=[0, 4], ras_a_mm=0, ras_s_mm=0).all_anchored()
    np.testing.assert_allclose(filled_landmarks(anchors, np.arange(5)).ras_r_mm, [np.nan, 0, 2, 4, np.nan])


def test_the_first_stored_format_still_opens_and_a_newer_one_is_refused():
    stored = """{"format_version": 1, "source": null, "stale": true, "provenance": {}, "options": {"fps": 30},
        "key_frames": {}, "result": null, "anchors": {"frame": [2], "view": ["3V"], "anchored": ["view"]}}"""
    state = state_from_json(stored, FetalTrack)
    assert_same_track(state.anchors, anchor(2, view="3V"))
    assert_same_track(state_from_json(State(state.anchors, RESULT).to_json(), FetalTrack).result, RESULT)
    with pytest.raises(ValueError, match="newer EchoTrack"):
        state_from_json(stored.replace('"format_version": 1', '"format_version": 2'), FetalTrack)
