"""From a recording to volumes of one geometry and one grey scale."""
