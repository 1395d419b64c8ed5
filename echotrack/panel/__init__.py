"""The logic and the Qt panel that both Slicer modules share."""
