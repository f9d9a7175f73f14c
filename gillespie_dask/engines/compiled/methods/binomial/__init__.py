"""The binomial method: its engine and its kernels."""
