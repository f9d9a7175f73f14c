"""The compiled engine: Numba kernels over C-like structs, run with the GIL released."""
