"""The figures of an ensemble's results."""
