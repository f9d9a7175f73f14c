"""The rejection method: its engine and its kernels."""
