"""Engines keep one contract: a `Problem` and a `Bank` of replicates in, `Results` out."""
