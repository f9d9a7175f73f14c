"""Binomial steps: their engine, and how they take flows, delays and stays."""
