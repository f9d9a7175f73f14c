"""A model as SBML Level 3."""
