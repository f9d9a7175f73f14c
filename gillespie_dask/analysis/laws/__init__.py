"""The `ds.gillespie` of the master equation, whose states have probabilities and no replicates."""
