"""The particle filter, around any of the methods."""
