"""Writes a model to a file, for `Model.save`. The readers are in `formats`."""
