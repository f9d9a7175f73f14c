"""Takes paths that share one clock from the bank to the horizon. Begin with `marches`."""
