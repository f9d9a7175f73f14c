"""Registers `ds.gillespie`."""
