"""The likelihoods, which score values against data."""
