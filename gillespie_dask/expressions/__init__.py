"""Expressions as trees, with their parser, their functions and their evaluation."""
