"""Ensembles: what to compute, how it is cut into shards, and where the shards run."""
