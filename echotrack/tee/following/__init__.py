"""Follows landmarks through the frames."""
