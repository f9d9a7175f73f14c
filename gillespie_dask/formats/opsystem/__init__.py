"""Compiled `transitions` specs of the op-system package."""
