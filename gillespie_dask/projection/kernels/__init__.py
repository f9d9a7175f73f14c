"""The compiled loops, which know nothing of models."""
