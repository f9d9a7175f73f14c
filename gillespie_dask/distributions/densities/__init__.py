"""Log densities, which the reference engine runs as Python and the compiled engine compiles.

Each takes a value and then its sampler's arguments. It gives NaN if an argument is invalid or the
value is NaN, and minus infinity outside the support. A distribution that has shrunk to one point
gives 0 there. The code keeps to the rules of `samplers`, so that the engines agree bit for bit.
"""
