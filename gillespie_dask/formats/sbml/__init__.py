"""SBML Levels 2 and 3, read through python-libsbml."""
