"""The kernels of tau-leaping."""
