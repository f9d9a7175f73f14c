"""The kernels of the direct method."""
