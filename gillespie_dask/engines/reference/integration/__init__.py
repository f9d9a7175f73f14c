"""Solves a path's differential equations between two of its events, for `hybrid.py`."""
