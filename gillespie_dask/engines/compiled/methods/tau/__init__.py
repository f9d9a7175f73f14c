"""Tau-leaping: its engine and its kernels."""
