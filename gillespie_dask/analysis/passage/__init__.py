"""The probability that something has happened by each time."""
