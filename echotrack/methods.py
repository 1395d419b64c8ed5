"""Each tracker's methods, the default first, and its key frames. Apart from the trackers, so that it loads no numba."""

FETAL_METHODS = {
    "smooth": "Whole clip (best)",
    "filter": "Particle filter, as in the paper",
    "frame": "Each frame alone",
}
KEY_FRAMES = ("end_diastole", "mid_systole", "end_systole")
TEE_METHODS = {
    "joint": "All hinges together (best)",
    "detector": "Each frame alone",
    "bp": "Belief propagation",
    "flow": "Optical flow",
    "composite": "Composite, as in the paper",
}
