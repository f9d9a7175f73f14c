"""The ways in which a path can fail, and what the user is told."""
