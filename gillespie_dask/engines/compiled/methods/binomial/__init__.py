"""The kernels of binomial steps."""
