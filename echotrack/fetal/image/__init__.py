"""From a recording to the working frames, their flow and the probe's motion."""
