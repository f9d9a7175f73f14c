"""The compiled engine: Numba kernels over C-like structs, run with the GIL released.

`lowering` turns a problem into tables, and `codegen` into source. `programs` evaluates expressions,
`stepping` holds the moves that all methods share, `methods` has each method's engine and kernels,
and `filtering` runs a particle filter around any of them.
"""
