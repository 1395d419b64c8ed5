"""The parts of the Fetal Heart Tracker module that load only when it is opened."""
