import numpy as np
from benchmarks import fetal_scans, fetal_views

from echotrack import fetal


def test_colour_flow_hides_no_four_chamber_view_and_makes_no_flicker(real_data):
    pane = fetal_views.doppler_pane(real_data, slice(fetal_scans.PANE_WIDTH, None))
    assert np.all(fetal.track(pane, frames=(120, 179)).view == "4C")
