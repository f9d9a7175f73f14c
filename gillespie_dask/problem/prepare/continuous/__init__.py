"""Prepares what a model with variables adds to a problem: its differential equations."""
