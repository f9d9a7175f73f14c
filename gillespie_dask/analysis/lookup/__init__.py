"""Finds what a name stands for in a dataset, and checks that the values are results."""
