"""A folder for each method: its engine, which lays out the memory, and its kernels."""
