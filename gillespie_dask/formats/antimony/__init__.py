"""Models written in Antimony, which are read by way of SBML."""
