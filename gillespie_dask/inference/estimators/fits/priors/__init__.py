"""Priors: how they are read and cut to what a model takes, and their values at given normals."""
