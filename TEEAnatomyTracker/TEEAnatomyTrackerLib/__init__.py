"""The parts of the TEE Anatomy Tracker module that load only when it is opened."""
