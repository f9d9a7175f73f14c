"""The state of a path, within a run and from one run to the next."""
