"""Takes the law of a chain through time, or to its limit."""
