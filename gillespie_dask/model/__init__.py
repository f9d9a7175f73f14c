"""Models as plain data: no I/O and no simulation."""
