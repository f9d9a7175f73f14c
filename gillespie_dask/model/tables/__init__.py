"""Reads tables from files and DataFrames. Only `entries` and `folder` load without pandas."""
