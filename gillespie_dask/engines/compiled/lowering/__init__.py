"""Turns a problem into the tables and the programs that kernels run from."""
