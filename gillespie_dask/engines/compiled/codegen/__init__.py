"""Writes the source of the arithmetic that depends on a model."""
