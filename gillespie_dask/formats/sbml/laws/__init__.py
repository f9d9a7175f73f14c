"""Turns the deterministic rate laws of SBML into the propensities of one-way reactions."""
