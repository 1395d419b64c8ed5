"""Where a heart is and how large, in any plane: from the picture, and from the beat."""
