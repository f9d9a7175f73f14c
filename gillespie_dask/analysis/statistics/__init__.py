"""Summaries, distributions and contrasts over the replicates."""
