"""One chain of a fit: its population, and the moves of its draws. Begin with `population`."""
