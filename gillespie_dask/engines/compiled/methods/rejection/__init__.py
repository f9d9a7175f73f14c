"""The kernels of the rejection method."""
