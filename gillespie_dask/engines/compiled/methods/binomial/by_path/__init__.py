"""Takes paths that cannot march from step to step. Begin with `paths`."""
