"""Turns a file of data into a `Sheet` of labelled, dated cells.

Only `data.py`, which holds `gd.Data`, can be imported without pandas.
"""
