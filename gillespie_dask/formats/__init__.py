"""Readers of model files. Each gives a `Model` and nothing else."""
