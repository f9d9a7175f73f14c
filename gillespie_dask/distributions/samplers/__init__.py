"""Exact samplers, which the reference engine runs as Python and the compiled engine compiles.

They are frozen: a change to what one draws changes the paths of stored ensembles. Each gives NaN
for an invalid argument, before it touches the stream.

For the engines to agree bit for bit, the code here uses only floats and those functions of `math`
that are the C library's, which `lgamma` is not. It never divides by zero, takes the logarithm of
zero or overflows `exp`, where Python raises and C does not.
"""
