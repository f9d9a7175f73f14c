"""Single paths, with every event."""
