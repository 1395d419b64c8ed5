"""The beat along a route: period, phase and rhythm."""
