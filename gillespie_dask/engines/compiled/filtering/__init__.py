"""The particle filter, compiled. `reference/filtering/driver.py` is its readable definition."""
