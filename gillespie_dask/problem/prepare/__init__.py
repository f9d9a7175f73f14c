"""Turns a network into the `Problem` that engines run."""
