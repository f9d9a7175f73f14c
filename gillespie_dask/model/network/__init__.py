"""The network that a model expands to: its axes, its families of elements and its start."""
