"""Evaluates the programs that expressions are lowered to, on numbers or on intervals."""
