"""The direct method: its engine and its kernels."""
