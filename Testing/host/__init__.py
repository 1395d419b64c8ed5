"""Runs the unchanged Slicer modules on Slicer's real engine and real Qt widgets. See docs/slicer-testing.md."""
