"""Fires the reactions of one step, for a column of lanes at a time.

Begin with `draws`, whose arithmetic is in `chances` and `quantiles`. `flows`, `counts` and `limits`
serve the reactions that are not plain hazards, and `waits` those with a delay or a stay.
"""
