"""The values and the states that a run is given."""
