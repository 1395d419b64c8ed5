"""The points and outlines of the four-chamber view, and users' own points, followed through the beat."""
